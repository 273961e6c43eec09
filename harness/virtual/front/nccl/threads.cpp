#include "virtual/front/nccl/threads.h"

#include <dirent.h>
#include <fmt/core.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>
#include <fstream>

#include "core/text.h"

namespace gpurig::virt::nccl {
namespace {

using CpuTimes = std::map<pid_t, std::chrono::nanoseconds>;

std::chrono::nanoseconds CpuTime(pid_t thread) {
  // The kernel's clock id for a thread's CPU time, as pthread_getcpuclockid makes it.
  const auto clock = static_cast<clockid_t>(~static_cast<unsigned>(thread) << 3 | 6);
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

CpuTimes ListThreads() {
  CpuTimes threads;
  if (DIR* folder = opendir("/proc/self/task")) {
    while (const dirent* entry = readdir(folder)) {
      if (const auto id = ParseUnsigned(entry->d_name)) {
        threads[static_cast<pid_t>(*id)] = CpuTime(static_cast<pid_t>(*id));
      }
    }
    closedir(folder);
  }
  return threads;
}

bool WaitsForAnotherThread(pid_t thread, const CpuTimes& threads) {
  std::ifstream file(fmt::format("/proc/self/task/{}/syscall", thread));
  long number = -1;
  std::uint64_t address = 0;
  std::uint64_t operation = 0;
  std::uint64_t value = 0;
  std::uint64_t timeout = 0;
  file >> number >> std::hex >> address >> operation >> value >> timeout;
  if (!file || number != SYS_futex || timeout != 0) return false;
  // pthread_join uses a shared futex, which holds the id of the thread that it waits for.
  return (operation & FUTEX_PRIVATE_FLAG) != 0 || threads.contains(static_cast<pid_t>(value));
}

}  // namespace

// glibc has gettid() only from 2.30 on.
pid_t ThreadId() { return static_cast<pid_t>(syscall(SYS_gettid)); }

ThreadCensus ThreadWatcher::TakeCensus(const std::set<pid_t>& ignored) {
  CpuTimes threads = ListThreads();
  ThreadCensus census;
  census.known = threads.erase(ThreadId()) == 1;
  for (const auto& [thread, cpu_time] : threads) {
    ++census.total;
    if (ignored.contains(thread)) continue;
    const auto used = cpu_time - cpu_times_[thread];
    census.cpu_time += used;
    if (used.count() != 0 || !WaitsForAnotherThread(thread, threads)) ++census.awake;
  }
  cpu_times_ = std::move(threads);
  return census;
}

}  // namespace gpurig::virt::nccl
