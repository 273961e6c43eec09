// The CTest entries that run as written. Each is one test, and those of one program are a binary.
#pragma once

#include <vector>

#include "launcher/discover/googletest_binaries.h"

namespace gpurig {

// For all the entries that `cases` does not give to a GoogleTest binary. An entry whose program has
// not been built adds to `errors`.
std::vector<Binary> MakeCommandBinaries(const std::vector<KnownEntry>& entries,
                                        const CasesByEntry& cases, const Config& config,
                                        const Options& options, std::vector<RunError>& errors);

// Says that CTest cannot find the entry's program.
std::string DescribeUnbuilt(const CtestEntry& entry);

}  // namespace gpurig
