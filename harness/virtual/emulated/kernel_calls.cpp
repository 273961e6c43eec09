// Launches, function attributes and occupancy.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <utility>

#include "core/protocol.h"
#include "virtual/emulated/calls.h"
#include "virtual/emulated/kernel_run.h"
#include "virtual/emulated/modules.h"
#include "virtual/rules/findings.h"
#include "virtual/rules/rules.h"

namespace gpurig::virt {
namespace {

// PTX has no register count. This one never limits occupancy.
constexpr int kRegistersPerThread = 32;

struct LaunchShape {
  dim3 grid;
  dim3 block;
  std::size_t shared_bytes = 0;
  cudaStream_t stream = nullptr;
};

// A launch's arguments may themselves launch kernels, between its push and its pop.
thread_local std::array<LaunchShape, 16> pushed_shapes;
thread_local std::size_t pushed_count = 0;

unsigned PushShape(dim3 grid, dim3 block, std::size_t shared_bytes, cudaStream_t stream) {
  // A shape is never popped if an argument throws, so old ones are overwritten.
  pushed_shapes[pushed_count++ % pushed_shapes.size()] = {grid, block, shared_bytes, stream};
  return 0;
}

cudaError_t PopShape(dim3* grid, dim3* block, std::size_t* shared_bytes, cudaStream_t* stream) {
  if (pushed_count == 0) return Raise(cudaErrorMissingConfiguration);
  const LaunchShape& shape = pushed_shapes[--pushed_count % pushed_shapes.size()];
  *grid = shape.grid;
  *block = shape.block;
  *shared_bytes = shape.shared_bytes;
  *stream = shape.stream;
  return cudaSuccess;
}

// A kernel's handle is its host function. Nothing is decoded yet, since nvcc asks only once.
template <typename Handle>
cudaError_t HandleOfKernel(Handle* handle, const void* function) {
  return Answer(handle, const_cast<void*>(function));
}

template <typename Handle>
cudaError_t GetKernelHandle(Handle* handle, const void* function) {
  return IsKernel(function) ? HandleOfKernel(handle, function) : cudaErrorInvalidDeviceFunction;
}

std::uint64_t Volume(dim3 shape) { return std::uint64_t{shape.x} * shape.y * shape.z; }

bool Fits(dim3 shape, dim3 largest) {
  return shape.x - 1 < largest.x && shape.y - 1 < largest.y && shape.z - 1 < largest.z;
}

int MostThreads(const ptx::Kernel& kernel) {
  return kernel.max_threads != 0 ? std::min<int>(kernel.max_threads, kMostThreadsPerBlock)
                                 : kMostThreadsPerBlock;
}

int ResidentBlocks(const void* function, const ptx::Kernel& kernel, int threads,
                   std::size_t shared_bytes) {
  if (threads > MostThreads(kernel) ||
      shared_bytes > DynamicSharedLimit(function, kernel.static_shared_bytes)) {
    return 0;
  }
  const auto taken =
      static_cast<int>(shared_bytes + kernel.static_shared_bytes + kReservedSharedBytes);
  return std::min({kMostBlocksPerMultiprocessor, kSharedBytesPerMultiprocessor / taken,
                   kMostThreadsPerMultiprocessor / ((threads + 31) / 32 * 32)});
}

cudaError_t CheckShape(const void* function, const ptx::Kernel& kernel, const LaunchShape& shape,
                       bool cooperative) {
  const ptx::Dim3 block{shape.block.x, shape.block.y, shape.block.z};
  if (!Fits(shape.grid, kLargestGridShape) || !Fits(shape.block, kLargestBlockShape) ||
      std::cmp_greater(Volume(shape.block), MostThreads(kernel)) ||
      (kernel.required_block[0] != 0 && kernel.required_block != block)) {
    return cudaErrorInvalidValue;
  }
  if (!cooperative) return cudaSuccess;
  const int resident =
      ResidentBlocks(function, kernel, static_cast<int>(Volume(shape.block)), shape.shared_bytes);
  return std::cmp_greater(Volume(shape.grid), resident * kMultiprocessors)
             ? cudaErrorCooperativeLaunchTooLarge
             : cudaSuccess;
}

cudaError_t SubmitKernel(const void* function, const LaunchShape& shape, void** arguments,
                         bool cooperative) {
  const ptx::Kernel* kernel = FindKernel(function);
  if (kernel == nullptr) return cudaErrorInvalidDeviceFunction;
  const StreamPtr stream = FindStream(shape.stream);
  if (!stream) return cudaErrorInvalidResourceHandle;
  if (const cudaError_t error = CheckShape(function, *kernel, shape, cooperative)) return error;
  if (arguments == nullptr && !kernel->parameters.empty()) return cudaErrorInvalidValue;

  KernelRun run{kernel, FindInstance(function, stream->device())};
  if (!run.instance) return cudaErrorMemoryAllocation;
  run.config = {.grid = {shape.grid.x, shape.grid.y, shape.grid.z},
                .block = {shape.block.x, shape.block.y, shape.block.z},
                .dynamic_shared_bytes = shape.shared_bytes,
                .cooperative = cooperative,
                .multiprocessors = kMultiprocessors};
  run.parameters.resize(kernel->parameter_bytes);
  for (const ptx::Parameter& parameter : kernel->parameters) {
    std::memcpy(run.parameters.data() + parameter.offset, *arguments++, parameter.size);
  }
  run.reach = CurrentReach(stream->device());
  Submit(stream, {.kernel = function,
                  .site = CallSite(),
                  .body = [run = std::move(run)](const Position& self) { RunKernel(run, *self); }});
  return cudaSuccess;
}

template <bool kCooperative>
cudaError_t LaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                         std::size_t shared_bytes, cudaStream_t stream) {
  return SubmitKernel(function, {grid, block, shared_bytes, stream}, arguments, kCooperative);
}

[[noreturn]] void RefuseFeature(const void* function, std::string_view feature) {
  Unsupported(
      fmt::format("emulated devices do not support {}; run this on a GPU, or with "
                  "--virtual=split\n  in kernel {}",
                  feature, KernelName(function)));
}

// The attributes that are left out are hints, or allow an overlap that need not happen.
cudaError_t LaunchWithAttributes(const cudaLaunchConfig_t* config, const void* function,
                                 void** arguments) {
  if (config->attrs == nullptr && config->numAttrs != 0) return cudaErrorInvalidValue;
  bool cooperative = false;
  for (const cudaLaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
    const auto& cluster = attribute.val.clusterDim;
    if (attribute.id == cudaLaunchAttributeCooperative) {
      cooperative = attribute.val.cooperative != 0;
    } else if (attribute.id == cudaLaunchAttributeClusterDimension) {
      if (Volume({cluster.x, cluster.y, cluster.z}) > 1) RefuseFeature(function, "clusters");
    } else if (attribute.id == cudaLaunchAttributeProgrammaticEvent) {
      RefuseFeature(function, "a programmatic event");
#if CUDART_VERSION >= 12030
    } else if (attribute.id == cudaLaunchAttributeLaunchCompletionEvent) {
      RefuseFeature(function, "a launch completion event");
#endif
    }
  }
  return SubmitKernel(function,
                      {config->gridDim, config->blockDim, config->dynamicSmemBytes, config->stream},
                      arguments, cooperative);
}

// The rules fill in the carveout and the limit on dynamic shared memory.
cudaError_t GetKernelAttributes(cudaFuncAttributes* attributes, const void* function) {
  const ptx::Kernel* kernel = FindKernel(function);
  if (kernel == nullptr) return cudaErrorInvalidDeviceFunction;
  return Answer(attributes,
                cudaFuncAttributes{.sharedSizeBytes = kernel->static_shared_bytes,
                                   .constSizeBytes = kernel->constant_bytes,
                                   .localSizeBytes = kernel->local_bytes,
                                   .maxThreadsPerBlock = MostThreads(*kernel),
                                   .numRegs = kRegistersPerThread,
                                   .ptxVersion = kernel->ptx_target,
                                   .binaryVersion = protocol::kEmulatedComputeCapability});
}

// The rules keep the attributes that can be read back.
template <typename Handle, typename... Device>
cudaError_t CheckKernelAttribute(Handle function, cudaFuncAttribute attribute, int value,
                                 Device... /*device*/) {
  const ptx::Kernel* kernel = FindKernel(function);
  if (kernel == nullptr) return cudaErrorInvalidDeviceFunction;
  bool valid =
      attribute > cudaFuncAttributeMaxDynamicSharedMemorySize && attribute < cudaFuncAttributeMax;
  if (attribute == cudaFuncAttributeMaxDynamicSharedMemorySize) {
    valid = value + kernel->static_shared_bytes <= kMostSharedBytes;
  } else if (attribute == cudaFuncAttributePreferredSharedMemoryCarveout) {
    valid = value >= cudaSharedmemCarveoutDefault && value <= cudaSharedmemCarveoutMaxShared;
  } else if (attribute >= cudaFuncAttributeRequiredClusterWidth &&
             attribute <= cudaFuncAttributeRequiredClusterDepth && value > 1) {
    RefuseFeature(function, "clusters");
  }
  return valid ? cudaSuccess : cudaErrorInvalidValue;
}

template <typename Hint>
cudaError_t AcceptKernelHint(const void* function, Hint /*ignored*/) {
  return IsKernel(function) ? cudaSuccess : cudaErrorInvalidDeviceFunction;
}

[[maybe_unused]] cudaError_t GetKernelName(const char** name, const void* function) {
  const ptx::Kernel* kernel = FindKernel(function);
  return kernel != nullptr ? Answer(name, kernel->name.c_str()) : cudaErrorInvalidDeviceFunction;
}

[[maybe_unused]] cudaError_t GetParameter(const void* function, std::size_t index,
                                          std::size_t* offset, std::size_t* size) {
  const ptx::Kernel* kernel = FindKernel(function);
  if (kernel == nullptr) return cudaErrorInvalidDeviceFunction;
  if (index >= kernel->parameters.size()) return cudaErrorInvalidValue;
  Answer(size, kernel->parameters[index].size);
  return Answer(offset, kernel->parameters[index].offset);
}

template <typename... Flags>
cudaError_t GetOccupancy(int* blocks, const void* function, int threads, std::size_t shared_bytes,
                         Flags... /*caching*/) {
  const ptx::Kernel* kernel = FindKernel(function);
  if (kernel == nullptr) return cudaErrorInvalidDeviceFunction;
  if (threads <= 0) return cudaErrorInvalidValue;
  return Answer(blocks, ResidentBlocks(function, *kernel, threads, shared_bytes));
}

cudaError_t GetAvailableShared(std::size_t* bytes, const void* function, int blocks, int threads) {
  const ptx::Kernel* kernel = FindKernel(function);
  if (kernel == nullptr) return cudaErrorInvalidDeviceFunction;
  if (blocks <= 0 || threads <= 0 || blocks > ResidentBlocks(function, *kernel, threads, 0)) {
    return cudaErrorInvalidValue;
  }
  const std::size_t share = kSharedBytesPerMultiprocessor / blocks - kReservedSharedBytes;
  return Answer(bytes, std::min(share - kernel->static_shared_bytes,
                                DynamicSharedLimit(function, kernel->static_shared_bytes)));
}

}  // namespace

