// Schedules of suites whose processes are slow to start, on a first run and on later ones.
#include <gtest/gtest.h>

#include <numeric>
#include <random>
#include <tuple>

#include "launcher/schedule/simulation.h"

namespace gpurig {
namespace {

constexpr double kSpawnSeconds = 0.01;

// The number of GPUs, or 0 for four cores, and whether the start is lazy or a suite's set-up.
class SlowStart : public testing::TestWithParam<std::tuple<int, bool>> {
 protected:
  static int Lanes() { return std::get<0>(GetParam()) == 0 ? 4 : std::get<0>(GetParam()); }

  static FakeSuite WithStart(std::vector<double> seconds, double start) {
    const bool lazy = std::get<1>(GetParam());
    return {std::move(seconds), lazy ? start : 0, lazy ? 0 : start};
  }

  // Returns how long the run took, and leaves in `suite` what it learnt.
  static double Run(FakeSuite& suite) {
    const int gpus = std::get<0>(GetParam());
    Simulation run(Gpus(gpus), {.cores = 4});
    run.AddQueue({.needs = {.devices = gpus > 0 ? 1 : 0}, .startup_seconds = kSpawnSeconds}, suite);
    run.Run();
    suite = run.Remembered();
    return run.now;
  }

  static double Sum(const std::vector<double>& values) {
    return std::accumulate(values.begin(), values.end(), 0.0);
  }
};

TEST_P(SlowStart, ShortTestsTakeNoLongerThanTheBareBinary) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    std::vector<double> seconds(1 + seed / 2);
    for (double& one : seconds)
      one = std::uniform_real_distribution(0.0, 0.002 * (seed % 10))(random);
    const double start = std::uniform_real_distribution(0.3, 3.0)(random);
    FakeSuite suite = WithStart(seconds, start);
    for (int run = 1; run <= 3; ++run)
      EXPECT_LE(Run(suite), 1.3 * (start + Sum(seconds))) << "seed " << seed << ", run " << run;
  }
}

TEST_P(SlowStart, ALargeSuitePaysTwiceAtFirstAndOnceLater) {
  FakeSuite suite = WithStart(std::vector<double>(2000, 0.0001), 1);
  EXPECT_LE(Run(suite), 2.3);
  EXPECT_LE(Run(suite), 1.3);
}

TEST_P(SlowStart, TheStartStaysOutOfTheTestsTimes) {
  FakeSuite suite = WithStart(std::vector<double>(20, 0.001), 1);
  Run(suite);
  for (const float seconds : suite.expected) EXPECT_LT(seconds, 0.01);
  EXPECT_NEAR(suite.start_time.in_tests + suite.start_time.outside_tests, 1, 0.02);
}

TEST_P(SlowStart, TimesThatHaveTheStartInThemAreCorrected) {
  FakeSuite suite = WithStart(std::vector<double>(20, 0.001), 1);
  suite.expected.assign(20, static_cast<float>(suite.lazy_seconds));
  Run(suite);
  EXPECT_LE(Run(suite), 1.3);
}

TEST_P(SlowStart, OneSlowTestIsNotTakenForAStart) {
  FakeSuite suite{std::vector<double>(40, 0.01)};
  suite.seconds[0] = 5;
  Run(suite);
  Run(suite);
  EXPECT_TRUE(Lanes() == 1 || suite.start_time.in_tests == 0) << suite.start_time.in_tests;
  EXPECT_LE(Run(suite), 5.5);
}

TEST_P(SlowStart, NorIsASlowTestInEveryProcess) {
  FakeSuite suite{std::vector<double>(32, 0.005)};
  std::fill_n(suite.seconds.begin(), Lanes(), 1);
  for (int run = 1; run <= 4; ++run) EXPECT_LE(Run(suite), 1.3) << "run " << run;
}

TEST_P(SlowStart, HeavyCasesAtEvenIntervalsAreSpreadOnAFirstRun) {
  FakeSuite suite{std::vector<double>(48, 0.01)};
  for (std::size_t heavy = 0; heavy < 48; heavy += Lanes()) suite.seconds[heavy] = 1;
  EXPECT_LE(Run(suite), 1.4 * std::max(Sum(suite.seconds) / Lanes(), 1.0));
}

TEST_P(SlowStart, LongUnevenSuitesStayNearTheIdeal) {
  std::vector<double> first;
  std::vector<double> second;
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    std::vector<double> seconds(20 + 2 * seed);
    for (double& one : seconds) one = std::exponential_distribution(0.5)(random) + 0.1;
    const double start = 0.5 * (seed % 4);
    const double ideal = start + std::max(Sum(seconds) / Lanes(), std::ranges::max(seconds));
    FakeSuite suite = WithStart(seconds, start);
    first.push_back(Run(suite) / ideal);
    second.push_back(Run(suite) / ideal);
  }
  std::ranges::sort(first);
  std::ranges::sort(second);
  EXPECT_LE(first[50], 1.3);
  EXPECT_LE(second[90], 1.15);
  EXPECT_LE(second.back(), 1.35);
}

INSTANTIATE_TEST_SUITE_P(, SlowStart,
                         testing::Combine(testing::Values(0, 1, 2, 8), testing::Bool()));

}  // namespace
}  // namespace gpurig
