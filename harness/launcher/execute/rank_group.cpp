#include "launcher/execute/rank_group.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "core/protocol.h"
#include "core/rank_status.h"
#include "core/text.h"
#include "launcher/process/files.h"
#include "launcher/process/process.h"

namespace gpurig {
namespace {

// After one rank goes wrong, the others get this long to finish or to reach their next wait.
constexpr double kSettleSeconds = 1;
// A wait this long on a rank that has skipped will not end.
constexpr double kForsakenSeconds = 3;

std::string Labelled(int rank, std::string_view text) {
  if (text.ends_with('\n')) text.remove_suffix(1);
  if (text.empty()) return {};
  std::string labelled;
  for (const std::string_view line : Split(text, '\n')) {
    labelled += fmt::format("[rank {}] {}\n", rank, line);
  }
  return labelled;
}

bool HasStatus(const Verdicts& verdicts, bool (*matches)(Status)) {
  return std::ranges::any_of(verdicts.attempts, matches, &Attempt::status);
}

}  // namespace

RankGroup::RankGroup(std::vector<std::uint32_t> tests, Kind kind, std::string status_folder)
    : tests_(std::move(tests)),
      kind_(kind),
      status_folder_(std::move(status_folder)),
      started_(Now()) {}

void RankGroup::Add(int number, std::unique_ptr<Worker> worker) {
  ranks_[number] = {.worker = std::move(worker), .result = {.number = number}};
}

void RankGroup::Observe(Rank& rank, double now) {
  RankResult& result = rank.result;
  rank.ended = rank.worker->Poll();
  result.timed_out = rank.worker->timed_out();
  bool trouble = rank.worker->troubled() || result.timed_out;
  if (rank.ended) {
    result.last_test = rank.worker->last_test();
    result.lost = rank.worker->ended_by_launcher();
    const Verdicts& verdicts = result.verdicts = rank.worker->Conclude();
    const bool cut_off = !result.lost && !result.was_stopped && !verdicts.Settled();
    trouble = cut_off || !verdicts.errors.empty() || HasStatus(verdicts, IsFailure) ||
              (!result.lost &&
               HasStatus(verdicts, [](Status status) { return status == Status::kNotRun; }));
    if (!trouble) result.trouble_at.reset();
  }
  if (trouble && !result.trouble_at && !result.was_stopped) result.trouble_at = now;
}

bool RankGroup::ShouldStop(double now) {
  const bool anything_amiss = std::ranges::any_of(ranks_, [](const auto& entry) {
    const RankResult& result = entry.second.result;
    return result.trouble_at || HasStatus(result.verdicts, IsSkip);
  });
  if (!anything_amiss) return false;
  bool stop = false;
  for (auto& [number, rank] : ranks_) {
    RankResult& result = rank.result;
    std::string waiting_in = status_folder_.empty() ? "" : ReadRankStatus(status_folder_, number);
    if (waiting_in != result.waiting_in) {
      result.waiting_in = std::move(waiting_in);
      rank.waiting_since = now;
    }
    stop |= result.timed_out || (result.trouble_at && now > *result.trouble_at + kSettleSeconds);
    stop |=
        !rank.ended && !result.waiting_in.empty() && now > rank.waiting_since + kForsakenSeconds;
  }
  return stop;
}

void RankGroup::Stop(const std::string& reason) {
  stopped_ = true;
  for (auto& [number, rank] : ranks_) {
    if (rank.ended) continue;
    rank.result.was_stopped = true;
    rank.worker->Cancel(reason);
  }
}

bool RankGroup::Poll() {
  const double now = Now();
  for (auto& [number, rank] : ranks_) {
    if (!rank.ended) Observe(rank, now);
  }
  if (!stopped_ && ShouldStop(now)) Stop("stopped by the launcher");
  return std::ranges::all_of(ranks_, [](const auto& entry) { return entry.second.ended; });
}

void RankGroup::Cancel(const std::string& reason) {
  if (stopped_) return;
  cancelled_ = reason;
  Stop(reason);
}

JobProgress RankGroup::progress() const {
  if (tests_.size() == 1) return {tests_.front(), started_};
  const bool has_news = !ranks_.empty() && !ranks_.begin()->second.ended;
  return has_news ? ranks_.begin()->second.worker->progress() : JobProgress{};
}

// What the ranks wrote during that test, and outside their tests if they failed there.
std::string RankGroup::LabelledOutput(std::optional<std::uint32_t> test) const {
  std::string text;
  for (const auto& [number, rank] : ranks_) {
    const std::string output =
        (test ? rank.worker->OutputOf(*test, 0) : "") + rank.result.verdicts.output;
    text += Excerpt(Labelled(number, output), kMaxEmbeddedText / ranks_.size());
  }
  return text;
}

Verdicts RankGroup::Conclude(const std::string& launcher_trouble) {
  std::vector<const RankResult*> results;
  results.reserve(ranks_.size());
  for (const auto& [number, rank] : ranks_) results.push_back(&rank.result);
  Verdicts verdicts = JudgeRanks({tests_, results, kind_, cancelled_, launcher_trouble});
  for (Attempt& attempt : verdicts.attempts) {
    if (IsFailure(attempt.status)) attempt.output = LabelledOutput(attempt.test);
    attempt.message = Excerpt(attempt.message, kMaxEmbeddedText);
    if (kind_ != Kind::kOwn) continue;
    attempt.started = started_;
    attempt.seconds = Now() - started_;
  }
  if (!verdicts.errors.empty()) verdicts.output = LabelledOutput(std::nullopt);
  return verdicts;
}

RanksJob::RanksJob(std::vector<WorkerSpec> specs)
    : ranks_(specs.front().tests, RankGroup::Kind::kOwn, folder_.path() + "/shared") {
  std::filesystem::create_directory(folder_.path() + "/shared");
  for (int rank = 0; rank < std::ssize(specs); ++rank) {
    Environment& environment = specs[rank].command.environment;
    environment[protocol::kRank] = std::to_string(rank);
    environment[protocol::kRankCount] = std::to_string(specs.size());
    environment[protocol::kRankFolder] = folder_.path() + "/shared";
    ranks_.Add(rank, std::make_unique<Worker>(std::move(specs[rank]),
                                              fmt::format("{}/{}", folder_.path(), rank)));
  }
}

}  // namespace gpurig
