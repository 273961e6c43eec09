#include "virtual/model/contexts.h"

namespace gpurig::virt {

void Contexts::Close(int device) {
  WithOptions(device, [](ContextOptions& options) { options = {}; });
  all_[device].peers = 0;
  for (Context& other : all_) other.peers &= ~DeviceBit(device);
  open_ &= ~DeviceBit(device);
}

cudaError_t Contexts::EnablePeer(int device, int peer) {
  if (!IsDevice(peer)) return cudaErrorInvalidDevice;
  if (!CanBePeers(device, peer)) return cudaErrorPeerAccessUnsupported;
  const DeviceSet before = all_[device].peers.fetch_or(DeviceBit(peer));
  return (before & DeviceBit(peer)) != 0 ? cudaErrorPeerAccessAlreadyEnabled : cudaSuccess;
}

cudaError_t Contexts::DisablePeer(int device, int peer) {
  if (!IsDevice(peer)) return cudaErrorInvalidDevice;
  const DeviceSet before = all_[device].peers.fetch_and(~DeviceBit(peer));
  return (before & DeviceBit(peer)) != 0 ? cudaSuccess : cudaErrorPeerAccessNotEnabled;
}

}  // namespace gpurig::virt
