#include "launcher/schedule/placement.h"

#include <gtest/gtest.h>

namespace gpurig {
namespace {

constexpr std::uint64_t kGiB = std::uint64_t{1} << 30;

struct PlacementTest : testing::Test {
  Placement Place(const Needs& needs, int gpus) {
    machine.inventory.devices.assign(gpus, {.memory_bytes = 16 * kGiB, .compute_capability = 80});
    return PlaceTest(needs, count, traits, machine, options);
  }
  bool Refuses(const Needs& needs, int gpus, const std::string& words) {
    return Place(needs, gpus).refusal.find(words) != std::string::npos;
  }

  Machine machine{.virtual_library = "library"};
  DeviceCount count = DeviceCount::kExact;
  BinaryTraits traits{.uses_cuda = true};
  VirtualOptions options{.mode = VirtualMode::kAuto};
};

TEST_F(PlacementTest, PrefersRealThenSplitThenEmulated) {
  EXPECT_EQ(Place({.devices = 2}, 2).kind, DeviceKind::kReal);
  EXPECT_EQ(Place({.devices = 2}, 1).kind, DeviceKind::kSplit);
  EXPECT_EQ(Place({.devices = 2}, 0).kind, DeviceKind::kEmulated);
  EXPECT_EQ(Place({}, 2).kind, DeviceKind::kNone);
}

TEST_F(PlacementTest, AnUndeclaredTestHasOneGpuAndSeesTheRest) {
  count = DeviceCount::kUndeclared;
  EXPECT_EQ(Place({.devices = 1}, 8).demand.needs.devices, 1);
  EXPECT_TRUE(Place({.devices = 1}, 8).demand.visits_others);
  EXPECT_FALSE(Place({.devices = 1}, 1).demand.visits_others);
  EXPECT_EQ(Place({.devices = 1}, 1).kind, DeviceKind::kReal);
  EXPECT_EQ(Place({.devices = 1}, 0).virtual_devices, 2);
  EXPECT_EQ(Place({.devices = 1, .exclusive = true}, 8).demand.needs.devices, 8);
}

TEST_F(PlacementTest, AMinimumGetsAllTheGpus) {
  count = DeviceCount::kMinimum;
  EXPECT_EQ(Place({.devices = 2}, 8).demand.needs.devices, 8);
  EXPECT_EQ(Place({.devices = 2}, 1).virtual_devices, 2);
}

TEST_F(PlacementTest, CasesThatDependOnTheGpusSeeThoseOfTheListing) {
  count = DeviceCount::kAsListed;
  EXPECT_EQ(Place({}, 4).demand.needs.devices, 4);
  EXPECT_TRUE(Refuses({.devices = 1, .compute_capability = 90}, 4, "capability 9.0"));
  EXPECT_EQ(Place({.devices = 1}, 0).virtual_devices, 2);
  EXPECT_TRUE(Refuses({.devices = 4}, 2, "--virtual-devices=4"));
}

TEST_F(PlacementTest, ContextsCountAgainstTheGpusMemory) {
  EXPECT_GT(Place({.devices = 2, .memory_bytes = 7 * kGiB}, 1).demand.needs.memory_bytes,
            15 * kGiB);
  EXPECT_EQ(Place({.devices = 2, .memory_bytes = 8 * kGiB}, 1).kind, DeviceKind::kEmulated);
  EXPECT_FALSE(Place({.devices = 2}, 1).demand.declares_memory);
}

TEST_F(PlacementTest, RanksOnOneGpuNeedNoPreload) {
  traits.stripped_runtime = "libpool.so";
  const Placement placement = Place({.devices = 4, .ranks = 4}, 1);
  EXPECT_EQ(placement.kind, DeviceKind::kSplit);
  EXPECT_FALSE(placement.preloads());
  EXPECT_EQ(placement.demand.processes, 4);
}

TEST_F(PlacementTest, ABuildThatCannotSplitEmulates) {
  machine.can_split = false;
  EXPECT_EQ(Place({.devices = 2}, 1).kind, DeviceKind::kEmulated);
  EXPECT_EQ(Place({.devices = 2, .ranks = 2}, 1).kind, DeviceKind::kSplit);
  options.mode = VirtualMode::kSplit;
  EXPECT_TRUE(Refuses({.devices = 2}, 1, "CUDA 13"));
}

TEST_F(PlacementTest, RefusalsNameTheWayOut) {
  EXPECT_TRUE(Refuses({.devices = 2, .real_hardware = true}, 1, "2 real GPUs"));
  EXPECT_TRUE(Refuses({.devices = 17}, 0, "up to 16"));
  EXPECT_TRUE(Refuses({.devices = 1, .memory_bytes = 99 * kGiB}, 0, "--virtual-memory"));
  options.topology = "none";
  EXPECT_TRUE(Refuses({.devices = 2, .peer_access = true}, 0, "--topology"));
  options.devices = 2;
  EXPECT_TRUE(Refuses({.devices = 3}, 0, "--virtual-devices"));
  traits.stripped_runtime = "libpool.so";
  EXPECT_TRUE(
      Refuses({.devices = 2}, 0, "libpool.so has the static CUDA runtime and was stripped"));
  options.mode = VirtualMode::kSplit;
  EXPECT_TRUE(Refuses({.devices = 2}, 0, "needs 1 GPU"));
}

}  // namespace
}  // namespace gpurig
