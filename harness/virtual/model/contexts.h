// Each device's context: whether it is open, its peers and its options.
#pragma once

#include <driver_types.h>

#include <array>
#include <atomic>
#include <mutex>

#include "core/topology.h"
#include "virtual/model/basics.h"

namespace gpurig::virt {

struct ContextOptions {
  unsigned flags = cudaDeviceMapHost;
  cudaFuncCache cache = cudaFuncCachePreferNone;
  // In the order of cudaLimit.
  std::array<std::size_t, 7> limits = {1024, 1 << 20, 8 << 20, 2, 2048, 64, 0};
};

class Contexts {
 public:
  Contexts(int device_count, const Topology& topology)
      : count_(device_count), topology_(topology) {}

  int count() const { return count_; }
  bool IsDevice(int ordinal) const { return ordinal >= 0 && ordinal < count_; }
  bool CanBePeers(int device, int peer) const { return topology_.ArePeers(device, peer); }

  DeviceSet open() const { return open_; }
  bool IsOpen(int device) const { return (open_ & DeviceBit(device)) != 0; }
  void MarkOpen(int device) {
    if (!IsOpen(device)) open_ |= DeviceBit(device);
  }
  void Close(int device);

  // The devices whose memory `device` was given access to.
  DeviceSet PeersOf(int device) const { return all_[device].peers; }
  cudaError_t EnablePeer(int device, int peer);
  cudaError_t DisablePeer(int device, int peer);

  // Calls `use` with the options, under the lock.
  template <typename Use>
  auto WithOptions(int device, Use use) {
    const std::lock_guard lock(mutex_);
    return use(all_[device].options);
  }
  ContextOptions OptionsOf(int device) {
    return WithOptions(device, [](const ContextOptions& options) { return options; });
  }

 private:
  struct Context {
    std::atomic<DeviceSet> peers;
    ContextOptions options;
  };

  const int count_;
  const Topology topology_;
  std::atomic<DeviceSet> open_;
  std::mutex mutex_;
  std::array<Context, kMaxVirtualDevices> all_;
};

}  // namespace gpurig::virt
