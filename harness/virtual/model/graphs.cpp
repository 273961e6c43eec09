#include "virtual/model/graphs.h"

#include "virtual/model/machine.h"

namespace gpurig::virt {

Executable* Graphs::Find(cudaGraphExec_t handle) const { return executables_.Find(handle).get(); }

cudaGraph_t Graphs::GiveToProgram(const GraphPtr& graph) {
  programs_[graph.get()] = graph;
  return HandleOf(graph);
}

bool Graphs::TakeFromProgram(const GraphPtr& graph) { return programs_.erase(graph.get()) != 0; }

cudaError_t Graphs::MakeWork(const Caller& caller, Command command, NodeWork& work) {
  if (std::holds_alternative<LaunchCommand>(command.action)) {
    const StreamPtr stream = machine_.streams.Find(caller, cudaStreamLegacy);
    if (!stream) return cudaErrorDeviceUninitialized;
    if (const cudaError_t error = machine_.Check(caller, *stream, command)) return error;
  }
  return Store(caller, caller.context(), std::move(command), work);
}

cudaError_t Graphs::Store(const Caller& caller, ContextId context, Command command,
                          NodeWork& work) {
  if (auto* launch = std::get_if<LaunchCommand>(&command.action)) {
    if (const cudaError_t error = machine_.backend().Bind(caller, *launch)) return error;
  } else if (auto* record = std::get_if<RecordCommand>(&command.action)) {
    record->flags = 0;
    context = record->event->context;
  } else if (auto* wait = std::get_if<WaitCommand>(&command.action)) {
    wait->flags = 0;
  }
  if (command.name.empty()) {
    command.name = caller.name();
    command.site = caller.site();
  }
  work = {std::move(command), context};
  return cudaSuccess;
}

cudaError_t Graphs::Instantiate(const Caller& caller, Graph& graph, unsigned long long flags,
                                cudaGraphExec_t& handle) {
  if (graph.capturing) return cudaErrorStreamCaptureUnsupported;
  if (graph.HasCycle()) return cudaErrorInvalidValue;
  // Two instances would use the same addresses.
  if (graph.OwnsMemory() && !graph.instance.expired()) return cudaErrorNotSupported;
  const auto executable = std::make_shared<Executable>(machine_, graph, flags, caller.site());
  graph.instance = programs_[executable.get()] = executable;
  std::uintptr_t none = 0;
  handle = static_cast<cudaGraphExec_t>(executables_.HandleOf(executable, none));
  return cudaSuccess;
}

cudaError_t Graphs::Destroy(cudaGraphExec_t handle) {
  return programs_.erase(Find(handle)) != 0 ? cudaSuccess : cudaErrorInvalidValue;
}

// As in CUDA, the destructor runs on a thread of its own: whoever drops the last reference may hold
// a lock that it takes.
cudaUserObject_t Graphs::CreateObject(const Caller& caller, const UserObject& object,
                                      unsigned references) {
  const StreamPtr stream = machine_.streams.NewHidden(caller.context(), caller.site());
  const auto destroy = [this, stream](UserObject* unused) {
    const std::unique_ptr<UserObject> gone(unused);
    HostThread thread;
    machine_.Enqueue(Caller{.own_thread = &thread}, stream,
                     {HostFunctionCommand{.function = gone->destroy, .data = gone->data}});
  };
  const std::shared_ptr<UserObject> made(new UserObject(object), destroy);
  references_[made] = references;
  std::uintptr_t none = 0;
  return static_cast<cudaUserObject_t>(objects_.HandleOf(made, none));
}

}  // namespace gpurig::virt
