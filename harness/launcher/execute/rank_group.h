// Watches processes that run the same tests together, and stops them all when one goes wrong.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "launcher/execute/job.h"
#include "launcher/execute/rank_verdict.h"
#include "launcher/execute/worker.h"
#include "launcher/process/temporary_folder.h"

namespace gpurig {

class RankGroup {
 public:
  using Kind = RankKind;

  // `status_folder` is where the harness says what each rank waits in, if it does.
  RankGroup(std::vector<std::uint32_t> tests, Kind kind, std::string status_folder = "");

  void Add(int number, std::unique_ptr<Worker> worker);
  bool Has(int number) const { return ranks_.contains(number); }
  int size() const { return static_cast<int>(ranks_.size()); }

  // True while every rank so far has ended.
  bool Poll();
  void Cancel(const std::string& reason);
  bool stopped() const { return stopped_; }
  bool cancelled() const { return !cancelled_.empty(); }
  JobProgress progress() const;

  // `launcher_trouble` says how an MPI launcher ended, unless it ended well.
  Verdicts Conclude(const std::string& launcher_trouble = "");

 private:
  struct Rank {
    std::unique_ptr<Worker> worker;
    bool ended = false;
    double waiting_since = 0;
    RankResult result;
  };

  void Observe(Rank& rank, double now);
  bool ShouldStop(double now);
  void Stop(const std::string& reason);
  std::string LabelledOutput(std::optional<std::uint32_t> test) const;

  std::vector<std::uint32_t> tests_;
  Kind kind_;
  std::string status_folder_;
  double started_;
  std::map<int, Rank> ranks_;
  bool stopped_ = false;
  std::string cancelled_;
};

// One test with a `ranks` need, as processes that the launcher starts itself.
class RanksJob final : public Job {
 public:
  // One spec for each rank, all for the same single test.
  explicit RanksJob(std::vector<WorkerSpec> specs);

  bool Poll() override { return ranks_.Poll(); }
  void Cancel(const std::string& reason) override { ranks_.Cancel(reason); }
  JobProgress progress() const override { return ranks_.progress(); }
  Verdicts Conclude() override { return ranks_.Conclude(); }

 private:
  TemporaryFolder folder_;
  RankGroup ranks_;
};

}  // namespace gpurig
