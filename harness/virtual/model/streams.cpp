#include "virtual/model/streams.h"

#include <algorithm>

#include "virtual/model/machine.h"

namespace gpurig::virt {
namespace {

constexpr std::size_t kMostDestroyedStreams = 4096;

}  // namespace

Streams::Streams(Machine& machine) : machine_(machine) {
  for (int device = 0; machine.contexts.IsDevice(device); ++device) {
    legacy_[device] = NewStream({cudaStreamLegacy, device});
  }
}

StreamPtr Streams::NewStream(const StreamLabel& label) {
  return std::make_shared<Stream>(
      Stream{.label = std::make_shared<StreamLabel>(label), .id = ++last_id_});
}

StreamPtr Streams::Find(const Caller& caller, cudaStream_t handle) {
  if (handle == nullptr) handle = caller.per_thread() ? cudaStreamPerThread : cudaStreamLegacy;
  if (handle == cudaStreamLegacy) return legacy_[caller.device];
  if (handle == cudaStreamPerThread) {
    StreamPtr& stream = caller.thread().streams[caller.device];
    if (!stream) stream = NewStream({cudaStreamPerThread, caller.device});
    return stream;
  }
  const std::lock_guard lock(mutex_);
  const auto found = streams_.find(handle);
  return found != streams_.end() ? found->second : nullptr;
}

EventPtr Streams::Find(cudaEvent_t handle) {
  const std::lock_guard lock(mutex_);
  const auto found = events_.find(handle);
  return found != events_.end() ? found->second : nullptr;
}

StreamPtr Streams::Borrow(const Caller& caller, cudaStream_t handle) {
  return NewStream({handle, caller.device});
}

std::optional<DestroyedStream> Streams::FindDestroyed(cudaStream_t handle) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(
      destroyed_, handle, [](const DestroyedStream& one) { return one.label->handle; });
  return found != destroyed_.end() ? std::optional(*found) : std::nullopt;
}

cudaError_t Streams::CreateStream(const Caller& caller, unsigned flags, int priority,
                                  StreamPtr& stream) {
  stream = NewStream({nullptr, caller.device, caller.site()});
  stream->flags = flags;
  stream->priority = priority;
  if (const cudaError_t error = machine_.backend().CreateStream(*stream)) return error;
  const std::lock_guard lock(mutex_);
  streams_[stream->handle()] = stream;
  return cudaSuccess;
}

cudaError_t Streams::CreateEvent(const Caller& caller, unsigned flags, EventPtr& event) {
  event = std::make_shared<Event>(Event{nullptr, caller.device, flags, caller.site()});
  if (const cudaError_t error = machine_.backend().CreateEvent(*event)) return error;
  const std::lock_guard lock(mutex_);
  events_[event->handle] = event;
  return cudaSuccess;
}

// A real driver gives a handle out again, perhaps to a library whose calls we do not see.
void Streams::NoteDestroyed(const Caller& caller, const Stream& stream) {
  if (machine_.backend().HasRealRuntime()) return;
  const DestroyedStream destroyed{stream.label, caller.name(), caller.site()};
  const std::lock_guard lock(mutex_);
  destroyed_.push_back(destroyed);
  if (destroyed_.size() > kMostDestroyedStreams) destroyed_.pop_front();
}

// Forgotten first: once it is destroyed, another thread may be given the same handle.
cudaError_t Streams::Destroy(const Caller& caller, const Stream& stream) {
  {
    const std::lock_guard lock(mutex_);
    if (streams_.erase(stream.handle()) == 0) return cudaErrorInvalidResourceHandle;
  }
  NoteDestroyed(caller, stream);
  return machine_.backend().DestroyStream(stream);
}

cudaError_t Streams::Destroy(const Event& event) {
  {
    const std::lock_guard lock(mutex_);
    if (events_.erase(event.handle) == 0) return cudaErrorInvalidResourceHandle;
  }
  return machine_.backend().DestroyEvent(event);
}

void Streams::ForgetAllOf(const Caller& caller, int device) {
  std::vector<StreamPtr> gone;
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(events_, [=](const auto& entry) { return entry.second->device == device; });
    for (const auto& [handle, stream] : streams_) {
      if (stream->device() == device) gone.push_back(stream);
    }
    for (const StreamPtr& stream : gone) streams_.erase(stream->handle());
  }
  for (const StreamPtr& stream : gone) NoteDestroyed(caller, *stream);
}

}  // namespace gpurig::virt
