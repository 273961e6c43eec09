// Streams, events and host functions.
#include <pthread.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <optional>
#include <thread>
#include <unordered_map>
#include <utility>

#include "core/topology.h"
#include "virtual/emulated/calls.h"
#include "virtual/immortal.h"
#include "virtual/rules/channel.h"

namespace gpurig::virt {
namespace {

constexpr int kLeastPriority = 0;
constexpr int kGreatestPriority = -5;

struct Event {
  int device = 0;
  unsigned flags = 0;
  Position record;  // Null until it is recorded.
};

struct HandleTable {
  std::mutex mutex;
  std::unordered_map<cudaStream_t, StreamPtr> streams;
  std::unordered_map<cudaEvent_t, Event> events;
  std::uintptr_t last = 0x1000;

  // Never given twice, so a stale handle is always refused.
  template <typename Handle>
  Handle Next() {
    return reinterpret_cast<Handle>(last += 16);
  }
};

using ThreadStreams = std::array<StreamPtr, kMaxVirtualDevices>;

// Not thread_local: the main thread's would be destroyed before the program's static objects.
StreamPtr PerThreadStream(int device) {
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, [](void* streams) { delete static_cast<ThreadStreams*>(streams); });
    return made;
  }();
  if (pthread_getspecific(key) == nullptr) pthread_setspecific(key, new ThreadStreams);
  StreamPtr& stream = (*static_cast<ThreadStreams*>(pthread_getspecific(key)))[device];
  if (!stream) stream = NewStream(cudaStreamPerThread, {device, {}}, cudaStreamDefault);
  return stream;
}

std::optional<Event> FindEvent(cudaEvent_t handle) {
  auto& table = Immortal<HandleTable>();
  const std::lock_guard lock(table.mutex);
  const auto found = table.events.find(handle);
  return found != table.events.end() ? std::optional(found->second) : std::nullopt;
}

Positions RecordOf(const Event& event) {
  return event.record ? Positions{event.record} : Positions{};
}

cudaError_t Query(const Positions& operations) {
  const bool ready = Poll(operations);
  if (const cudaError_t error = CollectFault()) return error;
  if (ready) return cudaSuccess;
  std::this_thread::yield();  // A polling loop must not starve the device of a core.
  return cudaErrorNotReady;
}

cudaError_t CreateWithPriority(cudaStream_t* handle, unsigned flags, int priority) {
  if (handle == nullptr || (flags & ~cudaStreamNonBlocking) != 0) return cudaErrorInvalidValue;
  const Owner owner{CurrentDevice(), CallSite()};
  auto& table = Immortal<HandleTable>();
  const std::lock_guard lock(table.mutex);
  *handle = table.Next<cudaStream_t>();
  const StreamPtr& stream = table.streams[*handle] = NewStream(*handle, owner, flags);
  stream->priority = std::clamp(priority, kGreatestPriority, kLeastPriority);
  return cudaSuccess;
}

cudaError_t CreateWithFlags(cudaStream_t* handle, unsigned flags) {
  return CreateWithPriority(handle, flags, kLeastPriority);
}

cudaError_t CreateStream(cudaStream_t* handle) {
  return CreateWithFlags(handle, cudaStreamDefault);
}

// Its work goes on, and a wait for the device still covers it.
cudaError_t DestroyStream(cudaStream_t handle) {
  auto& table = Immortal<HandleTable>();
  const std::lock_guard lock(table.mutex);
  return table.streams.erase(handle) != 0 ? cudaSuccess : cudaErrorInvalidResourceHandle;
}

template <auto kField, typename T>
cudaError_t GetStreamField(cudaStream_t handle, T* value) {
  const StreamPtr stream = FindStream(handle);
  return stream ? Answer(value, *stream.*kField) : cudaErrorInvalidResourceHandle;
}

cudaError_t GetPriorityRange(int* least, int* greatest) {
  Answer(least, kLeastPriority);
  Answer(greatest, kGreatestPriority);
  return cudaSuccess;
}

template <typename... Hint>
cudaError_t AcceptStreamHint(cudaStream_t handle, Hint... /*ignored*/) {
  return FindStream(handle) ? cudaSuccess : cudaErrorInvalidResourceHandle;
}

// Starting a capture is unsupported, so none is ever under way.
template <typename... Unused>
cudaError_t GetCaptureStatus(cudaStream_t handle, cudaStreamCaptureStatus* status,
                             Unused... /*only_while_capturing*/) {
  if (!FindStream(handle)) return cudaErrorInvalidResourceHandle;
  return Answer(status, cudaStreamCaptureStatusNone);
}

