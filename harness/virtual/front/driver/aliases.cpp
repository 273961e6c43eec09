// The driver's calls that are the runtime's under another name.
#include <algorithm>
#include <array>

#include "virtual/front/calls.h"

namespace gpurig::virt {
namespace {

struct Alias {
  std::string_view driver;
  std::string_view runtime;
};

template <typename Status, typename... Args>
constexpr auto SizesOfParameters(Status (* /*call*/)(Args...)) {
  return std::array<std::size_t, sizeof...(Args)>{sizeof(Args)...};
}

template <bool kFits>
constexpr Alias Checked(Alias alias) {
  static_assert(kFits, "the two calls take different arguments");
  return alias;
}

#define GPURIG_ALIAS(driver, runtime)                                                             \
  Checked<SizesOfParameters(decltype(&::driver){}) == SizesOfParameters(decltype(&::runtime){})>( \
      {GPURIG_CALL_NAME(driver), GPURIG_CALL_NAME(runtime)})
#define GPURIG_SAME(name) GPURIG_ALIAS(cu##name, cuda##name)

// clang-format off
constexpr Alias kAliases[] = {
    GPURIG_ALIAS(cuCtxGetCacheConfig, cudaDeviceGetCacheConfig),
    GPURIG_ALIAS(cuCtxSetCacheConfig, cudaDeviceSetCacheConfig),
    GPURIG_ALIAS(cuCtxGetLimit, cudaDeviceGetLimit),
    GPURIG_ALIAS(cuCtxSetLimit, cudaDeviceSetLimit),
    GPURIG_ALIAS(cuCtxGetStreamPriorityRange, cudaDeviceGetStreamPriorityRange),
    GPURIG_ALIAS(cuCtxResetPersistingL2Cache, cudaCtxResetPersistingL2Cache),
    GPURIG_ALIAS(cuDeviceGetCount, cudaGetDeviceCount),
    GPURIG_ALIAS(cuEventCreate, cudaEventCreateWithFlags),
    GPURIG_ALIAS(cuMemAlloc, cudaMalloc),
    GPURIG_ALIAS(cuMemAllocAsync, cudaMallocAsync),
    GPURIG_ALIAS(cuMemAllocFromPoolAsync, cudaMallocFromPoolAsync),
    GPURIG_ALIAS(cuMemAllocHost, cudaMallocHost),
    GPURIG_ALIAS(cuMemAllocManaged, cudaMallocManaged),
    GPURIG_ALIAS(cuMemFree, cudaFree),
    GPURIG_ALIAS(cuMemFreeAsync, cudaFreeAsync),
    GPURIG_ALIAS(cuMemFreeHost, cudaFreeHost),
    GPURIG_ALIAS(cuMemHostAlloc, cudaHostAlloc),
    GPURIG_ALIAS(cuMemHostGetDevicePointer, cudaHostGetDevicePointer),
    GPURIG_ALIAS(cuMemHostGetFlags, cudaHostGetFlags),
    GPURIG_ALIAS(cuMemHostRegister, cudaHostRegister),
    GPURIG_ALIAS(cuMemHostUnregister, cudaHostUnregister),
    GPURIG_ALIAS(cuStreamCreate, cudaStreamCreateWithFlags),
    GPURIG_SAME(DeviceCanAccessPeer), GPURIG_SAME(DeviceGetAttribute),
    GPURIG_SAME(DeviceGetByPCIBusId), GPURIG_SAME(DeviceGetDefaultMemPool),
    GPURIG_SAME(DeviceGetGraphMemAttribute), GPURIG_SAME(DeviceGetMemPool),
    GPURIG_SAME(DeviceGetP2PAttribute), GPURIG_SAME(DeviceGetPCIBusId),
    GPURIG_SAME(DeviceGraphMemTrim), GPURIG_SAME(DeviceSetGraphMemAttribute),
    GPURIG_SAME(DeviceSetMemPool), GPURIG_SAME(DriverGetVersion), GPURIG_SAME(EventDestroy),
    GPURIG_SAME(EventQuery), GPURIG_SAME(EventRecord), GPURIG_SAME(EventRecordWithFlags),
    GPURIG_SAME(EventSynchronize),  GPURIG_SAME(FuncSetCacheConfig),
    GPURIG_SAME(IpcCloseMemHandle), GPURIG_SAME(IpcGetEventHandle), GPURIG_SAME(IpcGetMemHandle),
    GPURIG_SAME(IpcOpenEventHandle), GPURIG_SAME(IpcOpenMemHandle), GPURIG_SAME(LaunchHostFunc),
    GPURIG_SAME(MemGetInfo), GPURIG_SAME(MemPoolCreate), GPURIG_SAME(MemPoolDestroy),
    GPURIG_SAME(MemPoolExportPointer), GPURIG_SAME(MemPoolGetAccess),
    GPURIG_SAME(MemPoolGetAttribute), GPURIG_SAME(MemPoolImportPointer),
    GPURIG_SAME(MemPoolSetAccess), GPURIG_SAME(MemPoolSetAttribute), GPURIG_SAME(MemPoolTrimTo),
    GPURIG_SAME(MemRangeGetAttribute), GPURIG_SAME(MemRangeGetAttributes),
    GPURIG_SAME(OccupancyAvailableDynamicSMemPerBlock),
    GPURIG_SAME(OccupancyMaxActiveBlocksPerMultiprocessor),
    GPURIG_SAME(OccupancyMaxActiveBlocksPerMultiprocessorWithFlags), GPURIG_SAME(StreamAddCallback),
    GPURIG_SAME(StreamAttachMemAsync), GPURIG_SAME(StreamBeginCapture),
    GPURIG_SAME(StreamCopyAttributes), GPURIG_SAME(StreamCreateWithPriority),
    GPURIG_SAME(StreamDestroy), GPURIG_SAME(StreamEndCapture), GPURIG_SAME(StreamGetAttribute),
    GPURIG_SAME(StreamGetFlags), GPURIG_SAME(StreamGetId), GPURIG_SAME(StreamGetPriority),
    GPURIG_SAME(StreamIsCapturing), GPURIG_SAME(StreamQuery), GPURIG_SAME(StreamSetAttribute),
    GPURIG_SAME(StreamSynchronize), GPURIG_SAME(StreamWaitEvent),
    GPURIG_SAME(ThreadExchangeStreamCaptureMode), GPURIG_SAME(GraphAddChildGraphNode),
    GPURIG_SAME(GraphAddEmptyNode), GPURIG_SAME(GraphAddEventRecordNode),
    GPURIG_SAME(GraphAddEventWaitNode), GPURIG_SAME(GraphAddHostNode),
    GPURIG_SAME(GraphAddMemAllocNode), GPURIG_SAME(GraphAddMemFreeNode),
    GPURIG_SAME(GraphChildGraphNodeGetGraph), GPURIG_SAME(GraphClone), GPURIG_SAME(GraphCreate),
    GPURIG_SAME(GraphDebugDotPrint), GPURIG_SAME(GraphDestroy), GPURIG_SAME(GraphDestroyNode),
    GPURIG_SAME(GraphEventRecordNodeGetEvent), GPURIG_SAME(GraphEventRecordNodeSetEvent),
    GPURIG_SAME(GraphEventWaitNodeGetEvent), GPURIG_SAME(GraphEventWaitNodeSetEvent),
    GPURIG_SAME(GraphExecChildGraphNodeSetParams), GPURIG_SAME(GraphExecDestroy),
    GPURIG_SAME(GraphExecEventRecordNodeSetEvent), GPURIG_SAME(GraphExecEventWaitNodeSetEvent),
    GPURIG_SAME(GraphExecGetFlags), GPURIG_SAME(GraphExecHostNodeSetParams),
    GPURIG_SAME(GraphExecUpdate), GPURIG_SAME(GraphGetNodes), GPURIG_SAME(GraphGetRootNodes),
    GPURIG_SAME(GraphHostNodeGetParams), GPURIG_SAME(GraphHostNodeSetParams),
    GPURIG_SAME(GraphInstantiateWithFlags), GPURIG_SAME(GraphInstantiateWithParams),
    GPURIG_SAME(GraphKernelNodeCopyAttributes), GPURIG_SAME(GraphKernelNodeGetAttribute),
    GPURIG_SAME(GraphKernelNodeSetAttribute), GPURIG_SAME(GraphLaunch),
    GPURIG_SAME(GraphMemAllocNodeGetParams), GPURIG_SAME(GraphMemFreeNodeGetParams),
    GPURIG_SAME(GraphMemsetNodeGetParams), GPURIG_SAME(GraphMemsetNodeSetParams),
    GPURIG_SAME(GraphNodeFindInClone), GPURIG_SAME(GraphNodeGetEnabled),
    GPURIG_SAME(GraphNodeGetType), GPURIG_SAME(GraphNodeSetEnabled),
    GPURIG_SAME(GraphReleaseUserObject), GPURIG_SAME(GraphRetainUserObject),
    GPURIG_SAME(GraphUpload), GPURIG_SAME(UserObjectCreate), GPURIG_SAME(UserObjectRelease),
    GPURIG_SAME(UserObjectRetain),
    // Not every toolkit's headers declare these alike.
    {"cuCtxGetSharedMemConfig", "cudaDeviceGetSharedMemConfig"},
    {"cuCtxSetSharedMemConfig", "cudaDeviceSetSharedMemConfig"},
    {"cuEventElapsedTime", "cudaEventElapsedTime"},
    {"cuEventElapsedTime_v2", "cudaEventElapsedTime"},
    {"cuKernelGetName", "cudaFuncGetName"},
    {"cuKernelGetParamInfo", "cudaFuncGetParamInfo"},
    {"cuIpcOpenMemHandle", "cudaIpcOpenMemHandle"},
    {"cuEventDestroy", "cudaEventDestroy"},
    {"cuStreamDestroy", "cudaStreamDestroy"},
    {"cuFuncGetName", "cudaFuncGetName"},
    {"cuFuncGetParamInfo", "cudaFuncGetParamInfo"},
    {"cuFuncSetSharedMemConfig", "cudaFuncSetSharedMemConfig"},
    {"cuLibraryEnumerateKernels", "cudaLibraryEnumerateKernels"},
    {"cuLibraryGetGlobal", "cudaLibraryGetGlobal"},
    {"cuLibraryGetKernel", "cudaLibraryGetKernel"},
    {"cuLibraryGetKernelCount", "cudaLibraryGetKernelCount"},
    {"cuLibraryGetManaged", "cudaLibraryGetManaged"},
    {"cuLibraryLoadData", "cudaLibraryLoadData"},
    {"cuLibraryLoadFromFile", "cudaLibraryLoadFromFile"},
    {"cuLibraryUnload", "cudaLibraryUnload"},
    {"cuMemDiscardAndPrefetchBatchAsync", "cudaMemDiscardAndPrefetchBatchAsync"},
    {"cuMemDiscardBatchAsync", "cudaMemDiscardBatchAsync"},
    {"cuMemGetDefaultMemPool", "cudaMemGetDefaultMemPool"},
    {"cuMemGetMemPool", "cudaMemGetMemPool"},
    {"cuMemPoolExportToShareableHandle", "cudaMemPoolExportToShareableHandle"},
    {"cuMemPoolImportFromShareableHandle", "cudaMemPoolImportFromShareableHandle"},
    {"cuMemPrefetchBatchAsync", "cudaMemPrefetchBatchAsync"},
    {"cuMemSetMemPool", "cudaMemSetMemPool"},
    {"cuProfilerStart", "cudaProfilerStart"},
    {"cuProfilerStop", "cudaProfilerStop"},
    {"cuStreamBeginCaptureToGraph", "cudaStreamBeginCaptureToGraph"},
    {"cuStreamGetDevice", "cudaStreamGetDevice"},
    // For split devices, which need CUDA 13.
    {"cuMemAdvise_v2", "cudaMemAdvise"},
    {"cuMemPrefetchAsync_v2", "cudaMemPrefetchAsync"},
    {"cuMemcpyBatchAsync_v2", "cudaMemcpyBatchAsync"},
    {"cuMemcpy3DBatchAsync_v2", "cudaMemcpy3DBatchAsync"},
};
// clang-format on

}  // namespace

std::string_view RuntimeNameOf(std::string_view driver_call) {
  const auto* found = std::ranges::find(kAliases, driver_call, &Alias::driver);
  return found != std::end(kAliases) ? found->runtime : std::string_view();
}

}  // namespace gpurig::virt
