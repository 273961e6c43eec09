// Runs one test as several ranks, and gives it one verdict.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "launcher/execute/job.h"
#include "launcher/execute/worker.h"
#include "launcher/process/temporary_folder.h"

namespace gpurig {

class RankGroup final : public Job {
 public:
  // One spec for each rank, all for the same single test.
  explicit RankGroup(std::vector<WorkerSpec> specs);

  bool Poll() override;
  void Cancel(const std::string& reason) override;
  std::vector<Attempt> TakePasses() override { return {}; }
  std::pair<std::uint32_t, double> Running() const override { return {test_, started_}; }
  Verdicts Conclude() override;

 private:
  struct Rank {
    std::unique_ptr<Worker> worker;
    std::optional<Verdicts> verdicts;  // Set once it has ended.
    Attempt attempt;
    std::optional<double> trouble_at;  // When it first failed, or seemed to.
    bool was_stopped = false;
    std::string waiting_in;  // When the group was stopped.
    double waiting_since = 0;
  };

  void Observe(Rank& rank, double now);
  bool ShouldStop(double now);
  void Stop(const std::string& reason);
  // The rank to blame, and what it did; none when no rank went wrong.
  std::optional<std::pair<int, Attempt>> FindCulprit() const;
  std::string DescribeOthers(int culprit) const;

  TemporaryFolder folder_;
  std::uint32_t test_;
  double started_;
  std::vector<Rank> ranks_;
  bool stopped_ = false;
  std::string cancelled_;
};

}  // namespace gpurig
