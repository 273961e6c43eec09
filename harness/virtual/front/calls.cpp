#include "virtual/front/calls.h"

#include <algorithm>
#include <initializer_list>

namespace gpurig::virt {
namespace {

Need NeedOfRuntimeCall(std::string_view name) {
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
                                             "cudaGetDriverEntryPoint",
                                             "cudaGetDriverEntryPointByVersion",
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

Need NeedOfDriverCall(std::string_view name) {
  const auto starts = [name](std::initializer_list<std::string_view> prefixes) {
    return std::ranges::any_of(prefixes, [name](auto prefix) { return name.starts_with(prefix); });
  };
  if (starts({"cuGet", "cuDriverGetVersion"})) return Need::kNothing;
  if (starts({"cuStreamCreate", "cuEventCreate", "cuCtxEnable", "cuCtxDisable", "cuMemcpy",
              "cuMemAllocHost", "cuMemAllocManaged", "cuMemAllocPitch"})) {
    return name.ends_with("Async") ? Need::kHandle : Need::kContext;
  }
  if (starts({"cuInit", "cuDevice", "cuCtxCreate", "cuCtxDestroy", "cuCtxPush", "cuCtxPop",
              "cuCtxSetCurrent", "cuCtxGetCurrent", "cuCtxGetDevice", "cuCtxGetId",
              "cuCtxGetApiVersion", "cuPointer", "cuModuleGetLoadingMode", "cuThread"})) {
    return Need::kDriver;
  }
  const bool needs_context = name == "cuMemAlloc" ||
                             starts({"cuCtx", "cuModuleLoad", "cuMemHostAlloc", "cuMemHostRegister",
                                     "cuMemGetInfo", "cuIpcOpen", "cuKernelGetFunction",
                                     "cuLibraryGetModule", "cuLibraryGetGlobal", "cuLinkCreate"});
  return needs_context && name != "cuCtxSynchronize" ? Need::kContext : Need::kHandle;
}

}  // namespace

Need NeedOf(const Export& call) {
  const bool driver = call.family == Export::Family::kDriver;
  return driver ? NeedOfDriverCall(PlainName(call)) : NeedOfRuntimeCall(BaseName(call));
}

cudaError_t AsDriverError(const Caller& caller, cudaError_t error) {
  switch (error) {
    case cudaErrorInvalidConfiguration:
    case cudaErrorInvalidPitchValue:
    case cudaErrorInvalidMemcpyDirection:
      return cudaErrorInvalidValue;
    case cudaErrorInvalidDeviceFunction:
      return cudaErrorInvalidResourceHandle;
    case cudaErrorInvalidResourceHandle:
      return caller.has_context ? error : cudaErrorDeviceUninitialized;
    default:
      return error;
  }
}

const Calls& AllCalls() {
  static const Calls* const all = [] {
    auto* calls = new Calls;
    for (const auto add :
         {AddErrorCalls,   AddDeviceCalls,     AddPropertyCalls,   AddStreamCalls,
          AddMemoryCalls,  AddManagedCalls,    AddPoolCalls,       AddSharingCalls,
          AddCopyCalls,    AddModuleCalls,     AddKernelCalls,     AddCaptureCalls,
          AddGraphCalls,   AddNodeCalls,       AddExecutableCalls, AddEntryPointCalls,
          AddContextCalls, AddDriverCopyCalls, AddPointerCalls,    AddMappingCalls,
          AddLoadingCalls, AddFunctionCalls}) {
      add(*calls);
    }
    return calls;
  }();
  return *all;
}

void* FindHandler(const Handlers& handlers, const Export& call) {
  auto found = std::ranges::find(handlers, BaseName(call), &Handler::name);
  if (found == handlers.end() && call.family == Export::Family::kDriver) {
    found = std::ranges::find(handlers, RuntimeNameOf(BaseName(call)), &Handler::name);
  }
  return found != handlers.end() ? found->function : nullptr;
}

}  // namespace gpurig::virt
