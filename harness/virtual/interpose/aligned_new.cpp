// The library's own over-aligned allocations; exports.map keeps these from the program.
//
// Every launch allocates its registers so. glibc's aligned_alloc does not reuse such blocks well
// once small ones lie between them, which more than doubled the memory of a long run.
#include <cstddef>
#include <memory>
#include <new>

void* operator new(std::size_t size, std::align_val_t alignment) {
  std::size_t room = size + static_cast<std::size_t>(alignment);
  void* const block = ::operator new(sizeof(void*) + room);
  void* start = static_cast<std::byte*>(block) + sizeof(void*);
  std::align(static_cast<std::size_t>(alignment), size, start, room);
  static_cast<void**>(start)[-1] = block;
  return start;
}

void operator delete(void* start, std::align_val_t /*alignment*/) noexcept {
  if (start != nullptr) ::operator delete(static_cast<void**>(start)[-1]);
}

void operator delete(void* start, std::size_t /*size*/, std::align_val_t alignment) noexcept {
  ::operator delete(start, alignment);
}