Handlers KernelCalls() {
  Handlers handlers = {
      BareHandler("__cudaPushCallConfiguration", PushShape),
      BareHandler("__cudaPopCallConfiguration", PopShape),
      BareHandler("__cudaGetKernel", HandleOfKernel<cudaKernel_t>),
      MakeHandler<decltype(cudaLaunchKernel), LaunchKernel<false>>("__cudaLaunchKernel"),
      GPURIG_HANDLER(cudaLaunchKernel, LaunchKernel<false>),
      GPURIG_HANDLER(cudaLaunchCooperativeKernel, LaunchKernel<true>),
      GPURIG_HANDLER(cudaLaunchKernelExC, LaunchWithAttributes),
      GPURIG_HANDLER(cudaGetFuncBySymbol, GetKernelHandle),
      GPURIG_HANDLER(cudaFuncGetAttributes, GetKernelAttributes),
      GPURIG_HANDLER(cudaFuncSetAttribute, CheckKernelAttribute),
      GPURIG_HANDLER(cudaFuncSetCacheConfig, AcceptKernelHint),
      MakeHandler<cudaError_t(const void*, cudaSharedMemConfig), AcceptKernelHint>(
          "cudaFuncSetSharedMemConfig"),
      GPURIG_HANDLER(cudaOccupancyMaxActiveBlocksPerMultiprocessor, GetOccupancy),
      GPURIG_HANDLER(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, GetOccupancy),
      GPURIG_HANDLER(cudaOccupancyAvailableDynamicSMemPerBlock, GetAvailableShared),
  };
#if CUDART_VERSION >= 12080
  handlers.push_back(GPURIG_HANDLER(cudaGetKernel, GetKernelHandle));
  handlers.push_back(GPURIG_HANDLER(cudaKernelSetAttributeForDevice, CheckKernelAttribute));
  handlers.push_back(GPURIG_HANDLER(cudaFuncGetName, GetKernelName));
  handlers.push_back(GPURIG_HANDLER(cudaFuncGetParamInfo, GetParameter));
#endif
  return handlers;
}

}  // namespace gpurig::virt
