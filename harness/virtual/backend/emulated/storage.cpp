#include "virtual/backend/emulated/storage.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "virtual/base/immortal.h"
#include "virtual/base/library_scope.h"
#include "virtual/ptx/launch.h"
#include "virtual/ptx/types.h"

namespace gpurig::virt {
namespace {

constexpr std::size_t kMargin = ptx::MemoryMap::kAlignment;
constexpr std::size_t kLargeMargin = 64 << 10;  // A multiple of every page size.
constexpr std::size_t kLargeBytes = 1 << 20;
constexpr std::size_t kPoisonFileBytes = 8 << 20;

// Once this many small allocations are live, further ones of up to kPackedBytes share their
// margins.
constexpr std::size_t kMostWithOwnMargins = 16384;
constexpr std::size_t kPackedBytes = 4096;
constexpr std::size_t kPackedMargin = kMargin / 2;

// What another process may open has its pages to itself. Up to this size, they are slots.
constexpr std::size_t kPageBytes = 4096;
constexpr std::size_t kLargestSlot = 64 << 10;

// `size` is a multiple of kMargin.
void Poison(std::byte* bytes, std::size_t size) {
  std::fill_n(reinterpret_cast<std::uint16_t*>(bytes), kMargin / 2, kPoison);
  for (std::size_t done = kMargin; done < size; done += kMargin) {
    std::memcpy(bytes + done, bytes, kMargin);
  }
}

int MakePoisonFile() {
  const int file = memfd_create("gpurig poison", MFD_CLOEXEC);
  if (file < 0 || ftruncate(file, kPoisonFileBytes) != 0) return -1;
  void* bytes = mmap(nullptr, kPoisonFileBytes, PROT_WRITE, MAP_SHARED | MAP_POPULATE, file, 0);
  if (bytes == MAP_FAILED) return -1;
  Poison(static_cast<std::byte*>(bytes), kPoisonFileBytes);
  munmap(bytes, kPoisonFileBytes);
  return file;
}

// Private views of one file of poison, so a page costs nothing until it is written. A test can
// then fill a device that is larger than the machine.
std::byte* MapPoison(std::size_t size) {
  static const int file = MakePoisonFile();
  constexpr int kFlags = MAP_PRIVATE | MAP_NORESERVE;
  void* whole = mmap(nullptr, size, PROT_READ | PROT_WRITE, kFlags | MAP_ANONYMOUS, -1, 0);
  if (whole == MAP_FAILED) return nullptr;
  auto* bytes = static_cast<std::byte*>(whole);
  if (file < 0) Poison(bytes, size);
  for (std::size_t at = 0; file >= 0 && at < size; at += kPoisonFileBytes) {
    if (mmap(bytes + at, std::min(kPoisonFileBytes, size - at), PROT_READ | PROT_WRITE,
             kFlags | MAP_FIXED, file, 0) == MAP_FAILED) {
      munmap(whole, size);
      return nullptr;
    }
  }
  return bytes;
}

// Slots that lie side by side. They are the host's, so all machines share them.
class Slots {
 public:
  std::byte* Take(std::size_t size) {
    const std::lock_guard lock(mutex_);
    if (std::vector<std::byte*>& spare = spare_[size]; !spare.empty()) {
      std::byte* slot = spare.back();
      spare.pop_back();
      Poison(slot, size);
      return slot;
    }
    if (left_ < size) {
      std::byte* slab = MapPoison(kPoisonFileBytes);
      if (slab == nullptr) return nullptr;
      next_ = slab + kPageBytes;
      left_ = kPoisonFileBytes - kPageBytes;
    }
    left_ -= size;
    return std::exchange(next_, next_ + size);
  }

  void GiveBack(std::byte* slot, std::size_t size) {
    const std::lock_guard lock(mutex_);
    spare_[size].push_back(slot);
  }

