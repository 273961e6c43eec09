#include "virtual/check/clock.h"

#include <algorithm>
#include <utility>

namespace gpurig::virt {
namespace {

bool Knows(const Parts& parts, Part part) {
  const auto at = std::ranges::lower_bound(parts, part.series, {}, &Part::series);
  return at != parts.end() && at->series == part.series && at->epoch >= part.epoch;
}

bool KnowsAll(const Parts& parts, const Parts& wanted) {
  auto at = parts.begin();
  for (const Part part : wanted) {
    while (at != parts.end() && at->series < part.series) ++at;
    if (at == parts.end() || at->series != part.series || at->epoch < part.epoch) return false;
  }
  return true;
}

Parts Unite(const Parts& a, const Parts& b) {
  Parts united(a.size() + b.size());
  std::ranges::merge(a, b, united.begin(), [](Part x, Part y) {
    return x.series != y.series ? x.series < y.series : x.epoch > y.epoch;
  });
  united.erase(std::ranges::unique(united, {}, &Part::series).begin(), united.end());
  return united;
}

}  // namespace

// Unlinks in a loop: a long timeline would overflow the stack.
Stamp::~Stamp() {
  while (previous_ != nullptr && previous_.use_count() == 1) {
    previous_ = StampPtr(previous_->previous_);
  }
}

void Stamp::MarkSeen(HostTime now) {
  StampPtr held;
  for (Stamp* stamp = this; stamp != nullptr && stamp->seen_at_ == kNever; stamp = held.get()) {
    stamp->seen_at_ = now;
    held = std::exchange(stamp->previous_, nullptr);
  }
}

// In place, so that joining many short clocks into a long one does not copy the long one each time.
void Clock::Merge(Points& into, const Point& point, HostTime horizon) {
  const Stamp& stamp = *point.stamp;
  if (stamp.seen_at_ <= horizon) return;
  const auto at = std::ranges::partition_point(
      into, [&](const Point& entry) { return entry.stamp->timeline_ < stamp.timeline_; });
  if (at == into.end() || at->stamp->timeline_ != stamp.timeline_) {
    into.insert(at, point);
  } else if (at->stamp != point.stamp) {
    if (at->stamp->position_ < stamp.position_) *at = point;
  } else if (!point.parts) {
    at->parts = nullptr;
  } else if (at->parts && !KnowsAll(*at->parts, *point.parts)) {
    at->parts = std::make_shared<const Parts>(Unite(*at->parts, *point.parts));
  }
}

void Clock::Join(const Clock& other, Order order) {
  const bool certain = order == Order::kCertain;
  if (certain) retired_ = std::max(retired_, other.retired_);
  seen_ = std::max(seen_, other.seen_);
  for (const Point& point : other.certain_) {
    Merge(certain ? certain_ : observed_, point, certain ? retired_ : seen_);
  }
  for (const Point& point : other.observed_) Merge(observed_, point, seen_);
}

void Clock::AddPointsOf(const Clock& other) {
  for (const Points* points : {&other.certain_, &other.observed_}) {
    for (const Point& point : *points) Merge(certain_, point, retired_);
  }
}

void Clock::Add(const StampPtr& stamp) { Merge(certain_, {stamp}, retired_); }

void Clock::Add(const StampPtr& stamp, Parts parts) {
  Merge(certain_, {stamp, std::make_shared<const Parts>(std::move(parts))}, retired_);
}

void Clock::Retire(HostTime retired) {
  retired_ = std::max(retired_, retired);
  seen_ = std::max(seen_, retired);
  std::erase_if(certain_, [&](const Point& point) { return point.stamp->seen_at_ <= retired_; });
  std::erase_if(observed_, [&](const Point& point) { return point.stamp->seen_at_ <= seen_; });
}

// A stream without a timeline takes over that of one which it follows. Otherwise a program that
// makes a stream for each step would get clocks as long as its history. Each stream gives its
// timeline away only once, or one that feeds many others would need a new one each time.
void Clock::Place(Stamp& stamp) const {
  const StampPtr* before = nullptr;
  for (const auto& [entry, parts] : certain_) {
    // What the host does itself has no stream, and shares no timeline with one.
    if (entry->continued_ || parts || !entry->stream != !stamp.stream) continue;
    if (entry->stream == stamp.stream || (before == nullptr && !entry->stream->gave_timeline)) {
      before = &entry;
    }
  }
  if (before == nullptr) {
    stamp.timeline_ = stamp.submitted;
    return;
  }
  (*before)->continued_ = true;
  if ((*before)->stream != stamp.stream) (*before)->stream->gave_timeline = true;
  stamp.previous_ = *before;
  stamp.timeline_ = (*before)->timeline_;
  stamp.position_ = (*before)->position_ + 1;
}

template <typename Test>
Order Clock::OrderWhere(const Stamp& stamp, Test parts_suffice) const {
  const auto covers = [&](const Points& points) {
    const auto at = std::ranges::partition_point(
        points, [&](const Point& entry) { return entry.stamp->timeline_ < stamp.timeline_; });
    if (at == points.end() || at->stamp->timeline_ != stamp.timeline_) return false;
    if (at->stamp.get() != &stamp) return at->stamp->position_ > stamp.position_;
    return !at->parts || parts_suffice(*at->parts);
  };
  const HostTime seen_at = stamp.seen_at_;
  if (seen_at <= retired_ || covers(certain_)) return Order::kCertain;
  return seen_at <= seen_ || covers(observed_) ? Order::kObserved : Order::kNone;
}

Order Clock::OrderOf(const Stamp& stamp, Part part) const {
  return OrderWhere(stamp, [part](const Parts& parts) { return Knows(parts, part); });
}

Order Clock::OrderOf(const Point& point) const {
  return OrderWhere(*point.stamp, [&](const Parts& parts) {
    return point.parts && KnowsAll(parts, *point.parts);
  });
}

bool Clock::Includes(const Clock& other, Order order) const {
  const auto all_at_least = [&](const Points& points, Order least) {
    return std::ranges::all_of(points, [&](const Point& point) { return OrderOf(point) >= least; });
  };
  return other.seen_ <= seen_ && (order != Order::kCertain || other.retired_ <= retired_) &&
         all_at_least(other.certain_, order) && all_at_least(other.observed_, Order::kObserved);
}

bool Clock::CoversAll(Clock& summary) const {
  std::erase_if(summary.certain_, [&](const Point& point) {
    if (point.stamp->seen_at_ > retired_) return false;
    summary.retired_ = std::max(summary.retired_, point.stamp->seen_at());
    return true;
  });
  return Includes(summary);
}

bool Clock::HasParts() const {
  const auto partial = [](const Point& point) { return point.parts != nullptr; };
  return std::ranges::any_of(certain_, partial) || std::ranges::any_of(observed_, partial);
}

void Clock::MarkSeen(HostTime now) const {
  for (const Points* points : {&certain_, &observed_}) {
    for (const auto& [stamp, parts] : *points) {
      if (const StampPtr whole = parts ? stamp->previous_ : stamp) whole->MarkSeen(now);
    }
  }
}

}  // namespace gpurig::virt
