// From the launcher's arguments to the command that they ask for.
#pragma once

#include <string>
#include <vector>

namespace gpurig {

// Returns the exit code. Throws what launcher/model/error.h declares.
int Dispatch(const std::vector<std::string>& arguments);

}  // namespace gpurig
