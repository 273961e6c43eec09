// Carries out commands on the CPU, and keeps what kernels leave for the host: a fault, and output.
#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <optional>
#include <string>

#include "virtual/model/machine.h"

namespace gpurig::virt {

// False for the commands that only take a place in the order.
template <typename Action>
inline constexpr bool kHasWork =
    !std::is_same_v<Action, MarkCommand> && !std::is_same_v<Action, RecordCommand> &&
    !std::is_same_v<Action, WaitCommand>;

class Executor {
 public:
  Executor(Machine& machine, ExecutionObserver& observer)
      : machine_(machine), observer_(observer) {}

  // From the moment when its stream gets to it.
  void Run(const OperationPtr& operation);

  // Gives the error of a kernel that has failed, which is sticky from then on. Also prints what
  // kernels have printed: like a GPU, we hold that until the host next waits.
  cudaError_t CollectFault();

  // See Backend.
  std::optional<std::string> TakeDroppedError(cudaError_t sticky);
  void Recover();

  // For a reset, which frees all that the device's kernels have taken with malloc.
  void EmptyKernelHeap(int device) { kernel_heap_bytes_[device] = 0; }

 private:
  class Operands;

  void Run(Operation& operation, const LaunchCommand& launch);
  void Run(Operation& operation, const CopyCommand& copy);
  void Run(Operation& operation, const SetCommand& set);
  void Run(Operation& operation, const AllocateCommand& allocate);
  void Run(Operation& operation, const FreeCommand& free);
  void Run(Operation& operation, const HostFunctionCommand& call);
  void Run(Operation& operation, const RemoteCommand& remote);
  void Run(Operation& operation, const RoutineCommand& routine);
  void Run(const OperationPtr& operation, const LibraryCommand& library);

  // Tells the observer. False if the bytes are no longer mapped.
  bool Touch(Operation& operation, const Strided& end, const cudaExtent& extent, bool write);
  bool Touch(Operation& operation, Allocation& first, AccessKind kind, ptx::ByteSet bytes);
  void Fail(cudaError_t fault, std::string unreported);

  Machine& machine_;
  ExecutionObserver& observer_;
  std::array<std::atomic<std::size_t>, kMaxVirtualDevices> kernel_heap_bytes_;
  std::atomic<bool> faulted_;  // Other work is then abandoned.

  std::mutex mutex_;
  cudaError_t fault_ = cudaSuccess;
  std::string unreported_;  // What that fault was, unless it has had a finding.
  std::string output_;
};

}  // namespace gpurig::virt
