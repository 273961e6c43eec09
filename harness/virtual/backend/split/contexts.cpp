#include "virtual/backend/split/contexts.h"

#include <fmt/core.h>

#include "virtual/findings/findings.h"

namespace gpurig::virt::split {
namespace {

CUresult CreateContext(int device, CUcontext* context) {
  CUdevice gpu = 0;
  if (const CUresult error = GPURIG_DRIVER(cuInit)(0)) return error;
  if (const CUresult error = GPURIG_DRIVER(cuDeviceGet)(&gpu, kPhysicalDevice)) return error;
  if (device == 0) return GPURIG_DRIVER(cuDevicePrimaryCtxRetain)(context, gpu);
  if (const CUresult error = GPURIG_DRIVER(cuCtxCreate)(context, nullptr, 0, gpu)) return error;
  return GPURIG_DRIVER(cuCtxPopCurrent)(nullptr);  // Creating it also pushed it.
}

// Runs `action` in `context`, and leaves the thread's own context as it was.
template <typename Action>
cudaError_t WithCurrent(CUcontext context, Action action) {
  if (const CUresult error = GPURIG_DRIVER(cuCtxPushCurrent)(context)) return FromDriver(error);
  const cudaError_t error = action();
  GPURIG_DRIVER(cuCtxPopCurrent)(nullptr);
  return error;
}

}  // namespace

std::optional<ContextId> RealContexts::Find(CUcontext context) {
  for (int device = 0; context != nullptr && model_.IsDevice(device); ++device) {
    if (all_[device] == context) return device;
  }
  const std::lock_guard lock(creation_mutex_);
  for (const auto& [id, created] : created_) {
    if (created == context) return id;
  }
  return std::nullopt;
}

ContextId RealContexts::Adopt(CUcontext context, int device) {
  if (const auto known = Find(context)) return *known;
  // A library's own runtime may have opened the primary context before we did.
  unsigned flags = 0;
  int active = 0;
  CUcontext primary = nullptr;
  GPURIG_DRIVER(cuDevicePrimaryCtxGetState)(kPhysicalDevice, &flags, &active);
  if (active != 0 && Get(0, &primary) == cudaSuccess && primary == context) return 0;
  const ContextId id = model_.Create(device, 0);
  const std::lock_guard lock(creation_mutex_);
  created_[id] = context;
  return id;
}

void RealContexts::Forget(ContextId context) {
  const std::lock_guard lock(creation_mutex_);
  created_.erase(context);
}

cudaError_t RealContexts::Get(int device, CUcontext* context) {
  *context = all_[device];
  if (*context != nullptr) return cudaSuccess;
  const std::lock_guard lock(creation_mutex_);
  *context = all_[device];
  if (*context != nullptr) return cudaSuccess;
  const CUresult error = CreateContext(device, context);
  if (error == CUDA_ERROR_OUT_OF_MEMORY) {
    Unsupported(
        fmt::format("the GPU has no memory left for the context of split device {}; use "
                    "fewer devices or jobs, or --virtual=emulated",
                    device));
  }
  if (error != CUDA_SUCCESS) return FromDriver(error);
  all_[device] = *context;
  model_.MarkOpen(device);
  return cudaSuccess;
}

cudaError_t RealContexts::Bind(ContextId context) {
  CUcontext wanted = nullptr;
  if (IsPrimary(context)) {
    if (const cudaError_t error = Get(context, &wanted)) return error;
  } else {
    const std::lock_guard lock(creation_mutex_);
    if (!created_.contains(context)) return cudaErrorContextIsDestroyed;
    wanted = created_[context];
  }
  // Asked every time, since a library's own runtime may have changed it.
  CUcontext current = nullptr;
  GPURIG_DRIVER(cuCtxGetCurrent)(&current);
  return current == wanted ? cudaSuccess : FromDriver(GPURIG_DRIVER(cuCtxSetCurrent)(wanted));
}

cudaError_t RealContexts::Synchronize(DeviceSet devices) {
  cudaError_t first = cudaSuccess;
  for (int device = 0; model_.IsDevice(device); ++device) {
    CUcontext context = all_[device];
    if (context == nullptr || (devices & DeviceBit(device)) == 0) continue;
    const cudaError_t error =
        WithCurrent(context, [] { return FromDriver(GPURIG_DRIVER(cuCtxSynchronize)()); });
    if (first == cudaSuccess) first = error;
  }
  return first;
}

// The runtime's calls for flags reach only the primary context. Host memory is always mapped.
cudaError_t RealContexts::SetFlags(int device, unsigned flags) {
  CUcontext context = nullptr;
  if (const cudaError_t error = Get(device, &context)) return error;
  return WithCurrent(context, [=] {
    if (device == 0) return GPURIG_REAL(cudaSetDeviceFlags)(flags);
    return FromDriver(GPURIG_DRIVER(cuCtxSetFlags)(flags & ~unsigned{cudaDeviceMapHost}));
  });
}

cudaError_t RealContexts::Reset(int device) {
  // With no context of its own, the real call would reset another device's.
  if (!Exists(device)) return cudaSuccess;
  if (const cudaError_t error = Bind(device)) return error;
  const std::lock_guard lock(creation_mutex_);
  if (const cudaError_t error = GPURIG_REAL(cudaDeviceReset)()) return error;
  CUcontext context = all_[device].exchange(nullptr);
  // Of any context but the primary one, the runtime has dropped only its own state.
  return device == 0 ? cudaSuccess : FromDriver(GPURIG_DRIVER(cuCtxDestroy)(context));
}

}  // namespace gpurig::virt::split
