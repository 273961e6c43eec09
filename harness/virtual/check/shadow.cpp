#include "virtual/check/shadow.h"

#include <algorithm>
#include <bit>
#include <set>
#include <utility>

namespace gpurig::virt {
namespace {

constexpr std::size_t kMostSeparateRanges = 256;
constexpr std::size_t kCrowd = 16;  // Fewer entries are not worth a summary.
constexpr std::ptrdiff_t kRecentUpdates = 256;
constexpr int kShiftStep = 4;

int ShiftOf(ByteRange range) {
  return static_cast<int>(std::bit_width(range.end - range.begin) - 1) / kShiftStep * kShiftStep;
}

ByteRange Cell(int shift, std::uint64_t cell) { return {cell << shift, (cell + 1) << shift}; }

ByteRange Common(ByteRange a, ByteRange b) {
  return {std::max(a.begin, b.begin), std::min(a.end, b.end)};
}

bool IsExclusive(AccessKind kind) {
  return kind == AccessKind::kWrite || kind == AccessKind::kAllocate || kind == AccessKind::kFree;
}

bool IsUpdate(AccessKind kind) {
  return kind == AccessKind::kAtomic || kind == AccessKind::kSignal;
}

bool CanConflict(AccessKind a, AccessKind b) {
  if (IsExclusive(a) || IsExclusive(b)) return true;
  if (a == AccessKind::kAtomicRead || b == AccessKind::kAtomicRead) return false;
  return a != b || a == AccessKind::kSignal;
}

// The hull in whole cells, so that many scattered accesses do not cut each other up.
ByteRange RoundedHull(const ByteSet& bytes) {
  const ByteRange hull = bytes.Hull();
  const int shift = ShiftOf(hull);
  return {Cell(shift, hull.begin >> shift).begin, Cell(shift, (hull.end - 1) >> shift).end};
}

// Those of an entry's bytes that are in `window`.
ByteSet BytesIn(const std::shared_ptr<const ByteSet>& scattered, ByteRange window) {
  return scattered ? scattered->Within(window) : ByteSet(window);
}

}  // namespace

// One access on its way over the segments.
struct Shadow::Visit {
  Entry entry;
  const Clock& clock;
  const Clock* without_locks;
  HostTime settled;
  std::vector<Conflict> conflicts;
  std::set<std::pair<const Stamp*, Order>> found;

  bool Overwrites() const {
    return IsExclusive(entry.access.kind) && !entry.scattered && without_locks == nullptr;
  }

  void Check(const Entry& old, const ByteRange& window) {
    const Access& own = entry.access;
    if (old.access.stamp == own.stamp) return;
    const Order forward = clock.OrderOf(*old.access.stamp, old.access.part);
    const Order backward = old.clock ? old.clock->OrderOf(*own.stamp, own.part) : Order::kNone;
    const Order order = std::max(forward, backward);
    if (order == Order::kCertain || found.contains({old.access.stamp.get(), order})) return;
    const ByteSet common = BytesIn(old.scattered, window) & BytesIn(entry.scattered, window);
    if (common.empty()) return;
    found.emplace(old.access.stamp.get(), order);
    const bool old_is_first = order == Order::kNone
                                  ? old.access.stamp->submitted < own.stamp->submitted
                                  : forward == order;
    conflicts.push_back({old_is_first ? old.access : own, old_is_first ? own : old.access, order,
                         common.Ranges(1).front()});
  }

  // True if to know the new entry is to know the old one.
  bool Follows(const Entry& old) const {
    const Access& own = entry.access;
    if (old.access.stamp != own.stamp) {
      const Clock& lasting = without_locks != nullptr ? *without_locks : clock;
      return lasting.OrderOf(*old.access.stamp, old.access.part) == Order::kCertain;
    }
    if (IsUpdate(own.kind)) return entry.clock->Includes(*old.clock);
    return own.part.epoch == Part::kWhole ||
           (own.part.series == old.access.part.series && own.part.epoch >= old.access.part.epoch);
  }

