// Which function serves each export.
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <memory>

#include "virtual/base/immortal.h"
#include "virtual/findings/findings.h"
#include "virtual/front/runtime/calls.h"
#include "virtual/front/split/real_runtime.h"
#include "virtual/interpose/process.h"
#include "virtual/interpose/static_runtime.h"

namespace gpurig::virt {
namespace {

Need NeedOf(std::string_view name) {
  constexpr std::string_view kLocal[] = {
      "cudaCreateChannelDesc", "cudaGetErrorName",      "cudaGetErrorString",  "cudaGetLastError",
      "cudaPeekAtLastError",   "cudaRuntimeGetVersion", "cudaDriverGetVersion"};
  constexpr std::string_view kNoContext[] = {"cudaChooseDevice",
                                             "cudaDeviceCanAccessPeer",
                                             "cudaDeviceGetAttribute",
                                             "cudaDeviceGetByPCIBusId",
                                             "cudaDeviceGetP2PAttribute",
                                             "cudaDeviceGetPCIBusId",
                                             "cudaDeviceReset",
                                             "cudaGetDevice",
                                             "cudaGetDeviceCount",
                                             "cudaGetDeviceFlags",
                                             "cudaInitDevice",
                                             "cudaPointerGetAttributes",
                                             "cudaSetDevice",
                                             "cudaSetDeviceFlags"};
  if (name.starts_with("__cuda")) {
    return name == "__cudaLaunchKernel" ? Need::kContext : Need::kNothing;
  }
  if (std::ranges::count(kLocal, name) != 0) return Need::kNothing;
  if (std::ranges::count(kNoContext, name) != 0 || name.starts_with("cudaGetDeviceProperties")) {
    return Need::kDriver;
  }
  return Need::kContext;
}

// Filled in on an export's first call. Threads that race to do so store the same values.
struct Route {
  std::atomic<bool> ready;
  std::atomic<void*> fixed;  // Null if it is chosen at each call.
  std::atomic<Need> need;
};

struct Routes {
  std::unique_ptr<Route[]> all = std::make_unique<Route[]>(ExportCount());
};

// Answers a driver call as the toolkit's stub does, which callers take to mean "no driver".
int NoDriver() { return cudaErrorStubLibrary; }

void* HiddenFunction(const Export& call) {
  if (void* function = HiddenSymbol(call.name)) return function;
  if (call.family == Export::Family::kDriver) return reinterpret_cast<void*>(&NoDriver);
  fmt::print(stderr, "gpurig: {} was called, but no loaded library defines it\n", call.name);
  _exit(127);
}

// cuBLAS looks for the driver as it is loaded, and the real runtime does before it gives an error's
// text. Both carry on without one.
bool IsDriverProbe(const Export& call) {
  if (call.family != Export::Family::kDriver) return false;
  return Site::Capture().PassesThrough("/ld-linux");
}

// A real runtime asks the driver for its private tables, which we never imitate.
[[noreturn]] void RefuseRealRuntime(const Site& site) {
  for (const void* caller : site.Callers()) {
    const std::string cause = DescribeUnredirected(caller);
    if (!cause.empty()) Unsupported(fmt::format("{}\n  called in {}", cause, site.Describe()));
  }
  if (site.PassesThrough("/libcudart.so")) {
    Unsupported(
        "the program has entered the real CUDA runtime with dlsym or RTLD_DEEPBIND; call the "
        "runtime "
        "directly, or look it up in RTLD_DEFAULT\n  called in " +
        site.Describe());
  }
  NotEmulated("code that needs the driver's private tables, as NVIDIA's libraries do");
}

[[noreturn]] void RefuseCall(const Export& call) {
  if (call.family == Export::Family::kDriver) RefuseRealRuntime(Site::Capture());
  NotEmulated(BaseName(call));
}

void Prepare(const Export& call, Route& route) {
  const Kind kind = GetSettings().kind;
  if (kind == Kind::kOff || (kind == Kind::kSplit && call.family == Export::Family::kDriver)) {
    route.fixed = HiddenFunction(call);
  } else {
    void* handler = FindHandler(AllRuntimeCalls().modelled, call);
    if (handler == nullptr && kind == Kind::kEmulated)
      handler = FindHandler(AllRuntimeCalls().emulated, call);
    route.fixed = handler;
    if (call.family != Export::Family::kDriver) route.need = NeedOf(BaseName(call));
  }
  route.ready = true;
}

}  // namespace

void* RealRuntimeFunction(const Export& call) { return split::Forward(call); }

// Called by the stubs.
extern "C" [[gnu::used]] void* gpurig_route(unsigned index) {
  const LibraryScope scope;
  const Export& call = ExportAt(index);
  Route& route = Immortal<Routes>().all[index];
  if (!route.ready) Prepare(call, route);
  const Need need = route.need;
  // The split back end calls the driver in the middle of a runtime call.
  if (call.family != Export::Family::kDriver) ThisCaller().Enter(call, need);
  if (need != Need::kNothing) StartCuda();
  if (void* fixed = route.fixed) return fixed;
  if (GetSettings().kind == Kind::kSplit) return split::Forward(call);
  if (IsDriverProbe(call)) return reinterpret_cast<void*>(&NoDriver);
  RefuseCall(call);
}

}  // namespace gpurig::virt
