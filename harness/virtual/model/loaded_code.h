// The modules and libraries that the program loads itself, by their handles. A module belongs to
// one context, and a library to all of them.
#pragma once

#include <driver_types.h>

#include <map>
#include <mutex>
#include <optional>

#include "virtual/model/modules.h"

namespace gpurig::virt {

// `image` is PTX or a fat binary. Machine code alone ends the process, through Unsupported().
cudaError_t ReadPtx(const void* image, std::vector<std::string>& units);

class LoadedCode {
 public:
  struct Unit {
    FatBinary* binary = nullptr;
    ContextId context = kNoContext;  // kNoContext for a library.
    bool of_library = false;         // It is a library's module, and goes with that library.
  };

  explicit LoadedCode(Machine& machine) : machine_(machine) {}

  cudaError_t Load(const void* image, ContextId context, const void*& handle);
  cudaError_t Unload(const Caller& caller, const void* handle);

  std::optional<Unit> Find(const void* handle);

  // The module of a library in a context.
  const void* ModuleOf(FatBinary& binary, ContextId context);
  // Null if `kernel` is not from loaded code. Gives its library for kNoContext.
  const void* UnitOf(const void* kernel, ContextId context);

  // The context has ended.
  void UnloadAllOf(const Caller& caller, ContextId context);

 private:
  const void* Add(const Unit& unit);

  Machine& machine_;
  std::mutex mutex_;
  std::map<const void*, Unit> by_handle_;
  std::uintptr_t last_handle_ = 0xD0000000;
};

}  // namespace gpurig::virt
