// Streams, events and host functions.
#include "virtual/front/calls.h"
#include "virtual/model/device_limits.h"

namespace gpurig::virt {
namespace {

constexpr Reply kUnknownHandle = Reply::Unknown(cudaErrorInvalidResourceHandle);

Reply CreateWithPriority(cudaStream_t* handle, unsigned flags, int priority) {
  if (handle == nullptr || (flags & ~cudaStreamNonBlocking) != 0) {
    return Reply::Unknown(cudaErrorInvalidValue);
  }
  StreamPtr stream;
  const cudaError_t error =
      TheMachine().streams.CreateStream(ThisCaller(), flags, priority, stream);
  return error != cudaSuccess ? error : Answer(handle, stream->handle());
}

Reply CreateWithFlags(cudaStream_t* handle, unsigned flags) {
  return CreateWithPriority(handle, flags, kLeastPriority);
}

Reply CreateStream(cudaStream_t* handle) { return CreateWithFlags(handle, cudaStreamDefault); }

Reply DestroyStream(cudaStream_t handle) {
  const StreamPtr stream = FindStream(handle);
  return stream ? TheMachine().streams.Destroy(ThisCaller(), *stream) : kUnknownHandle;
}

Reply GetStreamDevice(cudaStream_t handle, int* device) {
  const StreamPtr stream = FindStream(handle);
  return stream ? Answer(device, stream->device()) : kUnknownHandle;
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

// Attributes are hints here, so they are only kept.
cudaError_t GetStreamAttribute(cudaStream_t handle, cudaLaunchAttributeID id,
                               cudaLaunchAttributeValue* value) {
  const StreamPtr stream = FindStream(handle);
  if (!stream) return cudaErrorInvalidResourceHandle;
  cudaLaunchAttributeValue found{};
  if (id == cudaLaunchAttributeSynchronizationPolicy) found.syncPolicy = cudaSyncPolicyAuto;
  if (id == cudaLaunchAttributePriority) found.priority = stream->priority;
  TheMachine().streams.WithAttributes(*stream, [&](const auto& all) {
    if (all.contains(id)) found = all.at(id);
  });
  return Answer(value, found);
}

cudaError_t SetStreamAttribute(cudaStream_t handle, cudaLaunchAttributeID id,
                               const cudaLaunchAttributeValue* value) {
  const StreamPtr stream = FindStream(handle);
  if (!stream) return cudaErrorInvalidResourceHandle;
  if (value == nullptr) return cudaErrorInvalidValue;
  TheMachine().streams.WithAttributes(*stream, [&](auto& all) { all[id] = *value; });
  return cudaSuccess;
}

cudaError_t CopyStreamAttributes(cudaStream_t to_handle, cudaStream_t from_handle) {
  const StreamPtr to = FindStream(to_handle);
  const StreamPtr from = FindStream(from_handle);
  if (!to || !from) return cudaErrorInvalidResourceHandle;
  TheMachine().streams.WithAttributes(*to, [&](auto& all) { all = from->attributes; });
  return cudaSuccess;
}

template <bool kBlock>
Reply WaitForStream(cudaStream_t handle) {
  const StreamPtr stream = FindStream(handle);
  return stream ? TheMachine().Wait(ThisCaller(), stream, kBlock) : kUnknownHandle;
}

template <bool kBlock>
Reply WaitForEvent(cudaEvent_t handle) {
  const EventPtr event = FindEvent(handle);
  return event ? TheMachine().Wait(ThisCaller(), event, kBlock) : kUnknownHandle;
}

cudaError_t LaunchHostFunction(cudaStream_t handle, cudaHostFn_t function, void* data) {
  if (function == nullptr) return cudaErrorInvalidValue;
  return TheMachine().Submit(ThisCaller(), handle,
                             {HostFunctionCommand{.function = function, .data = data}});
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
  return TheMachine().Submit(ThisCaller(), handle,
                             {HostFunctionCommand{nullptr, callback, handle, data}});
}

Reply CreateEventWithFlags(cudaEvent_t* handle, unsigned flags) {
  constexpr unsigned kAll = cudaEventBlockingSync | cudaEventDisableTiming | cudaEventInterprocess;
  const bool timed_and_shared =
      (flags & (cudaEventDisableTiming | cudaEventInterprocess)) == cudaEventInterprocess;
  if (handle == nullptr || (flags & ~kAll) != 0 || timed_and_shared) {
    return Reply::Unknown(cudaErrorInvalidValue);
  }
  EventPtr event;
  const cudaError_t error = TheMachine().streams.CreateEvent(ThisCaller(), flags, event);
  return error != cudaSuccess ? error : Answer(handle, event->handle);
}

Reply CreateEvent(cudaEvent_t* handle) { return CreateEventWithFlags(handle, 0); }

Reply DestroyEvent(cudaEvent_t handle) {
  const EventPtr event = FindEvent(handle);
  return event ? TheMachine().streams.Destroy(*event) : kUnknownHandle;
}

template <typename... Flags>
Reply RecordEvent(cudaEvent_t handle, cudaStream_t stream_handle, Flags... flags) {
  const StreamPtr stream = FindStream(stream_handle);
  const EventPtr event = FindEvent(handle);
  if (!stream || !event) return kUnknownHandle;
  return TheMachine().Submit(ThisCaller(), stream, {RecordCommand{event, flags...}});
}

cudaError_t StreamWaitEvent(cudaStream_t stream, cudaEvent_t handle, unsigned flags) {
  if (flags > cudaEventWaitExternal) return cudaErrorInvalidValue;
  const EventPtr event = FindEvent(handle);
  if (!event) return cudaErrorInvalidResourceHandle;
  return TheMachine().Submit(ThisCaller(), stream, {WaitCommand{event, flags}});
}

Reply ElapsedTime(float* milliseconds, cudaEvent_t start_handle, cudaEvent_t end_handle) {
  if (milliseconds == nullptr) return cudaErrorInvalidValue;
  const EventPtr start = FindEvent(start_handle);
  const EventPtr end = FindEvent(end_handle);
  if (!start || !end) return kUnknownHandle;
  if (start->device != end->device) return cudaErrorInvalidResourceHandle;
  for (const EventPtr& event : {start, end}) {
    if (const cudaError_t error = TheMachine().captures.CheckEvent(ThisCaller(), *event)) {
      return error;
    }
  }
  return TheMachine().backend().ElapsedTime(ThisCaller(), *start, *end, *milliseconds);
}

}  // namespace

void AddStreamCalls(Calls& calls) {
  Add(calls.modelled, {
                          GPURIG_MODELLED(cudaStreamCreate, CreateStream),
                          GPURIG_MODELLED(cudaStreamCreateWithFlags, CreateWithFlags),
                          GPURIG_MODELLED(cudaStreamCreateWithPriority, CreateWithPriority),
                          GPURIG_MODELLED(cudaStreamDestroy, DestroyStream),
                          GPURIG_MODELLED(cudaStreamSynchronize, WaitForStream<true>),
                          GPURIG_MODELLED(cudaStreamQuery, WaitForStream<false>),
                          GPURIG_MODELLED(cudaEventCreate, CreateEvent),
                          GPURIG_MODELLED(cudaEventCreateWithFlags, CreateEventWithFlags),
                          GPURIG_MODELLED(cudaEventDestroy, DestroyEvent),
                          GPURIG_MODELLED(cudaEventRecord, RecordEvent),
                          GPURIG_MODELLED(cudaEventRecordWithFlags, RecordEvent),
                          GPURIG_MODELLED(cudaEventSynchronize, WaitForEvent<true>),
                          GPURIG_MODELLED(cudaEventQuery, WaitForEvent<false>),
                          GPURIG_MODELLED(cudaEventElapsedTime, ElapsedTime),
                      });
  Add(calls.emulated, {
                          GPURIG_HANDLER(cudaStreamGetFlags, GetStreamField<&Stream::flags>),
                          GPURIG_HANDLER(cudaStreamGetPriority, GetStreamField<&Stream::priority>),
                          GPURIG_HANDLER(cudaStreamGetId, GetStreamField<&Stream::id>),
                          GPURIG_HANDLER(cudaDeviceGetStreamPriorityRange, GetPriorityRange),
                          GPURIG_HANDLER(cudaStreamGetAttribute, GetStreamAttribute),
                          GPURIG_HANDLER(cudaStreamSetAttribute, SetStreamAttribute),
                          GPURIG_HANDLER(cudaStreamCopyAttributes, CopyStreamAttributes),
                          GPURIG_HANDLER(cudaStreamAttachMemAsync, AcceptStreamHint),
                          GPURIG_HANDLER(cudaStreamWaitEvent, StreamWaitEvent),
                          GPURIG_HANDLER(cudaLaunchHostFunc, LaunchHostFunction),
                          GPURIG_HANDLER(cudaStreamAddCallback, AddCallback),
                      });
  calls.modelled.push_back(Serve<GetStreamDevice>("cudaStreamGetDevice"));
#if CUDART_VERSION >= 13020
  calls.emulated.push_back(GPURIG_HANDLER(cudaLaunchHostFunc_v2, LaunchHostFunctionInMode));
#endif
}

}  // namespace gpurig::virt
