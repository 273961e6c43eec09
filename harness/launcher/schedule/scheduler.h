// Decides which tests run next, in which process and on which GPUs. It does no I/O.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/inventory.h"
#include "launcher/schedule/demand.h"
#include "launcher/schedule/device_gate.h"
#include "launcher/schedule/work_queue.h"

namespace gpurig {

struct Capacity {
  int cores = 1;
  int jobs = 0;          // As in Options.
  int jobs_per_gpu = 0;  // Likewise.
};

struct Batch {
  int id = 0;
  int queue = 0;
  std::vector<std::uint32_t> tests;
  std::vector<int> devices;  // Indices into the inventory.
};

class Scheduler {
 public:
  Scheduler(const Inventory& inventory, const Capacity& capacity, DeviceGate& gate);

  // Returns the queue's number; they count from 0.
  int AddQueue(const Demand& demand, const StartTime& start_time = {});
  void AddTests(int queue, std::vector<WorkItem> items);
  // Removes and returns the tests that wait in a queue.
  std::vector<std::uint32_t> Withdraw(int queue);

  // A batch that can start now. Call it until it gives none.
  std::optional<Batch> Next(double now);
  // The batch's processes have been reaped.
  void Finish(int batch, double now, const BatchOutcome& outcome);

  bool HasWork(int queue) const;  // Waiting or running.
  bool idle() const { return waiting_.empty() && running_.empty(); }

 private:
  struct Queue {
    Demand demand;
    WorkQueue work;
  };
  struct Running {
    int queue = 0;
    std::vector<int> devices;
    double started = 0;
    Workload work;
  };
  // What one call of Next has learnt about the devices.
  struct Round {
    double now = 0;
    std::set<int> foreign;      // Another launcher's.
    std::set<int> reserved;     // Kept for a more urgent queue,
    double reserved_until = 0;  // which expects to have them all by then.
    std::vector<int> awaited;
    GpuUse awaited_for = GpuUse::kWork;
  };

  int Width(const Demand& demand) const;
  int SharersPerGpu(const Demand& demand) const;
  int CpuSlots() const;
  int Lanes(const Demand& demand) const;
  bool TakesJobSlots(const Demand& demand) const;
  bool IsLockedOut(const Demand& demand) const;
  bool HasJobSlots(const Demand& demand) const;
  bool HasRoom(const Demand& demand, int device) const;
  double EndOf(const Running& batch, double now) const;
  double Horizon(bool gpu, double now) const;
  std::vector<int> ByUrgency(double now) const;
  std::vector<int> Place(const Queue& queue, Round& round);
  void Reserve(const Demand& demand, Round& round) const;
  Opening OpeningFor(int queue, const std::vector<int>& devices, const Round& round) const;
  Batch Start(int queue, const std::vector<int>& devices, const Round& round);

  const Inventory& inventory_;
  Capacity capacity_;
  DeviceGate& gate_;
  std::vector<Queue> queues_;
  std::set<int> waiting_;  // The queues that hold tests.
  std::map<int, Running> running_;
  std::vector<std::vector<int>> tenants_;  // For each device, the queues of its running batches.
  int next_batch_ = 0;
};

}  // namespace gpurig
