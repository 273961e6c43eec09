// The sticky error, and which errors the program has been given.
#pragma once

#include <driver_types.h>

#include <array>
#include <atomic>

namespace gpurig::virt {

class Errors {
 public:
  // By any call on any thread.
  void NoteReceived(cudaError_t error) {
    if (error != cudaSuccess && error <= cudaErrorUnknown) received_[error] = true;
  }
  bool WasReceived(cudaError_t error) const {
    return error <= cudaErrorUnknown && received_[error];
  }

  // From now on every call that needs a context fails with `error`; the first one stays.
  void SetSticky(cudaError_t error) {
    cudaError_t none = cudaSuccess;
    sticky_.compare_exchange_strong(none, error);
  }
  cudaError_t sticky() const { return sticky_; }

  // A reset does not mend a sticky error: the new context cannot be made.
  void NoteReset() {
    if (sticky_ != cudaSuccess) sticky_ = cudaErrorDevicesUnavailable;
  }

  // Gives the error that was sticky.
  cudaError_t Clear() {
    for (std::atomic<bool>& received : received_) received = false;
    return sticky_.exchange(cudaSuccess);
  }

 private:
  std::atomic<cudaError_t> sticky_ = cudaSuccess;
  std::array<std::atomic<bool>, cudaErrorUnknown + 1> received_;
};

}  // namespace gpurig::virt
