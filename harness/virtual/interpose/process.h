// The state of CUDA in this process, around its one Machine.
#pragma once

#include <driver_types.h>

#include "virtual/front/handler.h"

namespace gpurig::virt {

// Called before each call that needs the driver.
void StartCuda();

bool HasStartedCuda();

// Ends the process, because `user` has another major version of the runtime than ours.
[[noreturn]] void RefuseVersion(std::string_view user, long major);

// Null unless the process has started CUDA on emulated devices, and can still use them.
ExecutionObserver* ActiveObserver();

// Backend::Drain(), unless this process has not used CUDA or cannot.
cudaError_t DrainDevices();

// After a drain has returned `sticky`: makes a finding if the program never learnt of it.
void ReportDroppedError(cudaError_t sticky);

}  // namespace gpurig::virt
