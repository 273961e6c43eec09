#include "launcher/run/start_costs.h"

#include <algorithm>
#include <tuple>

namespace gpurig {

StartCost& StartCosts::Of(const Group& group) {
  const auto tier = static_cast<std::size_t>(group.settings->needs.tier());
  const StartTime& remembered = catalog_.binaries[group.binary].start_times.at(tier);
  return costs_.try_emplace({group.binary, tier}, remembered).first->second;
}

void StartCosts::Observe(const Group& group, const Verdicts& verdicts) {
  const Binary& binary = catalog_.binaries[group.binary];
  // These never share a process, so a start is rightly part of their time.
  if (binary.runs_commands() || group.placement.ranks > 0) return;
  std::vector<const Attempt*> ran;
  for (const auto* attempts : {&verdicts.attempts, &verdicts.unconfirmed}) {
    for (const Attempt& attempt : *attempts) {
      if (attempt.status == Status::kPassed || attempt.status == Status::kFailed)
        ran.push_back(&attempt);
    }
  }
  std::ranges::sort(ran, {}, [](const Attempt* attempt) {
    return std::tuple(attempt->after_others, attempt->started, attempt->test);
  });
  std::vector<TimedTest> tests;
  tests.reserve(ran.size());
  for (const Attempt* attempt : ran) {
    tests.push_back(
        {attempt->test, attempt->seconds, binary.tests[attempt->test].expected_seconds});
  }
  Of(group).Observe(tests, verdicts.overhead_seconds);
}

std::vector<LearntTimes> StartCosts::Learnt() const {
  std::vector<LearntTimes> learnt;
  learnt.reserve(catalog_.binaries.size());
  for (const Binary& binary : catalog_.binaries) learnt.push_back({binary.start_times});
  for (const auto& [key, cost] : costs_) {
    learnt[key.first].starts.at(key.second) = cost.Estimate();
    learnt[key.first].own_seconds.merge(cost.OwnSeconds());
  }
  return learnt;
}

}  // namespace gpurig
