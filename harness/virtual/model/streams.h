// Streams and events, by their handles.
#pragma once

#include <driver_types.h>

#include <array>
#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <string_view>
#include <unordered_map>

#include "virtual/model/caller.h"

namespace gpurig::virt {

// The part of a stream that outlives it, for findings.
struct StreamLabel {
  cudaStream_t handle = nullptr;  // cudaStreamLegacy or cudaStreamPerThread for a default stream.
  int device = 0;
  Site site;                   // Where it was created.
  bool gave_timeline = false;  // The observer's; see Clock::Place().
  ContextId context = device;
  bool of_graph = false;  // It runs one branch of a graph, and `site` is the instantiation.
};

struct Stream {
  std::shared_ptr<StreamLabel> label;
  unsigned flags = cudaStreamDefault;
  int priority = 0;
  unsigned long long id = 0;
  OperationPtr tail;                                   // See StreamOrder.
  std::map<int, cudaLaunchAttributeValue> attributes;  // Hints. Use Streams::WithAttributes.

  cudaStream_t handle() const { return label->handle; }
  int device() const { return label->device; }
  ContextId context() const { return label->context; }
};

struct DestroyedStream {
  std::shared_ptr<const StreamLabel> label;
  std::string_view call;  // The one that destroyed it.
  Site site;
};

struct Event {
  cudaEvent_t handle = nullptr;
  int device = 0;
  unsigned flags = 0;
  Site site;
  OperationPtr record;  // The back end's. Null until it is recorded.
  ContextId context = device;
  std::shared_ptr<CapturedRecord> captured;  // Its last record, if that was captured; see Captures.
  std::shared_ptr<SharedEvent> shared;       // If other processes can open it.
};

class Streams {
 public:
  explicit Streams(Machine& machine);

  // Null for an unknown handle. A default stream is that of the caller's context.
  StreamPtr Find(const Caller& caller, cudaStream_t handle);
  EventPtr Find(cudaEvent_t handle);

  // A stand-in for a stream that was made out of our sight, taken to be the current device's.
  StreamPtr Borrow(const Caller& caller, cudaStream_t handle);

  // A stream that has no handle, and that no other stream waits for unless it is told to.
  StreamPtr NewHidden(ContextId context, const Site& site);

  template <typename Use>
  void WithAttributes(Stream& stream, Use use) {
    const std::lock_guard lock(mutex_);
    use(stream.attributes);
  }

  // One of the last few thousand, unless the back end gives their handles out again.
  std::optional<DestroyedStream> FindDestroyed(cudaStream_t handle);

  cudaError_t CreateStream(const Caller& caller, unsigned flags, int priority, StreamPtr& stream);
  cudaError_t CreateEvent(const Caller& caller, unsigned flags, EventPtr& event,
                          std::shared_ptr<SharedEvent> opened = nullptr);

  // Its work goes on, and a wait for the device still covers it.
  cudaError_t Destroy(const Caller& caller, const Stream& stream);
  cudaError_t Destroy(const Event& event);

  // After a reset.
  void ForgetAllOf(const Caller& caller, ContextId context);

 private:
  StreamPtr NewStream(cudaStream_t handle, ContextId context, const Site& site = {});
  void NoteDestroyed(const Caller& caller, const Stream& stream);

  Machine& machine_;
  std::atomic<unsigned long long> last_id_;
  std::array<StreamPtr, kMaxVirtualDevices> legacy_;

  std::mutex mutex_;
  std::map<ContextId, StreamPtr> legacy_of_created_;
  std::unordered_map<cudaStream_t, StreamPtr> streams_;
  std::unordered_map<cudaEvent_t, EventPtr> events_;
  std::deque<DestroyedStream> destroyed_;
};

}  // namespace gpurig::virt
