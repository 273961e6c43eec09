// What carries out the model's requests. The model has checked ordinals and handles by then.
// Called from any thread, with no lock of the model held unless a method says so.
#pragma once

#include <driver_types.h>

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <variant>

#include "virtual/model/caller.h"
#include "virtual/model/command.h"
#include "virtual/model/kernels.h"

namespace gpurig::virt {

// Work that has shown no progress for this long may be waiting for a later test.
inline constexpr std::chrono::seconds kPersistentWorkPatience{1};

// What a host thread waits for: a context, a stream or an event.
using WaitTarget = std::variant<ContextId, StreamPtr, EventPtr>;

// What the process is doing, for finding deadlocks.
struct Activity {
  int waiting_threads = 0;  // Host threads blocked in a synchronising call or a drain.
  int running = 0;          // Operations that are running or about to, blocked ones included.
  int worker_threads = 0;   // The streams' own threads, idle ones included.
  bool draining = false;    // A test or the process is ending, so no more work will come.
};

class Backend {
 public:
  virtual ~Backend() = default;

  // True if it is built on a real CUDA runtime. The calls that the model has no use for then go
  // straight there, and so do those that name an object which the model does not know.
  virtual bool HasRealRuntime() const { return false; }

  // --- Contexts ---

  // Fails if there is no driver.
  virtual cudaError_t Start() { return cudaSuccess; }
  // Opens the context if need be, and makes it the calling thread's.
  virtual cudaError_t Activate(ContextId /*context*/) { return cudaSuccess; }
  // Ends the work in the caller's context. The model then drops its objects.
  virtual cudaError_t Reset(const Caller& caller) = 0;
  // The calling thread's last error in a real runtime.
  virtual cudaError_t LastError(bool /*clear*/) { return cudaSuccess; }

  // --- Objects. Each Create sets the handle. ---

  virtual cudaError_t CreateStream(Stream& stream) = 0;
  virtual cudaError_t DestroyStream(const Stream& /*stream*/) { return cudaSuccess; }
  virtual cudaError_t CreateEvent(Event& event) = 0;
  virtual cudaError_t DestroyEvent(const Event& /*event*/) { return cudaSuccess; }

  // `properties` is null for a device's default pool. The lock of the pools may be held.
  virtual cudaError_t CreatePool(Pool& pool, const cudaMemPoolProps* properties) = 0;
  virtual cudaError_t DestroyPool(const Pool& /*pool*/) { return cudaSuccess; }
  virtual cudaError_t SelectPool(const Pool& /*pool*/) { return cudaSuccess; }

  // Sets the base and the storage. `stream` is for pool memory. The lock of the modules may be
  // held.
  virtual cudaError_t Allocate(Allocation& allocation, const Stream* stream) = 0;
  // Waits as cudaFree does, and retires the allocation.
  virtual cudaError_t Free(const Caller& caller, const AllocationPtr& allocation) = 0;
  // It has gone with its context or its module. The lock of the modules may be held.
  virtual void NoteDropped(const Caller& /*caller*/, Allocation& /*allocation*/) {}

  // Runs `action` at a moment when no work writes memory, except for kernels that wait for a flag.
  virtual void WhileNoBytesMove(const std::function<void()>& action) { action(); }

  virtual cudaError_t GetKernelAttributes(const void* kernel, cudaFuncAttributes& attributes) = 0;
  virtual cudaError_t SetKernelAttribute(const void* kernel, cudaFuncAttribute attribute, int value,
                                         bool by_handle) = 0;
  // Empty if they are not known.
  virtual ArgumentSizes SizesOfArguments(const void* /*kernel*/) { return {}; }

  // --- Work ---

  // Checks a launch that is to be stored, and has it refer to nothing of the caller's.
  virtual cudaError_t Bind(const Caller& /*caller*/, LaunchCommand& /*launch*/) {
    return cudaSuccess;
  }
  virtual cudaError_t Submit(const Caller& caller, const StreamPtr& stream,
                             const Command& command) = 0;
  // Without `block`, gives cudaErrorNotReady instead of waiting.
  virtual cudaError_t Wait(const Caller& caller, const WaitTarget& target, bool block) = 0;
  virtual cudaError_t ElapsedTime(const Caller& caller, const Event& start, const Event& end,
                                  float& milliseconds) = 0;

  // For a library's routine whose result depends on another having started: all that came before
  // `other` now comes before `self`, and before whatever follows it.
  virtual void OrderAfterStart(Operation& /*self*/, const Operation& /*other*/) {}
  virtual Activity CurrentActivity() { return {}; }

  // --- The end of a test ---

  // Waits for the work in every open context, except for what seems meant to outlive the test, such
  // as a persistent kernel. At exit, work that never ends does not hang it. Gives the sticky error.
  virtual cudaError_t Drain(bool at_exit) = 0;
  // What caused that error, if the program never learnt of it and it has had no finding.
  virtual std::optional<std::string> TakeDroppedError(cudaError_t sticky) = 0;
  // Forgets a sticky error whose finding a test asked for. False if the devices stay broken.
  virtual bool Recover() { return false; }
};

}  // namespace gpurig::virt
