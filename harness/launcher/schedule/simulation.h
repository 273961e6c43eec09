// For tests: plays the scheduler's decisions on a clock of their own.
#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "launcher/schedule/scheduler.h"
#include "launcher/schedule/start_cost.h"

namespace gpurig {

inline constexpr std::uint64_t kGiB = std::uint64_t{1} << 30;

inline Inventory Gpus(int count, int island_size = 16) {
  Inventory inventory{DriverState::kOk};
  for (int device = 0; device < count; ++device) {
    DeviceInfo& info = inventory.devices.emplace_back();
    info.memory_bytes = 16 * kGiB;
    for (int peer = 0; peer < count; ++peer) {
      if (peer != device && peer / island_size == device / island_size) info.peers.push_back(peer);
    }
  }
  return inventory;
}

inline Demand Wanting(const Needs& needs) {
  return {.needs = needs, .declares_memory = needs.memory_bytes > 0, .startup_seconds = 0.01};
}

struct FakeGate : DeviceGate {
  bool Acquire(int device, GpuUse /*use*/) override {
    if (foreign.contains(device)) return false;
    ++held[device];
    return true;
  }
  void Release(int device, GpuUse /*use*/) override { --held[device]; }
  void WaitFor(const std::vector<int>& devices, GpuUse /*use*/) override { awaited = devices; }

  std::set<int> foreign;
  std::map<int, int> held;
  std::vector<int> awaited;
};

// A binary's tests, and what earlier runs have learnt about them.
struct FakeSuite {
  std::vector<double> seconds;
  double lazy_seconds = 0;    // In the first test of each process.
  double set_up_seconds = 0;  // Before it.
  std::vector<float> expected = std::vector<float>(seconds.size(), -1);
  StartTime start_time;
};

struct Simulation {
  struct Ran {
    Batch batch;
    double start;
    double end;
  };

  Simulation(Inventory machine, const Capacity& limits)
      : inventory(std::move(machine)), scheduler(inventory, limits, gate) {}

  int AddQueue(const Demand& demand, const std::vector<double>& durations, bool known) {
    FakeSuite suite{durations};
    if (known) {
      suite.expected.assign(durations.begin(), durations.end());
      suite.start_time = {0, 0};
    }
    return AddQueue(demand, suite);
  }

  int AddQueue(const Demand& demand, const FakeSuite& suite) {
    demands.push_back(demand);
    suites.push_back(suite);
    costs.emplace_back(suite.start_time);
    const int queue = scheduler.AddQueue(demand, suite.start_time);
    std::vector<WorkItem> items;
    for (std::size_t i = 0; i < suite.seconds.size(); ++i) {
      items.push_back({static_cast<std::uint32_t>(seconds.size()), suite.expected[i]});
      seconds.push_back(suite.seconds[i]);
      expected.push_back(suite.expected[i]);
    }
    scheduler.AddTests(queue, items);
    return queue;
  }

  // GoogleTest runs a batch in its own order.
  std::vector<TimedTest> Times(Batch batch) const {
    std::ranges::sort(batch.tests);
    std::vector<TimedTest> times;
    times.reserve(batch.tests.size());
    for (const std::uint32_t test : batch.tests)
      times.push_back({test, seconds[test], expected[test]});
    times.front().seconds += suites[batch.queue].lazy_seconds;
    return times;
  }

  double OutsideSeconds(int queue) const {
    return demands[queue].startup_seconds + suites[queue].set_up_seconds;
  }

  // Starts what can start, then moves to the next end. False when nothing is running.
  bool Step() {
    while (auto batch = scheduler.Next(now)) {
      double end = now + OutsideSeconds(batch->queue);
      for (const TimedTest& test : Times(*batch)) end += test.seconds;
      ends.emplace(end, history.size());
      history.push_back({*batch, now, end});
    }
    if (ends.empty()) return false;
    const auto& [batch, start, end] = history[ends.extract(ends.begin()).mapped()];
    now = end;
    costs[batch.queue].Observe(Times(batch), OutsideSeconds(batch.queue));
    scheduler.Finish(batch.id, now,
                     {batch.tests.size(), end - start - OutsideSeconds(batch.queue), false,
                      costs[batch.queue].Estimate()});
    return true;
  }

  // The first queue's suite as the next run would find it.
  FakeSuite Remembered() const {
    FakeSuite suite = suites.front();
    suite.start_time = costs.front().Estimate();
    for (const Ran& ran : history) {
      for (const TimedTest& test : Times(ran.batch))
        suite.expected.at(test.test) = static_cast<float>(test.seconds);
    }
    for (const auto& [test, own] : costs.front().OwnSeconds()) suite.expected.at(test) = own;
    return suite;
  }

  void Run() {
    while (Step()) {
    }
  }

  Inventory inventory;
  FakeGate gate;
  Scheduler scheduler;
  std::vector<Demand> demands;
  std::vector<FakeSuite> suites;
  std::vector<StartCost> costs;
  std::vector<double> seconds;
  std::vector<float> expected;
  std::vector<Ran> history;
  std::multimap<double, std::size_t> ends;
  double now = 0;
};

}  // namespace gpurig
