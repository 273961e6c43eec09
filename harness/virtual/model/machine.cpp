#include "virtual/model/machine.h"

namespace gpurig::virt {

Machine::Machine(const Settings& settings, const BackendFactory& make_backend)
    : contexts(settings.device_count, settings.topology),
      memory(*this, settings.memory_bytes),
      backend_(make_backend(*this)) {}

cudaError_t Machine::Admit(const Caller& caller) {
  if (caller.need != Need::kContext) return cudaSuccess;
  contexts.MarkOpen(caller.device);
  if (caller.in_host_function) return cudaErrorNotPermitted;
  if (const cudaError_t sticky = errors.sticky()) return sticky;
  return backend_->Activate(caller.device);
}

cudaError_t Machine::Raise(Caller& caller, cudaError_t error) {
  if (error == cudaSuccess || error == cudaErrorNotReady) return error;
  errors.NoteReceived(error);
  // Emptying the back end's slot means that whatever is found there later is newer than ours.
  backend_->LastError(/*clear=*/true);
  return caller.last_error = error;
}

cudaError_t Machine::LastError(Caller& caller, bool clear) {
  const cudaError_t newer = backend_->LastError(clear);
  errors.NoteReceived(newer);
  const cudaError_t error = newer != cudaSuccess ? newer : caller.last_error;
  if (clear) caller.last_error = cudaSuccess;
  return error;
}

cudaError_t Machine::SetDevice(Caller& caller, int device) {
  if (!contexts.IsDevice(device)) return cudaErrorInvalidDevice;
  if (const cudaError_t error = backend_->Activate(device)) return error;
  caller.device = device;
  contexts.MarkOpen(device);
  return cudaSuccess;
}

cudaError_t Machine::Reset(const Caller& caller) {
  if (const cudaError_t error = backend_->Reset(caller)) return error;
  const int device = caller.device;
  streams.ForgetAllOf(caller, device);
  modules.UnloadFrom(caller, device);
  for (const AllocationPtr& allocation : memory.LiveOn(device)) {
    if (!allocation->pool && !allocation->of_module) Drop(caller, allocation);
  }
  kernels.ForgetAttributes(device);
  contexts.Close(device);
  errors.NoteReset();
  return cudaSuccess;
}

void Machine::Drop(const Caller& caller, const AllocationPtr& allocation) {
  if (!memory.Release(*allocation)) return;
  backend_->NoteDropped(caller, *allocation);
  memory.Retire(allocation);
}

cudaError_t Machine::Submit(const Caller& caller, const StreamPtr& stream, const Command& command) {
  for (const auto& rule : rules_) {
    if (const cudaError_t error = rule->Check(caller, *stream, command)) return error;
  }
  if (const cudaError_t error = backend_->Submit(caller, stream, command)) return error;
  for (const auto& rule : rules_) rule->OnAccepted(caller, command);
  return cudaSuccess;
}

cudaError_t Machine::Submit(const Caller& caller, cudaStream_t handle, const Command& command) {
  if (const StreamPtr stream = StreamToUse(caller, handle)) return Submit(caller, stream, command);
  for (const auto& rule : rules_) rule->OnUnknownStream(caller, handle, command);
  return cudaErrorInvalidResourceHandle;
}

StreamPtr Machine::StreamToUse(const Caller& caller, cudaStream_t handle) {
  StreamPtr stream = streams.Find(caller, handle);
  return stream || !backend_->HasRealRuntime() ? std::move(stream) : streams.Borrow(caller, handle);
}

}  // namespace gpurig::virt
