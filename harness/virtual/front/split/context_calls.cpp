// The calls that the real runtime would answer for the primary context alone.
#include "virtual/front/split/wrappers.h"

namespace gpurig::virt::split {
namespace {

cudaError_t SetCurrentFlags(unsigned flags) {
  return TheRealContexts().SetFlags(CurrentDevice(), flags);
}

cudaError_t GetCurrentFlags(unsigned* flags) {
  if (!TheRealContexts().Exists(CurrentDevice())) return Answer(flags, cudaDeviceMapHost);
  if (CurrentDevice() == 0) return CallReal(flags);
  unsigned own = 0;
  if (const CUresult error = GPURIG_DRIVER(cuCtxGetFlags)(&own)) return FromDriver(error);
  return Answer(flags, own | cudaDeviceMapHost);
}

cudaError_t InitContext(int device, unsigned device_flags, unsigned flags) {
  if (!IsDevice(device)) return cudaErrorInvalidDevice;
  if ((flags & ~unsigned{cudaInitDeviceFlagsAreValid}) != 0) return cudaErrorInvalidValue;
  CUcontext context = nullptr;
  return flags != 0 ? TheRealContexts().SetFlags(device, device_flags)
                    : TheRealContexts().Get(device, &context);
}

// For a stream that a library made, which the model does not know.
cudaError_t FindStreamDevice(cudaStream_t stream, int* device) {
  CUcontext context = nullptr;
  if (const CUresult error = GPURIG_DRIVER(cuStreamGetCtx)(stream, &context))
    return FromDriver(error);
  const std::optional<ContextId> found = TheRealContexts().Find(context);
  return found ? Answer(device, DeviceOf(*found)) : CallReal(stream, device);
}

}  // namespace

Handlers ContextHandlers() {
  return {
      GPURIG_HANDLER(cudaInitDevice, InitContext),
      GPURIG_HANDLER(cudaSetDeviceFlags, SetCurrentFlags),
      GPURIG_HANDLER(cudaGetDeviceFlags, GetCurrentFlags),
      GPURIG_HANDLER(cudaStreamGetDevice, FindStreamDevice),
  };
}

}  // namespace gpurig::virt::split
