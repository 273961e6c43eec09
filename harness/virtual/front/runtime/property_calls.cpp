// What an emulated device says about itself.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <utility>

#include "core/protocol.h"
#include "virtual/front/calls.h"
#include "virtual/model/device_limits.h"

namespace gpurig::virt {
namespace {

cudaError_t GetProperties(cudaDeviceProp* properties, int device) {
  return IsDevice(device) ? Answer(properties, PropertiesOf(device)) : cudaErrorInvalidDevice;
}

cudaError_t GetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  if (!IsDevice(device)) return cudaErrorInvalidDevice;
  // The driver has the same numbers, and some more.
  const int number = attribute;
  if (number <= 0 || number >= std::max<int>(cudaDevAttrMax, CU_DEVICE_ATTRIBUTE_MAX)) {
    return cudaErrorInvalidValue;
  }
  const cudaDeviceProp p = PropertiesOf(device);
  const std::pair<int, std::size_t> values[] = {
      {CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 1},
      {cudaDevAttrIpcEventSupport, p.ipcEventSupported},
      {cudaDevAttrMemoryPoolSupportedHandleTypes, p.memoryPoolSupportedHandleTypes},
      {cudaDevAttrAsyncEngineCount, p.asyncEngineCount},
      {cudaDevAttrCanMapHostMemory, p.canMapHostMemory},
      {cudaDevAttrCanUseHostPointerForRegisteredMem, p.canUseHostPointerForRegisteredMem},
      {cudaDevAttrClockRate, ptx::kClockKilohertz},
      {cudaDevAttrComputeCapabilityMajor, p.major},
      {cudaDevAttrComputeCapabilityMinor, p.minor},
      {cudaDevAttrComputePreemptionSupported, p.computePreemptionSupported},
      {cudaDevAttrConcurrentKernels, p.concurrentKernels},
      {cudaDevAttrConcurrentManagedAccess, p.concurrentManagedAccess},
      {cudaDevAttrCooperativeLaunch, p.cooperativeLaunch},
      {cudaDevAttrGlobalL1CacheSupported, p.globalL1CacheSupported},
      {cudaDevAttrGlobalMemoryBusWidth, p.memoryBusWidth},
      {cudaDevAttrGpuOverlap, 1},
      {cudaDevAttrHostRegisterSupported, p.hostRegisterSupported},
      {cudaDevAttrL2CacheSize, p.l2CacheSize},
      {cudaDevAttrLocalL1CacheSupported, p.localL1CacheSupported},
      {cudaDevAttrManagedMemory, p.managedMemory},
      {cudaDevAttrMaxBlockDimX, p.maxThreadsDim[0]},
      {cudaDevAttrMaxBlockDimY, p.maxThreadsDim[1]},
      {cudaDevAttrMaxBlockDimZ, p.maxThreadsDim[2]},
      {cudaDevAttrMaxBlocksPerMultiprocessor, p.maxBlocksPerMultiProcessor},
      {cudaDevAttrMaxGridDimX, p.maxGridSize[0]},
      {cudaDevAttrMaxGridDimY, p.maxGridSize[1]},
      {cudaDevAttrMaxGridDimZ, p.maxGridSize[2]},
      {cudaDevAttrMaxPitch, p.memPitch},
      {cudaDevAttrMaxRegistersPerBlock, p.regsPerBlock},
      {cudaDevAttrMaxRegistersPerMultiprocessor, p.regsPerMultiprocessor},
      {cudaDevAttrMaxSharedMemoryPerBlock, p.sharedMemPerBlock},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, p.sharedMemPerBlockOptin},
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor, p.sharedMemPerMultiprocessor},
      {cudaDevAttrMaxThreadsPerBlock, p.maxThreadsPerBlock},
      {cudaDevAttrMaxThreadsPerMultiProcessor, p.maxThreadsPerMultiProcessor},
      {cudaDevAttrMemoryClockRate, ptx::kClockKilohertz},
      {cudaDevAttrMemoryPoolsSupported, p.memoryPoolsSupported},
      {cudaDevAttrMultiProcessorCount, p.multiProcessorCount},
      {cudaDevAttrPciBusId, p.pciBusID},
      {cudaDevAttrReservedSharedMemoryPerBlock, p.reservedSharedMemPerBlock},
      {cudaDevAttrSingleToDoublePrecisionPerfRatio, 2},
      {cudaDevAttrStreamPrioritiesSupported, p.streamPrioritiesSupported},
      {cudaDevAttrSurfaceAlignment, p.surfaceAlignment},
      {cudaDevAttrTextureAlignment, p.textureAlignment},
      {cudaDevAttrTexturePitchAlignment, p.texturePitchAlignment},
      {cudaDevAttrTotalConstantMemory, p.totalConstMem},
      {cudaDevAttrUnifiedAddressing, p.unifiedAddressing},
      {cudaDevAttrWarpSize, p.warpSize},
  };
  for (const auto& [known, answer] : values) {
    if (known == number) return Answer(value, answer);
  }
  return Answer(value, 0);
}

