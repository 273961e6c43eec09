// Runs a batch of a binary's tests under mpiexec, mpirun or srun, and follows each rank.
#pragma once

#include <optional>
#include <string>

#include "launcher/execute/job.h"
#include "launcher/execute/rank_group.h"
#include "launcher/process/process.h"
#include "launcher/process/temporary_folder.h"

namespace gpurig {

class MpiJob final : public Job {
 public:
  // `tool` has the MPI launcher, and goes before the spec's command. `rank_environment` adds to a
  // rank's variables.
  MpiJob(const std::vector<std::string>& tool, WorkerSpec spec,
         std::function<void(Environment&, int rank)> rank_environment);

  bool Poll() override;
  void Cancel(const std::string& reason) override;
  JobProgress progress() const override { return ranks_.progress(); }
  Verdicts Conclude() override;

 private:
  std::string OutputPath() const { return folder_.path() + "/launcher.out"; }
  void StartArrivedRanks();
  bool AllRanksArrived() const;
  // What went wrong with the MPI launcher itself, if anything.
  std::string DescribeLauncherTrouble() const;

  WorkerSpec spec_;
  std::function<void(Environment&, int)> rank_environment_;
  std::string launcher_name_;
  TemporaryFolder folder_;
  bool launcher_ended_ = false;
  int rank_count_ = 0;          // 0 until a rank tells.
  double last_active_ = Now();  // When every rank was last there, and one of them at work.
  Ending ending_;
  RankGroup ranks_;
  std::optional<Process> launcher_;
};

}  // namespace gpurig
