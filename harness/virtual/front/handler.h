// How a function comes to serve an export, and what all such functions share.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <new>
#include <optional>
#include <string_view>
#include <vector>

#include "virtual/base/library_scope.h"
#include "virtual/model/machine.h"

#if CUDART_VERSION < 12010
using cudaKernel_t = struct CUkern_st*;  // NOLINT(readability-identifier-naming): CUDA's name.
#endif

namespace gpurig::virt {

// --- Defined by interpose/, which sets the process up. ---

Machine& TheMachine();

// True in a child that was forked after its parent started CUDA. Locks may be held for ever there.
bool ForkedAfterStart();

// What serves `call` when the model leaves it to the back end's real runtime.
void* RealRuntimeFunction(const Export& call);

// The export itself, even if the program has a function of the same name.
void* StubOf(const Export& call);

// --- Handlers ---

// Serves `name` and its _ptsz and _ptds variants.
struct Handler {
  std::string_view name;
  void* function;
};

using Handlers = std::vector<Handler>;

inline void Add(Handlers& to, const Handlers& more) {
  to.insert(to.end(), more.begin(), more.end());
}

// The function of `handlers` that serves `call`, or null. A call of the driver is also served by
// the handler of a runtime call that takes the same arguments.
void* FindHandler(const Handlers& handlers, const Export& call);

// What a handler says of a call: its result, or that the model cannot judge it.
class Reply {
 public:
  constexpr Reply(cudaError_t error) : error_(error) {}  // NOLINT(google-explicit-constructor)

  // The call names an object or a flag that the model does not know. A real runtime may, so it gets
  // the call. Without one, the result is `otherwise`.
  static constexpr Reply Unknown(cudaError_t otherwise) {
    Reply reply(otherwise);
    reply.unknown_ = true;
    return reply;
  }

  cudaError_t error() const { return error_; }
  bool unknown() const { return unknown_; }

 private:
  cudaError_t error_;
  bool unknown_ = false;
};

// The two APIs number their errors alike, but for the few that only the runtime has.
cudaError_t AsDriverError(const Caller& caller, cudaError_t error);

// Gives a handler the behaviour that all calls of the runtime and the driver share.
template <auto kFunction, typename... Args>
cudaError_t Guarded(Args... args) {
  const LibraryScope scope;
  Caller& caller = ThisCaller();
  Machine& machine = TheMachine();
  const bool forked = caller.need != Need::kNothing && ForkedAfterStart();
  Reply reply = forked ? cudaErrorInitializationError : machine.Admit(caller);
  try {
    if (reply.error() == cudaSuccess) reply = kFunction(args...);
  } catch (const std::bad_alloc&) {
    reply = cudaErrorMemoryAllocation;
  }
  if (reply.unknown() && machine.backend().HasRealRuntime()) {
    reply = reinterpret_cast<cudaError_t (*)(Args...)>(RealRuntimeFunction(*caller.call))(args...);
  }
  const cudaError_t error = machine.Raise(caller, reply.error());
  return caller.in_driver() ? AsDriverError(caller, error) : error;
}

// For a call that not every toolkit's header declares with this name and these types.
template <auto kFunction>
Handler Serve(std::string_view name) {
  const auto guarded = []<typename Result, typename... Args>(Result (*)(Args...)) {
    return &Guarded<kFunction, Args...>;
  };
  return {name, reinterpret_cast<void*>(guarded(kFunction))};
}

// The type of a handler for a call of this type.
template <typename Result, typename Status, typename... Args>
auto HandlerType(Status (*)(Args...)) -> Result (*)(Args...);

// For the calls that keep no error state or return something other than an error.
template <auto kFunction>
Handler BareHandler(std::string_view name) {
  const auto scoped = []<typename Result, typename... Args>(Result (*)(Args...)) {
    return +[](Args... args) -> Result {
      const LibraryScope scope;
      return kFunction(args...);
    };
  };
  return {name, reinterpret_cast<void*>(scoped(kFunction))};
}

// Stores a call's result.
template <typename T, typename Value>
cudaError_t Answer(T* out, const Value& value) {
  if (out == nullptr) return cudaErrorInvalidValue;
  *out = static_cast<T>(value);
  return cudaSuccess;
}

// For hints that change nothing that a program can observe.
template <typename... Args>
cudaError_t AcceptHint(Args... /*ignored*/) {
  return cudaSuccess;
}

inline int CurrentDevice() { return ThisCaller().device; }
inline ContextId CurrentContext() { return ThisCaller().context(); }
inline bool IsDevice(int ordinal) { return TheMachine().contexts.IsDevice(ordinal); }

}  // namespace gpurig::virt

// Fails to compile unless the function fits the declaration in CUDA's header.
#define GPURIG_HANDLER_OF(Result, name, call, ...)                                           \
  ::gpurig::virt::Serve<static_cast<decltype(::gpurig::virt::HandlerType<Result>(&::call))>( \
      __VA_ARGS__)>(name)

// For a function that returns a cudaError_t, and for one that returns a Reply.
#define GPURIG_HANDLER(call, ...) \
  GPURIG_HANDLER_OF(cudaError_t, GPURIG_CALL_NAME(call), call, __VA_ARGS__)
#define GPURIG_MODELLED(call, ...) \
  GPURIG_HANDLER_OF(::gpurig::virt::Reply, GPURIG_CALL_NAME(call), call, __VA_ARGS__)
