// Who last touched each byte of an allocation.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "virtual/check/clock.h"
#include "virtual/model/observer.h"
#include "virtual/ptx/byte_set.h"

namespace gpurig::virt {

using ptx::ByteRange;
using ptx::ByteSet;

// One operation, or a part of one, touching some bytes.
struct Access {
  StampPtr stamp;
  Part part;
  AccessKind kind = AccessKind::kRead;

  bool operator==(const Access&) const = default;
};

// Two accesses to the same bytes, of which one writes, and which are not certainly ordered.
struct Conflict {
  Access first;
  Access second;
  Order order;      // kNone for a race, and kObserved if `first` was seen to come first.
  ByteRange bytes;  // The first that both touch.
};

// What a reader of a flag acquires from one update of it.
struct Release {
  StampPtr setter;
  ClockPtr clock;
};

// What an access comes after.
struct Past {
  const Clock& clock;
  // Null unless `clock` has parts, or the access sets a flag: then it is what a reader of the flag
  // acquires.
  ClockPtr kept;
  // Set if some of `clock` was learnt through a lock, and so is not certain to the work that
  // follows. It has the rest. The access then makes only what that covers needless to remember.
  const Clock* without_locks = nullptr;
};

// Accesses must be recorded in an order that agrees with happens-before, except that one which is a
// part of a running kernel may come late. Whether a conflict is found then does not depend on that
// order. Not thread-safe.
class Shadow {
 public:
  // See Step for `settled`. Gives at most one conflict of each order for each other operation.
  std::vector<Conflict> Record(const Access& access, const Past& past, ByteSet bytes,
                               HostTime settled);

  // Adds what is acquired by reading flags in `range`, unless `clock` is certain of their setters.
  void FindReleases(ByteRange range, const Clock& clock, std::vector<Release>& found);

  // How many records are kept.
  std::size_t size() const;

 private:
  struct Entry {
    Access access;
    // A strided kernel touches millions of ranges. They are kept as one set, under their hull.
    std::shared_ptr<const ByteSet> scattered;
    ClockPtr clock;  // See Past::kept.

    bool operator==(const Entry&) const = default;
  };

  struct Segment {
    std::uint64_t end = 0;
    std::vector<Entry> entries;
    std::size_t prune_at = 0;  // The count of entries at which to drop the replaced ones.
  };

  struct Visit;
  using Use = std::function<void(const Entry& entry, const ByteRange& window)>;

  // The accesses of one kind and of about one size. Kept apart from the others, so that small ones
  // do not cut up large ones, and reads never pass over reads.
  class Layer {
   public:
    explicit Layer(int shift) : shift_(shift) {}

    // Gives `use` every entry in `range` that does not certainly precede `clock`.
    void Search(ByteRange range, const Clock& clock, const Use& use);
    void Enter(ByteRange range, const Visit& visit);
    void EraseInside(ByteRange range);
    std::size_t size() const;

   private:
    using Segments = std::map<std::uint64_t, Segment>;

    void SearchCells(ByteRange range, int shift, const Clock& clock, const Use& use);
    Clock& Summary(int shift, std::uint64_t cell);
    bool IsCrowded(ByteRange range);
    Segments::iterator FirstIn(ByteRange range);
    Segments::iterator SplitAt(std::uint64_t address);
    Segments::iterator JoinWithPrevious(Segments::iterator segment);
    void Sweep(HostTime settled);

    int shift_;          // Its accesses have about 2^shift_ bytes.
    Segments segments_;  // By their first byte.
    // All who touched an aligned cell of 2^shift bytes, by shift and cell. An access that follows
    // them skips the cell. Made when a search first meets a crowd there.
    std::map<int, std::map<std::uint64_t, Clock>> summaries_;
    std::size_t until_sweep_ = 0;
  };

  void Cover(ByteRange range, Visit& visit);

  std::map<std::pair<AccessKind, int>, Layer> layers_;
};

}  // namespace gpurig::virt
