#include "virtual/model/stream_order.h"

namespace gpurig::virt {

void StreamOrder::Prune(StreamSet& set) const {
  std::erase_if(set.streams, [&](const StreamPtr& stream) { return is_past_(*stream->tail); });
  set.prune_at = 2 * set.streams.size() + 16;
}

void StreamOrder::Insert(StreamSet& set, const StreamPtr& stream) const {
  if (set.streams.size() > set.prune_at) Prune(set);
  set.streams.insert(stream);
}

void StreamOrder::AddTails(StreamSet& set, Operations& tails) const {
  Prune(set);
  for (const StreamPtr& stream : set.streams) tails.push_back(stream->tail);
}

void StreamOrder::AddOutstanding(DeviceSet devices, Operations& tails) {
  if (devices == 0) return;
  for (auto& [id, context] : contexts_) {
    if ((devices & DeviceBit(DeviceOf(id))) != 0) AddTails(context.all, tails);
  }
  for (int device = 0; device < kMaxVirtualDevices; ++device) {
    if ((devices & DeviceBit(device)) != 0 && fences_[device]) tails.push_back(fences_[device]);
  }
}

void StreamOrder::AddOutstandingIn(ContextId context, Operations& tails) {
  AddTails(contexts_[context].all, tails);
  if (const OperationPtr& fence = fences_[DeviceOf(context)]) tails.push_back(fence);
}

void StreamOrder::AddOutstanding(const Stream& stream, Operations& tails) {
  if (stream.tail) tails.push_back(stream.tail);
  if (const OperationPtr& fence = fences_[stream.device()]) tails.push_back(fence);
  if (stream.handle() == cudaStreamLegacy) AddTails(contexts_[stream.context()].blocking, tails);
}

Operations StreamOrder::Append(const StreamPtr& stream, const OperationPtr& operation,
                               DeviceSet fenced) {
  Operations after;
  AddOutstanding(*stream, after);
  AddOutstanding(fenced, after);
  Context& own = contexts_[stream->context()];
  stream->tail = operation;
  Insert(own.all, stream);
  if (stream->handle() == cudaStreamLegacy) {
    own.legacy_tail = operation;
    own.blocking.streams.clear();
  } else if ((stream->flags & cudaStreamNonBlocking) == 0) {
    if (own.legacy_tail) after.push_back(own.legacy_tail);
    Insert(own.blocking, stream);
  }
  if (fenced == 0) return after;
  for (auto& [id, context] : contexts_) {
    if ((fenced & DeviceBit(DeviceOf(id))) != 0) context.all.streams.clear();
  }
  for (int device = 0; device < kMaxVirtualDevices; ++device) {
    if ((fenced & DeviceBit(device)) != 0) fences_[device] = operation;
  }
  return after;
}

}  // namespace gpurig::virt
