#include "virtual/check/kernel_log.h"

#include <utility>

#include "virtual/check/worker_log.h"

namespace gpurig::virt {
namespace {

// In pairs, so that each is merged only a few times.
ptx::Footprints MergeAll(std::vector<ptx::Footprints> all) {
  for (std::size_t step = 1; step < all.size(); step *= 2) {
    for (std::size_t i = 0; i + step < all.size(); i += 2 * step) {
      ptx::MergeFootprints(all[i], std::move(all[i + step]));
    }
  }
  return std::move(all.front());
}

}  // namespace

KernelLog::KernelLog(const AccessLog& log, Ordering& ordering, Step& step, std::uint64_t blocks,
                     bool cooperative)
    : log_(log), ordering_(ordering), step_(step), blocks_(blocks), cooperative_(cooperative) {
  auto known = std::make_shared<Clock>(step.clock);
  known->Add(step.stamp);
  known_at_start_ = std::move(known);
}

std::unique_ptr<ptx::WorkerObserver> KernelLog::NewWorker(ptx::GlobalMemory& memory,
                                                          ptx::Synchronisation synchronisation) {
  return std::make_unique<WorkerLog>(*this, memory, synchronisation, workers_++);
}

void KernelLog::Record(Piece piece) {
  const ClockPtr kept = piece.known->HasParts() ? piece.known : nullptr;
  const Clock* without_locks = took_a_lock ? known_at_start_.get() : nullptr;
  for (ptx::Footprint& footprint : piece.footprints) {
    {
      // A compare-and-swap loop starts with a plain read, whose value the swap then checks.
      const std::lock_guard lock(mutex_);
      const std::uint64_t region = footprint.region.id;
      if (!footprint.swaps.empty()) swapped_[region] = swapped_[region] | footprint.swaps;
      if (swapped_.contains(region) && !footprint.reads.empty()) {
        const ByteSet checked = footprint.reads & swapped_[region].Within(footprint.reads.Hull());
        footprint.reads = footprint.reads - checked;
        footprint.atomic_reads = footprint.atomic_reads | checked;
      }
    }
    const auto record = [&](ByteSet& bytes, Part part, AccessKind kind, const ClockPtr& keep) {
      log_.Record(AllocationOf(footprint.region), step_, part, kind,
                  {*piece.known, keep, without_locks}, std::move(bytes));
    };
    record(footprint.reads, piece.reads, AccessKind::kRead, kept);
    record(footprint.atomic_reads, piece.reads, AccessKind::kAtomicRead, kept);
    record(footprint.writes, piece.writes, AccessKind::kWrite, kept);
    record(footprint.atomics, piece.atomics, AccessKind::kAtomic, piece.release);
  }
}

void KernelLog::Defer(const ClockPtr& known, ptx::Footprints footprints) {
  const std::lock_guard lock(mutex_);
  deferred_[known].push_back(std::move(footprints));
}

void KernelLog::PassOn(const Clock& acquired) {
  const std::lock_guard lock(mutex_);
  acquired_.Join(acquired);
}

void KernelLog::ReleaseToGrid(const Clock& release) {
  if (!cooperative_) return;
  auto joined = std::make_shared<Clock>(release);
  const std::lock_guard lock(mutex_);
  if (grid_release_) joined->Join(*grid_release_);
  grid_release_ = std::move(joined);
}

ClockPtr KernelLog::AcquireFromGrid() {
  const std::lock_guard lock(mutex_);
  return grid_release_;
}

void KernelLog::OnEnd() {
  for (auto& [known, footprints] : deferred_) Record({MergeAll(std::move(footprints)), known});
  ordering_.Follow(step_, acquired_);
}

}  // namespace gpurig::virt
