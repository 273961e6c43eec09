#include "virtual/backend/split/real.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <atomic>
#include <string>
#include <vector>

#include "virtual/base/immortal.h"
#include "virtual/findings/findings.h"
#include "virtual/model/caller.h"

namespace gpurig::virt::split {
namespace {

struct RealFunctions {
  std::vector<std::atomic<void*>> by_index{ExportCount()};
};

// It does the work of every redirected copy of the static runtime.
void* SharedRuntime() {
  static void* const runtime = [] {
    const std::string name = fmt::format("libcudart.so.{}", CUDART_VERSION / 1000);
    void* library = dlopen(name.c_str(), RTLD_LAZY);
    if (library == nullptr) library = dlopen((GPURIG_RUNTIME_FOLDER "/" + name).c_str(), RTLD_LAZY);
    if (library != nullptr) return library;
    Unsupported(
        fmt::format("split devices run a program that has no shared CUDA runtime on {}, which was "
                    "not found; add its folder to LD_LIBRARY_PATH, or use --virtual=emulated",
                    name));
  }();
  return runtime;
}

}  // namespace

void* RealFunction(const Export& call) {
  std::atomic<void*>& function = Immortal<RealFunctions>().by_index[call.index];
  if (function == nullptr) function = HiddenSymbol(call.name);
  if (function == nullptr && call.family == Export::Family::kRuntime) {
    function = dlsym(SharedRuntime(), call.name);
  }
  if (function == nullptr) {
    Unsupported(fmt::format(
        "{} was called, but no loaded library defines it; use the CUDA libraries of the "
        "toolkit that gpurig was built with",
        call.name));
  }
  return function;
}

void* RealWithSameDefaultStream(const char* name) {
  const std::string_view served = ThisCaller().call->name;
  std::string variant = name;
  if (served.ends_with("_ptsz") || served.ends_with("_ptds")) {
    variant += served.substr(served.rfind('_'));
  }
  return RealFunction(*FindExport(variant.c_str()));
}

void* DriverFunction(const char* name) {
  // A look-up through this handle skips the preload's own exports.
  static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
  void* function = driver != nullptr ? dlsym(driver, name) : nullptr;
  if (function == nullptr) {
    Unsupported(
        fmt::format("split devices need {} from a CUDA driver, and there is none; install "
                    "a current driver, or use --virtual=emulated",
                    name));
  }
  return function;
}

}  // namespace gpurig::virt::split