cudaError_t ExchangeCaptureMode(cudaStreamCaptureMode* mode) {
  thread_local cudaStreamCaptureMode current = cudaStreamCaptureModeGlobal;
  if (mode == nullptr) return cudaErrorInvalidValue;
  std::swap(*mode, current);
  return cudaSuccess;
}

template <cudaError_t (*kWait)(const Positions&)>
cudaError_t WaitForStream(cudaStream_t handle) {
  const StreamPtr stream = FindStream(handle);
  return stream ? kWait(Outstanding(stream)) : cudaErrorInvalidResourceHandle;
}

template <cudaError_t (*kWait)(const Positions&)>
cudaError_t WaitForEvent(cudaEvent_t handle) {
  const auto event = FindEvent(handle);
  return event ? kWait(RecordOf(*event)) : cudaErrorInvalidResourceHandle;
}

// A host function can tell other threads that the stream has got this far, by means that we cannot
// see. So its start counts as a wait by the host.
template <typename Function>
cudaError_t SubmitHostFunction(cudaStream_t handle, Function function) {
  const StreamPtr stream = FindStream(handle);
  if (!stream) return cudaErrorInvalidResourceHandle;
  Submit(stream, {.body =
                      [function](const Position& self) {
                        if (self->clock.size() > 0) GiveHeadStart(*self);
                        Announce(self->clock);
                        SetInHostFunction(true);
                        function(CollectFault());
                        SetInHostFunction(false);
                      },
                  .outside_tests = RunningTest().name.empty()});
  return cudaSuccess;
}

cudaError_t LaunchHostFunction(cudaStream_t handle, cudaHostFn_t function, void* data) {
  if (function == nullptr) return cudaErrorInvalidValue;
  return SubmitHostFunction(handle, [=](cudaError_t status) {
    if (status == cudaSuccess) function(data);
  });
}

#if CUDART_VERSION >= 13020
// The mode only says how the thread that runs the function waits for its turn.
cudaError_t LaunchHostFunctionInMode(cudaStream_t handle, cudaHostFn_t function, void* data,
                                     unsigned mode) {
  if (mode > cudaHostTaskSpinWait) return cudaErrorInvalidValue;
  return LaunchHostFunction(handle, function, data);
}
#endif

cudaError_t AddCallback(cudaStream_t handle, cudaStreamCallback_t callback, void* data,
                        unsigned flags) {
  if (callback == nullptr || flags != 0) return cudaErrorInvalidValue;
  return SubmitHostFunction(handle, [=](cudaError_t status) { callback(handle, status, data); });
}

cudaError_t CreateEventWithFlags(cudaEvent_t* handle, unsigned flags) {
  constexpr unsigned kAll = cudaEventBlockingSync | cudaEventDisableTiming | cudaEventInterprocess;
  const bool timed_and_shared =
      (flags & (cudaEventDisableTiming | cudaEventInterprocess)) == cudaEventInterprocess;
  if (handle == nullptr || (flags & ~kAll) != 0 || timed_and_shared) return cudaErrorInvalidValue;
  auto& table = Immortal<HandleTable>();
  const std::lock_guard lock(table.mutex);
  *handle = table.Next<cudaEvent_t>();
  table.events[*handle] = {CurrentDevice(), flags};
  return cudaSuccess;
}

cudaError_t CreateEvent(cudaEvent_t* handle) { return CreateEventWithFlags(handle, 0); }

cudaError_t DestroyEvent(cudaEvent_t handle) {
  auto& table = Immortal<HandleTable>();
  const std::lock_guard lock(table.mutex);
  return table.events.erase(handle) != 0 ? cudaSuccess : cudaErrorInvalidResourceHandle;
}

template <typename... Flags>
cudaError_t RecordEvent(cudaEvent_t handle, cudaStream_t stream_handle, Flags... flags) {
  if ((... || (flags != 0))) return cudaErrorInvalidValue;  // The only flag is for captures.
  const StreamPtr stream = FindStream(stream_handle);
  auto& table = Immortal<HandleTable>();
  const std::lock_guard lock(table.mutex);
  const auto event = table.events.find(handle);
  if (!stream || event == table.events.end()) return cudaErrorInvalidResourceHandle;
  event->second.record = Submit(stream, {});
  return cudaSuccess;
}

cudaError_t StreamWaitEvent(cudaStream_t stream_handle, cudaEvent_t handle, unsigned flags) {
  if (flags != 0) return cudaErrorInvalidValue;
  const StreamPtr stream = FindStream(stream_handle);
  const auto event = FindEvent(handle);
  if (!stream || !event) return cudaErrorInvalidResourceHandle;
  if (event->record) Submit(stream, {.after = {event->record}});
  return cudaSuccess;
}

