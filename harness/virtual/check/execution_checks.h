// The checks on how commands run: races, uses of freed memory, and the faults of kernels.
#pragma once

#include <memory>
#include <vector>

#include "core/protocol.h"
#include "virtual/model/machine.h"

namespace gpurig::virt {

// `holds` are the operations to hold back; see Suspicions. The machine is not used before the
// first command, so it may still be under construction.
std::unique_ptr<ExecutionObserver> MakeExecutionChecks(Machine& machine,
                                                       std::vector<protocol::Suspicion> holds);

}  // namespace gpurig::virt
