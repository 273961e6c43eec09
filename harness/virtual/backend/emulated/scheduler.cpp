#include "virtual/backend/emulated/scheduler.h"

#include <pthread.h>

#include <algorithm>
#include <system_error>
#include <thread>
#include <utility>

#include "virtual/base/library_scope.h"
#include "virtual/findings/findings.h"

namespace gpurig::virt {

Scheduler::Scheduler(ExecutionObserver& observer, Run run)
    : observer_(observer),
      run_(std::move(run)),
      order_([&observer](const Operation& operation) { return observer.IsPast(operation); }) {}

Scheduler::~Scheduler() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  work_ready_.notify_all();
  work_done_.wait(lock, [&] { return activity_.worker_threads == 0; });
}

// An operation may block for ever, so no ready one may be left waiting for a busy thread. Each
// thread that takes one calls this again.
void Scheduler::StartWorkerIfNeeded() {
  if (ready_.empty()) return;
  if (idle_threads_ > 0) {
    work_ready_.notify_one();
    return;
  }
  try {
    std::thread([this] { Serve(); }).detach();
  } catch (const std::system_error& error) {
    Unsupported(std::string("cannot start another thread for an emulated stream (") + error.what() +
                "); raise the process limit, or keep fewer streams busy at once");
  }
  ++idle_threads_;
  ++activity_.worker_threads;
}

void Scheduler::Finish(Operation& operation, Operations& unblocked) {
  operation.done = true;
  operation.ended = std::chrono::steady_clock::now();
  ++finished_;
  if (submitted_ - finished_ == long_queue_ / 2) queue_shorter_.notify_all();
  if (submitted_ == finished_) long_queue_ = kLongQueue;
  observer_.OnEnd(operation);
  for (OperationPtr& successor : std::exchange(operation.successors, {})) {
    observer_.OnFollow(*successor, operation, Moment::kEnd);
    if (--successor->blockers == 0) unblocked.push_back(std::move(successor));
  }
  if (operation.awaited || drains_ > 0) work_done_.notify_all();
}

void Scheduler::Release(Operations unblocked) {
  while (!unblocked.empty()) {
    OperationPtr operation = std::move(unblocked.back());
    unblocked.pop_back();
    observer_.OnReady(*operation);
    if (operation->command) {
      ++activity_.running;
      ready_.push_back(std::move(operation));
    } else {
      Finish(*operation, unblocked);
    }
  }
}

void Scheduler::Serve() {
  const LibraryScope scope;
  pthread_setname_np(pthread_self(), "gpurig stream");
  std::unique_lock lock(mutex_);
  for (;;) {
    work_ready_.wait(lock, [&] { return (!ready_.empty() && pauses_ == 0) || stopping_; });
    if (ready_.empty()) break;
    const OperationPtr operation = std::move(ready_.front());
    ready_.pop_front();
    --idle_threads_;
    StartWorkerIfNeeded();
    running_.push_back(operation.get());
    lock.unlock();
    observer_.BeforeRun(*operation);
    run_(operation);
    operation->command.reset();
    lock.lock();
    std::erase(running_, operation.get());
    ++idle_threads_;
    --activity_.running;
    Operations unblocked;
    Finish(*operation, unblocked);
    Release(std::move(unblocked));
  }
  --idle_threads_;
  --activity_.worker_threads;
  work_done_.notify_all();
}

// A host that runs far ahead would fill memory with commands, so it lets the streams catch up, as
// with a GPU's launch queue. They may be waiting for the host, so if they stand still the limit
// grows.
void Scheduler::WaitWhileQueueIsLong(std::unique_lock<std::mutex>& lock) {
  if (submitted_ - finished_ < long_queue_) return;
  const auto is_short = [&] { return submitted_ - finished_ <= long_queue_ / 2; };
  for (std::uint64_t before = finished_;
       !queue_shorter_.wait_for(lock, std::chrono::milliseconds(10), is_short);
       before = finished_) {
    if (finished_ == before) long_queue_ = 2 * (submitted_ - finished_);
  }
}

