// Calls that take or return a device ordinal as a plain argument.
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string>
#include <tuple>

#include "virtual/findings/findings.h"
#include "virtual/front/split/wrappers.h"

namespace gpurig::virt::split {
namespace {

template <std::size_t kIndex, typename... Args>
cudaError_t OrdinalAt(Args... args) {
  std::tuple all(args...);
  int& device = std::get<kIndex>(all);
  if (!IsDevice(device)) return cudaErrorInvalidDevice;
  device = kPhysicalDevice;
  return std::apply(CallReal<cudaError_t, Args...>, all);
}

cudaError_t GetSplitProperties(cudaDeviceProp* properties, int device) {
  if (const cudaError_t error = OrdinalAt<1>(properties, device)) return error;
  MarkUuid(properties->uuid, device);
  return cudaSuccess;
}

// The ordinal is the PCI function, the digit after the point.
cudaError_t GetSplitBusId(char* id, int length, int device) {
  if (const cudaError_t error = OrdinalAt<2>(id, length, device)) return error;
  char* point = std::strrchr(id, '.');
  if (device != 0 && point != nullptr && point[1] != '\0') point[1] = "0123456789ABCDEF"[device];
  return cudaSuccess;
}

cudaError_t FindByBusId(int* device, const char* id) {
  const char* point = id != nullptr ? std::strrchr(id, '.') : nullptr;
  const int function = point != nullptr ? static_cast<int>(std::strtol(point + 1, nullptr, 16)) : 0;
  if (function == 0 || !IsDevice(function)) return CallReal(device, id);
  const std::string physical = std::string(id, point) + ".0";
  if (const cudaError_t error = CallReal(device, physical.c_str())) return error;
  return Answer(device, function);
}

cudaError_t SetValidDevices(int* devices, int count) {
  if (devices == nullptr || count <= 0) return CallReal(devices, count);
  if (!std::ranges::all_of(std::span(devices, count), IsDevice)) return cudaErrorInvalidDevice;
  if (devices[0] != 0) {
    Unsupported(
        "cudaSetValidDevices cannot make a split device other than 0 the default; call "
        "cudaSetDevice, or use real GPUs");
  }
  int physical = kPhysicalDevice;
  return CallReal(&physical, 1);
}

[[noreturn]] void NeedsSeveralGpus() {
  Unsupported(fmt::format("{} has no meaning for devices that are one GPU; use real GPUs",
                          ThisCaller().name()));
}

// Work in such a context would belong to no split device.
[[noreturn]] void NamesAContext() {
  Unsupported(fmt::format("{} needs real GPUs, since split devices are contexts themselves",
                          ThisCaller().name()));
}

}  // namespace

// cudaChooseDevice, cudaGLGetDevices and cudaVDPAUGetDevice answer 0, which is right as it is.
Handlers OrdinalHandlers() {
  Handlers handlers = {
      GPURIG_HANDLER(cudaGetDeviceProperties, GetSplitProperties),
      GPURIG_HANDLER(cudaDeviceGetPCIBusId, GetSplitBusId),
      GPURIG_HANDLER(cudaDeviceGetByPCIBusId, FindByBusId),
      GPURIG_HANDLER(cudaSetValidDevices, SetValidDevices),
      GPURIG_HANDLER(cudaDeviceGetAttribute, OrdinalAt<2>),
      GPURIG_HANDLER(cudaDeviceGetHostAtomicCapabilities, OrdinalAt<3>),
      GPURIG_HANDLER(cudaDeviceGetTexture1DLinearMaxWidth, OrdinalAt<2>),
      GPURIG_HANDLER(cudaDeviceGetNvSciSyncAttributes, OrdinalAt<1>),
      GPURIG_HANDLER(cudaDeviceRegisterAsyncNotification, OrdinalAt<0>),
      GPURIG_HANDLER(cudaDeviceUnregisterAsyncNotification, OrdinalAt<0>),
      GPURIG_HANDLER(cudaArrayGetMemoryRequirements, OrdinalAt<2>),
      GPURIG_HANDLER(cudaMipmappedArrayGetMemoryRequirements, OrdinalAt<2>),
      GPURIG_HANDLER(cudaDeviceGraphMemTrim, OrdinalAt<0>),
      GPURIG_HANDLER(cudaDeviceGetGraphMemAttribute, OrdinalAt<0>),
      GPURIG_HANDLER(cudaDeviceSetGraphMemAttribute, OrdinalAt<0>),
      BareHandler<NeedsSeveralGpus>("cudaDeviceGetP2PAtomicCapabilities"),
      BareHandler<NeedsSeveralGpus>("cudaGLSetGLDevice"),
      BareHandler<NeedsSeveralGpus>("cudaVDPAUSetVDPAUDevice"),
      BareHandler<NamesAContext>("cudaGreenCtxCreate"),
      BareHandler<NamesAContext>("cudaDeviceGetExecutionCtx"),
      BareHandler<NamesAContext>("cudaExecutionCtxGetDevice"),
  };
#if CUDART_VERSION >= 13010
  handlers.push_back(GPURIG_HANDLER(cudaDeviceGetDevResource, OrdinalAt<0>));
#endif
  return handlers;
}

}  // namespace gpurig::virt::split
