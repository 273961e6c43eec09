// What the workers of one running kernel share, while their accesses are being logged.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <vector>

#include "virtual/check/access_log.h"

namespace gpurig::virt {

// Accesses that one worker made while it knew the same.
struct Piece {
  ptx::Footprints footprints;
  ClockPtr known;    // It covers the kernel itself.
  ClockPtr release;  // What a reader of its atomics acquires. Null if it has none.
  Part writes;
  Part reads;
  Part atomics;
};

class KernelLog : public LaunchObserver {
 public:
  KernelLog(const AccessLog& log, Ordering& ordering, Step& step, std::uint64_t blocks,
            bool cooperative);

  std::unique_ptr<ptx::WorkerObserver> NewWorker(ptx::GlobalMemory& memory,
                                                 ptx::Synchronisation synchronisation) override;
  void OnEnd() override;

  // --- For the workers. ---

  Ordering& ordering() const { return ordering_; }
  const Step& step() const { return step_; }
  std::uint64_t blocks() const { return blocks_; }
  const ClockPtr& known_at_start() const { return known_at_start_; }
  std::uint32_t NextEpoch() { return ++last_epoch_; }

  // Whether its own flags can tell one of its blocks anything that matters.
  std::atomic<bool> has_news = false;
  // Whether it has learnt something through a lock or a ticket.
  std::atomic<bool> took_a_lock = false;

  void Record(Piece piece);

  // For reads and writes that only the kernel's end publishes. They are recorded together then.
  void Defer(const ClockPtr& known, ptx::Footprints footprints);

  // What comes before the kernel's end.
  void PassOn(const Clock& acquired);

  // The grid-wide barrier keeps its counter outside any allocation.
  void ReleaseToGrid(const Clock& release);
  ClockPtr AcquireFromGrid();

 private:
  const AccessLog& log_;
  Ordering& ordering_;
  Step& step_;
  const std::uint64_t blocks_;
  const bool cooperative_;
  ClockPtr known_at_start_;
  std::atomic<std::uint32_t> last_epoch_ = 0;
  std::atomic<std::uint16_t> workers_ = 0;

  std::mutex mutex_;
  std::map<ClockPtr, std::vector<ptx::Footprints>> deferred_;
  std::map<std::uint64_t, ByteSet> swapped_;  // By region.
  Clock acquired_;
  ClockPtr grid_release_;
};

}  // namespace gpurig::virt
