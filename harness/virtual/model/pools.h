// Pools for stream-ordered allocation. A pool only keeps accounts: it holds no memory in reserve
// and never hands out a block twice, so its own reuse cannot look like a race.
#pragma once

#include <driver_types.h>

#include <array>
#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "core/topology.h"
#include "virtual/model/allocation.h"

namespace gpurig::virt {

struct PoolState {
  DeviceSet guests = 0;   // The other devices that it is open to.
  DeviceSet readers = 0;  // The guests that may not write.
  std::uint64_t used = 0;
  std::uint64_t most_used = 0;
  std::uint64_t most_reserved = 0;
  std::uint64_t release_threshold = 0;
  std::array<int, 3> reuse_policies = {1, 1, 1};
};

struct Pool {
  cudaMemPool_t handle = nullptr;
  int device = 0;
  MemoryKind kind = MemoryKind::kPool;  // Or kPinned or kManaged.
  std::uint64_t capacity = 0;           // 0 for no limit of its own.
  bool for_decompression = false;
  bool exportable = false;
  bool imported = false;
  std::uint64_t identity = 0;  // If it is either: the same in every process that has it.
  PoolState state;             // Reach it through Pools::WithState.
};

class Pools {
 public:
  explicit Pools(Machine& machine) : machine_(machine) {}

  // Null for an unknown handle.
  PoolPtr Find(cudaMemPool_t handle);

  // Each device has a default pool and a current one of each kind.
  cudaError_t GetDefault(int device, PoolPtr& pool, MemoryKind kind = MemoryKind::kPool);
  cudaError_t GetCurrent(int device, PoolPtr& pool, MemoryKind kind = MemoryKind::kPool);
  cudaError_t SetCurrent(int device, const PoolPtr& pool, MemoryKind kind = MemoryKind::kPool);

  cudaError_t Create(const PoolPtr& pool, const cudaMemPoolProps& properties);
  // Its allocations stay valid, and open to its guests, until they are freed.
  cudaError_t Destroy(const PoolPtr& pool);

  cudaError_t SetAccess(const PoolPtr& pool, std::span<const cudaMemAccessDesc> list);
  cudaMemAccessFlags AccessOf(Pool& pool, int device);
  std::vector<Reach::OpenedPool> OpenedTo(int device);

  // False if it has no room, unless `force` is set.
  bool Take(Pool& pool, std::size_t bytes, bool force);
  void GiveBack(Pool& pool, std::size_t bytes);

  template <typename Use>
  auto WithState(Pool& pool, Use use) {
    const std::lock_guard lock(mutex_);
    return use(pool.state);
  }

 private:
  Machine& machine_;
  std::mutex mutex_;
  std::map<cudaMemPool_t, PoolPtr> by_handle_;
  std::map<std::pair<int, MemoryKind>, PoolPtr> defaults_;  // Made when first asked for.
  std::map<std::pair<int, MemoryKind>, PoolPtr> chosen_;    // Null for the default.
  std::vector<std::weak_ptr<Pool>> opened_;                 // Those that have had guests.
};

}  // namespace gpurig::virt
