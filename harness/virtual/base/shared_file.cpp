#include "virtual/base/shared_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <new>

namespace gpurig::virt {
namespace {

std::shared_ptr<SharedFile> Own(int descriptor) {
  return descriptor >= 0 ? std::make_shared<SharedFile>(descriptor) : nullptr;
}

struct stat StatusOf(int descriptor) {
  struct stat status {};
  fstat(descriptor, &status);
  return status;
}

}  // namespace

std::shared_ptr<SharedFile> SharedFile::Create(std::size_t size) {
  auto file = Own(memfd_create("gpurig shared", MFD_CLOEXEC));
  return file && ftruncate(file->descriptor_, static_cast<off_t>(size)) == 0 ? file : nullptr;
}

// The descriptor may since have been given to any other file, which is then left unopened.
std::shared_ptr<SharedFile> SharedFile::Open(const Ticket& ticket) {
  const std::string path = fmt::format("/proc/{}/fd/{}", ticket.process, ticket.descriptor);
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || status.st_ino != ticket.inode) return nullptr;
  return Own(open(path.c_str(), O_RDWR | O_CLOEXEC));
}

std::shared_ptr<SharedFile> SharedFile::Duplicate(int descriptor) {
  return Own(fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
}

SharedFile::~SharedFile() { close(descriptor_); }

std::size_t SharedFile::size() const { return StatusOf(descriptor_).st_size; }

SharedFile::Ticket SharedFile::ticket() const {
  return {getpid(), descriptor_, StatusOf(descriptor_).st_ino};
}

std::byte* SharedFile::Map(std::size_t size, void* address) const {
  const int flags = MAP_SHARED | (address != nullptr ? MAP_FIXED : 0);
  void* bytes = mmap(address, size, PROT_READ | PROT_WRITE, flags, descriptor_, 0);
  return bytes != MAP_FAILED ? static_cast<std::byte*>(bytes) : nullptr;
}

void SharedFile::MarkInUse() const {
  struct flock lock = {.l_type = F_RDLCK};
  fcntl(descriptor_, F_SETLK, &lock);
}

std::optional<pid_t> SharedFile::OtherUser() const {
  struct flock lock = {.l_type = F_WRLCK};
  if (fcntl(descriptor_, F_GETLK, &lock) != 0 || lock.l_type == F_UNLCK) return std::nullopt;
  return lock.l_pid;
}

void MapZeros(void* address, std::size_t size) {
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
  if (mmap(address, size, PROT_READ | PROT_WRITE, kFlags, -1, 0) == MAP_FAILED) {
    throw std::bad_alloc();
  }
}

}  // namespace gpurig::virt
