// The NCCL calls that emulated devices support.
#pragma once

#include <string_view>
#include <vector>

namespace gpurig::virt {

// Sorted. Defined only in a build with NCCL.
std::vector<std::string_view> SupportedNcclCalls();

}  // namespace gpurig::virt
