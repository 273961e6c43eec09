#include "launcher/schedule/scheduler.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace gpurig {
namespace {

// Beyond this many processes, context switches on the GPU cost more than the overlap gains.
constexpr int kDefaultSharersPerGpu = 4;

bool UsesGpu(const Demand& demand) { return demand.needs.devices > 0; }

bool Disturbs(const Demand& one, const Demand& other) {
  return one.visits_others && other.needs.exclusive;
}

int JobSlots(const Demand& demand) { return std::max(demand.processes, demand.processors); }

}  // namespace

Scheduler::Scheduler(const Inventory& inventory, const Capacity& capacity, DeviceGate& gate)
    : inventory_(inventory), capacity_(capacity), gate_(gate), tenants_(inventory.devices.size()) {}

int Scheduler::AddQueue(const Demand& demand, const StartTime& start_time) {
  queues_.push_back({demand, WorkQueue(demand.startup_seconds, start_time)});
  return static_cast<int>(queues_.size()) - 1;
}

void Scheduler::AddTests(int queue, std::vector<WorkItem> items) {
  if (items.empty()) return;
  queues_[queue].work.Add(std::move(items));
  waiting_.insert(queue);
}

std::vector<std::uint32_t> Scheduler::Withdraw(int queue) {
  waiting_.erase(queue);
  Workload ignored;
  return queues_[queue].work.TakeAll(ignored);
}

bool Scheduler::HasWork(int queue) const {
  return waiting_.contains(queue) || std::ranges::any_of(running_, [&](const auto& entry) {
           return entry.second.queue == queue;
         });
}

int Scheduler::Width(const Demand& demand) const {
  return demand.needs.all_devices ? static_cast<int>(tenants_.size()) : demand.needs.devices;
}

int Scheduler::SharersPerGpu(const Demand& demand) const {
  if (demand.needs.exclusive) return 1;
  if (capacity_.jobs_per_gpu > 0) return capacity_.jobs_per_gpu;
  if (!demand.declares_memory) return 1;
  return capacity_.jobs > 0 ? capacity_.jobs : kDefaultSharersPerGpu;
}

int Scheduler::CpuSlots() const {
  if (capacity_.jobs > 0) return capacity_.jobs;
  const auto on_gpus = std::count_if(running_.begin(), running_.end(), [&](const auto& entry) {
    return !TakesJobSlots(queues_[entry.second.queue].demand);
  });
  // GPU workers mostly wait, so they never take the last two cores.
  return std::max(capacity_.cores - static_cast<int>(on_gpus), std::min(capacity_.cores, 2));
}

int Scheduler::Lanes(const Demand& demand) const {
  if (demand.runs_alone || !demand.locks.empty()) return 1;
  if (!UsesGpu(demand)) return std::max(CpuSlots() / JobSlots(demand), 1);
  const int lanes = static_cast<int>(tenants_.size()) * SharersPerGpu(demand) / Width(demand);
  return capacity_.jobs > 0 ? std::min(lanes, capacity_.jobs) : lanes;
}

bool Scheduler::TakesJobSlots(const Demand& demand) const {
  return capacity_.jobs > 0 || !UsesGpu(demand) || demand.processors > 0;
}

bool Scheduler::IsLockedOut(const Demand& demand) const {
  return std::ranges::any_of(running_, [&](const auto& entry) {
    const Demand& other = queues_[entry.second.queue].demand;
    return demand.runs_alone || other.runs_alone || Disturbs(demand, other) ||
           Disturbs(other, demand) ||
           std::ranges::find_first_of(demand.locks, other.locks) != demand.locks.end();
  });
}

bool Scheduler::HasJobSlots(const Demand& demand) const {
  int busy = 0;
  for (const auto& [id, batch] : running_) {
    const Demand& other = queues_[batch.queue].demand;
    if (TakesJobSlots(other)) busy += JobSlots(other);
  }
  // A test that takes more slots than there are runs alone.
  return busy == 0 || busy + JobSlots(demand) <= CpuSlots();
}