  // True if whatever would conflict with `old` also conflicts with the new entry.
  bool Replaces(const Entry& old) const {
    if (old.access.stamp->seen_at() <= settled) return true;
    const bool covers = !entry.scattered || (old.scattered && *old.scattered == *entry.scattered);
    return covers && Follows(old);
  }

  // Its entries stay, so that a reader can tell that it has missed a value of the flag.
  const Stamp* PreviousSetter(const Segment& segment) const {
    const auto last =
        std::find_if(segment.entries.rbegin(), segment.entries.rend(),
                     [&](const Entry& old) { return old.access.stamp != entry.access.stamp; });
    return last == segment.entries.rend() ? nullptr : last->access.stamp.get();
  }

  void Enter(Segment& segment) const {
    if (segment.entries.size() >= segment.prune_at) {
      const Stamp* kept = IsUpdate(entry.access.kind) ? PreviousSetter(segment) : nullptr;
      std::erase_if(segment.entries, [&](const Entry& old) {
        return old.access.stamp.get() != kept && Replaces(old);
      });
      segment.prune_at = 2 * segment.entries.size();
    } else if (IsUpdate(entry.access.kind)) {
      // Blocks that contend for a lock each replace only their own entries, and all read them all.
      std::vector<Entry>& entries = segment.entries;
      const auto recent = entries.end() - std::min(std::ssize(entries), kRecentUpdates);
      const auto superseded = [&](const Entry& old) {
        return old.access.stamp == entry.access.stamp &&
               old.access.part.series == entry.access.part.series && Replaces(old);
      };
      entries.erase(std::remove_if(recent, entries.end(), superseded), entries.end());
    }
    segment.entries.push_back(entry);
  }
};

std::vector<Conflict> Shadow::Record(const Access& access, const Past& past, ByteSet bytes,
                                     HostTime settled) {
  Visit visit{{access, nullptr, past.kept}, past.clock, past.without_locks, settled};
  const std::vector<ByteRange> ranges = bytes.Ranges(kMostSeparateRanges + 1);
  if (ranges.size() > kMostSeparateRanges) {
    const ByteRange hull = RoundedHull(bytes);
    visit.entry.scattered = std::make_shared<const ByteSet>(std::move(bytes));
    Cover(hull, visit);
  } else {
    for (const ByteRange& range : ranges) Cover(range, visit);
  }
  return std::move(visit.conflicts);
}

void Shadow::Cover(ByteRange range, Visit& visit) {
  const AccessKind kind = visit.entry.access.kind;
  const Use check = [&](const Entry& old, const ByteRange& window) { visit.Check(old, window); };
  for (auto& [key, layer] : layers_) {
    if (CanConflict(key.first, kind)) layer.Search(range, visit.clock, check);
    if (visit.Overwrites()) layer.EraseInside(range);
  }
  const int shift = ShiftOf(range);
  layers_.try_emplace({kind, shift}, shift).first->second.Enter(range, visit);
}

void Shadow::FindReleases(ByteRange range, const Clock& clock, std::vector<Release>& found) {
  const Use add = [&](const Entry& entry, const ByteRange& window) {
    if (!entry.scattered || !entry.scattered->Within(window).empty())
      found.push_back({entry.access.stamp, entry.clock});
  };
  for (auto& [key, layer] : layers_) {
    if (IsUpdate(key.first)) layer.Search(range, clock, add);
  }
}

std::size_t Shadow::size() const {
  std::size_t count = 0;
  for (const auto& [key, layer] : layers_) count += layer.size();
  return count;
}

void Shadow::Layer::Search(ByteRange range, const Clock& clock, const Use& use) {
  SearchCells(range, std::max(shift_, ShiftOf(range)), clock, use);
}

void Shadow::Layer::SearchCells(ByteRange range, int shift, const Clock& clock, const Use& use) {
  if (shift >= shift_ && IsCrowded(range)) {
    for (std::uint64_t cell = range.begin >> shift; cell <= (range.end - 1) >> shift; ++cell) {
      if (clock.CoversAll(Summary(shift, cell))) continue;
      SearchCells(Common(range, Cell(shift, cell)), shift - kShiftStep, clock, use);
    }
    return;
  }
  for (auto at = FirstIn(range); at != segments_.end() && at->first < range.end; ++at) {
    const ByteRange window = Common(range, {at->first, at->second.end});
    for (const Entry& entry : at->second.entries) {
      if (clock.OrderOf(*entry.access.stamp, entry.access.part) != Order::kCertain)
        use(entry, window);
    }
  }
}

Clock& Shadow::Layer::Summary(int shift, std::uint64_t cell) {
  const auto [summary, fresh] = summaries_[shift].try_emplace(cell);
  if (!fresh) return summary->second;
  const ByteRange range = Cell(shift, cell);
  for (auto at = FirstIn(range); at != segments_.end() && at->first < range.end; ++at) {
    for (const Entry& entry : at->second.entries) summary->second.Add(entry.access.stamp);
  }
  return summary->second;
}

bool Shadow::Layer::IsCrowded(ByteRange range) {
  std::size_t count = 0;
  for (auto at = FirstIn(range); at != segments_.end() && at->first < range.end; ++at) {
    count += at->second.entries.size();
    if (count >= kCrowd) return true;
  }
  return false;
}

void Shadow::Layer::Enter(ByteRange range, const Visit& visit) {
  if (until_sweep_-- == 0) Sweep(visit.settled);
  for (auto& [shift, cells] : summaries_) {
    const auto last = cells.upper_bound((range.end - 1) >> shift);
    for (auto at = cells.lower_bound(range.begin >> shift); at != last; ++at) {
      at->second.Add(visit.entry.access.stamp);
    }
  }
  const auto last = SplitAt(range.end);
  auto at = SplitAt(range.begin);
  if (visit.Overwrites()) at = segments_.erase(at, last);
  for (std::uint64_t next = range.begin; next < range.end; next = (at++)->second.end) {
    if (at == last || at->first > next) {
      at = segments_.emplace_hint(at, next, Segment{at == last ? range.end : at->first});
    }
    visit.Enter(at->second);
    if (next > range.begin) at = JoinWithPrevious(at);
  }
}

void Shadow::Layer::EraseInside(ByteRange range) {
  auto at = segments_.lower_bound(range.begin);
  while (at != segments_.end() && at->second.end <= range.end) at = segments_.erase(at);
}

// The first segment that ends after the start of `range`.
Shadow::Layer::Segments::iterator Shadow::Layer::FirstIn(ByteRange range) {
  const auto next = segments_.lower_bound(range.begin);
  const bool straddles = next != segments_.begin() && std::prev(next)->second.end > range.begin;
  return straddles ? std::prev(next) : next;
}

// Returns the first segment that starts at or after `address`.
Shadow::Layer::Segments::iterator Shadow::Layer::SplitAt(std::uint64_t address) {
  const auto at = FirstIn({address, address});
  if (at == segments_.end() || at->first >= address) return at;
  const auto tail = segments_.emplace_hint(std::next(at), address, at->second);
  at->second.end = address;
  return tail;
}

Shadow::Layer::Segments::iterator Shadow::Layer::JoinWithPrevious(Segments::iterator segment) {
  const auto previous = std::prev(segment);
  if (previous->second.entries != segment->second.entries) return segment;
  previous->second.end = segment->second.end;
  segments_.erase(segment);
  return previous;
}

// Drops what can race with nothing any more. Rare enough to cost a constant for each access.
void Shadow::Layer::Sweep(HostTime settled) {
  for (auto at = segments_.begin(); at != segments_.end();) {
    std::erase_if(at->second.entries,
                  [&](const Entry& old) { return old.access.stamp->seen_at() <= settled; });
    at = at->second.entries.empty() ? segments_.erase(at) : std::next(at);
  }
  summaries_.clear();
  until_sweep_ = size();
}

std::size_t Shadow::Layer::size() const {
  std::size_t count = 0;
  for (const auto& [begin, segment] : segments_) count += segment.entries.size();
  return count;
}

}  // namespace gpurig::virt
