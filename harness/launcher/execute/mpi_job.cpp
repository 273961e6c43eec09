#include "launcher/execute/mpi_job.h"

#include <fmt/core.h>

#include <filesystem>
#include <utility>

#include "core/text.h"
#include "launcher/model/mpi_command.h"
#include "launcher/process/files.h"
#include "launcher/process/mpi_rank.h"

namespace gpurig {

MpiJob::MpiJob(const std::vector<std::string>& tool, WorkerSpec spec,
               std::function<void(Environment&, int)> rank_environment)
    : spec_(std::move(spec)),
      rank_environment_(std::move(rank_environment)),
      ranks_(spec_.tests, RankGroup::Kind::kMpi) {
  Command command = std::exchange(spec_.command, {});
  launcher_name_ = std::filesystem::path(tool[FindMpiCommand(tool)->launcher_at]).filename();
  const std::vector<std::string> words = WithRankProcess(tool, folder_.path());
  command.argv.insert(command.argv.begin(), words.begin(), words.end());
  launcher_.emplace(command, OutputPath(), OutputPath());
}

void MpiJob::StartArrivedRanks() {
  for (const auto& [rank, count] : ArrivedRanks(folder_.path())) {
    rank_count_ = std::max(rank_count_, count);
    if (ranks_.Has(rank)) continue;
    WorkerSpec spec = spec_;
    rank_environment_(spec.command.environment, rank);
    const auto start = [&, rank = rank](const Command& additions, const std::string& output_path) {
      return std::make_unique<MpiRank>(folder_.path(), rank, additions, output_path,
                                       launcher_ended_);
    };
    ranks_.Add(rank, std::make_unique<Worker>(
                         std::move(spec), fmt::format("{}/rank{}", folder_.path(), rank), start));
  }
}

bool MpiJob::AllRanksArrived() const { return ranks_.size() > 0 && ranks_.size() >= rank_count_; }

bool MpiJob::Poll() {
  launcher_ended_ = launcher_->Finished();
  if (!launcher_ended_ && !ranks_.stopped() && (rank_count_ == 0 || !AllRanksArrived()))
    StartArrivedRanks();
  const bool ranks_ended = ranks_.Poll();
  if (!ranks_ended) last_active_ = Now();
  if (launcher_ended_) return ranks_ended;

  // While ranks run, their own limits apply.
  if (ranks_.stopped()) {
    launcher_->Stop();
  } else if (auto excess =
                 CheckLimits(Now() - last_active_, spec_.timeout_seconds, FileSize(OutputPath()))) {
    ending_ = std::move(*excess);
    launcher_->Stop();
  }
  return false;
}

void MpiJob::Cancel(const std::string& reason) { ranks_.Cancel(reason); }

std::string MpiJob::DescribeLauncherTrouble() const {
  if (!launcher_->start_error().empty()) return "could not be started: " + launcher_->start_error();
  Ending ending = ending_;
  ending.status = launcher_->status();
  const std::string how = launcher_name_ + " " + ending.Describe();
  if (ranks_.size() == 0) return how + " before it had started a rank on this machine";
  if (!AllRanksArrived()) {
    return fmt::format("{} after it had started {} of {} on this machine", how, ranks_.size(),
                       Counted(rank_count_, "rank"));
  }
  return ending.ExitedWith(0) ? "" : how;
}

Verdicts MpiJob::Conclude() {
  const std::string trouble = ranks_.cancelled() ? "" : DescribeLauncherTrouble();
  Verdicts verdicts;
  if (AllRanksArrived()) {
    verdicts = ranks_.Conclude(trouble);
  } else if (ranks_.cancelled()) {
    verdicts.unreached = spec_.tests;
  } else {
    verdicts.errors.push_back(trouble);
    for (const std::uint32_t test : spec_.tests)
      verdicts.attempts.push_back({.test = test, .message = trouble});
  }
  const std::string said = ranks_.stopped() ? "" : ReadExcerpt(OutputPath(), kMaxEmbeddedText / 8);
  if (!verdicts.errors.empty()) verdicts.output += said;
  for (Attempt& attempt : verdicts.attempts) {
    if (IsFailure(attempt.status)) attempt.output += said;
  }
  verdicts.unkillable |= launcher_->abandoned();
  return verdicts;
}

}  // namespace gpurig
