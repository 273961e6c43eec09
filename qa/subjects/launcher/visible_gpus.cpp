// A plain GoogleTest binary that asks the driver for its GPUs, and declares nothing.
// Each test adds a line to $LOG, in the format of scripted_tests.cpp.
#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <string>
#include <utility>
#include <vector>

extern "C" {
int cuInit(unsigned flags);
int cuDeviceGetCount(int* count);
int cuDeviceGetUuid_v2(char* uuid, int device);
}

namespace {

int Count() {
  int count = 0;
  cuInit(0);
  cuDeviceGetCount(&count);
  return count;
}

// The number of the physical GPU, which the fake driver has in its UUID.
std::string Physical(int device) {
  std::array<char, 16> uuid{};
  cuDeviceGetUuid_v2(uuid.data(), device);
  return std::to_string(uuid[3]);
}

void Log(const std::string& label) {
  std::string devices;
  for (int device = 0; device < Count(); ++device)
    devices += (device > 0 ? "," : "") + Physical(device);
  std::ofstream(std::getenv("LOG"), std::ios::app)
      << label + '\t' + testing::UnitTest::GetInstance()->current_test_info()->name() + "\t0\t" +
             std::to_string(getpid()) + '\t' + devices + "\t0\n";
}

TEST(Plain, Counts) { Log("plain"); }
TEST(Plain, SingleGpu) { Log("plain"); }
TEST(Plain, MultiGPU) { Log("plain"); }

std::vector<std::pair<int, int>> AllPairs() {
  std::vector<std::pair<int, int>> pairs;
  for (int from = 0; from < Count(); ++from) {
    for (int to = 0; to < Count(); ++to) {
      if (from != to) pairs.emplace_back(from, to);
    }
  }
  return pairs;
}

struct Pairs : testing::TestWithParam<std::pair<int, int>> {};
TEST_P(Pairs, Link) {
  const std::string link = Physical(GetParam().first) + ">" + Physical(GetParam().second);
  Log(link);
  EXPECT_NE(link, "0>2");
}
INSTANTIATE_TEST_SUITE_P(, Pairs, testing::ValuesIn(AllPairs()));

// Only its parameter depends on the GPUs.
struct LastDevice : testing::TestWithParam<int> {};
TEST_P(LastDevice, SingleGpuLast) { Log(Physical(GetParam())); }
INSTANTIATE_TEST_SUITE_P(, LastDevice, testing::Values(Count() - 1));

// Its parameter differs in every process, whatever the GPUs.
struct Unsteady : testing::TestWithParam<int> {};
TEST_P(Unsteady, SingleGpuUnsteady) { Log("unsteady"); }
INSTANTIATE_TEST_SUITE_P(, Unsteady, testing::Values(getpid()));

}  // namespace
