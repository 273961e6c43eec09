// What the user's own sbatch arguments ask for, and how to add GPUs to that.
#pragma once

#include <string>
#include <vector>

namespace gpurig {

bool AsksForGpus(const std::vector<std::string>& sbatch_arguments);

// The option that asks for `gpus` GPUs. Only the last --gres counts, and it outranks SBATCH_GRES,
// so this one follows the user's arguments and repeats the other resources that they name.
std::string GresOption(int gpus, const std::vector<std::string>& sbatch_arguments);

}  // namespace gpurig
