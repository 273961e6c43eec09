#include "virtual/emulated/scheduler.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <set>
#include <system_error>
#include <thread>
#include <utility>

#include "core/topology.h"
#include "virtual/immortal.h"
#include "virtual/rules/findings.h"

namespace gpurig::virt {
namespace {

// Only a few of a test's head starts may run their full time, so that many stay fast.
constexpr std::chrono::milliseconds kFirstHeadStart{120};  // The nth is 1/n of this.
constexpr int kHeadStartsPerTest = 16;

// Streams whose last operation the host may not know of yet. Keeps destroyed ones alive.
class StreamSet {
 public:
  void Add(const StreamPtr& stream) {
    if (streams_.size() > prune_at_) Prune();
    streams_.insert(stream);
  }

  void AppendTails(Positions& tails) {
    Prune();
    for (const StreamPtr& stream : streams_) tails.push_back(stream->tail);
  }

  void Clear() { streams_.clear(); }

 private:
  void Prune() {
    std::erase_if(streams_, [](const StreamPtr& stream) { return stream->tail->stamp->known(); });
    prune_at_ = 2 * streams_.size() + 16;
  }

  std::set<StreamPtr> streams_;
  std::size_t prune_at_ = 0;
};

struct DeviceQueues {
  StreamPtr legacy;
  StreamSet blocking;  // Used since the last operation of the legacy stream.
  StreamSet all;       // Used since the last fence.
  Position fence;
};

struct Scheduler {
  std::mutex mutex;
  std::condition_variable work_ready;
  std::condition_variable work_done;
  std::condition_variable host_waits;
  std::array<DeviceQueues, kMaxVirtualDevices> devices;
  std::deque<Position> ready;
  std::vector<Operation*> in_body;
  HostTime now = 0;
  HostTime busy_since = 0;
  std::size_t unfinished = 0;
  std::uint64_t finished = 0;
  int idle_threads = 0;  // Includes those that are starting.
  int drains = 0;
  int head_starts = 0;
  Activity activity;
};

void Serve(Scheduler& scheduler);

// A body may block for ever, so no ready operation may be left waiting for a busy thread. Each
// thread that takes one calls this again.
void Staff(Scheduler& scheduler) {
  if (scheduler.ready.empty()) return;
  if (scheduler.idle_threads > 0) {
    scheduler.work_ready.notify_one();
    return;
  }
  try {
    std::thread([&scheduler] { Serve(scheduler); }).detach();
  } catch (const std::system_error& error) {
    Unsupported(std::string("cannot start another thread for an emulated stream (") + error.what() +
                "); raise the process limit, or keep fewer streams busy at once");
  }
  ++scheduler.idle_threads;
  ++scheduler.activity.worker_threads;
}

void Follow(Operation& operation, const Operation& ended) {
  operation.clock.Join(ended.clock);
  operation.clock.Add(ended.stamp);
}

void Finish(Scheduler& scheduler, Operation& operation, Positions& unblocked) {
  operation.done = true;
  operation.ended = std::chrono::steady_clock::now();
  --scheduler.unfinished;
  ++scheduler.finished;
  for (Position& successor : std::exchange(operation.successors, {})) {
    Follow(*successor, operation);
    if (--successor->blockers == 0) unblocked.push_back(std::move(successor));
  }
  if (operation.awaited || scheduler.drains > 0) scheduler.work_done.notify_all();
}

void Release(Scheduler& scheduler, Positions unblocked) {
  while (!unblocked.empty()) {
    Position operation = std::move(unblocked.back());
    unblocked.pop_back();
    operation->predecessors.clear();
    operation->clock.Place(*operation->stamp);
    operation->settled = scheduler.busy_since;
    if (operation->body) {
      ++scheduler.activity.running;
      scheduler.ready.push_back(std::move(operation));
    } else {
      Finish(scheduler, *operation, unblocked);
    }
  }
}

void Serve(Scheduler& scheduler) {
  pthread_setname_np(pthread_self(), "gpurig stream");
  std::unique_lock lock(scheduler.mutex);
  for (;;) {
    scheduler.work_ready.wait(lock, [&] { return !scheduler.ready.empty(); });
    const Position operation = std::move(scheduler.ready.front());
    scheduler.ready.pop_front();
    --scheduler.idle_threads;
    Staff(scheduler);
    scheduler.in_body.push_back(operation.get());
    lock.unlock();
    std::exchange(operation->body, nullptr)(operation);
    lock.lock();
    std::erase(scheduler.in_body, operation.get());
    ++scheduler.idle_threads;
    --scheduler.activity.running;
    Positions unblocked;
    Finish(scheduler, *operation, unblocked);
    Release(scheduler, std::move(unblocked));
  }
}

void AppendDevices(Scheduler& scheduler, DeviceSet devices, Positions& tails) {
  for (int device = 0; device < kMaxVirtualDevices; ++device) {
    if ((devices & DeviceBit(device)) == 0) continue;
    DeviceQueues& queues = scheduler.devices[device];
    queues.all.AppendTails(tails);
    if (queues.fence) tails.push_back(queues.fence);
  }
}

void AppendStream(DeviceQueues& queues, const StreamPtr& stream, Positions& tails) {
  if (stream->tail) tails.push_back(stream->tail);
  if (queues.fence) tails.push_back(queues.fence);
  if (stream == queues.legacy) queues.blocking.AppendTails(tails);
}

// Makes `operation` the last of its stream, and adds what it must wait for to `after`.
void Append(Scheduler& scheduler, const StreamPtr& stream, const Position& operation,
            DeviceSet fenced, Positions& after) {
  DeviceQueues& queues = scheduler.devices[stream->device()];
  AppendStream(queues, stream, after);
  AppendDevices(scheduler, fenced, after);
  stream->tail = operation;
  queues.all.Add(stream);
  if (stream == queues.legacy) {
    queues.blocking.Clear();
  } else if ((stream->flags & cudaStreamNonBlocking) == 0) {
    if (queues.legacy && queues.legacy->tail) after.push_back(queues.legacy->tail);
    queues.blocking.Add(stream);
  }
  for (int device = 0; device < kMaxVirtualDevices; ++device) {
    if ((fenced & DeviceBit(device)) == 0) continue;
    scheduler.devices[device].fence = operation;
    scheduler.devices[device].all.Clear();
  }
}

Position NewOperation(std::string_view name, const Site& site) {
  auto operation = std::make_shared<Operation>();
  operation->stamp = std::make_shared<Stamp>();
  operation->stamp->name = name;
  operation->stamp->site = site;
  operation->stamp->submitter = std::this_thread::get_id();
  return operation;
}

// Each operation is passed once, however often the host waits.
void MarkNeeded(Positions operations) {
  while (!operations.empty()) {
    const Position operation = std::move(operations.back());
    operations.pop_back();
    operation->needed = true;
    for (Position& before : std::exchange(operation->predecessors, {})) {
      operations.push_back(std::move(before));
    }
  }
}

void HoldBack(Scheduler& scheduler, std::unique_lock<std::mutex>& lock,
              std::condition_variable& changed, const std::function<bool()>& enough) {
  if (scheduler.head_starts == kHeadStartsPerTest) return;
  const bool cut_short = changed.wait_for(lock, kFirstHeadStart / ++scheduler.head_starts, enough);
  if (cut_short && scheduler.head_starts > 0) --scheduler.head_starts;  // A test's end resets it.
}

void Learn(Scheduler& scheduler, const Positions& operations) {
  const HostTime now = ++scheduler.now;
  for (const Position& operation : operations) {
    if (operation->stamp->known()) continue;
    operation->clock.MarkKnown(now);
    operation->stamp->MarkKnown(now);
  }
}

// Waits for all that has been submitted, or until `enough` says so. That is asked whenever an
// operation ends, and with `stalled` when none has for `patience`.
void Drain(std::chrono::seconds patience, bool (*enough)(Scheduler&, bool stalled)) {
  Positions operations = Outstanding(~DeviceSet{0});
  auto& scheduler = Immortal<Scheduler>();
  std::unique_lock lock(scheduler.mutex);
  ++scheduler.activity.waiting_threads;
  ++scheduler.drains;
  scheduler.host_waits.notify_all();
  bool stalled = false;
  for (const Position& operation : operations) {
    while (!operation->done && !enough(scheduler, stalled)) {
      const std::uint64_t before = scheduler.finished;
      stalled = !scheduler.work_done.wait_for(lock, patience,
                                              [&] { return scheduler.finished != before; });
    }
  }
  --scheduler.drains;
  scheduler.head_starts = 0;
  --scheduler.activity.waiting_threads;
  std::erase_if(operations, [](const Position& operation) { return !operation->done; });
  Learn(scheduler, operations);
}

}  // namespace

StreamPtr NewStream(cudaStream_t handle, const Owner& owner, unsigned flags) {
  static std::atomic<unsigned long long> last_id;
  auto stream = std::make_shared<Stream>();
  stream->label = std::make_shared<StreamLabel>();
  stream->label->handle = handle;
  stream->label->owner = owner;
  stream->flags = flags;
  stream->id = ++last_id;
  return stream;
}

StreamPtr LegacyStream(int device) {
  auto& scheduler = Immortal<Scheduler>();
  const std::lock_guard lock(scheduler.mutex);
  StreamPtr& legacy = scheduler.devices[device].legacy;
  if (!legacy) legacy = NewStream(cudaStreamLegacy, {device, {}}, cudaStreamDefault);
  return legacy;
}

Position Submit(const StreamPtr& stream, Request request) {
  Position operation = NewOperation(request.name, request.site);
  operation->stamp->kernel = request.kernel;
  operation->stamp->stream = stream->label;
  operation->body = std::move(request.body);
  operation->outside_tests = request.outside_tests;

  auto& scheduler = Immortal<Scheduler>();
  const std::lock_guard lock(scheduler.mutex);
  operation->stamp->submitted = ++scheduler.now;
  operation->clock = Clock(scheduler.now);
  if (scheduler.unfinished++ == 0) scheduler.busy_since = scheduler.now;
  Append(scheduler, stream, operation, request.fenced, request.after);
  for (const Position& before : request.after) {
    if (!before->done) {
      before->successors.push_back(operation);
      operation->predecessors.push_back(before);
      ++operation->blockers;
    } else if (!before->stamp->known()) {
      Follow(*operation, *before);
    }
  }
  if (operation->blockers == 0) {
    Release(scheduler, {operation});
    Staff(scheduler);
  }
  return operation;
}

Position HostOperation(std::string_view name, const Site& site) {
  Position operation = NewOperation(name, site);
  auto& scheduler = Immortal<Scheduler>();
  const std::lock_guard lock(scheduler.mutex);
  operation->stamp->submitted = ++scheduler.now;
  operation->stamp->MarkKnown(scheduler.now);
  operation->clock = Clock(scheduler.now);
  operation->done = true;
  return operation;
}

Positions Outstanding(const StreamPtr& stream) {
  auto& scheduler = Immortal<Scheduler>();
  const std::lock_guard lock(scheduler.mutex);
  Positions tails;
  AppendStream(scheduler.devices[stream->device()], stream, tails);
  return tails;
}

Positions Outstanding(DeviceSet devices) {
  auto& scheduler = Immortal<Scheduler>();
  const std::lock_guard lock(scheduler.mutex);
  Positions tails;
  AppendDevices(scheduler, devices, tails);
  return tails;
}

void Await(const Positions& operations) {
  auto& scheduler = Immortal<Scheduler>();
  std::unique_lock lock(scheduler.mutex);
  ++scheduler.activity.waiting_threads;
  MarkNeeded(operations);
  scheduler.host_waits.notify_all();
  for (const Position& operation : operations) {
    operation->awaited = true;
    scheduler.work_done.wait(lock, [&] { return operation->done; });
  }
  --scheduler.activity.waiting_threads;
  Learn(scheduler, operations);
}

bool Poll(const Positions& operations) {
  auto& scheduler = Immortal<Scheduler>();
  const std::lock_guard lock(scheduler.mutex);
  if (!std::ranges::all_of(operations, [](const Position& one) { return one->done; })) return false;
  Learn(scheduler, operations);
  return true;
}

void AwaitEverything(std::chrono::seconds patience) {
  Drain(patience, [](Scheduler& /*scheduler*/, bool stalled) { return stalled; });
}

void AwaitAllButPersistentWork(std::chrono::seconds patience) {
  Drain(patience, [](Scheduler& scheduler, bool stalled) {
    for (Operation* running : scheduler.in_body) {
      running->persistent |=
          stalled && (running->outside_tests || (running->polls_memory && running->spinning));
    }
    return scheduler.ready.empty() &&
           std::ranges::all_of(scheduler.in_body, &Operation::persistent);
  });
}

void SplitStamp(const Operation& running) {
  const std::lock_guard lock(Immortal<Scheduler>().mutex);
  running.stamp->Split();
}

void Announce(const Clock& reached) {
  auto& scheduler = Immortal<Scheduler>();
  const std::lock_guard lock(scheduler.mutex);
  reached.MarkKnown(++scheduler.now);
}

void GiveHeadStart(const Operation& running) {
  auto& scheduler = Immortal<Scheduler>();
  std::unique_lock lock(scheduler.mutex);
  HoldBack(scheduler, lock, scheduler.host_waits,
           [&] { return scheduler.drains > 0 || running.needed; });
}

void GiveWay(Operation& running) {
  auto& scheduler = Immortal<Scheduler>();
  std::unique_lock lock(scheduler.mutex);
  running.awaited = true;
  HoldBack(scheduler, lock, scheduler.work_done, [&] { return running.done; });
}

void OrderAfter(const Position& self, const Position& other) {
  const std::lock_guard lock(Immortal<Scheduler>().mutex);
  if (self != other) self->clock.Join(other->clock);
}

Activity CurrentActivity() {
  auto& scheduler = Immortal<Scheduler>();
  const std::lock_guard lock(scheduler.mutex);
  Activity activity = scheduler.activity;
  activity.draining = scheduler.drains > 0;
  return activity;
}

}  // namespace gpurig::virt
