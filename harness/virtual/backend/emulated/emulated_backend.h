// Devices made of host memory and CPU threads.
#pragma once

#include <memory>

#include "virtual/model/machine.h"

namespace gpurig::virt {

// The observer must outlive the back end.
std::unique_ptr<Backend> MakeEmulatedBackend(Machine& machine, ExecutionObserver& observer);

}  // namespace gpurig::virt
