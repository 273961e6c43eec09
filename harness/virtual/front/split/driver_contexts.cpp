// The driver's devices and contexts. The real driver keeps each thread's stack, and the model
// follows.
#include "virtual/front/split/real_runtime.h"
#include "virtual/front/split/wrappers.h"

namespace gpurig::virt::split {
namespace {

// A context that we have not seen is taken to be `device`'s.
void FollowContext(int device) {
  CUcontext current = nullptr;
  if (GPURIG_DRIVER(cuCtxGetCurrent)(&current) != CUDA_SUCCESS) return;
  ThisCaller().SetContext(current != nullptr ? TheRealContexts().Adopt(current, device)
                                             : kNoContext);
}

template <typename Handle>
cudaError_t ChangeCurrent(Handle handle) {
  const cudaError_t error = CallReal(handle);
  FollowContext(CurrentDevice());
  return error;
}

template <typename... Options>
cudaError_t CreateOnDevice(CUcontext* context, Options... options, CUdevice device) {
  if (!IsDevice(device)) return cudaErrorInvalidDevice;
  if (const cudaError_t error = CallReal(context, options..., kPhysicalDevice)) return error;
  FollowContext(device);
  return cudaSuccess;
}

cudaError_t DestroyCreated(CUcontext context) {
  const auto known = TheRealContexts().Find(context);
  if (known && IsPrimary(*known)) return cudaErrorDeviceUninitialized;
  if (const cudaError_t error = CallReal(context)) return error;
  TheMachine().kernels.NoteUnloaded();
  if (known) {
    const InContext scope(ThisCaller(), *known);
    TheMachine().Reset(ThisCaller());
  }
  FollowContext(CurrentDevice());
  return cudaSuccess;
}

cudaError_t RetainSplitContext(CUcontext* context, CUdevice device) {
  if (!IsDevice(device)) return cudaErrorInvalidDevice;
  if (context == nullptr) return cudaErrorInvalidValue;
  if (const cudaError_t error = TheRealContexts().Get(device, context)) return error;
  TheMachine().contexts.Retain(device);
  return cudaSuccess;
}

// The context stays open, since a library that we do not see may be using it.
cudaError_t ReleaseSplitContext(CUdevice device) {
  if (!IsDevice(device)) return cudaErrorInvalidDevice;
  const bool was_held = TheMachine().contexts.Release(device) != Contexts::Holders::kNoneBefore;
  return was_held ? cudaSuccess : cudaErrorDeviceUninitialized;
}

cudaError_t ResetSplitContext(CUdevice device) {
  if (!IsDevice(device)) return cudaErrorInvalidDevice;
  Caller& caller = ThisCaller();
  CUcontext before = nullptr;
  GPURIG_DRIVER(cuCtxGetCurrent)(&before);
  const bool was_current = caller.has_context && caller.context() == device;
  const InContext scope(caller, device);
  const cudaError_t error = TheMachine().Reset(caller);
  if (!was_current) GPURIG_DRIVER(cuCtxSetCurrent)(before);
  return error;
}

cudaError_t SetSplitFlags(CUdevice device, unsigned flags) {
  return IsDevice(device) ? TheRealContexts().SetFlags(device, flags) : cudaErrorInvalidDevice;
}

cudaError_t GetSplitState(CUdevice device, unsigned* flags, int* active) {
  if (!IsDevice(device)) return cudaErrorInvalidDevice;
  if (const cudaError_t error = CallReal(kPhysicalDevice, flags, active)) return error;
  return device == 0 ? cudaSuccess : Answer(active, TheRealContexts().Exists(device));
}

// CUDA 13's form also takes a context, or null for the current one.
template <typename... Context>
cudaError_t GetContextDevice(CUdevice* device, Context... given) {
  if (const cudaError_t error = CallReal(device, given...)) return error;
  CUcontext context = nullptr;
  ((context = given), ...);
  const auto known = TheRealContexts().Find(context);
  return Answer(device, known ? DeviceOf(*known) : CurrentDevice());
}

template <typename... Flags>
cudaError_t ChangePeer(CUcontext context, Flags... flags) {
  const auto peer = TheRealContexts().Find(context);
  if (!peer) return cudaErrorDeviceUninitialized;
  Contexts& contexts = TheMachine().contexts;
  if (sizeof...(flags) == 0) return contexts.DisablePeer(CurrentContext(), DeviceOf(*peer));
  return ((flags == 0) && ...) ? contexts.EnablePeer(CurrentContext(), DeviceOf(*peer))
                               : cudaErrorInvalidValue;
}

}  // namespace

void FollowFirstContext() {
  if (!ThisCaller().has_context && !ForkedAfterStart()) FollowContext(0);
}

Handlers DriverContextHandlers() {
  return {
      GPURIG_HANDLER(cuCtxSetCurrent, ChangeCurrent),
      GPURIG_HANDLER(cuCtxPushCurrent, ChangeCurrent),
      GPURIG_HANDLER(cuCtxPopCurrent, ChangeCurrent),
      Serve<CreateOnDevice<unsigned>>("cuCtxCreate_v2"),
      Serve<CreateOnDevice<void*, int, unsigned>>("cuCtxCreate_v3"),
      Serve<CreateOnDevice<void*, unsigned>>("cuCtxCreate_v4"),
      GPURIG_HANDLER(cuCtxDestroy, DestroyCreated),
      GPURIG_HANDLER(cuDevicePrimaryCtxRetain, RetainSplitContext),
      GPURIG_HANDLER(cuDevicePrimaryCtxRelease, ReleaseSplitContext),
      GPURIG_HANDLER(cuDevicePrimaryCtxReset, ResetSplitContext),
      GPURIG_HANDLER(cuDevicePrimaryCtxSetFlags, SetSplitFlags),
      GPURIG_HANDLER(cuDevicePrimaryCtxGetState, GetSplitState),
      Serve<GetContextDevice<>>("cuCtxGetDevice"),
      Serve<GetContextDevice<CUcontext>>("cuCtxGetDevice_v2"),
      GPURIG_HANDLER(cuCtxEnablePeerAccess, ChangePeer),
      GPURIG_HANDLER(cuCtxDisablePeerAccess, ChangePeer),
  };
}

}  // namespace gpurig::virt::split
