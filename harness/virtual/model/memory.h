// Every allocation, by its address.
#pragma once

#include <driver_types.h>

#include <array>
#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "virtual/model/advice.h"
#include "virtual/model/allocation.h"
#include "virtual/model/caller.h"

namespace gpurig::virt {

// What a device's graphs have allocated. Reserved bytes are given up only when they are trimmed.
struct GraphBytes {
  std::uint64_t used = 0;
  std::uint64_t most_used = 0;
  std::uint64_t reserved = 0;
  std::uint64_t most_reserved = 0;
};

class Memory {
 public:
  // `capacity` is each device's, or 0 if the back end sets the limit.
  Memory(Machine& machine, std::uint64_t capacity) : machine_(machine), capacity_(capacity) {}

  // Has the back end give it an address, unless it is registered memory. Pool memory needs a
  // stream, and is the program's from that point of the stream on.
  cudaError_t Allocate(const Caller& caller, const AllocationPtr& allocation,
                       const StreamPtr& stream = nullptr);

  // Gives an address to what a graph's node will allocate. Null if the host has no room, and else
  // the node's claim on that address.
  std::shared_ptr<void> ReserveForGraph(const AllocationPtr& allocation);
  // A launch has asked for it to be allocated, or freed.
  bool Back(Allocation& allocation);
  void Unback(Allocation& allocation);

  // Calls `use` with the device's GraphBytes, under the lock.
  template <typename Use>
  auto WithGraphBytes(int device, Use use) {
    const std::lock_guard lock(mutex_);
    return use(graph_bytes_[device]);
  }

  // For memory that has no address. False if the device has no room.
  bool Take(int device, std::uint64_t bytes, bool force = false);
  void GiveBack(int device, std::uint64_t bytes) { used_[device] -= bytes; }

  // Takes in one that has its address already.
  void Add(const AllocationPtr& allocation);

  // In the order of `stream`, or else at once.
  cudaError_t Free(const Caller& caller, const AllocationPtr& allocation,
                   const StreamPtr& stream = nullptr);

  // The first half of a free gives the device its bytes back; false if that was done already.
  // The second half comes when the free is carried out.
  bool Release(Allocation& allocation);
  void Retire(const AllocationPtr& allocation);

  // The allocation that holds `address`, unless it was released. Null for pageable memory.
  AllocationPtr FindLive(const void* address);

  // The allocation at `address` or, failing that, the one whose margin it is in. One with storage
  // is found for a while after it was freed, and its addresses are not given out in that time.
  AllocationPtr FindNear(std::uintptr_t address);

  // What holds all of `range`: one allocation, or mappings that lie side by side. They may have
  // been freed. Empty if a byte is in none.
  std::vector<AllocationPtr> Holders(ptx::ByteRange range);

  // Drops what is known of the mappings that were in `range`.
  void Forget(ptx::ByteRange range);

  bool Overlaps(std::uintptr_t base, std::size_t size);
  std::vector<AllocationPtr> LiveOn(int device);
  std::uint64_t capacity() const { return capacity_; }
  std::uint64_t UsedBytes(int device) const { return used_[device]; }
  AdviceMap& advice() { return advice_; }

 private:
  // `force` counts it even if there is no room.
  bool Count(const Allocation& allocation, bool force);
  void Uncount(const Allocation& allocation);
  cudaError_t FreeOfGraph(const Caller& caller, const AllocationPtr& allocation,
                          const StreamPtr& stream);
  void Erase(const Allocation& allocation);

  Machine& machine_;
  const std::uint64_t capacity_;
  std::array<std::atomic<std::uint64_t>, kMaxVirtualDevices> used_;
  AdviceMap advice_;

  std::mutex mutex_;
  std::map<std::uintptr_t, AllocationPtr> by_base_;
  std::array<GraphBytes, kMaxVirtualDevices> graph_bytes_;
  std::deque<AllocationPtr> quarantine_;
  std::size_t quarantine_bytes_ = 0;
  std::size_t quarantine_addresses_ = 0;
};

}  // namespace gpurig::virt