cudaError_t GetBusId(char* text, int size, int device) {
  if (!IsDevice(device)) return cudaErrorInvalidDevice;
  if (text == nullptr || size <= 0) return cudaErrorInvalidValue;
  std::snprintf(text, size, "0000:%02X:00.0", PropertiesOf(device).pciBusID);
  return cudaSuccess;
}

// The forms are domain:bus:device.function, domain:bus:device and bus:device.function.
cudaError_t GetByBusId(int* device, const char* text) {
  if (text == nullptr) return cudaErrorInvalidValue;
  const char* colon = std::strchr(text, ':');
  if (colon == nullptr) return cudaErrorInvalidValue;
  const char* bus = std::strchr(colon + 1, ':') != nullptr ? colon + 1 : text;
  const int found = static_cast<int>(std::strtol(bus, nullptr, 16)) - 1;
  return IsDevice(found) ? Answer(device, found) : cudaErrorInvalidDevice;
}

// All the devices are alike.
cudaError_t ChooseDevice(int* device, const cudaDeviceProp* wanted) {
  return wanted != nullptr ? Answer(device, 0) : cudaErrorInvalidValue;
}

cudaError_t GetVersion(int* version) { return Answer(version, CUDART_VERSION); }

}  // namespace

// Features that are not emulated, such as textures and clusters, read as absent.
cudaDeviceProp PropertiesOf(int device) {
  constexpr int kRegisters = 64 << 10;
  cudaDeviceProp p{};
  std::strcpy(p.name, "gpurig emulated device");
  std::memcpy(p.uuid.bytes, "gpurig-emulated", 15);
  p.uuid.bytes[15] = static_cast<char>(device);
  p.pciBusID = device + 1;
  p.major = protocol::kEmulatedComputeCapability / 10;
  p.minor = protocol::kEmulatedComputeCapability % 10;
  p.totalGlobalMem = TheMachine().memory.capacity();
  p.totalConstMem = 64 << 10;
  p.memPitch = std::numeric_limits<int>::max();
  p.textureAlignment = p.surfaceAlignment = 512;
  p.texturePitchAlignment = 32;
  p.memoryBusWidth = 64;
  p.l2CacheSize = 4 << 20;
  p.warpSize = 32;
  p.multiProcessorCount = kMultiprocessors;
  p.maxThreadsPerBlock = kMostThreadsPerBlock;
  p.maxThreadsPerMultiProcessor = kMostThreadsPerMultiprocessor;
  p.maxBlocksPerMultiProcessor = kMostBlocksPerMultiprocessor;
  std::memcpy(p.maxThreadsDim, &kLargestBlockShape, sizeof p.maxThreadsDim);
  std::memcpy(p.maxGridSize, &kLargestGridShape, sizeof p.maxGridSize);
  p.regsPerBlock = p.regsPerMultiprocessor = kRegisters;
  p.sharedMemPerBlock = kDefaultSharedBytes;
  p.sharedMemPerBlockOptin = kMostSharedBytes;
  p.sharedMemPerMultiprocessor = kSharedBytesPerMultiprocessor;
  p.reservedSharedMemPerBlock = kReservedSharedBytes;
  p.asyncEngineCount = 3;
  p.canMapHostMemory = p.concurrentKernels = p.unifiedAddressing = p.streamPrioritiesSupported = 1;
  p.globalL1CacheSupported = p.localL1CacheSupported = p.computePreemptionSupported = 1;
  p.managedMemory = p.concurrentManagedAccess = p.cooperativeLaunch = p.memoryPoolsSupported = 1;
  p.hostRegisterSupported = p.canUseHostPointerForRegisteredMem = 1;
  p.ipcEventSupported = 1;
  p.memoryPoolSupportedHandleTypes = cudaMemHandleTypePosixFileDescriptor;
  return p;
}

void AddPropertyCalls(Calls& calls) {
  Add(calls.emulated, {
                          GPURIG_HANDLER(cudaChooseDevice, ChooseDevice),
                          GPURIG_HANDLER(cudaGetDeviceProperties, GetProperties),
                          GPURIG_HANDLER(cudaDeviceGetAttribute, GetAttribute),
                          GPURIG_HANDLER(cudaDeviceGetPCIBusId, GetBusId),
                          GPURIG_HANDLER(cudaDeviceGetByPCIBusId, GetByBusId),
                          GPURIG_HANDLER(cudaDriverGetVersion, GetVersion),
                          GPURIG_HANDLER(cudaRuntimeGetVersion, GetVersion),
                      });
}

}  // namespace gpurig::virt
