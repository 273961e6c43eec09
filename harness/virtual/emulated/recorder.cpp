#include "virtual/emulated/recorder.h"

#include <algorithm>

#include "virtual/immortal.h"

namespace gpurig::virt {

void Recorder::Watch(const ptx::Region& region, ptx::Access access, Marks marks) {
  Block& block = BlockOf(region);
  const bool tells_host = access == ptx::Access::kAtomic && !block.allocation.on_one_device();
  if (tells_host) std::call_once(head_start_, [&] { GiveHeadStart(operation_); });
  const std::lock_guard lock(Immortal<Running>().mutex);
  if (!std::exchange(uses_atomics_, true)) Immortal<Running>().launches.push_back(this);
  if (access == ptx::Access::kAtomicRead) operation_.polls_memory = true;
  if (access == ptx::Access::kAtomicRead) return polls_.push_back({&block, std::move(marks)});
  if (access == ptx::Access::kSwap) return void(swapped_.emplace(&block, marks->address()));
  SplitStamp(operation_);
  updates_.emplace(marks->address(), marks);
  if (!tells_host) return;
  Clock reached = ClockAfterPolls();
  reached.Add(operation_.stamp->early());
  Announce(reached);
}

void Recorder::TakeEarly(std::vector<ptx::Footprint> footprints) {
  const std::lock_guard lock(Immortal<Running>().mutex);
  ptx::MergeFootprints(early_, std::move(footprints));
}

// Only the later of two kernels learns that they are partners, so one with atomics is recorded
// whole before the next begins. Then those that it has released go first: one that saw the next
// value of the flag would come after more than it waits for.
void Recorder::Finish(std::vector<ptx::Footprint> footprints) {
  if (!uses_atomics_) return Record(footprints);
  auto& running = Immortal<Running>();
  std::unique_lock lock(running.mutex);
  operation_.clock = ClockAfterPolls();
  std::erase(running.launches, this);
  Record(footprints);
  Positions released;
  for (const Recorder* other : running.launches) {
    if (other->WaitsFor(*this)) released.push_back(other->operation_.shared_from_this());
  }
  lock.unlock();
  for (const Position& other : released) GiveWay(*other);
}

// Atomics first, since they tell which other kernels are its partners.
void Recorder::Record(std::vector<ptx::Footprint>& footprints) {
  // A grid-wide sync counts as an update, though of no word that others can poll.
  const bool signals = !updates_.empty();
  Touch(footprints, AccessKind::kAtomicRead, &ptx::Footprint::atomic_reads, signals);
  Touch(footprints, AccessKind::kAtomic, &ptx::Footprint::atomics, signals);
  Touch(early_, AccessKind::kRead, &ptx::Footprint::reads, signals);
  Touch(early_, AccessKind::kWrite, &ptx::Footprint::writes, signals);
  Touch(footprints, AccessKind::kRead, &ptx::Footprint::reads, false);
  Touch(footprints, AccessKind::kWrite, &ptx::Footprint::writes, false);
}

void Recorder::Touch(std::vector<ptx::Footprint>& footprints, AccessKind kind,
                     std::vector<ByteRange> ptx::Footprint::*list, bool early) const {
  for (ptx::Footprint& footprint : footprints) {
    BlockOf(footprint.region).Touch(operation_, kind, std::move(footprint.*list), early);
  }
}

// Who wins a lock or a compare-and-swap first is luck, so it orders no more than the partners.
bool Recorder::Waits(const Poll& poll) const {
  return !swapped_.contains({poll.block, poll.marks->address()});
}

bool Recorder::WaitsFor(const Recorder& other) const {
  return std::ranges::any_of(polls_, [&](const Poll& poll) {
    const auto [first, last] = other.updates_.equal_range(poll.marks->address());
    return Waits(poll) &&
           std::any_of(first, last, [&](auto& one) { return one.second->Overlaps(*poll.marks); });
  });
}

// A running signaller's clock lacks its own signallers, so those are included.
std::vector<Signaller> Recorder::Signallers() const {
  std::vector<Signaller> found;
  std::vector<const Recorder*> pollers = {this};
  for (std::size_t i = 0; i < pollers.size(); ++i) {
    for (const Poll& poll : pollers[i]->polls_) {
      std::vector<ByteRange> ranges;
      if (pollers[i]->Waits(poll)) poll.marks->AppendTo(ranges);
      for (const ByteRange& range : ranges) {
        poll.block->FindSignallers(range, operation_.clock, found);
      }
    }
    for (const Recorder* other : Immortal<Running>().launches) {
      if (std::ranges::count(pollers, other) != 0 || !pollers[i]->WaitsFor(*other)) continue;
      pollers.push_back(other);
      found.push_back({other->operation_.stamp, std::make_shared<Clock>(other->operation_.clock)});
    }
  }
  std::ranges::sort(found, {}, &Signaller::stamp);
  found.erase(std::ranges::unique(found, {}, &Signaller::stamp).begin(), found.end());
  return found;
}

// A test exposes a missing wait by holding a stream back with a polling kernel, waiting for the
// other stream, and then releasing the kernel. That wait must not count as the missing one.
Clock Recorder::ClockAfterPolls() const {
  const std::vector<Signaller> signallers = Signallers();
  const bool gate =
      signallers.size() == 1 && signallers[0].stamp->submitter == operation_.stamp->submitter;
  Clock clock = operation_.clock;
  for (const auto& [stamp, before] : signallers) {
    gate ? clock.JoinWithoutHostWaits(*before) : clock.Join(*before);
    clock.Add(stamp->early());
  }
  return clock;
}

}  // namespace gpurig::virt