void Scheduler::Submit(HostThread& thread, const StreamPtr& stream, const OperationPtr& operation,
                       DeviceSet fenced, const Event* waits_for, Event* records) {
  std::unique_lock lock(mutex_);
  WaitWhileQueueIsLong(lock);
  if (waits_for != nullptr && !waits_for->record) return;
  ++submitted_;
  observer_.OnSubmit(thread, *stream, *operation);
  Operations after = order_.Append(stream, operation, fenced);
  if (waits_for != nullptr) after.push_back(waits_for->record);
  if (records != nullptr) records->record = operation;
  for (const OperationPtr& before : after) {
    if (before->done) {
      observer_.OnFollow(*operation, *before, Moment::kEnd);
    } else {
      before->successors.push_back(operation);
      ++operation->blockers;
    }
  }
  if (operation->blockers == 0) {
    Release({operation});
    StartWorkerIfNeeded();
  }
}

Operations Scheduler::Outstanding(const Stream& stream) {
  const std::lock_guard lock(mutex_);
  Operations tails;
  order_.AddOutstanding(stream, tails);
  return tails;
}

Operations Scheduler::Outstanding(const Event& event) {
  const std::lock_guard lock(mutex_);
  return event.record ? Operations{event.record} : Operations{};
}

Operations Scheduler::Outstanding(DeviceSet devices) {
  const std::lock_guard lock(mutex_);
  Operations tails;
  order_.AddOutstanding(devices, tails);
  return tails;
}

Operations Scheduler::OutstandingIn(ContextId context) {
  const std::lock_guard lock(mutex_);
  Operations tails;
  order_.AddOutstandingIn(context, tails);
  return tails;
}

// Nobody tells us when a kernel starts to spin, so this looks again and again.
void Scheduler::WhileNoBytesMove(const std::function<void()>& action) {
  const auto moves = [](const Operation* one) { return one->moves_bytes && !one->spinning; };
  std::unique_lock lock(mutex_);
  ++pauses_;
  while (std::ranges::any_of(running_, moves)) {
    work_done_.wait_for(lock, std::chrono::milliseconds(1));
  }
  action();
  --pauses_;
  work_ready_.notify_all();
}

void Scheduler::Await(HostThread& thread, const Operations& operations, Moment moment) {
  std::unique_lock lock(mutex_);
  ++activity_.waiting_threads;
  for (const OperationPtr& operation : operations) {
    operation->awaited = true;
    work_done_.wait(lock, [&] { return operation->done; });
  }
  --activity_.waiting_threads;
  observer_.OnWaited(thread, operations, moment);
}

bool Scheduler::Poll(HostThread& thread, const Operations& operations) {
  const std::lock_guard lock(mutex_);
  if (!std::ranges::all_of(operations, &Operation::done)) return false;
  observer_.OnWaited(thread, operations, Moment::kEnd);
  return true;
}

bool Scheduler::OnlyPersistentWorkIsLeft(bool stalled) {
  for (Operation* operation : running_) {
    operation->persistent |= stalled && (operation->outside_tests || operation->spinning);
  }
  return ready_.empty() && std::ranges::all_of(running_, &Operation::persistent);
}

void Scheduler::Drain(HostThread& thread, std::chrono::seconds patience, bool give_up) {
  Operations operations = Outstanding(kEveryDevice);
  std::unique_lock lock(mutex_);
  ++activity_.waiting_threads;
  ++drains_;
  observer_.BeforeDrain();
  bool stalled = false;
  for (const OperationPtr& operation : operations) {
    while (!operation->done && !(give_up ? stalled : OnlyPersistentWorkIsLeft(stalled))) {
      const std::uint64_t before = finished_;
      stalled = !work_done_.wait_for(lock, patience, [&] { return finished_ != before; });
    }
  }
  --drains_;
  --activity_.waiting_threads;
  std::erase_if(operations, [](const OperationPtr& operation) { return !operation->done; });
  observer_.OnWaited(thread, operations, Moment::kEnd);
  observer_.AfterDrain();
}

void Scheduler::OrderAfterStart(Operation& self, const Operation& other) {
  const std::lock_guard lock(mutex_);
  if (&self != &other) observer_.OnFollow(self, other, Moment::kStart);
}

Activity Scheduler::CurrentActivity() {
  const std::lock_guard lock(mutex_);
  Activity activity = activity_;
  activity.draining = drains_ > 0;
  return activity;
}

}  // namespace gpurig::virt
