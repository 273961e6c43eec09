#include "virtual/model/memory.h"

#include "virtual/model/machine.h"
#include "virtual/ptx/types.h"

namespace gpurig::virt {
namespace {

constexpr std::size_t kCountingUnit = 512;

// The quarantine's limits. The last one keeps large blocks under the kernel's count of mappings.
constexpr std::size_t kMostFreedAllocations = 4096;
constexpr std::size_t kMostFreedBytes = 64 << 20;
constexpr std::size_t kMostFreedAddresses = std::size_t{32} << 30;

// Managed memory can be oversubscribed. Variables appear when a module is first used, where they
// would look like a leak.
std::uint64_t DeviceBytes(const Allocation& allocation) {
  const bool counts =
      allocation.kind == MemoryKind::kDevice || allocation.kind == MemoryKind::kPool;
  return counts ? ptx::AlignUp(allocation.size, kCountingUnit) : 0;
}

std::size_t MarginOf(const Allocation& allocation) {
  return allocation.storage ? allocation.storage->margin() : 0;
}

}  // namespace

bool Memory::Count(const Allocation& allocation, bool force) {
  const std::uint64_t bytes = DeviceBytes(allocation);
  auto& used = used_[allocation.device];
  for (std::uint64_t before = used; bytes > 0;) {
    if (!force && capacity_ != 0 && bytes > capacity_ - before) return false;
    if (used.compare_exchange_weak(before, before + bytes)) break;
  }
  if (!allocation.pool || machine_.pools.Take(*allocation.pool, allocation.size, force))
    return true;
  used -= bytes;
  return false;
}

void Memory::Uncount(const Allocation& allocation) {
  used_[allocation.device] -= DeviceBytes(allocation);
  if (allocation.pool) machine_.pools.GiveBack(*allocation.pool, allocation.size);
}

cudaError_t Memory::Allocate(const Caller& caller, const AllocationPtr& allocation,
                             const StreamPtr& stream) {
  if (!Count(*allocation, capacity_ == 0)) return cudaErrorMemoryAllocation;
  if (const cudaError_t error = machine_.backend().Allocate(*allocation, stream.get())) {
    Uncount(*allocation);
    return error;
  }
  if (allocation->kind == MemoryKind::kManaged) {
    advice_.ForEach(allocation->data(), allocation->size, [](Advice& advice) { advice = {}; });
  }
  {
    const std::lock_guard lock(mutex_);
    by_base_.insert_or_assign(allocation->base, allocation);
  }
  return stream ? machine_.Submit(caller, stream, {AllocateCommand{allocation}}) : cudaSuccess;
}

void Memory::Add(const AllocationPtr& allocation) {
  if (allocation->base == 0 || allocation->size == 0) return;
  Count(*allocation, /*force=*/true);
  const std::lock_guard lock(mutex_);
  by_base_.insert_or_assign(allocation->base, allocation);
}

// Released first: once it is freed, another thread may be given the same address.
cudaError_t Memory::Free(const Caller& caller, const AllocationPtr& allocation,
                         const StreamPtr& stream) {
  if (allocation->released.exchange(true)) return cudaErrorInvalidValue;
  const cudaError_t error = stream ? machine_.Submit(caller, stream, {FreeCommand{allocation}})
                                   : machine_.backend().Free(caller, allocation);
  if (error == cudaSuccess) {
    Uncount(*allocation);
  } else {
    allocation->released = false;
  }
  return error;
}

bool Memory::Release(Allocation& allocation) {
  if (allocation.released.exchange(true)) return false;
  Uncount(allocation);
  return true;
}

void Memory::Erase(const Allocation& allocation) {
  const auto found = by_base_.find(allocation.base);
  if (found != by_base_.end() && found->second.get() == &allocation) by_base_.erase(found);
}

void Memory::Retire(const AllocationPtr& allocation) {
  if (allocation->storage) allocation->storage->Discard();
  const std::lock_guard lock(mutex_);
  if (!allocation->storage || allocation->kind == MemoryKind::kRegistered) {
    Erase(*allocation);
    return;
  }
  quarantine_.push_back(allocation);
  quarantine_bytes_ += allocation->storage->idle_bytes();
  quarantine_addresses_ += allocation->size;
  while (quarantine_.size() > kMostFreedAllocations || quarantine_bytes_ > kMostFreedBytes ||
         quarantine_addresses_ > kMostFreedAddresses) {
    const Allocation& oldest = *quarantine_.front();
    quarantine_bytes_ -= oldest.storage->idle_bytes();
    quarantine_addresses_ -= oldest.size;
    Erase(oldest);
    quarantine_.pop_front();
  }
}

AllocationPtr Memory::FindNear(std::uintptr_t address) {
  const std::lock_guard lock(mutex_);
  const auto next = by_base_.upper_bound(address);
  if (next != by_base_.begin()) {
    const AllocationPtr& before = std::prev(next)->second;
    if (address - before->base < before->size + MarginOf(*before)) return before;
  }
  const bool just_before =
      next != by_base_.end() && next->first - address <= MarginOf(*next->second);
  return just_before ? next->second : nullptr;
}

AllocationPtr Memory::FindLive(const void* address) {
  const auto at = reinterpret_cast<std::uintptr_t>(address);
  AllocationPtr found = FindNear(at);
  return found && !found->released && found->Holds(at, 1) ? std::move(found) : nullptr;
}

bool Memory::Overlaps(std::uintptr_t base, std::size_t size) {
  const std::lock_guard lock(mutex_);
  const auto next = by_base_.lower_bound(base + size);
  if (next == by_base_.begin()) return false;
  const Allocation& last = *std::prev(next)->second;
  return last.base + last.size > base;
}

std::vector<AllocationPtr> Memory::LiveOn(int device) {
  const std::lock_guard lock(mutex_);
  std::vector<AllocationPtr> live;
  for (const auto& [base, allocation] : by_base_) {
    if (allocation->device == device && !allocation->released) live.push_back(allocation);
  }
  return live;
}

}  // namespace gpurig::virt
