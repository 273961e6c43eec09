// Shell commands that take a user from a failure back to it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "launcher/model/options.h"
#include "launcher/run/worker_command.h"

namespace gpurig {

// Runs these tests again, in one process, as `assignment` ran them.
std::string ReproduceCommand(const Assignment& assignment, const std::vector<std::uint32_t>& tests,
                             const Options& options);

std::string BisectCommandLine(const Assignment& assignment, std::uint32_t test,
                              const Options& options);

}  // namespace gpurig
