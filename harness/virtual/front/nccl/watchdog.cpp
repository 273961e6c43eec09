#include "virtual/front/nccl/watchdog.h"

#include <fmt/core.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

#include "core/protocol.h"
#include "core/rank_status.h"
#include "core/text.h"
#include "virtual/base/per_process.h"
#include "virtual/findings/findings.h"
#include "virtual/front/handler.h"
#include "virtual/front/nccl/threads.h"
#include "virtual/front/nccl/work.h"

namespace gpurig::virt::nccl {
namespace {

constexpr std::chrono::milliseconds kTick{20};
constexpr std::chrono::seconds kDefaultPatience{30};
constexpr std::uint64_t kMostPatience = 86'400;

// Along a chain of processes that ends in a slow one, each counts one more than the next, so the
// limit must exceed the longest chain.
constexpr unsigned kDeadlockTicksAcrossProcesses = kMaxRanks + 1;
constexpr unsigned kDeadlockTicksAlone = 15;

// The harness's barrier or broadcast that this rank is in, with its number; else empty.
std::string HarnessWait() {
  // Read once, since the program may change its environment while the watchdog runs.
  static const char* const folder = std::getenv(protocol::kRankFolder);
  static const char* const rank = std::getenv(protocol::kRank);
  if (folder == nullptr || rank == nullptr) return {};
  std::string status = ReadRankStatus(folder, static_cast<int>(ParseUnsigned(rank).value_or(0)));
  return status.starts_with("barrier") || status.starts_with("a broadcast") ? status
                                                                            : std::string();
}

}  // namespace

class Watchdog {
 public:
  void Watch(const std::shared_ptr<Segment>& segment) {
    const std::lock_guard lock(mutex_);
    segments_.push_back(segment);
    if (std::exchange(running_, true)) return;
    // The program's signals are for its own threads.
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    std::thread([this] {
      const LibraryScope scope;
      while (Tick()) std::this_thread::sleep_for(kTick);
    }).detach();
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  }

  void Add(Stall* stall) {
    const std::lock_guard lock(mutex_);
    stalls_.insert(stall);
    stuck_ = idle_ = 0;
  }

  void Remove(Stall* stall) {
    const std::lock_guard lock(mutex_);
    stalls_.erase(stall);
    stuck_ = idle_ = 0;
  }

  Verdict Update(Stall& stall, std::vector<Dependency> awaited) {
    const auto patience = static_cast<unsigned>(Patience() / kTick);
    const std::lock_guard lock(mutex_);
    stall.looked_again_ = true;
    stall.awaited_ = std::move(awaited);
    if (stuck_ >= (alone_ ? kDeadlockTicksAlone : kDeadlockTicksAcrossProcesses)) {
      return Verdict::kDeadlock;
    }
    return patience != 0 && idle_ >= patience ? Verdict::kOutOfPatience : Verdict::kKeepWaiting;
  }

 private:
  // False once there is nothing left to watch.
  bool Tick() {
    const Activity activity = TheMachine().backend().CurrentActivity();
    const std::lock_guard lock(mutex_);
    std::erase_if(segments_, [](const auto& segment) { return segment.expired(); });
    running_ = !segments_.empty();
    std::vector<Dependency> local;
    std::vector<Dependency> remote;
    for (const auto& watched : segments_) {
      const std::shared_ptr<Segment> segment = watched.lock();
      for (int rank = 0; segment && segment->attached() && rank < segment->rank_count(); ++rank) {
        (segment->IsLocal(rank) ? local : remote).push_back({segment, rank});
      }
    }
    alone_ = remote.empty();
    if (!alone_ || !stalls_.empty()) Count(activity, remote);
    for (const auto& [segment, rank] : local) {
      segment->member(rank).ticks.stuck = stuck_;
      segment->member(rank).ticks.idle = idle_;
    }
    return running_;
  }

