// What an emulated device accepts of a kernel and its launch.
#pragma once

#include "virtual/model/machine.h"

namespace gpurig::virt {

// Checks the launch, and fills in `launch.bound`, but for its reach.
cudaError_t BindLaunch(Machine& machine, const Caller& caller, LaunchCommand& launch);

cudaError_t DescribeKernel(Machine& machine, const void* kernel, cudaFuncAttributes& attributes);
cudaError_t CheckKernelAttribute(Machine& machine, const void* kernel, cudaFuncAttribute attribute,
                                 int value);

}  // namespace gpurig::virt
