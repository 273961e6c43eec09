// What a file is, judged without running it.
#pragma once

#include <string>

#include "launcher/model/catalog.h"

namespace gpurig {

// Also when it is stripped, or takes GoogleTest or main() from a shared library.
bool IsGoogleTestProgram(const std::string& path);

BinaryTraits InspectBinary(const std::string& path, const Environment& environment);

}  // namespace gpurig
