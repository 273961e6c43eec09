// Which operations must wait for which, by CUDA's rules for streams. Not thread-safe.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <set>

#include "virtual/model/operation.h"
#include "virtual/model/streams.h"

namespace gpurig::virt {

class StreamOrder {
 public:
  // `is_past` holds for an operation that nothing needs to be told to follow any more.
  using Test = std::function<bool(const Operation&)>;
  explicit StreamOrder(Test is_past) : is_past_(std::move(is_past)) {}

  // Makes `operation` the last of its stream, and gives what it must wait for.
  Operations Append(const StreamPtr& stream, const OperationPtr& operation, DeviceSet fenced);

  // Adds what a wait for a stream, for a context or for devices has to cover.
  void AddOutstanding(const Stream& stream, Operations& tails);
  void AddOutstanding(DeviceSet devices, Operations& tails);
  void AddOutstandingIn(ContextId context, Operations& tails);

 private:
  // Streams whose last operation may not be past yet. Keeps destroyed ones alive.
  struct StreamSet {
    std::set<StreamPtr> streams;
    std::size_t prune_at = 0;
  };

  struct Context {
    OperationPtr legacy_tail;
    StreamSet blocking;  // Used since the last operation of the legacy stream.
    StreamSet all;       // Used since the last fence.
  };

  void Prune(StreamSet& set) const;
  void Insert(StreamSet& set, const StreamPtr& stream) const;
  void AddTails(StreamSet& set, Operations& tails) const;

  Test is_past_;
  std::map<ContextId, Context> contexts_;
  std::array<OperationPtr, kMaxVirtualDevices> fences_;
};

}  // namespace gpurig::virt
