// Tells what a process pays once, such as CUDA's lazy start, from the times of its tests.
//
// Such a cost shows as a test that took longer than expected, at the start of every process. A test
// that is slow in itself shows in one process only, and in a suite of slow tests the second is as
// slow as the first. So the cost is what the first slow test of most processes took beyond the
// second.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "launcher/model/start_time.h"

namespace gpurig {

struct TimedTest {
  std::uint32_t test = 0;
  double seconds = 0;
  double expected_seconds = -1;  // From earlier runs; negative when unknown.
};

class StartCost {
 public:
  explicit StartCost(const StartTime& remembered) : remembered_(remembered) {}

  // One process ran `tests`, in that order, and took `outside_seconds` outside them.
  void Observe(const std::vector<TimedTest>& tests, double outside_seconds);

  StartTime Estimate() const;
  // See LearntTimes.
  std::map<std::uint32_t, float> OwnSeconds() const;

 private:
  bool IsKnown(const TimedTest& test) const;

  StartTime remembered_;
  std::vector<TimedTest> payers_;  // The first slow test of each process.
  // A value for each process that tells something, in rising order.
  std::vector<double> first_excess_;
  std::vector<double> second_excess_;
  std::vector<double> outside_;
};

}  // namespace gpurig
