// Keeps a shadow for each storage that is touched, and the flags that running kernels have set in
// it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "virtual/check/ordering.h"
#include "virtual/check/shadow.h"
#include "virtual/ptx/global_memory.h"

namespace gpurig::virt {

class AccessLog {
 public:
  // `on_conflict` is called with no lock held.
  using Handler = std::function<void(const Conflict&, const Allocation&)>;
  explicit AccessLog(Handler on_conflict) : on_conflict_(std::move(on_conflict)) {}

  // See Shadow::Record.
  void Record(Allocation& allocation, const Step& step, Part part, AccessKind kind,
              const Past& past, ByteSet bytes) const;

  static void MarkFreed(Allocation& allocation, const StampPtr& free);
  // The free, if it was seen to come before the step.
  static StampPtr FreeBefore(Allocation& allocation, const Step& step);

  // Atomics are too many to record one by one. Until they are recorded, readers of flags look at
  // the marks of the worker that makes them.
  using Marks = std::shared_ptr<const ptx::PageMarks>;
  static void AddLiveMarks(Allocation& allocation, const Marks& marks, Release release);
  static void RemoveLiveMarks(Allocation& allocation, const Marks& marks);

  // What the step acquires by reading flags in `range`, its own kernel's among them.
  static std::vector<Release> FindReleases(Allocation& allocation, const Step& step,
                                           ByteRange range);

  // A number that changes when an operation other than the last one sets a flag in the allocation,
  // or asks about them.
  static std::uint64_t FlagSetterChanges(Allocation& allocation);
  // True if other operations have released something there that the step does not follow already.
  static bool HasOthersReleases(Allocation& allocation, const Step& step);

 private:
  Handler on_conflict_;
};

}  // namespace gpurig::virt
