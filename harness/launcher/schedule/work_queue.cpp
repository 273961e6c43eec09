#include "launcher/schedule/work_queue.h"

#include <algorithm>
#include <limits>

namespace gpurig {
namespace {

constexpr double kSecondsPerEmptyTest = 20e-6;
// Taken for a whole queue until a process has run, so that large suites start in large batches.
constexpr double kGuessedQueueSeconds = 10;

// Unknown tests may be the longest. Short ones stay in listing order, which keeps filters small.
float Urgency(const WorkItem& item) {
  if (item.seconds < 0) return std::numeric_limits<float>::infinity();
  return item.seconds < 0.01F ? 0 : item.seconds;
}

bool RunsLater(const WorkItem& a, const WorkItem& b) {
  return Urgency(a) != Urgency(b) ? Urgency(a) < Urgency(b) : a.test > b.test;
}

Workload Cost(const WorkItem& item) {
  return item.seconds < 0 ? Workload{0, 1} : Workload{item.seconds + kSecondsPerEmptyTest, 0};
}

void Accumulate(Workload& total, const Workload& part) {
  total.known_seconds += part.known_seconds;
  total.unknown_tests += part.unknown_tests;
}

}  // namespace

void WorkQueue::Add(std::vector<WorkItem> items) {
  for (const WorkItem& item : items) Accumulate(queued_, Cost(item));
  tests_added_ += items.size();
  std::sort(items.begin(), items.end(), RunsLater);
  const auto middle = items_.insert(items_.end(), items.begin(), items.end());
  std::inplace_merge(items_.begin(), middle, items_.end(), RunsLater);
}

double WorkQueue::Seconds(const Workload& work) const {
  if (work.unknown_tests == 0) return work.known_seconds;
  const double guess = tests_run_ > 0 ? seconds_run_ / static_cast<double>(tests_run_)
                                      : kGuessedQueueSeconds / static_cast<double>(tests_added_);
  return work.known_seconds +
         static_cast<double>(work.unknown_tests) * (guess + kSecondsPerEmptyTest);
}

double WorkQueue::BatchSeconds(int lanes, double horizon, bool on_gpus) const {
  if (lanes <= 1) return std::numeric_limits<double>::infinity();
  // Batches shrink towards the end, so that the lanes finish together. Guesses are trusted less,
  // and with no more time than has been seen.
  double seconds = horizon / 2;
  if (front().seconds < 0) {
    seconds = std::min(horizon / 4, std::max(20 * startup_seconds_, seconds_run_ / lanes));
  }
  // They stop shrinking where start-up would cost more than the balance gains. That is sooner on
  // GPUs, whose processes may have to share a core or a card while they start.
  const double shortest = (on_gpus ? 2 : 1) * startup_seconds_;
  return std::max(seconds, std::clamp(horizon, shortest, 8 * startup_seconds_));
}

std::vector<std::uint32_t> WorkQueue::Take(double seconds, Workload& work) {
  if (seconds > 0 && QueuedSeconds() < seconds + startup_seconds_) {
    seconds = std::numeric_limits<double>::infinity();  // The rest is not worth a process.
  }
  std::vector<std::uint32_t> tests;
  while (!empty() && tests.size() < batch_limit_) {
    const Workload cost = Cost(front());
    if (!tests.empty() && Seconds(work) + Seconds(cost) > seconds) break;
    Accumulate(work, cost);
    queued_.known_seconds -= cost.known_seconds;
    queued_.unknown_tests -= cost.unknown_tests;
    tests.push_back(front().test);
    items_.pop_back();
  }
  return tests;
}

std::vector<std::uint32_t> WorkQueue::TakeAll(Workload& work) {
  batch_limit_ = SIZE_MAX;
  return Take(std::numeric_limits<double>::infinity(), work);
}

void WorkQueue::Learn(std::size_t tests, double test_seconds, double wall_seconds,
                      bool stopped_early) {
  // GoogleTest passes over the rest of a batch after a failure, which takes time. Where failures
  // come thick, short batches keep that from growing with the square of the suite.
  if (stopped_early && ++early_stops_ > 2) {
    batch_limit_ = 4 * tests + 4;
  } else if (batch_limit_ < SIZE_MAX / 4) {
    batch_limit_ *= 4;
  }
  tests_run_ += tests;
  seconds_run_ += test_seconds;
  if (stopped_early) return;
  const double overhead =
      wall_seconds - test_seconds - static_cast<double>(tests) * kSecondsPerEmptyTest;
  startup_seconds_ = std::max(startup_seconds_, (startup_seconds_ + overhead) / 2);
}

}  // namespace gpurig
