// What CTest checks of an entry beside its exit and its output: that it can start, and its time.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "launcher/model/attempt.h"
#include "launcher/model/catalog.h"

namespace gpurig {

class EntryChecks {
 public:
  explicit EntryChecks(double timeout_seconds) : timeout_seconds_(timeout_seconds) {}

  // When the turn of this test's entry has come: why that is an error, or nothing. Throws
  // Interrupted.
  std::string FindObstacle(const Binary& binary, const Test& test);

  // Its command, which for a program that an earlier entry has built is known only by then.
  const std::vector<std::string>& CommandOf(const CtestEntry& entry) const;

  // CTest's TIMEOUT is for the entry's one process, from its start to its exit. This applies it to
  // a batch of GoogleTest tests, whose process took `seconds`, in that round of --repeat.
  void ApplyTimeout(const Binary& binary, const std::vector<std::uint32_t>& batch, int round,
                    double seconds, Verdicts& verdicts);

 private:
  // An entry's time, were all of its tests in one process.
  struct Spent {
    std::unordered_map<std::uint32_t, double> by_test;  // A retry replaces the earlier time.
    double in_tests = 0;
    double outside_tests = 0;
    bool reported = false;
  };

  bool FindBuiltProgram(const CtestEntry& entry);

  double timeout_seconds_;
  std::map<const CtestEntry*, std::vector<std::string>> late_commands_;
  std::map<std::pair<const CtestEntry*, int>, Spent> spent_;
};

}  // namespace gpurig
