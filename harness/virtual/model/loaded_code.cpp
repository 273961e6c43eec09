#include "virtual/model/loaded_code.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "virtual/findings/findings.h"
#include "virtual/model/machine.h"
#include "virtual/ptx/fat_binary.h"

namespace gpurig::virt {

namespace {

// A real driver might accept what we cannot read, so this is no error of the program's.
[[noreturn]] void RefuseImage(const ptx::Error& error) {
  Unsupported(fmt::format("code that is loaded at run time: {}\n  loaded in {}", error.what(),
                          Site::Capture().Describe()));
}

}  // namespace

cudaError_t ReadPtx(const void* image, std::vector<std::string>& units) {
  try {
    units = ptx::ExtractPtxFromImage(image);
  } catch (const ptx::Error& error) {
    RefuseImage(error);
  }
  return units.empty() ? cudaErrorInvalidKernelImage : cudaSuccess;
}

const void* LoadedCode::Add(const Unit& unit) {
  return by_handle_.emplace(reinterpret_cast<const void*>(last_handle_ += 16), unit).first->first;
}

cudaError_t LoadedCode::Load(const void* image, ContextId context, const void*& handle) {
  std::vector<std::string> units;
  if (const cudaError_t error = ReadPtx(image, units)) return error;
  std::unique_ptr<ptx::Module> module;
  try {
    module = ptx::Module::FromPtx(std::move(units));
  } catch (const ptx::Error& error) {
    RefuseImage(error);
  }
  FatBinary& binary = machine_.modules.Adopt(std::move(module));
  const std::lock_guard lock(mutex_);
  handle = Add({&binary, context});
  return cudaSuccess;
}

cudaError_t LoadedCode::Unload(const Caller& caller, const void* handle) {
  const std::optional<Unit> unit = Find(handle);
  if (!unit) return cudaErrorInvalidResourceHandle;
  if (unit->of_library) return cudaErrorNotPermitted;
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(by_handle_, [&](const auto& one) { return one.second.binary == unit->binary; });
  }
  // Its kernels may still be using its variables.
  if (!unit->binary->module->variables().empty()) {
    for (const auto& [context, placement] : unit->binary->placements) {
      machine_.backend().Wait(caller, context, /*block=*/true);
    }
  }
  machine_.modules.Unload(caller, *unit->binary);
  return cudaSuccess;
}

std::optional<LoadedCode::Unit> LoadedCode::Find(const void* handle) {
  const std::lock_guard lock(mutex_);
  const auto found = by_handle_.find(handle);
  return found != by_handle_.end() ? std::optional(found->second) : std::nullopt;
}

const void* LoadedCode::ModuleOf(FatBinary& binary, ContextId context) {
  const std::lock_guard lock(mutex_);
  for (const auto& [handle, unit] : by_handle_) {
    if (unit.binary == &binary && unit.context == context) return handle;
  }
  return Add({&binary, context, /*of_library=*/true});
}

const void* LoadedCode::UnitOf(const void* kernel, ContextId context) {
  std::unique_lock lock(mutex_);
  const auto holds_it = [kernel](const auto& one) {
    return std::ranges::any_of(one.second.binary->kernel_names,
                               [kernel](const std::string& name) { return &name == kernel; });
  };
  const auto found = std::ranges::find_if(by_handle_, holds_it);
  if (found == by_handle_.end()) return nullptr;
  if (found->second.context == context) return found->first;
  FatBinary& binary = *found->second.binary;
  lock.unlock();
  return context != kNoContext ? ModuleOf(binary, context) : nullptr;
}

void LoadedCode::UnloadAllOf(const Caller& caller, ContextId context) {
  std::vector<FatBinary*> gone;
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(by_handle_, [&](const auto& one) {
      const Unit& unit = one.second;
      if (unit.context == context && !unit.of_library) gone.push_back(unit.binary);
      return unit.context == context;
    });
  }
  for (FatBinary* binary : gone) machine_.modules.Unload(caller, *binary);
}

}  // namespace gpurig::virt
