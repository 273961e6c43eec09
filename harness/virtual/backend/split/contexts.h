// The context behind each virtual device. Device 0 has the primary context, which is also what a
// library with its own runtime falls back on.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <optional>

#include "virtual/backend/split/real.h"
#include "virtual/model/contexts.h"

namespace gpurig::virt::split {

class RealContexts {
 public:
  explicit RealContexts(Contexts& model) : model_(model) {}

  bool Exists(int device) const { return all_[device] != nullptr; }

  // Makes the context if there is none. Ends the test if the GPU has no room for it.
  cudaError_t Get(int device, CUcontext* context);

  // Makes the context the calling thread's.
  cudaError_t Bind(ContextId context);

  // The model's name for a context. One that it has not seen is taken to be `device`'s.
  ContextId Adopt(CUcontext context, int device);
  std::optional<ContextId> Find(CUcontext context);
  // A context that the program created has been destroyed.
  void Forget(ContextId context);

  cudaError_t SetFlags(int device, unsigned flags);
  cudaError_t Reset(int device);

  // Waits for all work on those of `devices` that have a context. Returns the first error.
  cudaError_t Synchronize(DeviceSet devices);

 private:
  Contexts& model_;
  std::mutex creation_mutex_;
  std::array<std::atomic<CUcontext>, kMaxVirtualDevices> all_;
  std::map<ContextId, CUcontext> created_;  // By the program.
};

}  // namespace gpurig::virt::split
