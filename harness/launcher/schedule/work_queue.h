// Tests that can share a process, longest first, with what is known about how long they take.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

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

class WorkQueue {
 public:
  // `startup_seconds` is a first guess at what a process costs beyond its tests.
  explicit WorkQueue(double startup_seconds) : startup_seconds_(startup_seconds) {}

  void Add(std::vector<WorkItem> items);
  bool empty() const { return items_.empty(); }
  const WorkItem& front() const { return items_.back(); }

  double Seconds(const Workload& work) const;
  double QueuedSeconds() const { return Seconds(queued_); }
  double startup_seconds() const { return startup_seconds_; }

  // How long the next process should run, when `lanes` of them can run at once and the machine has
  // `horizon` seconds of work left.
  double BatchSeconds(int lanes, double horizon, bool on_gpus) const;

  // At least one test, and more while they fit in `seconds`. Their cost is added to `work`.
  std::vector<std::uint32_t> Take(double seconds, Workload& work);
  std::vector<std::uint32_t> TakeAll(Workload& work);

  // A process ran `tests` in `test_seconds` of its `wall_seconds`, and may have stopped early.
  void Learn(std::size_t tests, double test_seconds, double wall_seconds, bool stopped_early);

 private:
  std::vector<WorkItem> items_;  // The next is last.
  Workload queued_;
  double startup_seconds_;
  std::size_t tests_added_ = 0;
  std::size_t tests_run_ = 0;
  double seconds_run_ = 0;
  int early_stops_ = 0;
  std::size_t batch_limit_ = SIZE_MAX;
};

}  // namespace gpurig
