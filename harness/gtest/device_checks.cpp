#include "gtest/device_checks.h"

#include <algorithm>

#include "core/driver.h"
#include "cuda/machine.h"
#include "gpurig/device.h"
#include "gpurig/error.h"
#include "gtest/running_test.h"

namespace gpurig {
namespace {

// The test whose sticky error still spoils this process, if any.
std::string& StickyCulprit() {
  static std::string name;
  return name;
}

// A runtime that could not start answers every call with one of these, cudaGetLastError included.
bool IsStartFailure(cudaError_t error) {
  return error == cudaErrorInsufficientDriver || error == cudaErrorNoDevice ||
         error == cudaErrorStubLibrary || error == cudaErrorInitializationError ||
         error == cudaErrorCallRequiresNewerDriver || error == cudaErrorSymbolNotFound;
}

struct DeviceFault {
  DeviceId device;
  cudaError_t error;
  bool sticky;
};

// Virtual devices have no contexts that the program can make.
void* OwnContext() { return VirtualKind() == nullptr ? CreatedContext() : nullptr; }

// Waits for the current context if it is the program's own, and then for each device's primary one.
std::vector<DeviceFault> WaitForDevices(const std::vector<DeviceId>& devices, bool in_own_context) {
  const detail::CallScope scope("cudaDeviceSynchronize after the test");
  std::vector<DeviceFault> faults;
  const auto wait = [&](DeviceId device, cudaError_t error) {
    if (error == cudaSuccess) error = cudaDeviceSynchronize();
    if (error != cudaSuccess) faults.push_back({device, error, cudaDeviceSynchronize() == error});
  };
  if (int ordinal = 0; in_own_context && cudaGetDevice(&ordinal) == cudaSuccess) {
    wait(DeviceId(ordinal), cudaSuccess);
  }
  for (const DeviceId device : devices) wait(device, cudaSetDevice(device.value()));
  return faults;
}

void RestoreDevice(int ordinal, const std::vector<DeviceId>& used) {
  int current = 0;
  if (used.empty() || (cudaGetDevice(&current) == cudaSuccess && current == ordinal)) return;
  // CUDA cannot select a device without making its context, so one made here is destroyed again.
  const bool had_context = std::find(used.begin(), used.end(), DeviceId(ordinal)) != used.end();
  if (cudaSetDevice(ordinal) == cudaSuccess && !had_context) cudaDeviceReset();
}

}  // namespace

DeviceChecks::DeviceChecks() : initial_context_(OwnContext()) {
  // With no context nothing has been selected, and the default is device 0.
  if (!used_devices().empty()) cudaGetDevice(&initial_device_);
  cudaGetLastError();  // What an untagged test left behind is not this test's fault.
  if (LeakCheckEnabled()) leaks_.emplace();
}

std::vector<std::string> DeviceChecks::Finish(const std::string& test_name,
                                              bool forgive_sticky_error) {
  const std::vector<DeviceId> used = used_devices();
  void* const last_context = OwnContext();
  cudaError_t pending = cudaGetLastError();
  if (used.empty() && IsStartFailure(pending)) pending = cudaSuccess;
  const std::string pending_place = pending == cudaSuccess ? "" : detail::OnCurrentDevice();

  std::vector<std::string> problems;
  bool sticky = false;
  for (const DeviceFault& fault : WaitForDevices(used, last_context != nullptr)) {
    if (fault.error == pending) pending = cudaSuccess;
    sticky = sticky || fault.sticky;
    if (fault.sticky && forgive_sticky_error) continue;
    std::string problem = "After the test, device " + std::to_string(fault.device.value()) +
                          (fault.sticky ? " has the sticky error " : " reported ") +
                          detail::DescribeCudaError(fault.error);
    if (fault.sticky && !StickyCulprit().empty()) {
      problem += ". The earlier test " + StickyCulprit() +
                 " caused it; `gpurig run` starts a new process after such a test";
    }
    problems.push_back(std::move(problem));
  }
  if (!sticky) StickyCulprit().clear();
  if (sticky && StickyCulprit().empty()) StickyCulprit() = test_name;

  if (pending != cudaSuccess) {
    problems.push_back("The test left the error " + detail::DescribeCudaError(pending) +
                       " pending" + pending_place +
                       ". Check each call, and clear an intended error with cudaGetLastError()");
  }
  // After a sticky error every free fails, which is no news.
  if (leaks_ && !sticky) {
    for (std::string& leak : leaks_->Describe()) problems.push_back(std::move(leak));
  }
  // Selecting a device has replaced the program's own context. The one that the test found comes
  // back, or else one that it made for the tests after it.
  const auto restore = [](void* context) { return context != nullptr && RestoreContext(context); };
  if (!restore(initial_context_) && !restore(last_context)) RestoreDevice(initial_device_, used);
  cudaGetLastError();
  return problems;
}

}  // namespace gpurig
