#include "virtual/backend/emulated/launches.h"

#include <cstring>
#include <utility>

#include <cuda_runtime_api.h>
#include "core/protocol.h"
#include "virtual/findings/findings.h"
#include "virtual/model/device_limits.h"

namespace gpurig::virt {
namespace {

// PTX has no register count. This one never limits occupancy.
constexpr int kRegistersPerThread = 32;

std::uint64_t Volume(dim3 shape) { return std::uint64_t{shape.x} * shape.y * shape.z; }

bool Fits(dim3 shape, dim3 largest) {
  return shape.x - 1 < largest.x && shape.y - 1 < largest.y && shape.z - 1 < largest.z;
}

[[noreturn]] void RefuseFeature(Machine& machine, const void* kernel, std::string_view feature) {
  NotEmulated(feature, "in kernel " + machine.kernels.NameOf(kernel));
}

// The attributes that are left out are hints, or allow an overlap that need not happen.
const char* MissingFeature(const cudaLaunchAttribute& attribute) {
  const auto& cluster = attribute.val.clusterDim;
  if (attribute.id == cudaLaunchAttributeClusterDimension) {
    return Volume({cluster.x, cluster.y, cluster.z}) > 1 ? "clusters" : nullptr;
  }
#if CUDART_VERSION >= 12030
  if (attribute.id == cudaLaunchAttributeLaunchCompletionEvent) return "a launch completion event";
#endif
  return attribute.id == cudaLaunchAttributeProgrammaticEvent ? "a programmatic event" : nullptr;
}

cudaError_t CheckShape(const ptx::Kernel& code, const LaunchCommand& launch) {
  const ptx::Dim3 block{launch.block.x, launch.block.y, launch.block.z};
  if (!Fits(launch.grid, kLargestGridShape) || !Fits(launch.block, kLargestBlockShape) ||
      Volume(launch.block) > kMostThreadsPerBlock) {
    return CUDART_VERSION < 13000 ? cudaErrorInvalidConfiguration : cudaErrorInvalidValue;
  }
  if (std::cmp_greater(Volume(launch.block), MostThreads(code)) ||
      (code.required_block[0] != 0 && code.required_block != block)) {
    return cudaErrorInvalidValue;
  }
  if (!launch.cooperative) return cudaSuccess;
  const int resident =
      ResidentBlocks(code, static_cast<int>(Volume(launch.block)), launch.shared_bytes);
  return std::cmp_greater(Volume(launch.grid), resident * kMultiprocessors)
             ? cudaErrorCooperativeLaunchTooLarge
             : cudaSuccess;
}

}  // namespace

cudaError_t BindLaunch(Machine& machine, const Caller& caller, LaunchCommand& launch) {
  for (const cudaLaunchAttribute& attribute : std::exchange(launch.attributes, {})) {
    if (const char* feature = MissingFeature(attribute))
      RefuseFeature(machine, launch.kernel, feature);
  }
  const ptx::Kernel* code = machine.modules.FindKernel(launch.kernel);
  if (code == nullptr) return cudaErrorInvalidDeviceFunction;
  if (const cudaError_t error = CheckShape(*code, launch)) return error;
  void** argument = std::exchange(launch.arguments, nullptr);
  if (argument == nullptr && !code->parameters.empty()) return cudaErrorInvalidValue;

  launch.bound.code = code;
  launch.bound.instance = machine.modules.FindInstance(caller, launch.kernel);
  launch.bound.parameters.resize(code->parameter_bytes);
  if (!launch.bound.instance) return cudaErrorMemoryAllocation;
  for (const ptx::Parameter& parameter : code->parameters) {
    std::memcpy(launch.bound.parameters.data() + parameter.offset, *argument++, parameter.size);
  }
  return cudaSuccess;
}

cudaError_t DescribeKernel(Machine& machine, const void* kernel, cudaFuncAttributes& attributes) {
  const ptx::Kernel* code = machine.modules.FindKernel(kernel);
  if (code == nullptr) return cudaErrorInvalidDeviceFunction;
  attributes = {.sharedSizeBytes = code->static_shared_bytes,
                .constSizeBytes = code->constant_bytes,
                .localSizeBytes = code->local_bytes,
                .maxThreadsPerBlock = MostThreads(*code),
                .numRegs = kRegistersPerThread,
                .ptxVersion = code->ptx_target,
                .binaryVersion = protocol::kEmulatedComputeCapability};
  return cudaSuccess;
}

cudaError_t CheckKernelAttribute(Machine& machine, const void* kernel, cudaFuncAttribute attribute,
                                 int value) {
  const ptx::Kernel* code = machine.modules.FindKernel(kernel);
  if (code == nullptr) return cudaErrorInvalidDeviceFunction;
  bool valid =
      attribute > cudaFuncAttributeMaxDynamicSharedMemorySize && attribute < cudaFuncAttributeMax;
  if (attribute == cudaFuncAttributeMaxDynamicSharedMemorySize) {
    valid = value + code->static_shared_bytes <= kMostSharedBytes;
  } else if (attribute == cudaFuncAttributePreferredSharedMemoryCarveout) {
    valid = value >= cudaSharedmemCarveoutDefault && value <= cudaSharedmemCarveoutMaxShared;
  } else if (attribute >= cudaFuncAttributeRequiredClusterWidth &&
             attribute <= cudaFuncAttributeRequiredClusterDepth && value > 1) {
    RefuseFeature(machine, kernel, "clusters");
  }
  return valid ? cudaSuccess : cudaErrorInvalidValue;
}

}  // namespace gpurig::virt
