// The driver's functions by name and version, as cuGetProcAddress finds them.
#pragma once

#include <string_view>

#include "virtual/front/handler.h"

namespace gpurig::virt {

struct EntryPoint {
  const Export* call = nullptr;
  CUdriverProcAddressQueryResult status = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
};

EntryPoint FindEntryPoint(std::string_view name, int version, bool per_thread);

// Whether the flags of cuGetProcAddress or cudaGetDriverEntryPoint ask for the per-thread stream.
inline bool WantsPerThread(unsigned long long flags) {
  return flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM ||
         (flags == CU_GET_PROC_ADDRESS_DEFAULT && ThisCaller().per_thread());
}

}  // namespace gpurig::virt
