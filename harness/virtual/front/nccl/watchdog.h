// Tells a deadlock from a slow rank.
//
// A thread in each process looks, every tick, at whether the process could still go on by itself.
// If not, it sets its count to one more than the least of its own and those of the ranks that it
// waits for; else to 0. A count therefore grows large only when nothing that the process depends
// on, however indirectly, can move. A rank that is stopped in a debugger counts no ticks.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <vector>

#include "virtual/front/nccl/segment.h"

namespace gpurig::virt::nccl {

// Seconds for which idle ranks are waited for; 0 waits for ever.
inline constexpr const char* kPatienceVariable = "GPURIG_NCCL_PATIENCE";
std::chrono::seconds Patience();

// Publishes this process's counts in `segment` for as long as that lives.
void Watch(const std::shared_ptr<Segment>& segment);

struct Dependency {
  std::shared_ptr<Segment> segment;
  int rank = 0;
};

enum class Verdict { kKeepWaiting, kDeadlock, kOutOfPatience };

// The calling thread, for as long as it waits for other ranks and makes no progress.
class Stall {
 public:
  // `in_stream` is false for a call that blocks the host.
  explicit Stall(bool in_stream);
  ~Stall();
  Stall(const Stall&) = delete;
  Stall& operator=(const Stall&) = delete;

  // Call it after each fruitless look, and more often than the watchdog ticks.
  Verdict Update(std::vector<Dependency> awaited);

 private:
  friend class Watchdog;

  const bool in_stream_;
  const pid_t thread_;
  bool looked_again_ = false;
  std::vector<Dependency> awaited_;
};

}  // namespace gpurig::virt::nccl
