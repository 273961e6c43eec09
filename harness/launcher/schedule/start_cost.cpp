#include "launcher/schedule/start_cost.h"

#include <algorithm>

namespace gpurig {
namespace {

// Less is noise, and too little to plan for.
constexpr double kSlowSeconds = 0.02;
// Later processes add nothing, and would make each estimate dearer.
constexpr std::size_t kMaxSamples = 256;

void AddSample(std::vector<double>& samples, double value) {
  if (samples.size() < kMaxSamples) samples.insert(std::ranges::upper_bound(samples, value), value);
}

double LowerQuartile(const std::vector<double>& samples) {
  return samples[(samples.size() - 1) / 4];
}

}  // namespace

// Times that were stored without a start's cost may have one inside them.
bool StartCost::IsKnown(const TimedTest& test) const {
  return remembered_.in_tests >= 0 && test.expected_seconds >= 0;
}

void StartCost::Observe(const std::vector<TimedTest>& tests, double outside_seconds) {
  if (tests.empty()) return;
  AddSample(outside_, outside_seconds);
  std::vector<double> excesses;
  for (const TimedTest& test : tests) {
    const double excess = test.seconds - (IsKnown(test) ? test.expected_seconds : 0);
    if (excess < kSlowSeconds) continue;
    if (excesses.empty()) payers_.push_back(test);
    excesses.push_back(excess);
    if (excesses.size() == 2) break;
  }
  if (tests.size() == 1 && !IsKnown(tests.front()) && !excesses.empty()) return;
  excesses.resize(2);
  AddSample(first_excess_, excesses[0]);
  AddSample(second_excess_, excesses[1]);
}

StartTime StartCost::Estimate() const {
  StartTime estimate = remembered_;
  if (!outside_.empty()) estimate.outside_tests = static_cast<float>(LowerQuartile(outside_));
  if (!first_excess_.empty()) {
    const double seconds = LowerQuartile(first_excess_) - LowerQuartile(second_excess_);
    estimate.in_tests = seconds < kSlowSeconds ? 0 : static_cast<float>(seconds);
  }
  return estimate;
}

std::map<std::uint32_t, float> StartCost::OwnSeconds() const {
  std::map<std::uint32_t, float> own;
  const double start = Estimate().in_tests;
  if (start <= 0) return own;
  const bool confirmed =
      std::ranges::any_of(payers_, [&](const TimedTest& payer) { return IsKnown(payer); });
  for (const TimedTest& payer : payers_) {
    const double rest = std::max(payer.seconds - start, 0.0);
    // Until a test that is known to be quick has paid it too, the start may be a slow test in each
    // process. To call those quick would put them all in one process next time.
    const bool in_doubt = !confirmed && rest < start / 10;
    own[payer.test] = in_doubt ? -1 : static_cast<float>(rest);
  }
  return own;
}

}  // namespace gpurig