 private:
  std::mutex mutex_;
  std::map<std::size_t, std::vector<std::byte*>> spare_;
  std::byte* next_ = nullptr;
  std::size_t left_ = 0;
};

// Pinned memory is kept apart from the C library's heap and from the devices' memory. A host write
// that runs past its end then spoils only other pinned memory, as with a GPU.
struct PageSlots {
  Slots of_devices;
  Slots of_host;
};

class HostStorage : public Storage {
 public:
  explicit HostStorage(const Allocation& allocation)
      : slots_(allocation.on_host() ? Immortal<PageSlots>().of_host
                                    : Immortal<PageSlots>().of_devices) {
    const std::size_t bytes = allocation.size;
    const bool own_pages = !allocation.from_kernel;
    if (bytes >= kLargeBytes) {
      form_ = Form::kMapped;
      size_ = ptx::AlignUp(bytes, kLargeMargin) + 2 * kLargeMargin;
      start_ = MapPoison(size_);
    } else if (bytes <= kPackedBytes && with_own_margins_ >= kMostWithOwnMargins) {
      form_ = Form::kPacked;
      size_ = ptx::AlignUp(bytes + kPackedMargin, kMargin);
      start_ = Immortal<Slots>().Take(size_);
    } else {
      ++with_own_margins_;
      const std::size_t unit = own_pages ? kPageBytes : kMargin;
      size_ = ptx::AlignUp(ptx::AlignUp(bytes, kMargin) + 2 * kMargin, unit);
      if (own_pages && size_ <= kLargestSlot) {
        form_ = Form::kPageSlot;
        start_ = slots_.Take(size_);
      } else {
        start_ = static_cast<std::byte*>(std::aligned_alloc(unit, size_));
        if (start_ != nullptr) Poison(start_, size_);
      }
    }
  }

  ~HostStorage() override {
    if (form_ == Form::kAllocated || form_ == Form::kPageSlot) --with_own_margins_;
    if (start_ == nullptr) return;
    if (form_ == Form::kAllocated) std::free(start_);
    if (form_ == Form::kMapped) munmap(start_, size_);
    if (form_ == Form::kPacked) Immortal<Slots>().GiveBack(start_, size_);
    if (form_ == Form::kPageSlot) slots_.GiveBack(start_, size_);
  }

  std::uintptr_t Share() override {
    if (!file && form_ != Form::kPacked) {
      const auto made = SharedFile::Create(size_);
      std::byte* view = made ? made->Map(size_) : nullptr;
      if (view == nullptr) return 0;
      std::memcpy(view, start_, size_);
      munmap(view, size_);
      if (made->Map(size_, start_) != nullptr) file = made;
    }
    return file ? reinterpret_cast<std::uintptr_t>(start_) : 0;
  }

  // Null if the host had no room. A packed slot has the end of its neighbour's before it.
  std::byte* data() const {
    return start_ == nullptr || form_ == Form::kPacked ? start_ : start_ + margin();
  }

  std::size_t margin() const override {
    if (form_ == Form::kPacked) return kPackedMargin;
    return form_ == Form::kMapped ? kLargeMargin : kMargin;
  }

  void Discard() override {
    if (std::exchange(file, nullptr)) MapZeros(start_, size_);
    if (form_ == Form::kMapped) {
      madvise(start_, size_, MADV_DONTNEED);  // Back to the file's poison.
    } else {
      Poison(start_, size_);
    }
  }

  std::size_t idle_bytes() const override { return form_ == Form::kMapped ? 0 : size_; }

 private:
  enum class Form { kAllocated, kMapped, kPacked, kPageSlot };
  static inline std::atomic<std::size_t> with_own_margins_;

  Slots& slots_;
  std::byte* start_ = nullptr;
  std::size_t size_ = 0;
  Form form_ = Form::kAllocated;
};

}  // namespace

bool ProvideStorage(Allocation& allocation) {
  if (allocation.kind == MemoryKind::kRegistered) {
    allocation.storage = std::make_shared<Storage>();
    AllowRacesIn(allocation.data(), allocation.size);
    return true;
  }
  const auto storage = std::make_shared<HostStorage>(allocation);
  allocation.base = reinterpret_cast<std::uintptr_t>(storage->data());
  allocation.storage = storage;
  AllowRacesIn(storage->data(), allocation.size);
  return allocation.base != 0;
}

}  // namespace gpurig::virt
