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
  for (int device = 0; device < kMaxVirtualDevices; ++device) {
    if ((devices & DeviceBit(device)) == 0) continue;
    AddTails(devices_[device].all, tails);
    if (devices_[device].fence) tails.push_back(devices_[device].fence);
  }
}

void StreamOrder::AddOutstanding(const Stream& stream, Operations& tails) {
  Device& device = devices_[stream.device()];
  if (stream.tail) tails.push_back(stream.tail);
  if (device.fence) tails.push_back(device.fence);
  if (stream.handle() == cudaStreamLegacy) AddTails(device.blocking, tails);
}

Operations StreamOrder::Append(const StreamPtr& stream, const OperationPtr& operation,
                               DeviceSet fenced) {
  Operations after;
  AddOutstanding(*stream, after);
  AddOutstanding(fenced, after);
  Device& own = devices_[stream->device()];
  stream->tail = operation;
  Insert(own.all, stream);
  if (stream->handle() == cudaStreamLegacy) {
    own.legacy_tail = operation;
    own.blocking.streams.clear();
  } else if ((stream->flags & cudaStreamNonBlocking) == 0) {
    if (own.legacy_tail) after.push_back(own.legacy_tail);
    Insert(own.blocking, stream);
  }
  for (int device = 0; device < kMaxVirtualDevices; ++device) {
    if ((fenced & DeviceBit(device)) == 0) continue;
    devices_[device].fence = operation;
    devices_[device].all.streams.clear();
  }
  return after;
}

}  // namespace gpurig::virt
