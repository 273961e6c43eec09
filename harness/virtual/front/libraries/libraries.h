// Stand-ins for NVIDIA's libraries on emulated devices, where the real ones cannot start.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "virtual/base/exports.h"

namespace gpurig::virt {

// True if the function's name starts as those of such a library do.
bool IsLibraryFunction(std::string_view name);

// What serves a call of one. Null if the real library can: it does much without a device, such as
// making descriptors. Ends the test if the call needs a device and is not served.
void* RouteLibraryCall(const Export& call, std::uintptr_t first_argument);

// For the docs.
std::vector<std::string> SupportedRoutines();

}  // namespace gpurig::virt
