// Which function serves each export.
#pragma once

#include "virtual/base/exports.h"

namespace gpurig::virt {

// True for a call of the driver that does not go straight to the real one.
bool IsServedOnSplitDevices(const Export& call);

// As the loader would.
[[noreturn]] void ExitForMissingFunction(const Export& call);

}  // namespace gpurig::virt
