// Device, managed, pinned and registered memory.
#include "virtual/front/calls.h"

namespace gpurig::virt {
namespace {

constexpr std::size_t kPitchUnit = 512;
constexpr Reply kUnknownValue = Reply::Unknown(cudaErrorInvalidValue);

Reply Allocate(void** pointer, std::size_t size, MemoryKind kind, unsigned flags = 0) {
  if (pointer == nullptr) return cudaErrorInvalidValue;
  *pointer = nullptr;
  const Caller& caller = ThisCaller();
  const bool needs_bytes = caller.in_driver() && kind != MemoryKind::kPinned;
  if (size == 0) return Reply::Unknown(needs_bytes ? cudaErrorInvalidValue : cudaSuccess);
  const AllocationPtr allocation = NewAllocation(size, kind, caller.context(), caller.site());
  allocation->flags = flags;
  const cudaError_t error = TheMachine().memory.Allocate(caller, allocation);
  return error != cudaSuccess ? error : Answer(pointer, allocation->data());
}

Reply AllocateDevice(void** pointer, std::size_t size) {
  return Allocate(pointer, size, MemoryKind::kDevice);
}

Reply AllocateManaged(void** pointer, std::size_t size, unsigned flags) {
  if (flags != cudaMemAttachGlobal && flags != cudaMemAttachHost) return kUnknownValue;
  return Allocate(pointer, size, MemoryKind::kManaged, flags);
}

Reply AllocatePinnedWithFlags(void** pointer, std::size_t size, unsigned flags) {
  constexpr unsigned kAll =
      cudaHostAllocPortable | cudaHostAllocMapped | cudaHostAllocWriteCombined;
  return (flags & ~kAll) == 0 ? Allocate(pointer, size, MemoryKind::kPinned, flags) : kUnknownValue;
}

Reply AllocatePinned(void** pointer, std::size_t size) {
  return Allocate(pointer, size, MemoryKind::kPinned);
}

cudaError_t AllocateRows(void** pointer, std::size_t* pitch, std::size_t width, std::size_t rows) {
  if (pitch == nullptr) return cudaErrorInvalidValue;
  const std::size_t padded = (width + kPitchUnit - 1) / kPitchUnit * kPitchUnit;
  std::size_t size = 0;
  if (padded < width || __builtin_mul_overflow(padded, rows, &size)) {
    return cudaErrorMemoryAllocation;
  }
  *pitch = padded;
  return AllocateDevice(pointer, size).error();
}

cudaError_t AllocateDriverRows(void** pointer, std::size_t* pitch, std::size_t width,
                               std::size_t rows, unsigned element_size) {
  const bool valid = element_size == 4 || element_size == 8 || element_size == 16;
  return valid ? AllocateRows(pointer, pitch, width, rows) : cudaErrorInvalidValue;
}

cudaError_t AllocateVolume(cudaPitchedPtr* volume, cudaExtent extent) {
  if (volume == nullptr) return cudaErrorInvalidValue;
  std::size_t rows = 0;
  if (__builtin_mul_overflow(extent.height, extent.depth, &rows)) return cudaErrorMemoryAllocation;
  *volume = {nullptr, 0, extent.width, extent.height};
  return AllocateRows(&volume->ptr, &volume->pitch, extent.width, rows);
}

Reply RegisterHost(void* pointer, std::size_t size, unsigned flags) {
  constexpr unsigned kAll = cudaHostRegisterPortable | cudaHostRegisterMapped |
                            cudaHostRegisterIoMemory | cudaHostRegisterReadOnly;
  const auto base = reinterpret_cast<std::uintptr_t>(pointer);
  if (base == 0 || size == 0 || base + size < base || (flags & ~kAll) != 0) return kUnknownValue;
  Memory& memory = TheMachine().memory;
  if (memory.Overlaps(base, size)) {
    const AllocationPtr other = memory.FindNear(base);
    const bool registered = !other || other->kind == MemoryKind::kRegistered;
    return registered ? Reply::Unknown(cudaErrorHostMemoryAlreadyRegistered) : kUnknownValue;
  }
  const Caller& caller = ThisCaller();
  const AllocationPtr allocation =
      NewAllocation(size, MemoryKind::kRegistered, caller.context(), caller.site());
  allocation->base = base;
  allocation->flags = flags;
  allocation->constant = (flags & cudaHostRegisterReadOnly) != 0;
  return memory.Allocate(caller, allocation);
}

// The live allocation that starts at `pointer`, if it is the program's to free.
AllocationPtr FindToFree(const void* pointer) {
  AllocationPtr found = FindLive(pointer);
  const bool fits = found && found->data() == pointer && !found->of_module && !found->from_kernel &&
                    found->kind != MemoryKind::kMapped && (!found->imported || found->pool);
  return fits ? std::move(found) : nullptr;
}

bool IsForDeviceFree(const Allocation& allocation) {
  return !allocation.on_host() || allocation.pool;
}

Reply FreeDevice(void* pointer) {
  if (pointer == nullptr) return Reply::Unknown(cudaSuccess);
  const AllocationPtr allocation = FindToFree(pointer);
  if (!allocation || !IsForDeviceFree(*allocation)) return kUnknownValue;
  return TheMachine().memory.Free(ThisCaller(), allocation);
}

Reply FreePinned(void* pointer) {
  if (pointer == nullptr) return cudaSuccess;
  const AllocationPtr allocation = FindToFree(pointer);
  if (!allocation || allocation->kind != MemoryKind::kPinned) return kUnknownValue;
  return TheMachine().memory.Free(ThisCaller(), allocation);
}

Reply UnregisterHost(void* pointer) {
  if (pointer == nullptr) return kUnknownValue;
  const AllocationPtr allocation = FindToFree(pointer);
  if (!allocation || allocation->kind != MemoryKind::kRegistered) {
    return Reply::Unknown(cudaErrorHostMemoryNotRegistered);
  }
  return TheMachine().memory.Free(ThisCaller(), allocation);
}

Reply FreeInStream(void* pointer, cudaStream_t handle) {
  const StreamPtr stream = TheMachine().StreamToUse(ThisCaller(), handle);
  if (!stream) return cudaErrorInvalidResourceHandle;
  if (pointer == nullptr) return cudaSuccess;
  const AllocationPtr allocation = FindToFree(pointer);
  if (!allocation || !IsForDeviceFree(*allocation)) return kUnknownValue;
  return TheMachine().memory.Free(ThisCaller(), allocation, stream);
}

cudaError_t GetMappedPointer(void** mapped, void* host, unsigned flags) {
  const AllocationPtr allocation = FindLive(host);
  if (!allocation || allocation->on_one_device() || flags != 0) return cudaErrorInvalidValue;
  return Answer(mapped, host);
}

cudaError_t GetHostFlags(unsigned* flags, void* host) {
  const AllocationPtr allocation = FindLive(host);
  if (!allocation || !allocation->on_host()) return cudaErrorInvalidValue;
  const unsigned shown =
      allocation->kind == MemoryKind::kRegistered ? cudaHostRegisterPortable : ~0U;
  return Answer(flags, (allocation->flags & shown) | cudaHostAllocMapped);
}

cudaError_t GetPointerAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  void* address = const_cast<void*>(pointer);
  cudaPointerAttributes found{cudaMemoryTypeUnregistered, cudaInvalidDeviceId, nullptr, address};
  if (const AllocationPtr allocation = FindLive(pointer)) {
    found = {cudaMemoryTypeManaged, allocation->device, address, address};
    if (allocation->on_host()) found.type = cudaMemoryTypeHost;
    if (allocation->on_one_device()) {
      found.type = cudaMemoryTypeDevice;
      found.hostPointer = nullptr;
      if (!TheMachine().ReachOf(CurrentContext()).Allows(*allocation))
        found.devicePointer = nullptr;
    }
  }
  return Answer(attributes, found);
}

cudaError_t GetMemoryInfo(std::size_t* free, std::size_t* total) {
  const Memory& memory = TheMachine().memory;
  Answer(free, memory.capacity() - memory.UsedBytes(CurrentDevice()));
  Answer(total, memory.capacity());
  return cudaSuccess;
}

}  // namespace

