// Instantiating, updating and launching a graph, and the memory that graphs allocate.
#include "virtual/findings/findings.h"
#include "virtual/front/graphs/common.h"

namespace gpurig::virt {
namespace {

cudaError_t Instantiate(cudaGraphExec_t* out, cudaGraph_t handle, unsigned long long flags) {
  if (out == nullptr || flags >= 2 * cudaGraphInstantiateFlagUseNodePriority) {
    return cudaErrorInvalidValue;
  }
  if ((flags & cudaGraphInstantiateFlagDeviceLaunch) != 0) {
    NotEmulated("graphs that are launched from device code");
  }
  return WithFound(handle, [=](const GraphPtr& graph) {
    return TheGraphs().Instantiate(ThisCaller(), *graph, flags & ~cudaGraphInstantiateFlagUpload,
                                   *out);
  });
}

cudaError_t InstantiateWithParameters(cudaGraphExec_t* out, cudaGraph_t graph,
                                      cudaGraphInstantiateParams* parameters) {
  if (parameters == nullptr) return cudaErrorInvalidValue;
  const cudaError_t error = Instantiate(out, graph, parameters->flags);
  parameters->errNode_out = nullptr;
  parameters->result_out =
      error == cudaSuccess ? cudaGraphInstantiateSuccess : cudaGraphInstantiateError;
  return error;
}

cudaError_t DestroyExecutable(cudaGraphExec_t handle) {
  const auto lock = TheGraphs().Lock();
  return TheGraphs().Destroy(handle);
}

cudaError_t GetExecutableFlags(cudaGraphExec_t handle, unsigned long long* flags) {
  return WithFound(handle, [=](const Executable* found) { return Answer(flags, found->flags()); });
}

cudaError_t LaunchGraph(cudaGraphExec_t handle, cudaStream_t stream_handle) {
  const StreamPtr stream = FindStream(stream_handle);
  if (!stream) return cudaErrorInvalidResourceHandle;
  return WithFound(handle, [&](Executable* executable) {
    Captures& captures = TheMachine().captures;
    if (captures.IsCapturing(*stream)) NotEmulated("capturing the launch of a graph");
    if (const cudaError_t error = captures.CheckLegacyUse(ThisCaller(), *stream)) return error;
    return executable->Launch(ThisCaller(), stream);
  });
}

cudaError_t UploadGraph(cudaGraphExec_t handle, cudaStream_t stream) {
  return WithFound(handle, [=](const Executable*) {
    return FindStream(stream) ? cudaSuccess : cudaErrorInvalidResourceHandle;
  });
}

cudaError_t UpdateExecutable(cudaGraphExec_t handle, cudaGraph_t graph_handle,
                             cudaGraphExecUpdateResultInfo* info) {
  return WithFound(handle, [=](Executable* executable) {
    const GraphPtr graph = TheGraphs().Find(graph_handle);
    if (!graph || info == nullptr) return cudaErrorInvalidValue;
    Node* differing = nullptr;
    const cudaGraphExecUpdateResult result = executable->Update(*graph, differing);
    *info = {result, differing != nullptr ? TheGraphs().HandleOf(*differing) : nullptr};
    return result == cudaGraphExecUpdateSuccess ? cudaSuccess : cudaErrorGraphExecUpdateFailure;
  });
}

// Only kernels, copies and sets can be switched off.
template <typename Use>
cudaError_t WithSwitch(cudaGraphExec_t in, cudaGraphNode_t handle, Use use) {
  return WithFound(in, [&](const Executable* executable) {
    Node* copy = FindCopy(*executable, handle);
    const bool has_switch = copy != nullptr && copy->work.type() <= cudaGraphNodeTypeMemset;
    return has_switch ? use(copy->enabled) : cudaErrorInvalidValue;
  });
}

cudaError_t SetEnabled(cudaGraphExec_t in, cudaGraphNode_t node, unsigned on) {
  return WithSwitch(in, node, [=](bool& enabled) { return Answer(&enabled, on != 0); });
}

cudaError_t GetEnabled(cudaGraphExec_t in, cudaGraphNode_t node, unsigned* on) {
  return WithSwitch(in, node, [=](bool enabled) { return Answer(on, enabled); });
}

template <typename Use>
cudaError_t WithGraphBytes(int device, Use use) {
  return IsDevice(device) ? TheMachine().memory.WithGraphBytes(device, use)
                          : cudaErrorInvalidDevice;
}

cudaError_t TrimGraphMemory(int device) {
  return WithGraphBytes(device,
                        [](GraphBytes& bytes) { return Answer(&bytes.reserved, bytes.used); });
}

cudaError_t GetGraphMemory(int device, cudaGraphMemAttributeType attribute, void* out) {
  if (static_cast<unsigned>(attribute) > cudaGraphMemAttrReservedMemHigh)
    return cudaErrorInvalidValue;
  return WithGraphBytes(device, [=](const GraphBytes& bytes) {
    const std::uint64_t values[] = {bytes.used, bytes.most_used, bytes.reserved,
                                    bytes.most_reserved};
    return Answer(static_cast<std::uint64_t*>(out), values[attribute]);
  });
}

// A high-water mark can only be reset.
cudaError_t SetGraphMemory(int device, cudaGraphMemAttributeType attribute, void* value) {
  if (value == nullptr || *static_cast<std::uint64_t*>(value) != 0) return cudaErrorInvalidValue;
  return WithGraphBytes(device, [=](GraphBytes& bytes) {
    if (attribute == cudaGraphMemAttrUsedMemHigh) return Answer(&bytes.most_used, bytes.used);
    return attribute == cudaGraphMemAttrReservedMemHigh
               ? Answer(&bytes.most_reserved, bytes.reserved)
               : cudaErrorInvalidValue;
  });
}

}  // namespace

void AddExecutableCalls(Calls& calls) {
  Add(calls.emulated, {
                          GPURIG_HANDLER(cudaGraphInstantiate, Instantiate),
                          GPURIG_HANDLER(cudaGraphInstantiateWithFlags, Instantiate),
                          GPURIG_HANDLER(cudaGraphInstantiateWithParams, InstantiateWithParameters),
                          GPURIG_HANDLER(cudaGraphExecDestroy, DestroyExecutable),
                          GPURIG_HANDLER(cudaGraphExecGetFlags, GetExecutableFlags),
                          GPURIG_HANDLER(cudaGraphExecUpdate, UpdateExecutable),
                          GPURIG_HANDLER(cudaGraphLaunch, LaunchGraph),
                          GPURIG_HANDLER(cudaGraphUpload, UploadGraph),
                          GPURIG_HANDLER(cudaGraphNodeSetEnabled, SetEnabled),
                          GPURIG_HANDLER(cudaGraphNodeGetEnabled, GetEnabled),
                          GPURIG_HANDLER(cudaDeviceGraphMemTrim, TrimGraphMemory),
                          GPURIG_HANDLER(cudaDeviceGetGraphMemAttribute, GetGraphMemory),
                          GPURIG_HANDLER(cudaDeviceSetGraphMemAttribute, SetGraphMemory),
                      });
}

}  // namespace gpurig::virt