  void Count(const Activity& activity, const std::vector<Dependency>& remote) {
    // On a loaded machine a stalled thread may not yet have seen what would let it go on.
    if (!std::ranges::all_of(stalls_, &Stall::looked_again_)) return;
    std::set<pid_t> stalled_threads;
    int in_streams = 0;
    for (Stall* stall : stalls_) {
      stall->looked_again_ = false;
      stalled_threads.insert(stall->thread_);
      in_streams += stall->in_stream_ ? 1 : 0;
    }
    const ThreadCensus threads = watcher_.TakeCensus(stalled_threads);
    const std::string previous_wait = std::exchange(harness_wait_, HarnessWait());
    if (activity.running > in_streams || previous_wait != harness_wait_) {
      stuck_ = idle_ = 0;
      return;
    }

    const int in_harness = harness_wait_.empty() ? 0 : 1;
    const int in_cuda_or_nccl =
        activity.waiting_threads + static_cast<int>(stalls_.size()) - in_streams;
    const int free_threads =
        std::min(threads.awake, threads.total - activity.worker_threads - in_cuda_or_nccl);
    const bool ending = activity.draining && !stalls_.empty();
    const bool stuck = ending || (threads.known && free_threads <= in_harness);
    // A process that is stalled in a stream, with no thread waiting for it, is polling.
    const bool computing =
        threads.cpu_time > kTick / 4 && (stalls_.empty() || in_cuda_or_nccl > 0) && !stuck;

    for (const Stall* stall : stalls_) Follow(stall->awaited_);
    if (in_harness != 0) Follow(remote);
    stuck_ = stuck ? stuck_ + 1 : 0;
    idle_ = computing ? 0 : idle_ + 1;
  }

  // Lowers the counts to those of the processes that hold `ranks`.
  void Follow(const std::vector<Dependency>& ranks) {
    for (const auto& [segment, rank] : ranks) {
      const Presence presence = segment->attached() ? segment->PresenceOf(rank) : Presence::kAbsent;
      if (presence < Presence::kJoined) {
        stuck_ = 0;  // It may come from a process that nobody knows of yet.
      } else if (presence == Presence::kJoined && !segment->IsLocal(rank)) {
        stuck_ = std::min<unsigned>(stuck_, segment->member(rank).ticks.stuck);
        idle_ = std::min<unsigned>(idle_, segment->member(rank).ticks.idle);
      }
    }
  }

  std::mutex mutex_;
  bool running_ = false;
  bool alone_ = true;
  std::vector<std::weak_ptr<Segment>> segments_;
  std::set<Stall*> stalls_;
  ThreadWatcher watcher_;
  std::string harness_wait_;
  unsigned stuck_ = 0;
  unsigned idle_ = 0;
};

std::chrono::seconds Patience() {
  static const std::chrono::seconds patience = [] {
    const char* text = std::getenv(kPatienceVariable);
    if (text == nullptr) return kDefaultPatience;
    const auto seconds = ParseUnsigned(text);
    if (!seconds || *seconds > kMostPatience) {
      Unsupported(fmt::format("{} is '{}'; give whole seconds up to {}, or 0 to wait for ever",
                              kPatienceVariable, text, kMostPatience));
    }
    return std::chrono::seconds(*seconds);
  }();
  return patience;
}

void Watch(const std::shared_ptr<Segment>& segment) {
  Patience();  // Refuses a bad value now, and not at the first long wait.
  PerProcess<Watchdog>().Watch(segment);
}

Stall::Stall(bool in_stream) : in_stream_(in_stream), thread_(ThreadId()) {
  PerProcess<Watchdog>().Add(this);
}

Stall::~Stall() { PerProcess<Watchdog>().Remove(this); }

Verdict Stall::Update(std::vector<Dependency> awaited) {
  return PerProcess<Watchdog>().Update(*this, std::move(awaited));
}

}  // namespace gpurig::virt::nccl
