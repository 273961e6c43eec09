// The real runtime and the real driver, which the preload hides from the program.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include "virtual/base/exports.h"

namespace gpurig::virt::split {

// The one GPU that the launcher leaves visible.
inline constexpr int kPhysicalDevice = 0;

void* RealFunction(const Export& call);

// The real `name`, in the variant with the same default stream as the call that is being served.
void* RealWithSameDefaultStream(const char* name);

// Ends the test if the driver lacks it.
void* DriverFunction(const char* name);

// The two APIs give their errors the same numbers.
inline cudaError_t FromDriver(CUresult result) { return static_cast<cudaError_t>(result); }

}  // namespace gpurig::virt::split

#define GPURIG_REAL(call)                                                         \
  ([] {                                                                           \
    static const auto function = reinterpret_cast<decltype(&::call)>(             \
        ::gpurig::virt::split::RealFunction(*::gpurig::virt::FindExport(#call))); \
    return function;                                                              \
  }())

#define GPURIG_REAL_ALIKE(call) \
  reinterpret_cast<decltype(&::call)>(::gpurig::virt::split::RealWithSameDefaultStream(#call))

// Looked up once. The name is expanded first, since cuda.h maps it to its current version.
#define GPURIG_DRIVER(call)                                             \
  ([] {                                                                 \
    static const auto function = reinterpret_cast<decltype(&::call)>(   \
        ::gpurig::virt::split::DriverFunction(GPURIG_CALL_NAME(call))); \
    return function;                                                    \
  }())
