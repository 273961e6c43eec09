#include "virtual/front/graphs/node_work.h"

#include <bit>

#include "virtual/findings/findings.h"
#include "virtual/front/copies.h"
#include "virtual/front/driver/launches.h"

namespace gpurig::virt {
namespace {

cudaError_t WorkOf(NodeWork& work, Command command) {
  return TheGraphs().MakeWork(ThisCaller(), std::move(command), work);
}

template <typename Make>
cudaError_t MakeIn(CUcontext handle, Make make) {
  const auto context = handle != nullptr ? FindContext(handle) : CurrentContext();
  if (!context) return cudaErrorDeviceUninitialized;
  const InContext scope(ThisCaller(), *context);
  return make();
}

}  // namespace

cudaError_t EmptyWork(NodeWork& work) { return WorkOf(work, {MarkCommand{}}); }

cudaError_t KernelWork(NodeWork& work, const cudaKernelNodeParams* kernel) {
  if (kernel == nullptr) return cudaErrorInvalidValue;
  LaunchCommand launch{kernel->func,           kernel->gridDim, kernel->blockDim,
                       kernel->sharedMemBytes, false,           kernel->kernelParams};
  std::vector<void*> pointers;
  const cudaError_t error = UnpackArguments(kernel->extra, launch, pointers);
  return error != cudaSuccess ? error : WorkOf(work, {std::move(launch)});
}

cudaError_t FunctionWork(NodeWork& work, const CUDA_KERNEL_NODE_PARAMS* kernel) {
  if (kernel == nullptr) return cudaErrorInvalidValue;
  const cudaKernelNodeParams same{
      kernel->func != nullptr ? static_cast<void*>(kernel->func) : kernel->kern,
      {kernel->gridDimX, kernel->gridDimY, kernel->gridDimZ},
      {kernel->blockDimX, kernel->blockDimY, kernel->blockDimZ},
      kernel->sharedMemBytes,
      kernel->kernelParams,
      kernel->extra};
  const auto binding = TheMachine().kernels.BindingOf(same.func);
  return MakeIn(binding ? HandleOfContext(binding->context) : kernel->ctx,
                [&] { return KernelWork(work, &same); });
}

cudaError_t CopyWork(NodeWork& work, const cudaMemcpy3DParms* box) {
  auto transfer = BoxTransfer(box, std::nullopt);
  if (!transfer) return cudaErrorInvalidValue;
  transfer->kind = box->kind;
  CopyCommand copy;
  if (const cudaError_t error = MakeCopy(TheMachine(), *transfer, copy)) return error;
  const cudaError_t error = WorkOf(work, {std::move(copy)});
  work.copy = *box;
  return error;
}

cudaError_t LinearCopyWork(NodeWork& work, void* to, const void* from, std::size_t size,
                           cudaMemcpyKind kind) {
  const cudaMemcpy3DParms box{.srcPtr = {const_cast<void*>(from), size, size, 1},
                              .dstPtr = {to, size, size, 1},
                              .extent = {size, 1, 1},
                              .kind = kind};
  return CopyWork(work, &box);
}

cudaError_t ToSymbolWork(NodeWork& work, const void* symbol, const void* from, std::size_t size,
                         std::size_t offset, cudaMemcpyKind kind) {
  void* to = nullptr;
  const cudaError_t error = LocateInSymbol(to, symbol, size, offset, kind, cudaMemcpyDeviceToHost);
  return error != cudaSuccess ? error : LinearCopyWork(work, to, from, size, kind);
}

cudaError_t FromSymbolWork(NodeWork& work, void* to, const void* symbol, std::size_t size,
                           std::size_t offset, cudaMemcpyKind kind) {
  void* from = nullptr;
  const cudaError_t error =
      LocateInSymbol(from, symbol, size, offset, kind, cudaMemcpyHostToDevice);
  return error != cudaSuccess ? error : LinearCopyWork(work, to, from, size, kind);
}

cudaError_t DriverCopyWork(NodeWork& work, const CUDA_MEMCPY3D* box) {
  if (box == nullptr) return cudaErrorInvalidValue;
  const cudaMemcpy3DParms same = RuntimeBox(*box);
  return CopyWork(work, &same);
}

cudaError_t CopyWorkIn(NodeWork& work, const CUDA_MEMCPY3D* box, CUcontext context) {
  return MakeIn(context, [&] { return DriverCopyWork(work, box); });
}

cudaError_t SetWork(NodeWork& work, const cudaMemsetParams* set) {
  if (set == nullptr || set->elementSize > 4 || !std::has_single_bit(set->elementSize)) {
    return cudaErrorInvalidValue;
  }
  const std::size_t width = set->width * set->elementSize;
  if (set->height > 1 && width > set->pitch) return cudaErrorInvalidValue;
  SetCommand command;
  const cudaError_t error = MakeSet(TheMachine(),
                                    {.to = {set->dst, set->pitch},
                                     .extent = {width, set->height, 1},
                                     .element_size = set->elementSize},
                                    set->value, command);
  return error != cudaSuccess ? error : WorkOf(work, {std::move(command)});
}

cudaError_t SetWorkIn(NodeWork& work, const cudaMemsetParams* set, CUcontext context) {
  return MakeIn(context, [&] { return SetWork(work, set); });
}

cudaError_t HostWork(NodeWork& work, const cudaHostNodeParams* host) {
  if (host == nullptr || host->fn == nullptr) return cudaErrorInvalidValue;
  return WorkOf(work, {HostFunctionCommand{.function = host->fn, .data = host->userData}});
}

cudaError_t ChildWork(NodeWork& work, cudaGraph_t child) {
  return WithFound(child, [&](const GraphPtr& graph) {
    if (graph->OwnsMemory()) return cudaErrorNotSupported;
    const cudaError_t error = EmptyWork(work);
    work.child = graph->Clone();
    return error;
  });
}

cudaError_t RecordWork(NodeWork& work, cudaEvent_t event) {
  const EventPtr found = FindEvent(event);
  return found ? WorkOf(work, {RecordCommand{found}}) : cudaErrorInvalidValue;
}

cudaError_t WaitWork(NodeWork& work, cudaEvent_t event) {
  const EventPtr found = FindEvent(event);
  return found ? WorkOf(work, {WaitCommand{found}}) : cudaErrorInvalidValue;
}

// The node has a pool of its own, which says what other devices may use the memory.
cudaError_t AllocateWork(NodeWork& work, cudaMemAllocNodeParams* allocate) {
  if (allocate == nullptr || allocate->bytesize == 0 ||
      allocate->poolProps.location.type != cudaMemLocationTypeDevice ||
      !IsDevice(allocate->poolProps.location.id) ||
      (allocate->accessDescs == nullptr && allocate->accessDescCount != 0)) {
    return cudaErrorInvalidValue;
  }
  const int device = allocate->poolProps.location.id;
  const std::span access(allocate->accessDescs, allocate->accessDescCount);
  const AllocationPtr allocation =
      NewAllocation(allocate->bytesize, MemoryKind::kPool, device, ThisCaller().site());
  allocation->pool = std::make_shared<Pool>(Pool{.device = device});
  if (const cudaError_t error = TheMachine().pools.SetAccess(allocation->pool, access))
    return error;
  std::shared_ptr<void> claim = TheMachine().memory.ReserveForGraph(allocation);
  if (!claim) return cudaErrorMemoryAllocation;
  const cudaError_t error = WorkOf(work, {AllocateCommand{allocation, std::move(claim)}});
  work.access.assign(access.begin(), access.end());
  allocate->dptr = allocation->data();
  return error;
}

cudaError_t FreeWork(NodeWork& work, void* pointer) {
  const AllocationPtr allocation = FindLive(pointer);
  if (!allocation || !allocation->of_graph || allocation->data() != pointer) {
    return cudaErrorInvalidValue;
  }
  return WorkOf(work, {FreeCommand{allocation, allocation->graph_claim.lock()}});
}

#if CUDART_VERSION >= 12020
namespace {

// Each member of the union starts with the members of the older description.
template <typename Older, typename Member>
Older* AsOlder(Member& member) {
  static_assert(sizeof(Older) <= sizeof member);
  return reinterpret_cast<Older*>(&member);
}

cudaError_t MovedChildWork(NodeWork& work, cudaGraph_t child) {
  return WithFound(child, [&](const GraphPtr& graph) {
    if (!TheGraphs().TakeFromProgram(graph)) return cudaErrorInvalidValue;
    const cudaError_t error = EmptyWork(work);
    work.child = graph;
    return error;
  });
}

}  // namespace

cudaError_t AnyWork(NodeWork& work, cudaGraphNodeParams* any) {
  if (any == nullptr) return cudaErrorInvalidValue;
  const bool in_driver = ThisCaller().in_driver();
  auto& driver = *reinterpret_cast<CUgraphNodeParams*>(any);
  switch (any->type) {
    case cudaGraphNodeTypeEmpty:
      return EmptyWork(work);
    case cudaGraphNodeTypeKernel:
      return in_driver ? FunctionWork(work, AsOlder<CUDA_KERNEL_NODE_PARAMS>(driver.kernel))
                       : KernelWork(work, AsOlder<cudaKernelNodeParams>(any->kernel));
    case cudaGraphNodeTypeMemcpy:
      return in_driver ? CopyWorkIn(work, &driver.memcpy.copyParams, driver.memcpy.copyCtx)
                       : CopyWork(work, &any->memcpy.copyParams);
    case cudaGraphNodeTypeMemset:
      return SetWorkIn(work, AsOlder<cudaMemsetParams>(any->memset), driver.memset.ctx);
    case cudaGraphNodeTypeHost:
      return HostWork(work, AsOlder<cudaHostNodeParams>(any->host));
    case cudaGraphNodeTypeGraph:
      // The word after the graph says whether it is moved. It is 0 in toolkits that cannot.
      return static_cast<int>(any->reserved1[1]) != 0 ? MovedChildWork(work, any->graph.graph)
                                                      : ChildWork(work, any->graph.graph);
    case cudaGraphNodeTypeEventRecord:
      return RecordWork(work, any->eventRecord.event);
    case cudaGraphNodeTypeWaitEvent:
      return WaitWork(work, any->eventWait.event);
    case cudaGraphNodeTypeMemAlloc:
      return AllocateWork(work, AsOlder<cudaMemAllocNodeParams>(any->alloc));
    case cudaGraphNodeTypeMemFree:
      return FreeWork(work, any->free.dptr);
    default:
      NotEmulated("conditional nodes, nor those for semaphores and memory operations");
  }
}
#endif

}  // namespace gpurig::virt