bool Scheduler::HasRoom(const Demand& demand, int device) const {
  const std::vector<int>& tenants = tenants_[device];
  if (tenants.empty()) return true;
  const DeviceInfo& info = inventory_.devices[device];
  if (info.exclusive_process || std::ssize(tenants) >= SharersPerGpu(demand)) return false;
  std::uint64_t bytes = demand.needs.memory_bytes + demand.context_bytes;
  for (const int queue : tenants) {
    const Demand& other = queues_[queue].demand;
    if (SharersPerGpu(other) == 1) return false;
    bytes += other.needs.memory_bytes + other.context_bytes;
  }
  return capacity_.jobs_per_gpu > 0 || bytes <= info.memory_bytes;
}

double Scheduler::EndOf(const Running& batch, double now) const {
  const WorkQueue& work = queues_[batch.queue].work;
  return std::max(now, batch.started + work.StartupSeconds() + work.Seconds(batch.work));
}

// How long the GPUs, or the cores, would stay busy if all their work were spread evenly.
double Scheduler::Horizon(bool gpu, double now) const {
  double seconds = 0;
  const auto add = [&](const Demand& demand, double work) {
    if (UsesGpu(demand) == gpu) seconds += work / Lanes(demand);
  };
  for (const int queue : waiting_) add(queues_[queue].demand, queues_[queue].work.QueuedSeconds());
  for (const auto& [id, batch] : running_) {
    // A batch that starts now has its own start-up to get through while this one ends.
    const auto& [demand, work] = queues_[batch.queue];
    add(demand, std::max(EndOf(batch, now) - now - work.StartupSeconds(), 0.0));
  }
  return seconds;
}

// Tests that take the whole machine go first, while it is empty. Then come tests long enough to
// decide when the run ends, then wide before narrow, since narrow ones fill any gap, then longest.
// Queues that wait for a lock are left out.
std::vector<int> Scheduler::ByUrgency(double now) const {
  const double gpu_horizon = Horizon(true, now);
  const double cpu_horizon = Horizon(false, now);
  const auto urgency = [&](int number) {
    const auto& [demand, work] = queues_[number];
    const double longest = work.front().seconds;
    const bool whole_machine = Width(demand) > 1 && Width(demand) == std::ssize(tenants_);
    const bool decisive = longest > (UsesGpu(demand) ? gpu_horizon : cpu_horizon) / 2;
    return std::tuple(whole_machine, decisive, Width(demand), longest < 0, longest,
                      work.QueuedSeconds(), -number);
  };
  std::vector<decltype(urgency(0))> ranked;
  for (const int queue : waiting_) {
    if (!IsLockedOut(queues_[queue].demand)) ranked.push_back(urgency(queue));
  }
  std::ranges::sort(ranked, std::greater());
  std::vector<int> order;
  order.reserve(ranked.size());
  for (const auto& rank : ranked) order.push_back(-std::get<6>(rank));
  return order;
}

// Devices for the queue's next batch, acquired from the gate; empty when it has to wait.
std::vector<int> Scheduler::Place(const Queue& queue, Round& round) {
  const double seconds = queue.work.front().seconds;
  const bool fits_gap =
      seconds >= 0 && round.now + queue.work.StartupSeconds() + seconds < round.reserved_until;
  std::vector<int> open;
  for (int device = 0; device < std::ssize(tenants_); ++device) {
    if (HasRoom(queue.demand, device) && (fits_gap || !round.reserved.contains(device))) {
      open.push_back(device);
    }
  }
  // A test that takes all the GPUs sees them in the machine's order.
  if (Width(queue.demand) < std::ssize(tenants_)) {
    std::stable_sort(open.begin(), open.end(),
                     [&](int a, int b) { return tenants_[a].size() < tenants_[b].size(); });
  }
  std::vector<int> wanted = ChooseDevices(queue.demand.needs, inventory_, open);
  while (true) {
    std::erase_if(open, [&](int device) { return round.foreign.contains(device); });
    std::vector<int> chosen = ChooseDevices(queue.demand.needs, inventory_, open);
    if (chosen.empty()) break;
    const std::optional<int> refused = gate_.AcquireAll(queue.demand, chosen, tenants_.size());
    if (!refused) return chosen;
    if (round.foreign.insert(*refused).second) continue;
    // It may not even visit that one, so it needs a turn on those that it visits too.
    wanted.resize(tenants_.size());
    std::iota(wanted.begin(), wanted.end(), 0);
    break;
  }
  if (round.awaited.empty()) {
    round.awaited = wanted;
    round.awaited_for = UseOf(queue.demand);
  }
  return {};
}

