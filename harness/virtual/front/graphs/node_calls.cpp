// Adding a node, changing it and asking about it.
#include <utility>

#include "virtual/front/graphs/node_work.h"

namespace gpurig::virt {
namespace {

// The three calls that `kMake` serves. Its arguments are their last ones.
template <auto kMake>
struct NodeCalls;

template <typename... Args, cudaError_t (*kMake)(NodeWork&, Args...)>
struct NodeCalls<kMake> {
  static cudaError_t AddWithEdges(cudaGraphNode_t* out, cudaGraph_t into,
                                  const cudaGraphNode_t* after, const EdgeData* edges,
                                  std::size_t count, Args... args) {
    if (out == nullptr) return cudaErrorInvalidValue;
    return WithFound(into, [&](const GraphPtr& graph) {
      Nodes before;
      NodeWork work;
      if (const cudaError_t error = FindNodes(*graph, after, edges, count, before)) return error;
      if (const cudaError_t error = kMake(work, args...)) return error;
      return Answer(out, TheGraphs().HandleOf(graph->Add(std::move(work), std::move(before))));
    });
  }

  static cudaError_t Add(cudaGraphNode_t* out, cudaGraph_t into, const cudaGraphNode_t* after,
                         std::size_t count, Args... args) {
    return AddWithEdges(out, into, after, nullptr, count, args...);
  }

  static cudaError_t Replace(Node* node, Args... args) {
    NodeWork work;
    if (node == nullptr) return cudaErrorInvalidValue;
    if (const cudaError_t error = kMake(work, args...)) return error;
    if (work.type() != node->work.type()) return cudaErrorInvalidValue;
    auto* launch = std::get_if<LaunchCommand>(&work.command.action);
    const auto* old = std::get_if<LaunchCommand>(&node->work.command.action);
    if (launch != nullptr && old != nullptr) launch->cooperative = old->cooperative;
    node->work = std::move(work);
    return cudaSuccess;
  }

  static cudaError_t Set(cudaGraphNode_t handle, Args... args) {
    return WithFound(handle, [&](Node* node) { return Replace(node, args...); });
  }

