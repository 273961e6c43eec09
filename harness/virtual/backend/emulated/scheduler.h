// Runs operations on threads of its own, in the order that CUDA promises.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <vector>

#include "virtual/model/backend.h"
#include "virtual/model/observer.h"
#include "virtual/model/stream_order.h"

namespace gpurig::virt {

class Scheduler {
 public:
  // `run` is called on a stream's thread, and may block.
  using Run = std::function<void(const OperationPtr&)>;
  Scheduler(ExecutionObserver& observer, Run run);
  // Waits for its threads.
  ~Scheduler();

  // `waits_for` is an event whose last record it follows, and `records` one that it is the record
  // of.
  void Submit(HostThread& thread, const StreamPtr& stream, const OperationPtr& operation,
              DeviceSet fenced, const Event* waits_for, Event* records);

  // What a synchronising call has to wait for.
  Operations Outstanding(const Stream& stream);
  Operations Outstanding(const Event& event);
  Operations Outstanding(DeviceSet devices);
  Operations OutstandingIn(ContextId context);

  // Blocks until they have ended. What the thread submits next is ordered after `moment`.
  void Await(HostThread& thread, const Operations& operations, Moment moment = Moment::kEnd);

  // The same if they have all ended; otherwise false, and nothing is learnt.
  bool Poll(HostThread& thread, const Operations& operations);

  // Waits for every device. Once nothing has ended for `patience`, kernels that wait for a flag and
  // host functions from outside the tests count as persistent; with `give_up`, everything does.
  // They, and what is queued behind them, are left to run.
  void Drain(HostThread& thread, std::chrono::seconds patience, bool give_up);

  // See Backend.
  void WhileNoBytesMove(const std::function<void()>& action);
  void OrderAfterStart(Operation& self, const Operation& other);
  Activity CurrentActivity();

 private:
  static constexpr std::uint64_t kLongQueue = 4096;  // Operations that have not finished.

  void WaitWhileQueueIsLong(std::unique_lock<std::mutex>& lock);
  void StartWorkerIfNeeded();
  void Serve();
  void Finish(Operation& operation, Operations& unblocked);
  void Release(Operations unblocked);
  bool OnlyPersistentWorkIsLeft(bool stalled);

  ExecutionObserver& observer_;
  const Run run_;

  std::mutex mutex_;
  std::condition_variable work_ready_;
  std::condition_variable work_done_;
  StreamOrder order_;
  std::deque<OperationPtr> ready_;
  std::vector<Operation*> running_;
  std::condition_variable queue_shorter_;
  std::uint64_t long_queue_ = kLongQueue;
  std::uint64_t submitted_ = 0;
  std::uint64_t finished_ = 0;
  int idle_threads_ = 0;  // Includes those that are starting.
  int drains_ = 0;
  int pauses_ = 0;  // No operation starts while there are any.
  bool stopping_ = false;
  Activity activity_;
};

}  // namespace gpurig::virt
