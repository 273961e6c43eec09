#include "launcher/schedule/work_queue.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace gpurig {
namespace {

constexpr double kForEver = std::numeric_limits<double>::infinity();
constexpr double kSecondsPerEmptyTest = 20e-6;
// Taken for a whole queue until a process has run, so that large suites start in large batches.
constexpr double kGuessedQueueSeconds = 10;
// The product of tests and lanes up to which a new suite is dealt out. The more of either, the more
// a blind deal loses against a second start.
constexpr std::size_t kMaxDealt = 400;
// How far down the queue a batch looks for a test that still fits.
constexpr std::size_t kMaxPassedOver = 1000;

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

WorkQueue::WorkQueue(double least_startup_seconds, const StartTime& start_time)
    : least_startup_seconds_(least_startup_seconds),
      outside_seconds_(std::max<double>(least_startup_seconds, start_time.outside_tests)),
      lazy_seconds_(start_time.in_tests) {}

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

// A small suite that has never run may be all start-up. A second round of processes would then
// double its time, so its tests are dealt out to the lanes at once, like cards.
bool WorkQueue::ShouldDeal(const Opening& opening) const {
  return batches_taken_ == 0 && !opening.has_rivals && queued_.unknown_tests > 0 &&
         queued_.unknown_tests * opening.lanes <= kMaxDealt &&
         queued_.known_seconds <= StartupSeconds();
}

// Each round starts at another hand, or every nth case of a parameterised suite, such as those of
// the largest size, would go to one. Steps near the golden ratio spread any such period.
void WorkQueue::Deal(std::size_t hands) {
  hands_.resize(hands);
  auto step = static_cast<std::size_t>(std::lround(static_cast<double>(hands) / std::numbers::phi));
  while (std::gcd(step, hands) != 1) ++step;
  for (std::size_t position = 0; position < items_.size(); ++position) {
    const std::size_t first = position / hands * step;
    hands_[hands - 1 - (first + position) % hands].insert(
        items_[items_.size() - 1 - position].test);
  }
}

double WorkQueue::BatchSeconds(const Opening& opening) const {
  if (opening.lanes <= 1) return opening.most_seconds;
  // Batches shrink towards the end, so that the lanes finish together. Guesses are trusted less,
  // and with no more time than has been seen.
  const double startup = StartupSeconds();
  double seconds = opening.horizon / 2;
  if (front().seconds < 0) {
    seconds = std::min(opening.horizon / 4, std::max(20 * startup, seconds_run_ / opening.lanes));
  }
  // They stop shrinking where start-up would cost more than the balance gains. That is sooner on
  // GPUs, whose processes may have to share a core or a card while they start.
  const double shortest = std::max((opening.on_gpus ? 2 : 1) * least_startup_seconds_, startup / 4);
  const double longest_last_batch = (front().seconds < 0 ? 8 : 25) * startup;
  seconds = std::max(seconds, std::clamp(opening.horizon, shortest, longest_last_batch));
  seconds = std::min(seconds, opening.most_seconds);
  // What it would leave behind must be worth a process.
  const double worth = opening.free_lanes > 0 ? least_startup_seconds_ : startup;
  return QueuedSeconds() < seconds + worth ? kForEver : seconds;
}

template <class Wanted, class Enough>
void WorkQueue::TakeIf(Wanted wanted, Enough enough, std::vector<std::uint32_t>& tests,
                       Workload& work) {
  std::vector<WorkItem> passed_over;
  while (!empty() && tests.size() < batch_limit_ && !enough(passed_over.size())) {
    const WorkItem item = front();
    items_.pop_back();
    if (!wanted(item)) {
      passed_over.push_back(item);
      continue;
    }
    const Workload cost = Cost(item);
    Accumulate(work, cost);
    queued_.known_seconds -= cost.known_seconds;
    queued_.unknown_tests -= cost.unknown_tests;
    tests.push_back(item.test);
  }
  items_.insert(items_.end(), passed_over.rbegin(), passed_over.rend());
}

std::vector<std::uint32_t> WorkQueue::TakeBatch(const Opening& opening, Workload& work) {
  if (ShouldDeal(opening)) Deal(std::min<std::size_t>(opening.lanes, queued_.unknown_tests + 1));
  ++batches_taken_;
  std::vector<std::uint32_t> tests;
  for (; !hands_.empty() && tests.empty(); hands_.pop_back()) {
    TakeIf([&](const WorkItem& item) { return hands_.back().contains(item.test); },
           [](std::size_t) { return false; }, tests, work);
  }
  if (!tests.empty()) return tests;

  const auto fill = [&](double seconds, std::size_t may_pass_over, std::size_t most_tests) {
    TakeIf(
        [&](const WorkItem& item) {
          return tests.empty() || Seconds(work) + Seconds(Cost(item)) <= seconds;
        },
        [&](std::size_t passed) { return passed > may_pass_over || tests.size() == most_tests; },
        tests, work);
  };
  const double seconds = BatchSeconds(opening);
  // A lane's last batch is topped up with shorter tests, so that they need no further start.
  fill(seconds, seconds >= opening.horizon ? kMaxPassedOver : 0, SIZE_MAX);
  // Only a process with a second test shows how much of the first one's time was start-up.
  if (tests.size() == 1 && lazy_seconds_ < 0 && std::ssize(items_) > opening.free_lanes)
    fill(std::min(opening.horizon, opening.most_seconds), kMaxPassedOver, 2);
  return tests;
}

std::vector<std::uint32_t> WorkQueue::TakeOne(Workload& work) {
  std::vector<std::uint32_t> tests;
  TakeIf([](const WorkItem&) { return true; }, [&](std::size_t) { return !tests.empty(); }, tests,
         work);
  return tests;
}

std::vector<std::uint32_t> WorkQueue::TakeAll(Workload& work) {
  batch_limit_ = SIZE_MAX;
  std::vector<std::uint32_t> tests;
  TakeIf([](const WorkItem&) { return true; }, [](std::size_t) { return false; }, tests, work);
  return tests;
}

void WorkQueue::Learn(const BatchOutcome& outcome, double wall_seconds) {
  const auto& [tests, test_seconds, stopped_early, start_time] = outcome;
  if (start_time.in_tests >= 0) lazy_seconds_ = start_time.in_tests;
  // GoogleTest passes over the rest of a batch after a failure, which takes time. Where failures
  // come thick, short batches keep that from growing with the square of the suite.
  if (stopped_early && ++early_stops_ > 2) {
    batch_limit_ = 4 * tests + 4;
  } else if (batch_limit_ < SIZE_MAX / 4) {
    batch_limit_ *= 4;
  }
  tests_run_ += tests;
  seconds_run_ += std::max(test_seconds - std::max(lazy_seconds_, 0.0), 0.0);
  if (stopped_early) return;
  const double overhead =
      wall_seconds - test_seconds - static_cast<double>(tests) * kSecondsPerEmptyTest;
  outside_seconds_ = std::max<double>(
      {outside_seconds_, (outside_seconds_ + overhead) / 2, start_time.outside_tests});
}

}  // namespace gpurig