  static cudaError_t SetCopy(cudaGraphExec_t in, cudaGraphNode_t handle, Args... args) {
    return WithFound(in, [&](const Executable* executable) {
      return Replace(FindCopy(*executable, handle), args...);
    });
  }
};

// Calls `use` with the node and its command, which must be an Action.
template <typename Action, typename Use>
cudaError_t WithAction(cudaGraphNode_t handle, Use use) {
  return WithFound(handle, [&](Node* node) {
    auto* action = std::get_if<Action>(&node->work.command.action);
    if (action != nullptr) return use(*node, *action);
    // Like a kernel of a real library, a routine's has no host function.
    const bool hidden =
        std::is_same_v<Action, LaunchCommand> && node->work.type() == cudaGraphNodeTypeKernel;
    return hidden ? cudaErrorInvalidDeviceFunction : cudaErrorInvalidValue;
  });
}

cudaError_t GetNodeType(cudaGraphNode_t handle, cudaGraphNodeType* type) {
  return WithFound(handle, [=](const Node* node) { return Answer(type, node->work.type()); });
}

void** ArgumentsOf(Node& node, LaunchCommand& launch) {
  node.arguments.clear();
  for (const ptx::Parameter& parameter : launch.bound.code->parameters) {
    node.arguments.push_back(launch.bound.parameters.data() + parameter.offset);
  }
  return node.arguments.data();
}

cudaError_t GetKernelNode(cudaGraphNode_t handle, cudaKernelNodeParams* out) {
  return WithAction<LaunchCommand>(handle, [=](Node& node, LaunchCommand& launch) {
    return Answer(out, cudaKernelNodeParams{
                           const_cast<void*>(launch.kernel), launch.grid, launch.block,
                           static_cast<unsigned>(launch.shared_bytes), ArgumentsOf(node, launch)});
  });
}

cudaError_t GetFunctionNode(cudaGraphNode_t handle, CUDA_KERNEL_NODE_PARAMS* out) {
  return WithAction<LaunchCommand>(handle, [=](Node& node, LaunchCommand& launch) {
    Kernels& kernels = TheMachine().kernels;
    const void* function = kernels.Bind(launch.kernel, {node.work.context, ThisCaller().site()});
    return Answer(
        out, CUDA_KERNEL_NODE_PARAMS{
                 static_cast<CUfunction>(const_cast<void*>(function)), launch.grid.x, launch.grid.y,
                 launch.grid.z, launch.block.x, launch.block.y, launch.block.z,
                 static_cast<unsigned>(launch.shared_bytes), ArgumentsOf(node, launch), nullptr,
                 static_cast<CUkernel>(const_cast<void*>(kernels.HostFunction(function))),
                 HandleOfContext(node.work.context)});
  });
}

cudaError_t GetCopyNode(cudaGraphNode_t handle, cudaMemcpy3DParms* out) {
  return WithAction<CopyCommand>(handle, [=](const Node& node, const CopyCommand& copy) {
    const auto pitched = [&](const Strided& end) -> cudaPitchedPtr {
      const std::size_t pitch = std::max(end.row_stride, copy.extent.width);
      return {const_cast<void*>(end.start), pitch, copy.extent.width,
              std::max(end.slice_stride / pitch, copy.extent.height)};
    };
    if (node.work.copy) return Answer(out, *node.work.copy);
    return Answer(out, cudaMemcpy3DParms{.srcPtr = pitched(copy.from),
                                         .dstPtr = pitched(copy.to),
                                         .extent = copy.extent,
                                         .kind = cudaMemcpyDefault});
  });
}

cudaError_t GetDriverCopyNode(cudaGraphNode_t handle, CUDA_MEMCPY3D* out) {
  cudaMemcpy3DParms box{};
  if (const cudaError_t error = GetCopyNode(handle, &box)) return error;
  return Answer(out, CUDA_MEMCPY3D{.srcXInBytes = box.srcPos.x,
                                   .srcY = box.srcPos.y,
                                   .srcZ = box.srcPos.z,
                                   .srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                                   .srcDevice = reinterpret_cast<CUdeviceptr>(box.srcPtr.ptr),
                                   .srcPitch = box.srcPtr.pitch,
                                   .srcHeight = box.srcPtr.ysize,
                                   .dstXInBytes = box.dstPos.x,
                                   .dstY = box.dstPos.y,
                                   .dstZ = box.dstPos.z,
                                   .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                                   .dstDevice = reinterpret_cast<CUdeviceptr>(box.dstPtr.ptr),
                                   .dstPitch = box.dstPtr.pitch,
                                   .dstHeight = box.dstPtr.ysize,
                                   .WidthInBytes = box.extent.width,
                                   .Height = box.extent.height,
                                   .Depth = box.extent.depth});
}

cudaError_t GetSetNode(cudaGraphNode_t handle, cudaMemsetParams* out) {
  return WithAction<SetCommand>(handle, [=](const Node&, const SetCommand& set) {
    return Answer(out, cudaMemsetParams{const_cast<void*>(set.to.start), set.to.row_stride,
                                        set.value, static_cast<unsigned>(set.element_size),
                                        set.extent.width / set.element_size, set.extent.height});
  });
}

cudaError_t GetHostNode(cudaGraphNode_t handle, cudaHostNodeParams* out) {
  return WithAction<HostFunctionCommand>(handle, [=](const Node&, const HostFunctionCommand& call) {
    return Answer(out, cudaHostNodeParams{call.function, call.data});
  });
}

cudaError_t GetChild(cudaGraphNode_t handle, cudaGraph_t* out) {
  return WithFound(handle, [=](const Node* node) {
    return node->work.child ? Answer(out, TheGraphs().HandleOf(node->work.child))
                            : cudaErrorInvalidValue;
  });
}

template <typename Action>
cudaError_t GetNodeEvent(cudaGraphNode_t handle, cudaEvent_t* out) {
  return WithAction<Action>(
      handle, [=](const Node&, const Action& action) { return Answer(out, action.event->handle); });
}

cudaError_t GetAllocateNode(cudaGraphNode_t handle, cudaMemAllocNodeParams* out) {
  return WithAction<AllocateCommand>(
      handle, [=](const Node& node, const AllocateCommand& allocate) {
        const Allocation& allocation = *allocate.allocation;
        return Answer(out, cudaMemAllocNodeParams{{cudaMemAllocationTypePinned,
                                                   cudaMemHandleTypeNone,
                                                   {cudaMemLocationTypeDevice, allocation.device}},
                                                  node.work.access.data(),
                                                  node.work.access.size(),
                                                  allocation.size,
                                                  allocation.data()});
      });
}

cudaError_t GetFreeNode(cudaGraphNode_t handle, void* out) {
  return WithAction<FreeCommand>(handle, [=](const Node&, const FreeCommand& free) {
    return Answer(static_cast<void**>(out), free.allocation->data());
  });
}

cudaError_t GetNodeAttribute(cudaGraphNode_t handle, cudaLaunchAttributeID id,
                             cudaLaunchAttributeValue* out) {
  return WithAction<LaunchCommand>(handle, [=](Node& node, const LaunchCommand& launch) {
    if (id == cudaLaunchAttributeCooperative) node.attributes[id].cooperative = launch.cooperative;
    return Answer(out, node.attributes[id]);
  });
}

// The launch is checked again, since the attribute may change what it needs.
cudaError_t SetNodeAttribute(cudaGraphNode_t handle, cudaLaunchAttributeID id,
                             const cudaLaunchAttributeValue* value) {
  if (value == nullptr) return cudaErrorInvalidValue;
  return WithAction<LaunchCommand>(handle, [=](Node& node, LaunchCommand& launch) {
    const cudaLaunchAttribute attribute{.id = id, .val = *value};
    LaunchCommand trial = launch;
    trial.arguments = ArgumentsOf(node, launch);
    trial.attributes = {&attribute, 1};
    if (id == cudaLaunchAttributeCooperative) trial.cooperative = value->cooperative != 0;
    const InContext scope(ThisCaller(), node.work.context);
    if (const cudaError_t error = TheMachine().backend().Bind(ThisCaller(), trial)) return error;
    launch.cooperative = trial.cooperative;
    node.attributes[id] = *value;
    return cudaSuccess;
  });
}

cudaError_t CopyNodeAttributes(cudaGraphNode_t to, cudaGraphNode_t from) {
  return WithAction<LaunchCommand>(from, [=](const Node& source, const LaunchCommand& model) {
    return WithAction<LaunchCommand>(to, [&](Node& node, LaunchCommand& launch) {
      node.attributes = source.attributes;
      launch.cooperative = model.cooperative;
      return cudaSuccess;
    });
  });
}

}  // namespace

void AddNodeCalls(Calls& calls) {
#if CUDART_VERSION >= 12020
  GPURIG_VERSIONS(calls, "GraphAddNode", NodeCalls<AnyWork>::Add, NodeCalls<AnyWork>::AddWithEdges);
  Add(calls.emulated, {
                          GPURIG_HANDLER(cudaGraphNodeSetParams, NodeCalls<AnyWork>::Set),
                          GPURIG_HANDLER(cudaGraphExecNodeSetParams, NodeCalls<AnyWork>::SetCopy),
                          Serve<NodeCalls<AnyWork>::Set>("cuGraphNodeSetParams"),
                          Serve<NodeCalls<AnyWork>::SetCopy>("cuGraphExecNodeSetParams"),
                      });
#endif
  Add(calls.emulated,
      {
          GPURIG_HANDLER(cudaGraphAddEmptyNode, NodeCalls<EmptyWork>::Add),
          GPURIG_HANDLER(cudaGraphAddKernelNode, NodeCalls<KernelWork>::Add),
          GPURIG_HANDLER(cudaGraphAddMemcpyNode, NodeCalls<CopyWork>::Add),
          GPURIG_HANDLER(cudaGraphAddMemcpyNode1D, NodeCalls<LinearCopyWork>::Add),
          GPURIG_HANDLER(cudaGraphAddMemcpyNodeToSymbol, NodeCalls<ToSymbolWork>::Add),
          GPURIG_HANDLER(cudaGraphAddMemcpyNodeFromSymbol, NodeCalls<FromSymbolWork>::Add),
          GPURIG_HANDLER(cudaGraphAddMemsetNode, NodeCalls<SetWork>::Add),
          GPURIG_HANDLER(cudaGraphAddHostNode, NodeCalls<HostWork>::Add),
          GPURIG_HANDLER(cudaGraphAddChildGraphNode, NodeCalls<ChildWork>::Add),
          GPURIG_HANDLER(cudaGraphAddEventRecordNode, NodeCalls<RecordWork>::Add),
          GPURIG_HANDLER(cudaGraphAddEventWaitNode, NodeCalls<WaitWork>::Add),
          GPURIG_HANDLER(cudaGraphAddMemAllocNode, NodeCalls<AllocateWork>::Add),
          GPURIG_HANDLER(cudaGraphAddMemFreeNode, NodeCalls<FreeWork>::Add),
          GPURIG_HANDLER(cudaGraphKernelNodeSetParams, NodeCalls<KernelWork>::Set),
          GPURIG_HANDLER(cudaGraphMemcpyNodeSetParams, NodeCalls<CopyWork>::Set),
          GPURIG_HANDLER(cudaGraphMemcpyNodeSetParams1D, NodeCalls<LinearCopyWork>::Set),
          GPURIG_HANDLER(cudaGraphMemcpyNodeSetParamsToSymbol, NodeCalls<ToSymbolWork>::Set),
          GPURIG_HANDLER(cudaGraphMemcpyNodeSetParamsFromSymbol, NodeCalls<FromSymbolWork>::Set),
          GPURIG_HANDLER(cudaGraphMemsetNodeSetParams, NodeCalls<SetWork>::Set),
          GPURIG_HANDLER(cudaGraphHostNodeSetParams, NodeCalls<HostWork>::Set),
          GPURIG_HANDLER(cudaGraphEventRecordNodeSetEvent, NodeCalls<RecordWork>::Set),
          GPURIG_HANDLER(cudaGraphEventWaitNodeSetEvent, NodeCalls<WaitWork>::Set),
          GPURIG_HANDLER(cudaGraphExecKernelNodeSetParams, NodeCalls<KernelWork>::SetCopy),
          GPURIG_HANDLER(cudaGraphExecMemcpyNodeSetParams, NodeCalls<CopyWork>::SetCopy),
          GPURIG_HANDLER(cudaGraphExecMemcpyNodeSetParams1D, NodeCalls<LinearCopyWork>::SetCopy),
          GPURIG_HANDLER(cudaGraphExecMemcpyNodeSetParamsToSymbol,
                         NodeCalls<ToSymbolWork>::SetCopy),
          GPURIG_HANDLER(cudaGraphExecMemcpyNodeSetParamsFromSymbol,
                         NodeCalls<FromSymbolWork>::SetCopy),
          GPURIG_HANDLER(cudaGraphExecMemsetNodeSetParams, NodeCalls<SetWork>::SetCopy),
          GPURIG_HANDLER(cudaGraphExecHostNodeSetParams, NodeCalls<HostWork>::SetCopy),
          GPURIG_HANDLER(cudaGraphExecEventRecordNodeSetEvent, NodeCalls<RecordWork>::SetCopy),
          GPURIG_HANDLER(cudaGraphExecEventWaitNodeSetEvent, NodeCalls<WaitWork>::SetCopy),
          GPURIG_HANDLER(cudaGraphExecChildGraphNodeSetParams, NodeCalls<ChildWork>::SetCopy),
          GPURIG_HANDLER(cudaGraphNodeGetType, GetNodeType),
          GPURIG_HANDLER(cudaGraphKernelNodeGetParams, GetKernelNode),
          GPURIG_HANDLER(cudaGraphMemcpyNodeGetParams, GetCopyNode),
          GPURIG_HANDLER(cudaGraphMemsetNodeGetParams, GetSetNode),
          GPURIG_HANDLER(cudaGraphHostNodeGetParams, GetHostNode),
          GPURIG_HANDLER(cudaGraphChildGraphNodeGetGraph, GetChild),
          GPURIG_HANDLER(cudaGraphEventRecordNodeGetEvent, GetNodeEvent<RecordCommand>),
          GPURIG_HANDLER(cudaGraphEventWaitNodeGetEvent, GetNodeEvent<WaitCommand>),
          GPURIG_HANDLER(cudaGraphMemAllocNodeGetParams, GetAllocateNode),
          GPURIG_HANDLER(cudaGraphMemFreeNodeGetParams, GetFreeNode),
          GPURIG_HANDLER(cudaGraphKernelNodeGetAttribute, GetNodeAttribute),
          GPURIG_HANDLER(cudaGraphKernelNodeSetAttribute, SetNodeAttribute),
          GPURIG_HANDLER(cudaGraphKernelNodeCopyAttributes, CopyNodeAttributes),
          GPURIG_HANDLER(cuGraphAddKernelNode, NodeCalls<FunctionWork>::Add),
          GPURIG_HANDLER(cuGraphKernelNodeSetParams, NodeCalls<FunctionWork>::Set),
          GPURIG_HANDLER(cuGraphExecKernelNodeSetParams, NodeCalls<FunctionWork>::SetCopy),
          GPURIG_HANDLER(cuGraphKernelNodeGetParams, GetFunctionNode),
          GPURIG_HANDLER(cuGraphAddMemcpyNode, NodeCalls<CopyWorkIn>::Add),
          GPURIG_HANDLER(cuGraphMemcpyNodeSetParams, NodeCalls<DriverCopyWork>::Set),
          GPURIG_HANDLER(cuGraphExecMemcpyNodeSetParams, NodeCalls<CopyWorkIn>::SetCopy),
          GPURIG_HANDLER(cuGraphMemcpyNodeGetParams, GetDriverCopyNode),
          Serve<NodeCalls<SetWorkIn>::Add>("cuGraphAddMemsetNode"),
          Serve<NodeCalls<SetWorkIn>::SetCopy>("cuGraphExecMemsetNodeSetParams"),
      });
}

}  // namespace gpurig::virt
