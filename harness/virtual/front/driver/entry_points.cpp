// How a program starts the driver, and finds its functions and the names of its errors.
#include "virtual/front/driver/entry_points.h"

#include <string>
#include <utility>

#include "virtual/front/calls.h"

#if __has_include("generated/driver_names.h")
#include "generated/driver_names.h"
#else
#define GPURIG_DRIVER_VERSIONS(X) X("cuInit", 2000, "cuInit")
#define GPURIG_DRIVER_ERRORS(X) X(CUDA_SUCCESS)
#endif

namespace gpurig::virt {
namespace {

CUresult InitDriver(unsigned flags) {
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  if (ForkedAfterStart()) return CUDA_ERROR_NOT_INITIALIZED;
  TheMachine().Initialise();
  return CUDA_SUCCESS;
}

cudaError_t GetAddress(const char* name, void** address, int version, cuuint64_t flags,
                       CUdriverProcAddressQueryResult* status) {
  if (name == nullptr || address == nullptr ||
      flags > CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) {
    return cudaErrorInvalidValue;
  }
  const EntryPoint found = FindEntryPoint(name, version, WantsPerThread(flags));
  Answer(status, found.status);
  return Answer(address, found.call != nullptr ? StubOf(*found.call) : nullptr);
}

cudaError_t OldGetAddress(const char* name, void** address, int version, cuuint64_t flags) {
  if (const cudaError_t error = GetAddress(name, address, version, flags, nullptr)) return error;
  return *address != nullptr ? cudaSuccess : cudaErrorSymbolNotFound;
}

cudaError_t GetOwnAddress(const char* name, void** address, cuuint64_t flags,
                          CUdriverProcAddressQueryResult* status) {
  return GetAddress(name, address, CUDART_VERSION, flags, status);
}

cudaError_t GetDriverErrorName(CUresult error, const char** name) {
#define GPURIG_NAMED(error) {error, #error},
  static constexpr std::pair<CUresult, const char*> kNames[] = {GPURIG_DRIVER_ERRORS(GPURIG_NAMED)};
  for (const auto& [known, text] : kNames) {
    if (known == error) return Answer(name, text);
  }
  Answer(name, nullptr);
  return cudaErrorInvalidValue;
}

cudaError_t GetDriverErrorText(CUresult error, const char** text) {
  const cudaError_t result = GetDriverErrorName(error, text);
  return result != cudaSuccess ? result : Answer(text, ErrorText(error));
}

}  // namespace

EntryPoint FindEntryPoint(std::string_view name, int version, bool per_thread) {
  struct Version {
    const char* name;
    int since;
    const char* symbol;
  };
#define GPURIG_VERSION_ENTRY(...) {__VA_ARGS__},
  static constexpr Version kVersions[] = {GPURIG_DRIVER_VERSIONS(GPURIG_VERSION_ENTRY)};
  EntryPoint found;
  for (const Version& entry : kVersions) {
    if (entry.name != name) continue;
    if (entry.since <= version) {
      found = {FindExport(entry.symbol), CU_GET_PROC_ADDRESS_SUCCESS};
    } else if (found.call == nullptr) {
      found.status = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
    }
  }
  if (found.call == nullptr || !per_thread) return found;
  for (const char* suffix : {"_ptsz", "_ptds"}) {
    if (const Export* variant = FindExport((std::string(found.call->name) + suffix).c_str())) {
      return {variant, found.status};
    }
  }
  return found;
}

void AddEntryPointCalls(Calls& calls) {
  Add(calls.emulated, {
                          BareHandler<InitDriver>("cuInit"),
                          Serve<OldGetAddress>("cuGetProcAddress"),
                          Serve<GetAddress>("cuGetProcAddress_v2"),
                          Serve<GetOwnAddress>("cudaGetDriverEntryPoint"),
                          Serve<GetAddress>("cudaGetDriverEntryPointByVersion"),
                          GPURIG_HANDLER(cuGetErrorName, GetDriverErrorName),
                          GPURIG_HANDLER(cuGetErrorString, GetDriverErrorText),
                      });
}

}  // namespace gpurig::virt
