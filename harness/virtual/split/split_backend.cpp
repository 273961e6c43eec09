#include "virtual/split/split_backend.h"

#include <fmt/core.h>

#include <atomic>
#include <future>
#include <thread>
#include <vector>

#include "virtual/rules/findings.h"
#include "virtual/split/contexts.h"
#include "virtual/split/wrappers.h"

namespace gpurig::virt::split {
namespace {

// These need no context, and many of them return no error code.
bool IsBookkeeping(std::string_view name) {
  if (name.starts_with("__cuda")) return !name.starts_with("__cudaLaunchKernel");
  return name.starts_with("cudaGetError") || name.ends_with("LastError") ||
         name == "cudaCreateChannelDesc";
}

thread_local cudaError_t bind_error = cudaSuccess;

// Serves a call that would otherwise run in some other device's context.
cudaError_t FailToBind() { return Raise(bind_error); }

class SplitBackend : public Backend {
 public:
  SplitBackend() {
    for (const Handlers& more : {ContextHandlers(), OrdinalHandlers(), CopyHandlers(),
                                 ManagedHandlers(), PoolHandlers(), LaunchHandlers()}) {
      handlers_.insert(handlers_.end(), more.begin(), more.end());
    }
  }

  void* Forward(const Export& call) override {
    Target& target = targets_[call.index];
    if (target.function == nullptr) {
      target.binds = !IsBookkeeping(call.name);
      void* wrapper = FindHandler(handlers_, call);
      target.function = wrapper != nullptr ? wrapper : RealFunction(call);
    }
    // The rules have marked the device by now if the call needs a context.
    if (target.binds && (UsedDevices() & DeviceBit(CurrentDevice())) != 0) {
      bind_error = ForkedAfterStart() ? cudaErrorInitializationError : Bind(CurrentDevice());
      if (bind_error != cudaSuccess) return reinterpret_cast<void*>(&FailToBind);
    }
    SetForwarded(call);
    return target.function;
  }

  cudaError_t Drain() override {
    // A context that a sticky error keeps from being made is as broken as one that has the error.
    for (int device = 0; IsDevice(device); ++device) {
      CUcontext context = nullptr;
      if ((UsedDevices() & DeviceBit(device)) == 0) continue;
      if (const cudaError_t error = GetContext(device, &context)) return error;
    }
    // The driver cannot wait with a time limit. While a persistent kernel runs, one wait lasts
    // over several tests.
    if (drained_.valid() && !DrainedWithin({})) return cudaSuccess;
    std::packaged_task<cudaError_t()> wait(
        [devices = UsedDevices()] { return Synchronize(devices); });
    drained_ = wait.get_future();
    std::thread(std::move(wait)).detach();
    return DrainedWithin(kPersistentWorkPatience) ? drained_.get() : cudaSuccess;
  }

  // The wait above goes to the driver, so the runtime's last error is one that the program got.
  void ReportDroppedError(cudaError_t sticky) override {
    if (WasReceived(sticky) || GPURIG_BACKEND(cudaPeekAtLastError)() == sticky) return;
    ReportDroppedErrorFinding(
        fmt::format("a kernel left the sticky CUDA error {}", static_cast<int>(sticky)));
  }

 private:
  // Filled in on first use. Threads that race to do so store the same values.
  struct Target {
    std::atomic<void*> function;
    std::atomic<bool> binds;
  };

  bool DrainedWithin(std::chrono::seconds patience) const {
    return drained_.wait_for(patience) == std::future_status::ready;
  }

  std::future<cudaError_t> drained_;
  Handlers handlers_;
  std::vector<Target> targets_{ExportCount()};
};

}  // namespace
}  // namespace gpurig::virt::split

std::unique_ptr<gpurig::virt::Backend> gpurig::virt::MakeSplitBackend() {
  return std::make_unique<split::SplitBackend>();
}
