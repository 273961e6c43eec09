// Tests that can share a process, longest first, with what is known about how long they take.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <set>
#include <vector>

#include "launcher/model/start_time.h"

namespace gpurig {

struct WorkItem {
  std::uint32_t test = 0;
  float seconds = -1;  // Negative when unknown.
};

// An amount of work, part of which has to be guessed.
struct Workload {
  double known_seconds = 0;
  std::size_t unknown_tests = 0;
};

// What the machine has to offer a queue's next batch.
struct Opening {
  int lanes = 1;       // How many of its batches can run at once.
  int free_lanes = 0;  // How many more could start now.
  double horizon = 0;  // How long the machine's remaining work takes, if it is spread evenly.
  double most_seconds = std::numeric_limits<double>::infinity();
  bool on_gpus = false;
  bool has_rivals = false;  // Other queues want the same lanes.
};

struct BatchOutcome {
  std::size_t tests_run = 0;
  double test_seconds = 0;
  bool stopped_early = false;
  StartTime start_time;  // As it is estimated now.
};

class WorkQueue {
 public:
  // `least_startup_seconds` is what a process is sure to cost beyond its tests.
  WorkQueue(double least_startup_seconds, const StartTime& start_time);

  void Add(std::vector<WorkItem> items);
  bool empty() const { return items_.empty(); }
  const WorkItem& front() const { return items_.back(); }

  double Seconds(const Workload& work) const;
  double QueuedSeconds() const { return Seconds(queued_); }
  double StartupSeconds() const { return outside_seconds_ + std::max(lazy_seconds_, 0.0); }

  // Each takes at least one test, and adds their cost to `work`.
  std::vector<std::uint32_t> TakeBatch(const Opening& opening, Workload& work);
  std::vector<std::uint32_t> TakeOne(Workload& work);
  std::vector<std::uint32_t> TakeAll(Workload& work);

  void Learn(const BatchOutcome& outcome, double wall_seconds);

 private:
  bool ShouldDeal(const Opening& opening) const;
  void Deal(std::size_t hands);
  double BatchSeconds(const Opening& opening) const;
  // Takes those of the waiting tests, most urgent first, that `wanted` accepts, until `enough`.
  template <class Wanted, class Enough>
  void TakeIf(Wanted wanted, Enough enough, std::vector<std::uint32_t>& tests, Workload& work);

  std::vector<WorkItem> items_;  // The next is last.
  Workload queued_;
  double least_startup_seconds_;
  double outside_seconds_;
  double lazy_seconds_;  // Negative while unknown.
  std::size_t tests_added_ = 0;
  std::size_t batches_taken_ = 0;
  std::vector<std::set<std::uint32_t>> hands_;  // Dealt and not yet taken; see ShouldDeal.
  std::size_t tests_run_ = 0;
  double seconds_run_ = 0;
  int early_stops_ = 0;
  std::size_t batch_limit_ = SIZE_MAX;
};

}  // namespace gpurig
