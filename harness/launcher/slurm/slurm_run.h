// A whole run as a Slurm job array: submitting it, waiting for it and merging its reports.
#pragma once

#include <string>
#include <vector>

#include "launcher/model/options.h"

namespace gpurig {

// Returns the exit code. `arguments` are the launcher's own, from "run" on, for the jobs to repeat.
int RunOnSlurm(const Options& options, const std::vector<std::string>& arguments);

}  // namespace gpurig
