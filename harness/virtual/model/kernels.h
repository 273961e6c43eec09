// Kernels' names, and their attributes on each device. A kernel is named by its host function, by
// a cudaKernel_t or by a CUfunction.
#pragma once

#include <driver_types.h>

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "virtual/model/caller.h"

namespace gpurig::virt {

struct SharedLimit {
  std::size_t bytes = 0;
  Site site;
};

using ArgumentSizes = std::vector<std::size_t>;

// What a CUfunction has that a kernel has not.
struct Binding {
  ContextId context = 0;
  Site site;  // Where the program first asked for it.
};

class Kernels {
 public:
  explicit Kernels(Machine& machine) : machine_(machine) {}

  void Register(const void* function, const char* mangled_name);
  void AddHandle(const void* handle, const void* function);

  // The CUfunction for `kernel` in a context. NoteBound is for one that a real driver has made.
  const void* Bind(const void* kernel, const Binding& binding);
  void NoteBound(const void* function, const Binding& binding);
  std::optional<Binding> BindingOf(const void* function);

  // Anything but a known cudaKernel_t is returned unchanged.
  const void* HostFunction(const void* kernel);
  bool IsKernel(const void* kernel);
  std::string NameOf(const void* kernel);

  // `by_handle` is set for the call that takes a cudaKernel_t and a device.
  cudaError_t SetAttribute(const Caller& caller, const void* kernel, int device,
                           cudaFuncAttribute attribute, int value, bool by_handle);
  cudaError_t GetAttributes(const void* kernel, int device, cudaFuncAttributes& attributes);

  // The dynamic shared memory that it may be launched with.
  std::size_t DynamicSharedLimit(const void* kernel, int device);

  // By device, where the program has set one.
  std::map<int, SharedLimit> SharedLimits(const void* kernel);

  std::shared_ptr<const ArgumentSizes> SizesOfArguments(const void* kernel);

  // A real runtime has unloaded code, and may give its addresses to other kernels.
  void NoteUnloaded();
  // After a reset.
  void ForgetAttributes(int device);

 private:
  struct Kernel {
    std::string name;  // Mangled.
    std::optional<std::size_t> static_shared_bytes;
    std::shared_ptr<const ArgumentSizes> sizes;
    std::map<int, SharedLimit> limits;
    std::map<int, int> carveouts;
  };

  // Calls `use` under the lock. An unknown kernel has an empty record.
  template <typename Use>
  auto With(const void* kernel, Use use);
  std::size_t DefaultSharedLimit(const void* kernel);

  Machine& machine_;
  std::mutex mutex_;
  std::unordered_map<const void*, Kernel> by_function_;
  std::unordered_map<const void*, const void*> function_of_handle_;
  std::map<std::pair<const void*, ContextId>, char> made_functions_;  // Each is its address.
  std::unordered_map<const void*, Binding> bindings_;
};

}  // namespace gpurig::virt
