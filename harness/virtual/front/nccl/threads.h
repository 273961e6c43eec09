// What the process's threads are doing, as the kernel sees it.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <set>

namespace gpurig::virt::nccl {

// The kernel's number for the calling thread.
pid_t ThreadId();

struct ThreadCensus {
  bool known = false;  // False without /proc.
  int total = 0;

  // All but those that, since the last census, have slept in a wait that has no time limit and that
  // only another thread of this process can end: a mutex, a condition variable or a join.
  int awake = 0;

  std::chrono::nanoseconds cpu_time{};  // Used since the last census.
};

class ThreadWatcher {
 public:
  // Leaves out the calling thread. `ignored` count towards the total only.
  ThreadCensus TakeCensus(const std::set<pid_t>& ignored);

 private:
  std::map<pid_t, std::chrono::nanoseconds> cpu_times_;
};

}  // namespace gpurig::virt::nccl
