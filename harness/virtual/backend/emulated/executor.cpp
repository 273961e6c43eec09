#include "virtual/backend/emulated/executor.h"

#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <utility>

#include "virtual/backend/emulated/launch_memory.h"
#include "virtual/base/library_scope.h"
#include "virtual/findings/channel.h"
#include "virtual/findings/findings.h"
#include "virtual/model/device_limits.h"
#include "virtual/model/transfer.h"

namespace gpurig::virt {
namespace {

// Up to this size, a write may be a flag that a running kernel or the host polls.
constexpr std::size_t kSignalBytes = 8;

cudaError_t ErrorOf(ptx::Fault::Kind kind) {
  switch (kind) {
    case ptx::Fault::Kind::kMisaligned:
      return cudaErrorMisalignedAddress;
    case ptx::Fault::Kind::kTrap:
    case ptx::Fault::Kind::kDeadlock:
      return cudaErrorLaunchFailure;
    case ptx::Fault::Kind::kAssert:
      return cudaErrorAssert;
    case ptx::Fault::Kind::kBadCall:
      return cudaErrorInvalidPc;
    default:
      return cudaErrorIllegalAddress;
  }
}

}  // namespace

void Executor::Run(const OperationPtr& operation) {
  const auto run = [&]<typename Action>(const Action& action) {
    if constexpr (std::is_same_v<Action, LibraryCommand>) {
      if (action.routine) action.routine(operation);
      for (const auto& [allocation, bytes, written] : action.operands) {
        observer_.OnAccess(*operation, *allocation,
                           written ? AccessKind::kWrite : AccessKind::kRead, ptx::ByteSet(bytes));
      }
    } else if constexpr (kHasWork<Action>) {
      Run(*operation, action);
    }
  };
  std::visit(run, operation->command->action);
}

void Executor::Run(Operation& operation, const LaunchCommand& launch) {
  if (faulted_) return;
  LaunchMemory memory(machine_, observer_, operation, kernel_heap_bytes_);
  const ptx::LaunchConfig config{.grid = {launch.grid.x, launch.grid.y, launch.grid.z},
                                 .block = {launch.block.x, launch.block.y, launch.block.z},
                                 .dynamic_shared_bytes = launch.shared_bytes,
                                 .parameters = launch.bound.parameters,
                                 .cooperative = launch.cooperative,
                                 .multiprocessors = kMultiprocessors,
                                 .cancel = &faulted_,
                                 .spinning = &operation.spinning};
  const std::unique_ptr<LaunchObserver> follower = observer_.OnLaunch(operation);
  const ptx::LaunchResult result =
      ptx::Launch(*launch.bound.code, *launch.bound.instance, config, memory, *follower);
  if (!result.assert_output.empty()) RealWrite(STDERR_FILENO, result.assert_output);
  follower->OnEnd();
  if (result.status == ptx::LaunchResult::Status::kUnsupported) Unsupported(result.unsupported);
  const bool failed = result.status == ptx::LaunchResult::Status::kFault;
  if (!failed && result.output.empty()) return;
  std::string unreported = failed ? observer_.OnFault(operation, result) : "";
  const std::lock_guard lock(mutex_);
  output_ += result.output;
  if (!failed || faulted_.exchange(true)) return;
  fault_ = ErrorOf(result.fault.kind);
  unreported_ = std::move(unreported);
}

void Executor::Touch(Operation& operation, const Strided& end, const cudaExtent& extent,
                     bool write) {
  if (!end.allocation) return;
  ptx::ByteSet bytes;
  std::uintptr_t reached = 0;
  ForEachRow(extent, [&](std::size_t row, std::size_t slice) {
    const auto begin = reinterpret_cast<std::uintptr_t>(end.Row(row, slice));
    bytes.Append({std::max(begin, reached), begin + extent.width});
    reached = std::max(reached, begin + extent.width);
  });
  AccessKind kind = write ? AccessKind::kWrite : AccessKind::kRead;
  if (write && reached - bytes.Hull().begin <= kSignalBytes) kind = AccessKind::kSignal;
  observer_.OnAccess(operation, *end.allocation, kind, std::move(bytes));
}

void Executor::Run(Operation& operation, const CopyCommand& copy) {
  if (faulted_) return;
  Touch(operation, copy.from, copy.extent, false);
  Touch(operation, copy.to, copy.extent, true);
  CopyRows(copy.to, copy.from, copy.extent);
}

void Executor::Run(Operation& operation, const SetCommand& set) {
  if (faulted_) return;
  Touch(operation, set.to, set.extent, true);
  ForEachRow(set.extent, [&](std::size_t row, std::size_t slice) {
    std::memset(set.to.Row(row, slice), set.value, set.extent.width);
  });
}

void Executor::Run(Operation& operation, const AllocateCommand& allocate) {
  Allocation& allocation = *allocate.allocation;
  observer_.OnAccess(operation, allocation, AccessKind::kAllocate,
                     ptx::ByteSet(allocation.bytes()));
}

void Executor::Run(Operation& operation, const FreeCommand& free) {
  observer_.OnAccess(operation, *free.allocation, AccessKind::kFree,
                     ptx::ByteSet(free.allocation->bytes()));
  machine_.memory.Retire(free.allocation);
}

void Executor::Run(Operation& /*operation*/, const HostFunctionCommand& call) {
  const cudaError_t status = CollectFault();
  ThisCaller().in_host_function = true;
  const LibraryScope programs_code(false);
  if (call.callback != nullptr) call.callback(call.stream, status, call.data);
  if (call.function != nullptr && status == cudaSuccess) call.function(call.data);
  ThisCaller().in_host_function = false;
}

cudaError_t Executor::CollectFault() {
  const std::lock_guard lock(mutex_);
  if (!output_.empty()) {
    std::fwrite(output_.data(), 1, output_.size(), stdout);
    std::fflush(stdout);
    output_.clear();
  }
  if (faulted_) machine_.errors.SetSticky(fault_);
  return machine_.errors.sticky();
}

// A reset changes the sticky error, so it is the fault's own error that counts.
std::optional<std::string> Executor::TakeDroppedError(cudaError_t sticky) {
  const std::lock_guard lock(mutex_);
  std::string text = std::exchange(unreported_, {});
  const Errors& errors = machine_.errors;
  if (text.empty() || errors.WasReceived(fault_) || errors.WasReceived(sticky)) return std::nullopt;
  return text;
}

void Executor::Recover() {
  const std::lock_guard lock(mutex_);
  fault_ = cudaSuccess;
  faulted_ = false;
}

}  // namespace gpurig::virt