cudaError_t ElapsedTime(float* milliseconds, cudaEvent_t start_handle, cudaEvent_t end_handle) {
  if (milliseconds == nullptr) return cudaErrorInvalidValue;
  const auto start = FindEvent(start_handle);
  const auto end = FindEvent(end_handle);
  if (!start || !end || !start->record || !end->record ||
      ((start->flags | end->flags) & cudaEventDisableTiming) != 0) {
    return cudaErrorInvalidResourceHandle;
  }
  if (const cudaError_t error = Query({start->record, end->record})) return error;
  const std::chrono::duration<float, std::milli> time = end->record->ended - start->record->ended;
  return Answer(milliseconds, time.count());
}

[[maybe_unused]] cudaError_t RefuseStream(cudaStream_t /*unknown*/, int* /*device*/) {
  return cudaErrorInvalidResourceHandle;
}

}  // namespace

StreamPtr FindStream(cudaStream_t handle) {
  if (handle == nullptr) handle = CallIsPerThread() ? cudaStreamPerThread : cudaStreamLegacy;
  if (handle == cudaStreamLegacy) return LegacyStream(CurrentDevice());
  if (handle == cudaStreamPerThread) return PerThreadStream(CurrentDevice());
  auto& table = Immortal<HandleTable>();
  const std::lock_guard lock(table.mutex);
  const auto found = table.streams.find(handle);
  return found != table.streams.end() ? found->second : nullptr;
}

void DestroyStreamsAndEvents(int device) {
  auto& table = Immortal<HandleTable>();
  const std::lock_guard lock(table.mutex);
  std::erase_if(table.streams, [=](const auto& entry) { return entry.second->device() == device; });
  std::erase_if(table.events, [=](const auto& entry) { return entry.second.device == device; });
}

Handlers StreamCalls() {
  Handlers handlers = {
      GPURIG_HANDLER(cudaStreamCreate, CreateStream),
      GPURIG_HANDLER(cudaStreamCreateWithFlags, CreateWithFlags),
      GPURIG_HANDLER(cudaStreamCreateWithPriority, CreateWithPriority),
      GPURIG_HANDLER(cudaStreamDestroy, DestroyStream),
      GPURIG_HANDLER(cudaStreamGetFlags, GetStreamField<&Stream::flags>),
      GPURIG_HANDLER(cudaStreamGetPriority, GetStreamField<&Stream::priority>),
      GPURIG_HANDLER(cudaStreamGetId, GetStreamField<&Stream::id>),
      GPURIG_HANDLER(cudaDeviceGetStreamPriorityRange, GetPriorityRange),
      GPURIG_HANDLER(cudaStreamSetAttribute, AcceptStreamHint),
      GPURIG_HANDLER(cudaStreamCopyAttributes, AcceptStreamHint),
      GPURIG_HANDLER(cudaStreamAttachMemAsync, AcceptStreamHint),
      GPURIG_HANDLER(cudaStreamIsCapturing, GetCaptureStatus),
      GPURIG_HANDLER(cudaStreamGetCaptureInfo, GetCaptureStatus),
      GPURIG_HANDLER(cudaThreadExchangeStreamCaptureMode, ExchangeCaptureMode),
      GPURIG_HANDLER(cudaStreamSynchronize, WaitForStream<Synchronise>),
      GPURIG_HANDLER(cudaStreamQuery, WaitForStream<Query>),
      GPURIG_HANDLER(cudaStreamWaitEvent, StreamWaitEvent),
      GPURIG_HANDLER(cudaLaunchHostFunc, LaunchHostFunction),
      GPURIG_HANDLER(cudaStreamAddCallback, AddCallback),
      GPURIG_HANDLER(cudaEventCreate, CreateEvent),
      GPURIG_HANDLER(cudaEventCreateWithFlags, CreateEventWithFlags),
      GPURIG_HANDLER(cudaEventDestroy, DestroyEvent),
      GPURIG_HANDLER(cudaEventRecord, RecordEvent),
      GPURIG_HANDLER(cudaEventRecordWithFlags, RecordEvent),
      GPURIG_HANDLER(cudaEventSynchronize, WaitForEvent<Synchronise>),
      GPURIG_HANDLER(cudaEventQuery, WaitForEvent<Query>),
      GPURIG_HANDLER(cudaEventElapsedTime, ElapsedTime),
  };
#if CUDART_VERSION >= 12080
  // The rules answer for a known stream.
  handlers.push_back(GPURIG_HANDLER(cudaStreamGetDevice, RefuseStream));
#endif
#if CUDART_VERSION >= 13020
  handlers.push_back(GPURIG_HANDLER(cudaLaunchHostFunc_v2, LaunchHostFunctionInMode));
#endif
  return handlers;
}

}  // namespace gpurig::virt
