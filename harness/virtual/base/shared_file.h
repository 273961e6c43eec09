// A file in memory, through which processes share bytes. It has no name, so it never outlives them.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

namespace gpurig::virt {

class SharedFile {
 public:
  // By which another process of the same user finds the file, for as long as this one has it open.
  struct Ticket {
    pid_t process = 0;
    int descriptor = 0;
    std::uint64_t inode = 0;
  };

  // Each gives null on failure. `descriptor` stays the caller's.
  static std::shared_ptr<SharedFile> Create(std::size_t size);
  static std::shared_ptr<SharedFile> Open(const Ticket& ticket);
  static std::shared_ptr<SharedFile> Duplicate(int descriptor);

  explicit SharedFile(int descriptor) : descriptor_(descriptor) {}
  ~SharedFile();
  SharedFile(const SharedFile&) = delete;
  SharedFile& operator=(const SharedFile&) = delete;

  int descriptor() const { return descriptor_; }
  std::size_t size() const;
  Ticket ticket() const;

  // Maps the file's first bytes at `address`, or anywhere if that is null. Null on failure.
  std::byte* Map(std::size_t size, void* address = nullptr) const;

  // Shows other processes that this one uses the file, until it closes the file or ends.
  void MarkInUse() const;
  std::optional<pid_t> OtherUser() const;

 private:
  int descriptor_;
};

// Puts pages of zeros in place of whatever is mapped there. They cost nothing until they are
// written.
void MapZeros(void* address, std::size_t size);

}  // namespace gpurig::virt
