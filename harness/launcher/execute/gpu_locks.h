// Lets the launchers of one machine, whoever runs them, take turns on its GPUs.
//
// Each GPU has two files, locked with flock so that a killed launcher leaves nothing held. `.lock`
// is held while a worker uses the GPU. `.turn` is held by a launcher that waits for it, and nobody
// else may then start on the GPU. Turns are taken in the order of the UUIDs, and nobody waits while
// holding a `.lock` idle, so there is no deadlock.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/inventory.h"
#include "launcher/process/descriptor.h"
#include "launcher/schedule/scheduler.h"

namespace gpurig {

class GpuLocks final : public DeviceGate {
 public:
  // The files are in GPURIG_LOCK_DIR, or else in /tmp.
  GpuLocks(const Inventory& inventory, std::function<void(const std::string&)> notice);

  bool Acquire(int device) override;
  void Release(int device) override;
  void WaitFor(const std::vector<int>& devices) override;

  bool waiting() const { return waiting_; }

 private:
  struct Gpu {
    std::string uuid;
    bool opened = false;
    Descriptor lock;
    Descriptor turn;
    int users = 0;
    bool has_turn = false;
    double announced_at = -1e9;
  };

  Gpu& Open(int device);

  std::vector<Gpu> gpus_;
  std::function<void(const std::string&)> notice_;
  bool waiting_ = false;
};

}  // namespace gpurig
