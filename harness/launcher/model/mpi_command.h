// Commands that start a program as MPI ranks: mpiexec, mpirun and srun.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpurig {

// `gpurig __rank FOLDER PROGRAM...` is what such a command is made to start for each rank.
inline constexpr std::string_view kRankCommand = "__rank";
// In place of FOLDER, while the program lists its tests.
inline constexpr std::string_view kListingRanks = "-";

struct MpiCommand {
  std::size_t launcher_at = 0;
  std::size_t options_end = 0;  // Where the words that each rank runs begin.
  int ranks = 0;                // 0 when the options do not say.
};

// Nothing when no word is such a launcher.
std::optional<MpiCommand> FindMpiCommand(const std::vector<std::string>& words);

}  // namespace gpurig
