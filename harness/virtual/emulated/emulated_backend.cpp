#include "virtual/emulated/emulated_backend.h"

#include <fmt/core.h>

#include <cstdio>
#include <mutex>
#include <string>
#include <utility>

#include "virtual/api/route.h"
#include "virtual/emulated/calls.h"
#include "virtual/immortal.h"
#include "virtual/races/report.h"
#include "virtual/rules/findings.h"

namespace gpurig::virt {
namespace {

constexpr std::chrono::seconds kExitPatience{5};

std::atomic<bool> faulted;
std::atomic<cudaError_t> first_fault = cudaSuccess;

// What the first fault was, unless it has had a finding.
struct UnreportedFault {
  std::mutex mutex;
  std::string text;
};

struct KernelOutput {
  std::mutex mutex;
  std::string text;
};

thread_local bool asking_for_error_text = false;

// cuBLAS looks for the driver as it is loaded, and the real runtime does before it gives an error's
// text. Both carry on without one.
bool IsDriverProbe(const Export& call) {
  if (call.family != Export::Family::kDriver) return false;
  return asking_for_error_text || Site::Capture().PassesThrough("/ld-linux");
}

[[noreturn]] void RefuseCall(const Export& call) {
  const char* cause = "is not supported on emulated devices";
  if (call.family == Export::Family::kDriver && Site::Capture().PassesThrough("/libcudart.so")) {
    cause =
        "is needed by the real CUDA runtime, which the program has entered with dlsym or "
        "RTLD_DEEPBIND (call the runtime directly, or look it up in RTLD_DEFAULT)";
  } else if (call.family == Export::Family::kDriver) {
    cause =
        "belongs to the driver API, which emulated devices do not provide (code that links the "
        "CUDA runtime statically also calls it; link such code with -cudart shared)";
  } else if (call.family == Export::Family::kLibrary) {
    cause = "enters a library with its own CUDA runtime, which emulated devices cannot serve";
  }
  Unsupported(fmt::format("{} {}; run this on a GPU, or with --virtual=split\n  called in {}",
                          BaseName(call), cause, Site::Capture().Describe()));
}

class EmulatedBackend : public Backend {
 public:
  EmulatedBackend() : functions_(ExportCount()) {}

  void* Forward(const Export& call) override {
    std::atomic<void*>& function = functions_[call.index];
    if (function == nullptr) function = FindHandler(handlers_, call);
    if (function != nullptr) return function;
    if (IsDriverProbe(call)) return reinterpret_cast<void*>(&NoDriver);
    RefuseCall(call);
  }

  cudaError_t Drain() override {
    AwaitAllButPersistentWork(kPersistentWorkPatience);
    ForgetReportedRaces();
    return CollectFault();
  }

  void DrainAtExit() override {
    AwaitEverything(kExitPatience);
    ReportDroppedError(CollectFault());
  }

  // A reset changes the sticky error, so it is the fault's own error that counts.
  void ReportDroppedError(cudaError_t sticky) override {
    auto& fault = Immortal<UnreportedFault>();
    const std::lock_guard lock(fault.mutex);
    const std::string text = std::exchange(fault.text, {});
    if (text.empty() || WasReceived(first_fault) || WasReceived(sticky)) return;
    ReportDroppedErrorFinding(text);
  }

  bool Recover() override {
    first_fault = cudaSuccess;
    faulted = false;
    return true;
  }

 private:
  const Handlers handlers_ = EmulatedHandlers();
  std::vector<std::atomic<void*>> functions_;
};

}  // namespace

std::unique_ptr<Backend> MakeEmulatedBackend() { return std::make_unique<EmulatedBackend>(); }

Handlers EmulatedHandlers() {
  Handlers all;
  for (const Handlers& more : {DeviceCalls(), StreamCalls(), MemoryCalls(), PoolCalls(),
                               CopyCalls(), ModuleCalls(), KernelCalls()}) {
    all.insert(all.end(), more.begin(), more.end());
  }
  return all;
}

const char* RealErrorText(cudaError_t error) {
  const auto real = reinterpret_cast<decltype(&cudaGetErrorName)>(HiddenSymbol(CurrentCall().name));
  if (real == nullptr) return "unrecognized error code";
  asking_for_error_text = true;
  const char* text = real(error);
  asking_for_error_text = false;
  return text;
}

Request CallRequest(Body body) {
  return {.name = CallName(), .site = CallSite(), .body = std::move(body)};
}

cudaError_t Synchronise(const Positions& operations) {
  Await(operations);
  return CollectFault();
}

cudaError_t CollectFault() {
  auto& output = Immortal<KernelOutput>();
  const std::lock_guard lock(output.mutex);
  if (!output.text.empty()) {
    std::fwrite(output.text.data(), 1, output.text.size(), stdout);
    std::fflush(stdout);
    output.text.clear();
  }
  if (faulted) SetStickyError(first_fault);
  return StickyError();
}

void RaiseFault(cudaError_t error, std::string unreported) {
  auto& fault = Immortal<UnreportedFault>();
  const std::lock_guard lock(fault.mutex);
  cudaError_t none = cudaSuccess;
  if (first_fault.compare_exchange_strong(none, error)) fault.text = std::move(unreported);
  faulted = true;
}

const std::atomic<bool>& Faulted() { return faulted; }

void QueueOutput(std::string_view text) {
  auto& output = Immortal<KernelOutput>();
  const std::lock_guard lock(output.mutex);
  output.text += text;
}

}  // namespace gpurig::virt
