#include "virtual/check/ordering.h"

#include <utility>

namespace gpurig::virt {

void Ordering::Retire(HostTime time) {
  if (time > retired_) retired_ = time;
  hearsay_.Retire(retired_);
  checkpoint_ = now_;
  operations_since_ = 0;
  timelines_then_ = hearsay_.size();
}

void Ordering::RetireOldHearsay() {
  if (operations_since_ >= kOperationsOfHearsay ||
      hearsay_.size() >= timelines_then_ + kTimelinesOfHearsay) {
    Retire(checkpoint_);
  }
}

void Ordering::Begin(Clock& thread, Step& step) {
  thread.Retire(retired_);
  step.stamp->submitted = ++now_;
  step.clock = Clock(retired_, now_);
  step.clock.Join(thread);
  step.clock.Join(hearsay_, Order::kObserved);
  if (unfinished_ == 0) settled_ = retired_;
}

void Ordering::Submit(Clock& thread, Step& step) {
  const std::lock_guard lock(mutex_);
  ++operations_since_;
  RetireOldHearsay();
  Begin(thread, step);
  ++unfinished_;
}

void Ordering::RunOnHost(Clock& thread, Step& step) {
  const std::lock_guard lock(mutex_);
  Begin(thread, step);
  step.settled = settled_;
  step.stamp->MarkSeen(now_);
  last_news_ = now_;
}

void Ordering::Follow(Step& later, const Step& earlier, bool with_its_end) {
  const std::lock_guard lock(mutex_);
  later.clock.Join(earlier.clock);
  if (with_its_end) later.clock.Add(earlier.stamp);
}

void Ordering::Follow(Step& step, const Clock& acquired) {
  const std::lock_guard lock(mutex_);
  step.clock.Join(acquired);
}

void Ordering::Start(Step& step) {
  const std::lock_guard lock(mutex_);
  step.clock.Place(*step.stamp);
  step.settled = settled_;
}

void Ordering::End() {
  const std::lock_guard lock(mutex_);
  --unfinished_;
}

void Ordering::Wait(Clock& thread, std::span<const Step* const> steps, bool with_their_ends,
                    bool alone) {
  const std::lock_guard lock(mutex_);
  for (const Step* step : steps) {
    if (IsRetired(*step->stamp)) continue;
    last_news_ = ++now_;
    step->clock.MarkSeen(now_);
    if (with_their_ends) step->stamp->MarkSeen(now_);
    // The usual case needs no clocks: every later thread will descend from this one.
    if (alone && hearsay_.size() == 0 && step->clock.IsAllCertain() && !step->clock.HasParts()) {
      Retire(now_);
      continue;
    }
    thread.Retire(retired_);
    thread.Join(step->clock);
    hearsay_.AddPointsOf(step->clock);
    if (with_their_ends) {
      thread.Add(step->stamp);
      hearsay_.Add(step->stamp);
    }
    RetireOldHearsay();
  }
  thread.Retire(retired_);
  if (alone && thread.Includes(hearsay_) && !hearsay_.HasParts()) Retire(now_);
}

void Ordering::Meet(const Clock& from, Clock& to) {
  const std::lock_guard lock(mutex_);
  to.Retire(retired_);
  to.Join(from);
}

void Ordering::Announce(const Clock& reached) {
  const std::lock_guard lock(mutex_);
  last_news_ = ++now_;
  reached.MarkSeen(now_);
  hearsay_.AddPointsOf(reached);
  RetireOldHearsay();
}

Clock Ordering::WhatTheHostMayKnow() {
  const std::lock_guard lock(mutex_);
  Clock known(0, now_);
  known.Join(hearsay_, Order::kObserved);
  return known;
}

void Ordering::RetireAll() {
  const std::lock_guard lock(mutex_);
  Retire(now_);
}

}  // namespace gpurig::virt
