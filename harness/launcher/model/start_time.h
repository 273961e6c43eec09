// What each process of a binary costs beyond its tests' own times.
#pragma once

#include <array>
#include <cstdint>
#include <map>

namespace gpurig {

// Each part is negative when it is unknown.
struct StartTime {
  float in_tests = -1;       // CUDA starts lazily, inside the first test that uses it.
  float outside_tests = -1;  // Loading, global environments, a suite's set-up, and the exit.
};

// By tier, since a process that runs CPU tests never starts CUDA.
using StartTimes = std::array<StartTime, 3>;

// What a run has learnt about one binary, for later runs.
struct LearntTimes {
  StartTimes starts;
  // The tests that paid for a start, with their times without it; negative where nobody can tell.
  std::map<std::uint32_t, float> own_seconds;
};

}  // namespace gpurig
