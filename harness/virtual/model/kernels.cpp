#include "virtual/model/kernels.h"

#include <algorithm>

#include "virtual/model/device_limits.h"
#include "virtual/model/machine.h"

namespace gpurig::virt {
namespace {

constexpr std::size_t kLongestKernelName = 300;  // CUB's run to thousands of characters.

}  // namespace

template <typename Use>
auto Kernels::With(const void* kernel, Use use) {
  const std::lock_guard lock(mutex_);
  const auto handle = function_of_handle_.find(kernel);
  return use(by_function_[handle != function_of_handle_.end() ? handle->second : kernel]);
}

void Kernels::Register(const void* function, const char* mangled_name) {
  With(function, [=](Kernel& record) { record = {mangled_name}; });
}

void Kernels::AddHandle(const void* handle, const void* function) {
  const std::lock_guard lock(mutex_);
  function_of_handle_[handle] = function;
}

const void* Kernels::Bind(const void* kernel, const Binding& binding) {
  kernel = HostFunction(kernel);
  const std::lock_guard lock(mutex_);
  const void* function = &made_functions_[{kernel, binding.context}];
  function_of_handle_[function] = kernel;
  bindings_.try_emplace(function, binding);
  return function;
}

void Kernels::NoteBound(const void* function, const Binding& binding) {
  const std::lock_guard lock(mutex_);
  bindings_[function] = binding;
}

std::optional<Binding> Kernels::BindingOf(const void* function) {
  const std::lock_guard lock(mutex_);
  const auto found = bindings_.find(function);
  return found != bindings_.end() ? std::optional(found->second) : std::nullopt;
}

const void* Kernels::HostFunction(const void* kernel) {
  const std::lock_guard lock(mutex_);
  const auto found = function_of_handle_.find(kernel);
  return found != function_of_handle_.end() ? found->second : kernel;
}

bool Kernels::IsKernel(const void* kernel) {
  return With(kernel, [](Kernel& record) { return !record.name.empty(); });
}

std::string Kernels::NameOf(const void* kernel) {
  const std::string mangled = With(kernel, [](Kernel& record) { return record.name; });
  if (mangled.empty()) return "(unregistered)";
  std::string name = Demangle(mangled.c_str());
  if (name.size() > kLongestKernelName) name.replace(kLongestKernelName, name.size(), "...");
  return name;
}

std::size_t Kernels::DefaultSharedLimit(const void* kernel) {
  auto bytes = With(kernel, [](Kernel& record) { return record.static_shared_bytes; });
  if (!bytes) {
    cudaFuncAttributes attributes{};
    machine_.backend().GetKernelAttributes(HostFunction(kernel), attributes);
    bytes = attributes.sharedSizeBytes;
    With(kernel, [&](Kernel& record) { record.static_shared_bytes = bytes; });
  }
  return kDefaultSharedBytes - std::min(kDefaultSharedBytes, *bytes);
}

std::map<int, SharedLimit> Kernels::SharedLimits(const void* kernel) {
  return With(kernel, [](Kernel& record) { return record.limits; });
}

std::size_t Kernels::DynamicSharedLimit(const void* kernel, int device) {
  const auto limits = SharedLimits(kernel);
  const auto found = limits.find(device);
  return found != limits.end() ? found->second.bytes : DefaultSharedLimit(kernel);
}

// The real driver shares the limit on shared memory between the contexts of one GPU. So the back
// end is given the largest value of any device, and the launch rules enforce each device's own.
cudaError_t Kernels::SetAttribute(const Caller& caller, const void* kernel, int device,
                                  cudaFuncAttribute attribute, int value, bool by_handle) {
  const bool is_limit = attribute == cudaFuncAttributeMaxDynamicSharedMemorySize;
  int passed = value;
  if (is_limit) {
    if (value < 0) return cudaErrorInvalidValue;
    passed = std::max(value, static_cast<int>(DefaultSharedLimit(kernel)));
    for (const auto& [other, limit] : SharedLimits(kernel)) {
      passed = std::max(passed, static_cast<int>(limit.bytes));
    }
  }
  const cudaError_t error =
      machine_.backend().SetKernelAttribute(kernel, attribute, passed, by_handle);
  if (error != cudaSuccess) return error;
  if (is_limit) {
    const SharedLimit limit{static_cast<std::size_t>(value), caller.site()};
    With(kernel, [&](Kernel& record) { record.limits[device] = limit; });
  } else if (attribute == cudaFuncAttributePreferredSharedMemoryCarveout) {
    With(kernel, [&](Kernel& record) { record.carveouts[device] = value; });
  }
  return cudaSuccess;
}

cudaError_t Kernels::GetAttributes(const void* kernel, int device, cudaFuncAttributes& attributes) {
  if (const cudaError_t error = machine_.backend().GetKernelAttributes(kernel, attributes)) {
    return error;
  }
  attributes.maxDynamicSharedSizeBytes = static_cast<int>(DynamicSharedLimit(kernel, device));
  attributes.preferredShmemCarveout = With(kernel, [=](Kernel& record) {
    return record.carveouts.try_emplace(device, cudaSharedmemCarveoutDefault).first->second;
  });
  return cudaSuccess;
}

std::shared_ptr<const ArgumentSizes> Kernels::SizesOfArguments(const void* kernel) {
  auto sizes = With(kernel, [](Kernel& record) { return record.sizes; });
  if (sizes) return sizes;
  sizes = std::make_shared<const ArgumentSizes>(machine_.backend().SizesOfArguments(kernel));
  return With(kernel, [&](Kernel& record) { return record.sizes = sizes; });
}

void Kernels::NoteUnloaded() {
  const std::lock_guard lock(mutex_);
  for (auto& [function, record] : by_function_) record.sizes = nullptr;
  bindings_.clear();
}

void Kernels::ForgetAttributes(int device) {
  const std::lock_guard lock(mutex_);
  for (auto& [function, record] : by_function_) {
    record.limits.erase(device);
    record.carveouts.erase(device);
  }
}

}  // namespace gpurig::virt
