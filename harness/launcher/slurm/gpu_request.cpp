#include "launcher/slurm/gpu_request.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "core/text.h"

namespace gpurig {
namespace {

std::optional<std::string> LastValue(const std::vector<std::string>& words,
                                     const std::string& option) {
  std::optional<std::string> value;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (words[i].starts_with(option + "=")) value = words[i].substr(option.size() + 1);
    if (words[i] == option && i + 1 < words.size()) value = words[++i];
  }
  return value;
}

// Such as "gpu:a100:2" or "gres/gpu=2". Slurm's shards and MPS shares are parts of a GPU.
bool IsGpu(std::string_view resource) {
  if (resource.starts_with("gres/") || resource.starts_with("gres:")) resource.remove_prefix(5);
  const std::string_view name = resource.substr(0, resource.find_first_of(":="));
  return name == "gpu" || name == "shard" || name == "mps";
}

}  // namespace

bool AsksForGpus(const std::vector<std::string>& sbatch_arguments) {
  const auto is_gpu_option = [](std::string_view word) {
    return word.starts_with("--gpus") || word.starts_with("-G");
  };
  const std::string gres = LastValue(sbatch_arguments, "--gres").value_or("");
  const std::string per_task = LastValue(sbatch_arguments, "--tres-per-task").value_or("");
  return gres == "none" || std::ranges::any_of(sbatch_arguments, is_gpu_option) ||
         std::ranges::any_of(Split(gres, ','), IsGpu) ||
         std::ranges::any_of(Split(per_task, ','), IsGpu);
}

std::string GresOption(int gpus, const std::vector<std::string>& sbatch_arguments) {
  const char* inherited = std::getenv("SBATCH_GRES");
  const std::string others =
      LastValue(sbatch_arguments, "--gres").value_or(inherited == nullptr ? "" : inherited);
  std::string option = fmt::format("--gres=gpu:{}", gpus);
  for (const std::string_view resource : Split(others, ',')) {
    if (!resource.empty() && resource != "none" && !IsGpu(resource))
      option += fmt::format(",{}", resource);
  }
  return option;
}

}  // namespace gpurig
