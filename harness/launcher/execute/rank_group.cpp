#include "launcher/execute/rank_group.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "core/protocol.h"
#include "core/rank_status.h"
#include "core/text.h"
#include "launcher/process/files.h"

namespace gpurig {
namespace {

// After one rank goes wrong, the others get this long to finish or to reach their next wait.
constexpr double kSettleSeconds = 1;
// A wait this long on a rank that has skipped will not end.
constexpr double kForsakenSeconds = 3;

std::string Labelled(std::size_t rank, std::string_view text) {
  if (text.ends_with('\n')) text.remove_suffix(1);
  if (text.empty()) return {};
  std::string labelled;
  for (const std::string_view line : Split(text, '\n')) {
    labelled += fmt::format("[rank {}] {}\n", rank, line);
  }
  return labelled;
}

}  // namespace

RankGroup::RankGroup(std::vector<WorkerSpec> specs)
    : test_(specs.front().tests.front()), started_(Now()), ranks_(specs.size()) {
  std::filesystem::create_directory(folder_.path() + "/shared");
  for (std::size_t rank = 0; rank < specs.size(); ++rank) {
    Environment& environment = specs[rank].command.environment;
    environment[protocol::kRank] = std::to_string(rank);
    environment[protocol::kRankCount] = std::to_string(specs.size());
    environment[protocol::kRankFolder] = folder_.path() + "/shared";
    ranks_[rank].worker = std::make_unique<Worker>(std::move(specs[rank]),
                                                   fmt::format("{}/{}", folder_.path(), rank));
  }
}

void RankGroup::Observe(Rank& rank, double now) {
  const bool ended = rank.worker->Poll();
  for (Attempt& pass : rank.worker->TakePasses()) rank.attempt = std::move(pass);
  bool trouble = rank.worker->troubled() || rank.worker->timed_out();
  if (ended) {
    const Verdicts& verdicts = rank.verdicts.emplace(rank.worker->Conclude());
    if (!verdicts.attempts.empty()) rank.attempt = verdicts.attempts.front();
    const Status status = rank.attempt.status;
    trouble = !verdicts.errors.empty() || (status != Status::kPassed && status != Status::kSkipped);
    if (!trouble) rank.trouble_at.reset();
  }
  if (trouble && !rank.trouble_at && !rank.was_stopped) rank.trouble_at = now;
}

bool RankGroup::ShouldStop(double now) {
  const bool any_skipped = std::any_of(ranks_.begin(), ranks_.end(), [](const Rank& rank) {
    return rank.verdicts && rank.attempt.status == Status::kSkipped;
  });
  const bool any_trouble =
      std::any_of(ranks_.begin(), ranks_.end(), [](const Rank& rank) { return rank.trouble_at; });
  if (!any_skipped && !any_trouble) return false;
  bool stop = false;
  for (int number = 0; number < std::ssize(ranks_); ++number) {
    Rank& rank = ranks_[number];
    std::string waiting_in = ReadRankStatus(folder_.path() + "/shared", number);
    if (waiting_in != rank.waiting_in) {
      rank.waiting_in = std::move(waiting_in);
      rank.waiting_since = now;
    }
    stop |=
        rank.worker->timed_out() || (rank.trouble_at && now > *rank.trouble_at + kSettleSeconds);
    stop |=
        !rank.verdicts && !rank.waiting_in.empty() && now > rank.waiting_since + kForsakenSeconds;
  }
  return stop;
}

void RankGroup::Stop(const std::string& reason) {
  stopped_ = true;
  for (Rank& rank : ranks_) {
    if (rank.verdicts) continue;
    rank.was_stopped = true;
    rank.worker->Cancel(reason);
  }
}

bool RankGroup::Poll() {
  const double now = Now();
  for (Rank& rank : ranks_) {
    if (!rank.verdicts) Observe(rank, now);
  }
  if (!stopped_ && ShouldStop(now)) Stop("stopped by the launcher");
  return std::all_of(ranks_.begin(), ranks_.end(),
                     [](const Rank& rank) { return rank.verdicts.has_value(); });
}

void RankGroup::Cancel(const std::string& reason) {
  if (stopped_) return;
  cancelled_ = reason;
  Stop(reason);
}

std::optional<std::pair<int, Attempt>> RankGroup::FindCulprit() const {
  const auto number = [&](auto rank) { return static_cast<int>(rank - ranks_.begin()); };
  const auto first = std::min_element(ranks_.begin(), ranks_.end(), [](auto& a, auto& b) {
    return a.trouble_at && (!b.trouble_at || *a.trouble_at < *b.trouble_at);
  });
  const auto skipped = [](const Rank& rank) { return rank.attempt.status == Status::kSkipped; };
  const auto skipper = std::find_if(ranks_.begin(), ranks_.end(), skipped);
  // Whatever else went wrong may only follow from the skip.
  if (skipper != ranks_.end() && cancelled_.empty() &&
      !std::all_of(ranks_.begin(), ranks_.end(), skipped)) {
    Attempt attempt = skipper->attempt;
    attempt.status = Status::kFailed;
    attempt.message =
        "skipped while other ranks did not; all must skip or none: " + attempt.message;
    return std::pair(number(skipper), attempt);
  }
  if (!first->trouble_at) return std::nullopt;
  Attempt attempt = first->attempt;
  if (attempt.status == Status::kTimeout) {
    // All the ranks' clocks run out together. The one that hung is the one that was not waiting.
    const auto hung = std::find_if(ranks_.begin(), ranks_.end(), [](const Rank& rank) {
      return (rank.was_stopped || rank.worker->timed_out()) && rank.waiting_in.empty() &&
             rank.attempt.status != Status::kPassed;
    });
    if (hung != ranks_.end()) return std::pair(number(hung), attempt);
    attempt.message += " in " + first->waiting_in;
  } else if (!first->verdicts->errors.empty() && !IsFailure(attempt.status)) {
    attempt.status = Status::kFailed;
    attempt.message = first->verdicts->errors.front();
  }
  return std::pair(number(first), attempt);
}

std::string RankGroup::DescribeOthers(int culprit) const {
  std::string text;
  for (int number = 0; number < std::ssize(ranks_); ++number) {
    if (number == culprit) continue;
    const Rank& rank = ranks_[number];
    const Attempt& attempt = rank.attempt;
    std::string state = "was stopped while running";
    if (!rank.waiting_in.empty()) {
      state = "was waiting in " + rank.waiting_in;
    } else if (attempt.status == Status::kPassed) {
      state = "passed";
    } else if (attempt.status == Status::kSkipped) {
      state = "skipped";
    } else if (IsFailure(attempt.status)) {
      state = "also went wrong: " + attempt.message;
    }
    text += fmt::format("\nrank {} {}", number, state);
  }
  return text;
}

Verdicts RankGroup::Conclude() {
  Verdicts verdicts;
  const auto absent = [](const Rank& rank) { return !rank.verdicts->absent.empty(); };
  if (std::all_of(ranks_.begin(), ranks_.end(), absent)) return {.absent = {test_}};

  Attempt attempt = ranks_.front().attempt;
  if (auto culprit = FindCulprit()) {
    attempt = std::move(culprit->second);
    attempt.message = fmt::format("rank {}: {}", culprit->first, attempt.message);
    if (IsFailure(attempt.status)) attempt.message += DescribeOthers(culprit->first);
  } else if (!cancelled_.empty()) {
    attempt = {.status = Status::kNotRun, .message = cancelled_};
  }
  attempt.output.clear();
  for (std::size_t number = 0; number < ranks_.size(); ++number) {
    const Rank& rank = ranks_[number];
    verdicts.unkillable |= rank.verdicts->unkillable;
    if (!IsFailure(attempt.status)) continue;
    const std::string output = rank.worker->OutputOf(test_, 0) + rank.verdicts->output;
    attempt.output += Excerpt(Labelled(number, output), kMaxEmbeddedText / ranks_.size());
  }
  attempt.test = test_;
  attempt.started = started_;
  attempt.seconds = Now() - started_;
  attempt.message = Excerpt(attempt.message, kMaxEmbeddedText);
  verdicts.attempts.push_back(std::move(attempt));
  return verdicts;
}

}  // namespace gpurig
