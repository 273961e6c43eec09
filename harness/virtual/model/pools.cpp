#include "virtual/model/pools.h"

#include <algorithm>

#include "virtual/model/machine.h"

namespace gpurig::virt {

PoolPtr Pools::Find(cudaMemPool_t handle) {
  const std::lock_guard lock(mutex_);
  const auto found = by_handle_.find(handle);
  return found != by_handle_.end() ? found->second : nullptr;
}

cudaError_t Pools::GetDefault(int device, PoolPtr& pool) {
  if (!machine_.contexts.IsDevice(device)) return cudaErrorInvalidDevice;
  const std::lock_guard lock(mutex_);
  if (!defaults_[device]) {
    const auto made = std::make_shared<Pool>(Pool{.device = device});
    if (const cudaError_t error = machine_.backend().CreatePool(*made, nullptr)) return error;
    by_handle_[made->handle] = defaults_[device] = made;
  }
  pool = defaults_[device];
  return cudaSuccess;
}

cudaError_t Pools::GetCurrent(int device, PoolPtr& pool) {
  if (const cudaError_t error = GetDefault(device, pool)) return error;
  const std::lock_guard lock(mutex_);
  if (chosen_[device]) pool = chosen_[device];
  return cudaSuccess;
}

cudaError_t Pools::SetCurrent(int device, const PoolPtr& pool) {
  if (pool->kind != MemoryKind::kPool || pool->device != device) return cudaErrorInvalidValue;
  if (const cudaError_t error = machine_.backend().SelectPool(*pool)) return error;
  const std::lock_guard lock(mutex_);
  chosen_[device] = pool;
  return cudaSuccess;
}

cudaError_t Pools::Create(const PoolPtr& pool, const cudaMemPoolProps& properties) {
  if (const cudaError_t error = machine_.backend().CreatePool(*pool, &properties)) return error;
  const std::lock_guard lock(mutex_);
  by_handle_[pool->handle] = pool;
  return cudaSuccess;
}

cudaError_t Pools::Destroy(const PoolPtr& pool) {
  const std::lock_guard lock(mutex_);
  if (pool == defaults_[pool->device]) return cudaErrorInvalidValue;
  if (const cudaError_t error = machine_.backend().DestroyPool(*pool)) return error;
  if (pool == chosen_[pool->device]) chosen_[pool->device] = nullptr;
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
