// Decides which tests run next, in which process and on which GPUs. It does no I/O.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/inventory.h"
#include "launcher/schedule/work_queue.h"

namespace gpurig {

// What one batch takes from the machine.
struct Demand {
  Needs needs;                      // Of real GPUs, which the machine must meet. None takes a core.
  bool declares_memory = false;     // `needs` has all the memory it takes, so it can share a GPU.
  std::uint64_t context_bytes = 0;  // What the process takes of a GPU beyond `needs`.
  int processes = 1;
  bool one_test = false;   // Each test gets its own batch.
  bool one_batch = false;  // All the tests that wait go into one.
  double startup_seconds = 0;

  // What CTest's PROCESSORS, RESOURCE_LOCK and RUN_SERIAL ask for.
  int processors = 0;              // Job slots that it takes, even on a GPU.
  std::vector<std::string> locks;  // No two running batches hold the same one.
  bool runs_alone = false;
};

struct Capacity {
  int cores = 1;
  int jobs = 0;          // As in Options.
  int jobs_per_gpu = 0;  // Likewise.
};

// Shares the GPUs with other launchers.
class DeviceGate {
 public:
  virtual ~DeviceGate() = default;
  // Never waits. Each success is matched by one Release.
  virtual bool Acquire(int device) = 0;
  virtual void Release(int device) = 0;
  // Asks for the next turn on these devices, in place of any earlier request.
  virtual void WaitFor(const std::vector<int>& devices) = 0;

  // All or none, so that no launcher holds one GPU while it waits for another. Gives the device
  // that was refused, if any.
  std::optional<int> AcquireAll(const std::vector<int>& devices);
};

struct Batch {
  int id = 0;
  int queue = 0;
  std::vector<std::uint32_t> tests;
  std::vector<int> devices;  // Indices into the inventory.
};

struct BatchOutcome {
  std::size_t tests_run = 0;
  double test_seconds = 0;
  bool stopped_early = false;
};

class Scheduler {
 public:
  Scheduler(const Inventory& inventory, const Capacity& capacity, DeviceGate& gate);

  // Returns the queue's number; they count from 0.
  int AddQueue(const Demand& demand);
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
