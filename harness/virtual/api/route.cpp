#include "virtual/api/route.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <optional>

#include "virtual/api/handler.h"
#include "virtual/emulated/emulated_backend.h"
#include "virtual/immortal.h"
#include "virtual/rules/channel.h"
#include "virtual/rules/findings.h"
#include "virtual/rules/rules.h"
#include "virtual/settings.h"
#include "virtual/split/split_backend.h"

namespace gpurig::virt {
namespace {

// How much of CUDA a call needs. Loading a program makes only kNothing calls.
enum class Need { kNothing, kDriver, kContext };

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
  std::atomic<void*> fixed;  // Null if the back end chooses.
  std::atomic<Need> need;
};

struct Routes {
  std::unique_ptr<Route[]> all = std::make_unique<Route[]>(ExportCount());
};

struct ThreadCall {
  const Export* call = nullptr;
  Need need = Need::kNothing;
  std::optional<Site> site;
  bool in_host_function = false;
};

thread_local ThreadCall thread_call;
std::atomic<bool> cuda_started;
std::atomic<bool> forked_after_start;

void* RealFunction(const Export& call) {
  if (void* function = HiddenSymbol(call.name)) return function;
  if (call.family == Export::Family::kDriver) return reinterpret_cast<void*>(&NoDriver);
  fmt::print(stderr, "gpurig: {} was called, but no loaded library defines it\n", call.name);
  _exit(127);
}

// Structures and signatures change between major versions, under the same names.
void CheckRuntimeVersion() {
  constexpr const char* kPrefix = "libcudart.so.";
  Dl_info info{};
  if (dladdr(HiddenSymbol("cudaGetErrorName"), &info) == 0) return;
  const char* name = std::strstr(info.dli_fname, kPrefix);
  if (name == nullptr) return;
  const long major = std::strtol(name + std::strlen(kPrefix), nullptr, 10);
  if (major == CUDART_VERSION / 1000) return;
  Unsupported(
      fmt::format("the program uses CUDA {0}, but gpurig's virtual devices were built for "
                  "CUDA {1}; build gpurig with CUDA {0}",
                  major, CUDART_VERSION / 1000));
}

void Start() {
  if (cuda_started.load(std::memory_order_relaxed) || cuda_started.exchange(true)) return;
  ConfirmServing();
  CheckRuntimeVersion();
  pthread_atfork(nullptr, nullptr, [] { forked_after_start = true; });
  std::atexit([] {
    if (!ForkedAfterStart()) ActiveBackend().DrainAtExit();
  });
}

// A program may link the runtime and have no need to call it.
[[gnu::constructor]] void ConfirmIfRuntimeIsLinked() {
  if (dlsym(RTLD_NEXT, "cudaGetErrorName") != nullptr) ConfirmServing();
  dlerror();  // The program must not find our error there.
}

void Prepare(const Export& call, Route& route) {
  const Kind kind = GetSettings().kind;
  if (kind == Kind::kOff || (kind == Kind::kSplit && call.family == Export::Family::kDriver)) {
    route.fixed = RealFunction(call);
  } else {
    route.fixed = FindHandler(RuleHandlers(), call);
    if (call.family != Export::Family::kDriver) route.need = NeedOf(BaseName(call));
  }
  route.ready = true;
}

}  // namespace

// Called by the stubs in exports.cpp.
extern "C" [[gnu::used]] void* gpurig_route(unsigned index) {
  const Export& call = ExportAt(index);
  Route& route = Immortal<Routes>().all[index];
  if (!route.ready) Prepare(call, route);
  const Need need = route.need;
  // The split back end calls the driver in the middle of a runtime call.
  if (call.family != Export::Family::kDriver) {
    thread_call.call = &call;
    thread_call.need = need;
    thread_call.site.reset();
  }
  if (need != Need::kNothing) Start();
  if (need == Need::kContext) MarkUsed(CurrentDevice());
  void* fixed = route.fixed;
  return fixed != nullptr ? fixed : ActiveBackend().Forward(call);
}

Backend& ActiveBackend() {
  static Backend* const backend =
      (GetSettings().kind == Kind::kSplit ? MakeSplitBackend() : MakeEmulatedBackend()).release();
  return *backend;
}

std::string_view BaseName(const Export& call) {
  std::string_view name = call.name;
  if (name.ends_with("_ptsz") || name.ends_with("_ptds")) name.remove_suffix(5);
  return name;
}

void* FindHandler(const Handlers& handlers, const Export& call) {
  const auto found = std::ranges::find(handlers, BaseName(call), &Handler::name);
  return found != handlers.end() ? found->function : nullptr;
}

int NoDriver() { return cudaErrorStubLibrary; }

cudaError_t DrainDevices() {
  return cuda_started && !ForkedAfterStart() ? ActiveBackend().Drain() : cudaSuccess;
}

const Export& CurrentCall() { return *thread_call.call; }

std::string_view CallName() { return BaseName(CurrentCall()); }

bool CallIsPerThread() { return CallName() != CurrentCall().name; }

Site CallSite() {
  if (!thread_call.site) thread_call.site = Site::Capture();
  return *thread_call.site;
}

cudaError_t AdmitCall() {
  if (thread_call.need == Need::kNothing) return cudaSuccess;
  if (ForkedAfterStart()) return cudaErrorInitializationError;
  if (thread_call.need == Need::kDriver) return cudaSuccess;
  return thread_call.in_host_function ? cudaErrorNotPermitted : StickyError();
}

bool ForkedAfterStart() { return forked_after_start; }

void SetInHostFunction(bool inside) { thread_call.in_host_function = inside; }

}  // namespace gpurig::virt
