// Pools, and stream-ordered allocation.
#include <optional>

#include "virtual/front/calls.h"

namespace gpurig::virt {
namespace {

constexpr Reply kUnknownPool = Reply::Unknown(cudaErrorInvalidValue);

Pools& ThePools() { return TheMachine().pools; }

// CUDA 13 has named the type of managed memory.
constexpr int kManagedType = cudaMemAllocationTypePinned + 1;

// Empty if there is no such kind of pool.
std::optional<MemoryKind> KindOfPool(cudaMemLocationType place, int type) {
  if (type == kManagedType) return MemoryKind::kManaged;
  if (type != cudaMemAllocationTypePinned || place == cudaMemLocationTypeInvalid)
    return std::nullopt;
  return place == cudaMemLocationTypeDevice ? MemoryKind::kPool : MemoryKind::kPinned;
}

template <auto kGet>
Reply GetPoolOfKind(cudaMemPool_t* handle, int device, MemoryKind kind) {
  PoolPtr pool;
  const cudaError_t error = (ThePools().*kGet)(device, pool, kind);
  return error != cudaSuccess ? error : Answer(handle, pool->handle);
}

template <auto kGet>
Reply GetDevicePool(cudaMemPool_t* handle, int device) {
  return GetPoolOfKind<kGet>(handle, device, MemoryKind::kPool);
}

Reply SetPoolOfKind(int device, cudaMemPool_t handle, MemoryKind kind) {
  if (!IsDevice(device)) return cudaErrorInvalidDevice;
  const PoolPtr pool = ThePools().Find(handle);
  return pool ? ThePools().SetCurrent(device, pool, kind) : cudaErrorInvalidValue;
}

Reply SetCurrentPool(int device, cudaMemPool_t handle) {
  return SetPoolOfKind(device, handle, MemoryKind::kPool);
}

Reply CreatePool(cudaMemPool_t* handle, const cudaMemPoolProps* properties) {
  if (handle == nullptr || properties == nullptr ||
      properties->allocType == cudaMemAllocationTypeInvalid) {
    return cudaErrorInvalidValue;
  }
  const auto [type, id] = properties->location;
  const bool on_device = type == cudaMemLocationTypeDevice;
  if (on_device && !IsDevice(id)) return cudaErrorInvalidValue;
  const auto kind = KindOfPool(type, properties->allocType);
  const bool real = TheMachine().backend().HasRealRuntime();
  if (!kind || (real && kind == MemoryKind::kManaged)) return kUnknownPool;
  if (!real && (properties->handleTypes & ~cudaMemHandleTypePosixFileDescriptor) != 0) {
    return cudaErrorNotSupported;
  }
  const auto pool = std::make_shared<Pool>();
  pool->device = on_device ? id : 0;
  pool->kind = *kind;
#if CUDART_VERSION >= 12080
  pool->for_decompression = (properties->usage & cudaMemPoolCreateUsageHwDecompress) != 0;
#endif
  pool->exportable = (properties->handleTypes & cudaMemHandleTypePosixFileDescriptor) != 0;
#if CUDART_VERSION >= 12020
  pool->capacity = properties->maxSize;
#endif
  const cudaError_t error = ThePools().Create(pool, *properties);
  return error != cudaSuccess ? error : Answer(handle, pool->handle);
}

Reply DestroyPool(cudaMemPool_t handle) {
  const PoolPtr pool = ThePools().Find(handle);
  return pool ? ThePools().Destroy(pool) : kUnknownPool;
}

cudaError_t TrimPool(cudaMemPool_t handle, std::size_t /*bytes_to_keep*/) {
  return ThePools().Find(handle) ? cudaSuccess : cudaErrorInvalidValue;
}

// A pool of host or managed memory is open to every emulated device.
Reply SetPoolAccess(cudaMemPool_t handle, const cudaMemAccessDesc* list, std::size_t count) {
  const PoolPtr pool = ThePools().Find(handle);
  if (!pool) return kUnknownPool;
  if (pool->kind != MemoryKind::kPool) return Reply::Unknown(cudaSuccess);
  if (list == nullptr && count != 0) return cudaErrorInvalidValue;
  return ThePools().SetAccess(pool, {list, count});
}

Reply GetPoolAccess(cudaMemAccessFlags* flags, cudaMemPool_t handle, cudaMemLocation* where) {
  const PoolPtr pool = ThePools().Find(handle);
  if (!pool) return kUnknownPool;
  if (pool->kind != MemoryKind::kPool)
    return Reply::Unknown(Answer(flags, cudaMemAccessFlagsProtReadWrite));
  if (where == nullptr || where->type != cudaMemLocationTypeDevice) return cudaErrorInvalidValue;
  if (!IsDevice(where->id)) return cudaErrorInvalidDevice;
  return Answer(flags, ThePools().AccessOf(*pool, where->id));
}

template <typename Use>
cudaError_t WithPool(cudaMemPool_t handle, Use use) {
  const PoolPtr pool = ThePools().Find(handle);
  return pool ? ThePools().WithState(*pool, use) : cudaErrorInvalidValue;
}

int* ReusePolicy(PoolState& pool, cudaMemPoolAttr attribute) {
  const std::size_t index = attribute - cudaMemPoolReuseFollowEventDependencies;
  return index < pool.reuse_policies.size() ? &pool.reuse_policies[index] : nullptr;
}

std::uint64_t* PoolCounter(PoolState& pool, cudaMemPoolAttr attribute) {
  switch (attribute) {
    case cudaMemPoolAttrReleaseThreshold:
      return &pool.release_threshold;
    case cudaMemPoolAttrReservedMemCurrent:
    case cudaMemPoolAttrUsedMemCurrent:
      return &pool.used;
    case cudaMemPoolAttrReservedMemHigh:
      return &pool.most_reserved;
    case cudaMemPoolAttrUsedMemHigh:
      return &pool.most_used;
    default:
      return nullptr;
  }
}

cudaError_t GetPoolAttribute(cudaMemPool_t handle, cudaMemPoolAttr attribute, void* value) {
  return WithPool(handle, [&](PoolState& pool) {
    if (const int* policy = ReusePolicy(pool, attribute)) {
      return Answer(static_cast<int*>(value), *policy);
    }
    const std::uint64_t* counter = PoolCounter(pool, attribute);
    return counter != nullptr ? Answer(static_cast<std::uint64_t*>(value), *counter)
                              : cudaErrorInvalidValue;
  });
}

cudaError_t SetPoolAttribute(cudaMemPool_t handle, cudaMemPoolAttr attribute, void* value) {
  if (value == nullptr) return cudaErrorInvalidValue;
  return WithPool(handle, [&](PoolState& pool) {
    if (int* policy = ReusePolicy(pool, attribute)) {
      return Answer(policy, *static_cast<int*>(value));
    }
    std::uint64_t* counter = PoolCounter(pool, attribute);
    const std::uint64_t number = *static_cast<std::uint64_t*>(value);
    if (counter == &pool.release_threshold) return Answer(counter, number);
    // A high-water mark can only be reset.
    return counter != &pool.used && number == 0 ? Answer(counter, pool.used)
                                                : cudaErrorInvalidValue;
  });
}

Reply AllocateInOrder(void** pointer, std::size_t size, const PoolPtr& pool,
                      const StreamPtr& stream) {
  if (pointer == nullptr) return cudaErrorInvalidValue;
  *pointer = nullptr;
  if (!pool) return kUnknownPool;
  if (pool->imported) return cudaErrorInvalidValue;
  if (size == 0) return cudaSuccess;
  const Caller& caller = ThisCaller();
  const int device = pool->kind == MemoryKind::kPinned ? caller.device : pool->device;
  const AllocationPtr allocation = NewAllocation(size, pool->kind, device, caller.site());
  allocation->pool = pool;
  const cudaError_t error = TheMachine().memory.Allocate(caller, allocation, stream);
  return error != cudaSuccess ? error : Answer(pointer, allocation->data());
}

Reply AllocateFromPool(void** pointer, std::size_t size, cudaMemPool_t pool, cudaStream_t handle) {
  const StreamPtr stream = TheMachine().StreamToUse(ThisCaller(), handle);
  if (!stream) return cudaErrorInvalidResourceHandle;
  return AllocateInOrder(pointer, size, ThePools().Find(pool), stream);
}

Reply AllocateInStream(void** pointer, std::size_t size, cudaStream_t handle) {
  const StreamPtr stream = TheMachine().StreamToUse(ThisCaller(), handle);
  if (!stream) return cudaErrorInvalidResourceHandle;
  PoolPtr pool;
  if (const cudaError_t error = ThePools().GetCurrent(stream->device(), pool)) return error;
  return AllocateInOrder(pointer, size, pool, stream);
}

// The pools that are on no device are kept as device 0's. A real runtime has its own of those.
template <typename Call>
Reply AtLocation(const cudaMemLocation* location, cudaMemAllocationType type, Call call) {
  if (location == nullptr) return cudaErrorInvalidValue;
  const auto kind = KindOfPool(location->type, type);
  if (!kind || (kind != MemoryKind::kPool && TheMachine().backend().HasRealRuntime()))
    return kUnknownPool;
  return call(location->type == cudaMemLocationTypeDevice ? location->id : 0, *kind);
}

template <auto kGet>
Reply GetLocatedPool(cudaMemPool_t* handle, cudaMemLocation* at, cudaMemAllocationType type) {
  return AtLocation(at, type, [=](int device, MemoryKind kind) {
    return GetPoolOfKind<kGet>(handle, device, kind);
  });
}

[[maybe_unused]] Reply SetLocatedPool(cudaMemLocation* at, cudaMemAllocationType type,
                                      cudaMemPool_t handle) {
  return AtLocation(
      at, type, [=](int device, MemoryKind kind) { return SetPoolOfKind(device, handle, kind); });
}

}  // namespace

void AddPoolCalls(Calls& calls) {
  Add(calls.modelled,
      {
          GPURIG_MODELLED(cudaMallocAsync, AllocateInStream),
          GPURIG_MODELLED(cudaMallocFromPoolAsync, AllocateFromPool),
          GPURIG_MODELLED(cudaDeviceGetDefaultMemPool, GetDevicePool<&Pools::GetDefault>),
          GPURIG_MODELLED(cudaDeviceGetMemPool, GetDevicePool<&Pools::GetCurrent>),
          GPURIG_MODELLED(cudaDeviceSetMemPool, SetCurrentPool),
          GPURIG_MODELLED(cudaMemPoolCreate, CreatePool),
          GPURIG_MODELLED(cudaMemPoolDestroy, DestroyPool),
          GPURIG_MODELLED(cudaMemPoolSetAccess, SetPoolAccess),
          GPURIG_MODELLED(cudaMemPoolGetAccess, GetPoolAccess),
      });
  Add(calls.emulated, {
                          GPURIG_HANDLER(cudaMemPoolTrimTo, TrimPool),
                          GPURIG_HANDLER(cudaMemPoolGetAttribute, GetPoolAttribute),
                          GPURIG_HANDLER(cudaMemPoolSetAttribute, SetPoolAttribute),
                      });
#if CUDART_VERSION >= 13000
  Add(calls.modelled,
      {
          GPURIG_MODELLED(cudaMemGetDefaultMemPool, GetLocatedPool<&Pools::GetDefault>),
          GPURIG_MODELLED(cudaMemGetMemPool, GetLocatedPool<&Pools::GetCurrent>),
          GPURIG_MODELLED(cudaMemSetMemPool, SetLocatedPool),
      });
#endif
}

}  // namespace gpurig::virt
