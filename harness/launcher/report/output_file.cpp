#include "launcher/report/output_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <utility>

#include "launcher/model/error.h"
#include "launcher/process/files.h"

namespace gpurig {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kFlushSize = std::size_t{128} << 10;

[[noreturn]] void FailToWrite(const std::string& path, int error) {
  std::string_view advice = "choose another path";
  if (error == ENOENT) advice = "create its folder first";
  if (error == EISDIR) advice = "name a file";
  if (error == ENOSPC || error == EDQUOT) advice = "free some space or choose another path";
  throw UsageError(
      fmt::format("cannot write the report {}: {}; {}", path, std::strerror(error), advice));
}

// /dev/null is not counted, as it is the same file for everybody.
bool IsOpenAs(const std::string& path, int descriptor) {
  struct stat named = {};
  struct stat open = {};
  return stat(path.c_str(), &named) == 0 && fstat(descriptor, &open) == 0 &&
         named.st_dev == open.st_dev && named.st_ino == open.st_ino &&
         (!S_ISCHR(open.st_mode) || isatty(descriptor) != 0);
}

mode_t DefaultMode() {
  const mode_t mask = umask(0);
  umask(mask);
  return 0666 & ~mask;
}

}  // namespace

int WriteAll(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno == EAGAIN) {  // Some CI runners hand over a non-blocking stdout.
      pollfd ready = {descriptor, POLLOUT, 0};
      poll(&ready, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

bool OutputFile::IsStdout(const std::string& path) {
  return path == "-" || IsOpenAs(path, STDOUT_FILENO);
}

std::string OutputFile::Resolve(const std::string& path) {
  constexpr int kMaxLinks = 40;
  std::error_code error;
  fs::path target = fs::absolute(path, error);
  // weakly_canonical alone stops at a link whose target does not exist yet.
  for (int i = 0; i < kMaxLinks && fs::is_symlink(target, error); ++i) {
    target = target.parent_path() / fs::read_symlink(target, error);
  }
  const fs::path canonical = fs::weakly_canonical(target, error);
  return error ? target : canonical;
}

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  struct stat existing = {};
  const bool exists = stat(path_.c_str(), &existing) == 0;
  if (!exists && errno != ENOENT) FailToWrite(path_, errno);
  if (IsStdout(path_) || IsOpenAs(path_, STDERR_FILENO)) {
    descriptor_ = fcntl(IsStdout(path_) ? STDOUT_FILENO : STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
  } else if (exists && !S_ISREG(existing.st_mode)) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY);
  } else {
    if (path_.ends_with('/')) FailToWrite(path_, EISDIR);
    if (exists && access(path_.c_str(), W_OK) != 0) FailToWrite(path_, errno);
    target_ = Resolve(path_);
    temporary_ = fs::path(target_).parent_path() / ".gpurig-report.XXXXXX";
    descriptor_ = mkostemp(temporary_.data(), O_CLOEXEC);
    if (descriptor_ >= 0) fchmod(descriptor_, exists ? existing.st_mode & 0777 : DefaultMode());
  }
  if (descriptor_ < 0) FailToWrite(path_, errno);
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::Check(const std::string& path) {
  std::error_code ignored;
  // Opening a pipe waits for its reader, and closing it would send that reader away.
  if (fs::is_fifo(path, ignored)) return;
  // `gpurig run --json a_test b_test` would otherwise destroy a_test.
  if (fs::is_regular_file(path, ignored) && ReadExcerpt(path, 4, 0, 4) == "\177ELF") {
    throw UsageError(fmt::format("the report {} would replace a program; name another file", path));
  }
  OutputFile file(path);
  if (!file.temporary_.empty()) {
    file.Write("\n");
    file.Flush();
  } else if (write(file.descriptor_, "", 0) < 0 && errno == ENOSPC) {
    FailToWrite(path, errno);
  }
}

void OutputFile::Write(std::string_view bytes) {
  buffer_ += bytes;
  if (buffer_.size() >= kFlushSize) Flush();
}

void OutputFile::Flush() {
  if (const int error = WriteAll(descriptor_, buffer_); error != 0) FailToWrite(path_, error);
  buffer_.clear();
}

void OutputFile::Commit() {
  Flush();
  // A network file system reports a full disk only here.
  if (close(std::exchange(descriptor_, -1)) != 0) FailToWrite(path_, errno);
  if (temporary_.empty()) return;
  if (std::rename(temporary_.c_str(), target_.c_str()) != 0) FailToWrite(path_, errno);
  temporary_.clear();
}

}  // namespace gpurig
