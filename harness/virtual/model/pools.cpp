#include "virtual/model/pools.h"

#include <unistd.h>

#include <algorithm>

#include "virtual/model/machine.h"

namespace gpurig::virt {

PoolPtr Pools::Find(cudaMemPool_t handle) {
  const std::lock_guard lock(mutex_);
  const auto found = by_handle_.find(handle);
  return found != by_handle_.end() ? found->second : nullptr;
}

cudaError_t Pools::GetDefault(int device, PoolPtr& pool, MemoryKind kind) {
  if (!machine_.contexts.IsDevice(device)) return cudaErrorInvalidDevice;
  const std::lock_guard lock(mutex_);
  if (!defaults_[{device, kind}]) {
    const auto made = std::make_shared<Pool>(Pool{.device = device, .kind = kind});
    if (const cudaError_t error = machine_.backend().CreatePool(*made, nullptr)) return error;
    by_handle_[made->handle] = defaults_[{device, kind}] = made;
  }
  pool = defaults_[{device, kind}];
  return cudaSuccess;
}

cudaError_t Pools::GetCurrent(int device, PoolPtr& pool, MemoryKind kind) {
  if (const cudaError_t error = GetDefault(device, pool, kind)) return error;
  const std::lock_guard lock(mutex_);
  if (chosen_[{device, kind}]) pool = chosen_[{device, kind}];
  return cudaSuccess;
}

cudaError_t Pools::SetCurrent(int device, const PoolPtr& pool, MemoryKind kind) {
  if (pool->kind != kind || pool->device != device || pool->imported) return cudaErrorInvalidValue;
  if (const cudaError_t error = machine_.backend().SelectPool(*pool)) return error;
  const std::lock_guard lock(mutex_);
  chosen_[{device, kind}] = pool;
  return cudaSuccess;
}

cudaError_t Pools::Create(const PoolPtr& pool, const cudaMemPoolProps& properties) {
  if (const cudaError_t error = machine_.backend().CreatePool(*pool, &properties)) return error;
  const std::lock_guard lock(mutex_);
  by_handle_[pool->handle] = pool;
  if (pool->exportable) {
    pool->identity =
        static_cast<std::uint64_t>(getpid()) << 32 | reinterpret_cast<std::uintptr_t>(pool->handle);
  }
  return cudaSuccess;
}

cudaError_t Pools::Destroy(const PoolPtr& pool) {
  const std::lock_guard lock(mutex_);
  if (pool == defaults_[{pool->device, pool->kind}]) return cudaErrorInvalidValue;
  if (const cudaError_t error = machine_.backend().DestroyPool(*pool)) return error;
  if (pool == chosen_[{pool->device, pool->kind}]) chosen_[{pool->device, pool->kind}] = nullptr;
  by_handle_.erase(pool->handle);
  return cudaSuccess;
}

cudaError_t Pools::SetAccess(const PoolPtr& pool, std::span<const cudaMemAccessDesc> list) {
  const std::lock_guard lock(mutex_);
  PoolState state = pool->state;
  for (const auto& [location, flags] : list) {
    if (location.type != cudaMemLocationTypeDevice) return cudaErrorInvalidValue;
    if (!machine_.contexts.IsDevice(location.id)) return cudaErrorInvalidDevice;
    const bool allow = flags != cudaMemAccessFlagsProtNone;
    if (location.id == pool->device) {
      if (!allow) return cudaErrorInvalidDevice;
    } else if (!allow) {
      state.guests &= ~DeviceBit(location.id);
    } else if (machine_.contexts.CanBePeers(location.id, pool->device)) {
      state.guests |= DeviceBit(location.id);
      state.readers &= ~DeviceBit(location.id);
      if (flags == cudaMemAccessFlagsProtRead) state.readers |= DeviceBit(location.id);
    } else {
      return cudaErrorInvalidDevice;
    }
  }
  pool->state = state;
  std::erase_if(opened_, [&](const auto& one) { return one.expired() || one.lock() == pool; });
  opened_.push_back(pool);
  return cudaSuccess;
}

cudaMemAccessFlags Pools::AccessOf(Pool& pool, int device) {
  const std::lock_guard lock(mutex_);
  if (device == pool.device) return cudaMemAccessFlagsProtReadWrite;
  if ((pool.state.guests & DeviceBit(device)) == 0) return cudaMemAccessFlagsProtNone;
  return (pool.state.readers & DeviceBit(device)) != 0 ? cudaMemAccessFlagsProtRead
                                                       : cudaMemAccessFlagsProtReadWrite;
}

std::vector<Reach::OpenedPool> Pools::OpenedTo(int device) {
  const std::lock_guard lock(mutex_);
  std::vector<Reach::OpenedPool> opened;
  for (const std::weak_ptr<Pool>& one : opened_) {
    const PoolPtr pool = one.lock();
    if (!pool || (pool->state.guests & DeviceBit(device)) == 0) continue;
    opened.push_back({pool, (pool->state.readers & DeviceBit(device)) == 0});
  }
  return opened;
}

bool Pools::Take(Pool& pool, std::size_t bytes, bool force) {
  const std::lock_guard lock(mutex_);
  PoolState& state = pool.state;
  if (!force && pool.capacity != 0 && bytes > pool.capacity - state.used) return false;
  state.used += bytes;
  state.most_used = std::max(state.most_used, state.used);
  state.most_reserved = std::max(state.most_reserved, state.used);
  return true;
}

void Pools::GiveBack(Pool& pool, std::size_t bytes) {
  WithState(pool, [bytes](PoolState& state) { state.used -= bytes; });
}

}  // namespace gpurig::virt
