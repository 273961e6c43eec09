// The rules that commands are checked against as they are submitted.
#pragma once

#include <memory>

#include "virtual/model/machine.h"

namespace gpurig::virt {

// A launch or a record must be in a stream of the right device, and a launch needs that device's
// own leave to use much shared memory.
std::unique_ptr<Rule> MakeDeviceRules(Machine& machine);

// For a back end whose kernels reach all memory: searches a launch's arguments for pointers that
// would fault on a GPU of its own.
std::unique_ptr<Rule> MakeArgumentScan(Machine& machine);

}  // namespace gpurig::virt