// Keeps narrower tests from taking, one at a time, the devices that a blocked test waits for.
void Scheduler::Reserve(const Demand& demand, Round& round) const {
  std::vector<double> free_at(tenants_.size(), round.now);
  for (const auto& [id, batch] : running_) {
    if (batch.devices.empty()) continue;
    const bool leaves_room = SharersPerGpu(queues_[batch.queue].demand) == 1 ||
                             (capacity_.jobs_per_gpu > 0 && !demand.needs.exclusive);
    // That batch's devices are enough, and this queue has the first pick when it ends.
    if (leaves_room && !ChooseDevices(demand.needs, inventory_, batch.devices).empty()) return;
    for (const int d : batch.devices) free_at[d] = std::max(free_at[d], EndOf(batch, round.now));
  }
  std::vector<int> soonest(tenants_.size());
  std::iota(soonest.begin(), soonest.end(), 0);
  std::stable_sort(soonest.begin(), soonest.end(), [&](int a, int b) {
    return std::pair(free_at[a], tenants_[a].size()) < std::pair(free_at[b], tenants_[b].size());
  });
  for (const int device : ChooseDevices(demand.needs, inventory_, soonest)) {
    round.reserved.insert(device);
    round.reserved_until = std::max(round.reserved_until, free_at[device]);
  }
}

Opening Scheduler::OpeningFor(int queue, const std::vector<int>& devices,
                              const Round& round) const {
  const Demand& demand = queues_[queue].demand;
  Opening opening{.lanes = Lanes(demand), .on_gpus = UsesGpu(demand)};
  opening.horizon = Horizon(opening.on_gpus, round.now);
  const auto competes = [&](int other) {
    return UsesGpu(queues_[other].demand) == opening.on_gpus;
  };
  opening.has_rivals = std::ranges::count_if(waiting_, competes) > 1;
  opening.free_lanes = opening.lanes - 1;
  for (const auto& [id, batch] : running_) {
    if (!competes(batch.queue)) continue;
    opening.has_rivals |= batch.queue != queue;
    --opening.free_lanes;
  }
  if (std::ranges::any_of(devices, [&](int device) { return round.reserved.contains(device); }))
    opening.most_seconds = round.reserved_until - round.now - queues_[queue].work.StartupSeconds();
  return opening;
}

Batch Scheduler::Start(int queue, const std::vector<int>& devices, const Round& round) {
  auto& [demand, work] = queues_[queue];
  const Opening opening = OpeningFor(queue, devices, round);
  Running& running = running_[next_batch_] = {queue, devices, round.now};
  for (const int device : devices) tenants_[device].push_back(queue);
  Batch batch{next_batch_++, queue, {}, devices};
  batch.tests = demand.one_test    ? work.TakeOne(running.work)
                : demand.one_batch ? work.TakeAll(running.work)
                                   : work.TakeBatch(opening, running.work);
  if (work.empty()) waiting_.erase(queue);
  return batch;
}

std::optional<Batch> Scheduler::Next(double now) {
  Round round{.now = now};
  bool slots_claimed = false;  // By a more urgent queue that waits for job slots.
  for (const int number : ByUrgency(now)) {
    const Queue& queue = queues_[number];
    if (TakesJobSlots(queue.demand) && (slots_claimed || !HasJobSlots(queue.demand))) {
      slots_claimed = true;
      continue;
    }
    if (!UsesGpu(queue.demand)) return Start(number, {}, round);
    const bool was_awaiting = !round.awaited.empty();
    const std::vector<int> devices = Place(queue, round);
    if (!devices.empty()) return Start(number, devices, round);
    if (!was_awaiting && !round.awaited.empty()) {
      round.reserved.insert(round.awaited.begin(), round.awaited.end());
    } else if (round.reserved.empty()) {
      Reserve(queue.demand, round);
    }
  }
  gate_.WaitFor(round.awaited, round.awaited_for);
  return std::nullopt;
}

void Scheduler::Finish(int batch, double now, const BatchOutcome& outcome) {
  const Running running = std::move(running_.extract(batch).mapped());
  for (const int device : running.devices) {
    std::vector<int>& tenants = tenants_[device];
    tenants.erase(std::find(tenants.begin(), tenants.end(), running.queue));
  }
  gate_.ReleaseAll(queues_[running.queue].demand, running.devices, tenants_.size());
  queues_[running.queue].work.Learn(outcome, now - running.started);
}

}  // namespace gpurig
