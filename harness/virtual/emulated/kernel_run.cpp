#include "virtual/emulated/kernel_run.h"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "core/text.h"
#include "core/topology.h"
#include "virtual/emulated/calls.h"
#include "virtual/emulated/recorder.h"
#include "virtual/races/report.h"
#include "virtual/rules/channel.h"
#include "virtual/rules/findings.h"

namespace gpurig::virt {
namespace {

using Verdict = ptx::Region::Verdict;

// What device code has taken with malloc.
std::array<std::atomic<std::size_t>, kMaxVirtualDevices> kernel_heap_bytes;

class LaunchMemory : public ptx::MemoryMap {
 public:
  LaunchMemory(const Reach& reach, const Operation& operation, Recorder& recorder)
      : reach_(reach), operation_(operation), recorder_(recorder) {}

  ptx::FlagWatcher* watcher() override { return &recorder_; }

  ptx::Region Resolve(std::uint64_t address) override {
    const BlockPtr block = FindBlock(address);
    if (!block) return {};
    {
      const std::lock_guard lock(mutex_);
      held_.try_emplace(block.get(), block);
    }
    return {Judge(*block, address), block->allocation.base, block->allocation.size,
            reinterpret_cast<std::uintptr_t>(block.get())};
  }

  std::uint64_t Allocate(std::uint64_t size) override {
    const std::size_t limit = DeviceLimit(reach_.device, cudaLimitMallocHeapSize);
    if (size == 0 || size > limit) return 0;
    auto& used = kernel_heap_bytes[reach_.device];
    BlockPtr block;
    if (used.fetch_add(size) + size <= limit) {
      block =
          AllocateBlock({.size = size, .device = reach_.device, .site = operation_.stamp->site});
    }
    if (!block) {
      used -= size;
      return 0;
    }
    block->from_kernel = true;
    return block->allocation.base;
  }

  bool Free(std::uint64_t address) override {
    const BlockPtr block = FindBlock(address);
    if (!block || !block->from_kernel || block->allocation.base != address ||
        !ReleaseBlock(*block)) {
      return false;
    }
    kernel_heap_bytes[block->allocation.device] -= block->allocation.size;
    RetireBlock(block, operation_);
    return true;
  }

 private:
  // A free that is not ordered before this kernel is a race, whichever of the two ran first.
  Verdict Judge(Block& block, std::uint64_t address) const {
    if (!block.Holds(address, 1)) return Verdict::kUnmapped;
    if (block.FreedBefore(operation_)) return Verdict::kFreed;
    if (!reach_.Allows(block.allocation)) return Verdict::kForeign;
    const bool writable = !block.constant && reach_.AllowsWrites(block.allocation);
    return writable ? Verdict::kAllowed : Verdict::kReadOnly;
  }

  const Reach& reach_;
  const Operation& operation_;
  Recorder& recorder_;
  std::mutex mutex_;
  std::unordered_map<const Block*, BlockPtr> held_;
};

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

std::string DescribeFault(const ptx::Fault& fault, const Reach& reach, const Stamp& stamp) {
  return fmt::format("{} on device {}: {}\n  launch: {}", OperationName(stamp), reach.device,
                     fault.text, stamp.site.Describe());
}

void ReportFault(const ptx::Fault& fault, const Reach& reach, const Operation& operation) {
  const Stamp& stamp = *operation.stamp;
  Block* block = fault.region.id != 0 ? &BlockOf(fault.region) : nullptr;
  if (fault.kind == ptx::Fault::Kind::kForeign && block != nullptr) {
    return ReportForeignMemory(KernelName(stamp.kernel), stamp.site, reach, block->allocation,
                               fault.text);
  }
  std::string text = DescribeFault(fault, reach, stamp);
  if (block != nullptr) {
    text += "\n  memory: " + DescribeAllocation(block->allocation);
    if (const StampPtr free = block->FreedBefore(operation)) {
      text += fmt::format("\n  free: {} in {}", OperationName(*free), free->site.Describe());
    } else if (fault.write && !reach.AllowsWrites(block->allocation)) {
      text += "\n  Open the pool to this device with cudaMemAccessFlagsProtReadWrite.";
    }
  }
  ReportFinding("bad-access", text);
}

}  // namespace

void EmptyKernelHeap(int device) { kernel_heap_bytes[device] = 0; }

void RunKernel(const KernelRun& run, Operation& operation) {
  if (Faulted()) return;
  Recorder recorder(operation);
  LaunchMemory memory(run.reach, operation, recorder);
  ptx::LaunchConfig config = run.config;
  config.parameters = run.parameters;
  config.cancel = &Faulted();
  config.spinning = &operation.spinning;
  ptx::LaunchResult result = ptx::Launch(*run.kernel, *run.instance, config, memory);

  if (!result.output.empty()) QueueOutput(result.output);
  if (!result.assert_output.empty()) RealWrite(STDERR_FILENO, result.assert_output);
  recorder.Finish(std::move(result.footprints));
  if (result.status == ptx::LaunchResult::Status::kUnsupported) Unsupported(result.unsupported);
  if (result.status != ptx::LaunchResult::Status::kFault) return;
  // A trap and a failed assert are the program's own way to fail, and a test may provoke them. They
  // become findings only if nobody receives their error.
  const ptx::Fault& fault = result.fault;
  std::string unreported;
  if (fault.kind == ptx::Fault::Kind::kTrap || fault.kind == ptx::Fault::Kind::kAssert) {
    unreported = DescribeFault(fault, run.reach, *operation.stamp);
    const std::string_view first_assert = Split(result.assert_output, '\n').front();
    if (!first_assert.empty()) unreported += fmt::format("\n  {}", first_assert);
  } else {
    ReportFault(fault, run.reach, operation);
  }
  RaiseFault(ErrorOf(fault.kind), std::move(unreported));
}

}  // namespace gpurig::virt
