#include "virtual/backend/emulated/launch_memory.h"

namespace gpurig::virt {

ptx::Region LaunchMemory::Resolve(std::uint64_t address) {
  const AllocationPtr allocation = machine_.memory.FindNear(address);
  if (!allocation) return {};
  {
    const std::lock_guard lock(mutex_);
    held_.insert(allocation);
  }
  return {Judge(*allocation, address), allocation->base, allocation->size,
          reinterpret_cast<std::uintptr_t>(allocation.get())};
}

// A free that is not ordered before this kernel is a race, whichever of the two ran first.
ptx::Region::Verdict LaunchMemory::Judge(Allocation& allocation, std::uint64_t address) const {
  using Verdict = ptx::Region::Verdict;
  if (!allocation.Holds(address, 1)) return Verdict::kUnmapped;
  if (observer_.IsFreedFor(operation_, allocation)) return Verdict::kFreed;
  if (!reach_.Allows(allocation)) return Verdict::kForeign;
  const bool writable = !allocation.constant && reach_.AllowsWrites(allocation);
  return writable ? Verdict::kAllowed : Verdict::kReadOnly;
}

std::uint64_t LaunchMemory::Allocate(std::uint64_t size) {
  const int device = reach_.device;
  const std::size_t limit = machine_.contexts.OptionsOf(device).limits[cudaLimitMallocHeapSize];
  if (size == 0 || size > limit) return 0;
  const AllocationPtr allocation =
      NewAllocation(size, MemoryKind::kDevice, device, operation_.command->site);
  allocation->from_kernel = true;
  if (heap_bytes_[device].fetch_add(size) + size <= limit &&
      machine_.memory.Allocate(Caller{device}, allocation) == cudaSuccess) {
    return allocation->base;
  }
  heap_bytes_[device] -= size;
  return 0;
}

bool LaunchMemory::Free(std::uint64_t address) {
  const AllocationPtr allocation = machine_.memory.FindNear(address);
  if (!allocation || !allocation->from_kernel || allocation->base != address ||
      !machine_.memory.Release(*allocation)) {
    return false;
  }
  heap_bytes_[allocation->device] -= allocation->size;
  // It names no bytes: kernels that share the device heap order their own frees, out of our sight.
  observer_.OnAccess(operation_, *allocation, AccessKind::kFree, {});
  machine_.memory.Retire(allocation);
  return true;
}

}  // namespace gpurig::virt