void AddMemoryCalls(Calls& calls) {
  Add(calls.modelled, {
                          GPURIG_MODELLED(cudaMalloc, AllocateDevice),
                          GPURIG_MODELLED(cudaMallocManaged, AllocateManaged),
                          GPURIG_MODELLED(cudaMallocHost, AllocatePinned),
                          GPURIG_MODELLED(cudaHostAlloc, AllocatePinnedWithFlags),
                          GPURIG_MODELLED(cudaHostRegister, RegisterHost),
                          GPURIG_MODELLED(cudaHostUnregister, UnregisterHost),
                          GPURIG_MODELLED(cudaFree, FreeDevice),
                          GPURIG_MODELLED(cudaFreeHost, FreePinned),
                          GPURIG_MODELLED(cudaFreeAsync, FreeInStream),
                      });
  Add(calls.emulated, {
                          GPURIG_HANDLER(cudaMallocPitch, AllocateRows),
                          GPURIG_HANDLER(cudaMalloc3D, AllocateVolume),
                          GPURIG_HANDLER(cudaHostGetDevicePointer, GetMappedPointer),
                          GPURIG_HANDLER(cudaHostGetFlags, GetHostFlags),
                          GPURIG_HANDLER(cudaPointerGetAttributes, GetPointerAttributes),
                          GPURIG_HANDLER(cudaMemGetInfo, GetMemoryInfo),
                          Serve<AllocateDriverRows>("cuMemAllocPitch_v2"),
                      });
}

}  // namespace gpurig::virt
