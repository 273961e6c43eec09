// What launches and kernel nodes of the driver share.
#pragma once

#include <vector>

#include "virtual/front/handler.h"

namespace gpurig::virt {

// The driver also takes a kernel's arguments as one buffer, which `extra` names. This points
// `launch.arguments` into that buffer, by way of `pointers`.
cudaError_t UnpackArguments(void** extra, LaunchCommand& launch, std::vector<void*>& pointers);

}  // namespace gpurig::virt
