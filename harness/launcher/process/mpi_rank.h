// A rank that an MPI launcher starts. It is not the launcher's child, so a small process stands
// between the two, and they talk through files in a folder of the job's:
//
//   R.here   the rank has started; holds how many there are, or 0 if nobody said
//   R.start  from the launcher: where its output goes, and what to add to its command
//   R.stop   from the launcher: end it
//   R.end    its exit status. Missing when the MPI launcher has killed it
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launcher/process/child.h"

namespace gpurig {

// `words` with that process put in, to run whatever each rank would run.
std::vector<std::string> WithRankProcess(std::vector<std::string> words, const std::string& folder);

// That process itself. It ends as its program does.
[[noreturn]] void RunAsRank(const std::string& folder, std::vector<std::string> argv);

// The ranks that have started so far, each with the count that it was told.
std::map<int, int> ArrivedRanks(const std::string& folder);

class MpiRank final : public Child {
 public:
  // Lets a rank that has arrived go on. `additions` has its further arguments and variables.
  // `launcher_ended` turns true when no more news of any rank can come.
  MpiRank(const std::string& folder, int rank, const Command& additions,
          const std::string& output_path, const bool& launcher_ended);

  std::string start_error() const override { return {}; }
  bool Finished() override;
  ExitStatus status() const override { return status_.value_or(ExitStatus{.signal = SIGKILL}); }
  bool abandoned() const override { return false; }
  bool ended_by_launcher() override { return Finished() && !status_; }
  void Stop() override;

 private:
  std::string stem_;
  const bool& launcher_ended_;
  std::optional<ExitStatus> status_;
};

}  // namespace gpurig
