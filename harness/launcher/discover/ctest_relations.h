// Which CTest entries must come before which: DEPENDS and fixtures.
#pragma once

#include <vector>

#include "launcher/discover/ctest_configurations.h"

namespace gpurig {

// Turns the names in each of `listed` into pointers in the entry of the same index.
void RelateEntries(const std::vector<ConfiguredEntry>& listed,
                   const std::vector<CtestEntry*>& entries);

}  // namespace gpurig
