#include "launcher/schedule/scheduler.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <random>

#include "launcher/schedule/simulation.h"

namespace gpurig {
namespace {

// Everything that must hold at the moment when `ran` starts.
bool StartsLegally(const Simulation& run, const Simulation::Ran& ran, const Capacity& capacity) {
  const Needs& needs = run.demands[ran.batch.queue].needs;
  const std::vector<int>& devices = ran.batch.devices;
  if (std::set(devices.begin(), devices.end()).size() != devices.size()) return false;
  if (ChooseDevices(needs, run.inventory, devices) != devices) return false;
  if (std::ssize(devices) < needs.devices) return false;
  std::vector<const Simulation::Ran*> live;
  for (const Simulation::Ran& other : run.history) {
    if (other.start <= ran.start && ran.start < other.end) live.push_back(&other);
  }
  const auto visits = [&](const auto* one) { return run.demands[one->batch.queue].visits_others; };
  const auto is_exclusive = [&](const auto* one) {
    return run.demands[one->batch.queue].needs.exclusive;
  };
  if (std::ranges::any_of(live, visits) && std::ranges::any_of(live, is_exclusive)) return false;
  if (capacity.jobs > 0 && std::ssize(live) > capacity.jobs) return false;
  return std::all_of(devices.begin(), devices.end(), [&](int device) {
    int tenants = 0;
    std::uint64_t bytes = 0;
    bool alone = run.inventory.devices[device].exclusive_process;
    for (const Simulation::Ran* other : live) {
      if (std::count(other->batch.devices.begin(), other->batch.devices.end(), device) == 0)
        continue;
      const Needs& tenant = run.demands[other->batch.queue].needs;
      ++tenants;
      bytes += tenant.memory_bytes;
      alone |= tenant.exclusive || (capacity.jobs_per_gpu == 0 && tenant.memory_bytes == 0);
    }
    if (alone) return tenants == 1;
    return capacity.jobs_per_gpu > 0 ? tenants <= capacity.jobs_per_gpu : bytes <= 16 * kGiB;
  });
}

TEST(Scheduler, RunsEveryTestOnceAndNeverOversubscribes) {
  const auto property = [] {
    const auto pick = [](int low, int high) {
      return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
    };
    Inventory inventory = Gpus(pick(1, 8), pick(2, 4));
    for (DeviceInfo& device : inventory.devices) device.exclusive_process = pick(0, 5) == 0;
    const Capacity capacity{pick(1, 4), pick(0, 1) * pick(1, 6), pick(0, 1) * pick(1, 3)};
    Simulation run(inventory, capacity);
    for (int queues = pick(1, 6); queues > 0; --queues) {
      Needs needs{.devices = pick(0, 3), .peer_access = pick(0, 2) == 0};
      needs.all_devices = needs.devices > 1 && pick(0, 3) == 0;
      needs.memory_bytes = kGiB * pick(0, 1) * pick(1, 12);
      needs.exclusive = pick(0, 4) == 0;
      if (!UnmetNeeds(needs, inventory).empty()) continue;
      std::vector<double> durations(pick(1, 20));
      for (double& duration : durations) duration = pick(0, 300) / 100.0;
      Demand demand = Wanting(needs);
      demand.visits_others = !needs.exclusive && pick(0, 2) == 0;
      run.AddQueue(demand, durations, pick(0, 1) == 1);
    }
    run.Run();

    RC_ASSERT(run.scheduler.idle());
    std::vector<int> times(run.seconds.size());
    for (const Simulation::Ran& ran : run.history) {
      RC_ASSERT(StartsLegally(run, ran, capacity));
      for (const std::uint32_t test : ran.batch.tests) ++times[test];
    }
    RC_ASSERT(std::count(times.begin(), times.end(), 1) == std::ssize(times));
    for (const auto& [device, count] : run.gate.held) RC_ASSERT(count == 0);
  };
  EXPECT_TRUE(rc::check(property));
}

// However much narrow work is waiting, a wide test starts once the batches before it have ended.
TEST(Scheduler, AWideTestThatArrivesLateDoesNotStarve) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    const int gpus = 2 + static_cast<int>(random() % 7);
    Simulation run(Gpus(gpus), {.jobs_per_gpu = static_cast<int>(random() % 3)});
    std::vector<double> durations(300);
    for (double& duration : durations) duration = 0.5 + static_cast<double>(random() % 100) / 100;
    Demand narrow = Wanting({.devices = 1, .memory_bytes = kGiB * (random() % 2)});
    narrow.one_test = true;
    run.AddQueue(narrow, durations, random() % 2 == 0);
    for (int step = 0; step < 10; ++step) run.Step();
    const double arrived = run.now;
    const int width = 2 + static_cast<int>(random() % (gpus - 1));
    const int wide = run.AddQueue(Wanting({.devices = width, .exclusive = true}), {1}, true);
    run.Run();
    const auto ran = std::find_if(run.history.begin(), run.history.end(),
                                  [&](const auto& one) { return one.batch.queue == wide; });
    ASSERT_NE(ran, run.history.end());
    EXPECT_LE(ran->start, arrived + 2 * 1.51) << "seed " << seed;
  }
}

TEST(Scheduler, KnownTimingsGiveANearlyIdealSchedule) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    Simulation run(Gpus(8), {});
    double gpu_seconds = 0;
    double longest = 0;
    for (const auto& [devices, count] : {std::pair(1, 60), std::pair(2, 14), std::pair(4, 3)}) {
      std::vector<double> durations(count);
      for (double& duration : durations) {
        duration = std::exponential_distribution(0.5)(random) + 0.1;
        gpu_seconds += duration * devices;
        longest = std::max(longest, duration);
      }
      run.AddQueue(Wanting({.devices = devices}), durations, true);
    }
    run.Run();
    EXPECT_LE(run.now, 1.15 * std::max(gpu_seconds / 8, longest)) << "seed " << seed;
  }
}

TEST(Scheduler, ShortTestsPayForStartUpOnceForEachLane) {
  for (const int lanes : {1, 4}) {
    Simulation run(Gpus(1), {.jobs_per_gpu = lanes});
    Demand demand = Wanting({.devices = 1});
    demand.startup_seconds = 0.33;
    run.AddQueue(demand, std::vector<double>(2000, 0.0013), false);
    run.Run();
    EXPECT_EQ(std::ssize(run.history), lanes);
  }
}

TEST(Scheduler, ASpareCoreIsUsedForWorkThatOutlastsAStart) {
  for (const auto& [startup, processes] : {std::pair(0.15, 2), std::pair(0.3, 1)}) {
    Simulation run(Gpus(0), {.jobs = 2});
    run.AddQueue({.startup_seconds = startup}, std::vector<double>(100, 0.004), true);
    run.Run();
    EXPECT_EQ(std::ssize(run.history), processes) << "start-up " << startup;
  }
}

TEST(Scheduler, WaitsForAnotherLaunchersGpuWithoutHoldingAny) {
  Simulation run(Gpus(2), {});
  run.gate.foreign = {1};
  run.AddQueue(Wanting({.devices = 2}), {1}, true);
  EXPECT_FALSE(run.Step());
  EXPECT_EQ(run.gate.awaited, (std::vector{0, 1}));
  EXPECT_EQ(run.gate.held[0], 0);
  run.gate.foreign.clear();
  EXPECT_TRUE(run.Step());
  EXPECT_TRUE(run.gate.awaited.empty());
}

}  // namespace
}  // namespace gpurig
