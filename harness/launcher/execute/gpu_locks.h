// Lets the launchers of one machine, whoever runs them, take turns on its GPUs.
//
// Each GPU has four files, locked with flock so that a killed launcher leaves nothing held. `.lock`
// is held while a worker uses the GPU. `.turn` is held by a launcher that waits for it, and nobody
// else may then start on the GPU. Turns are taken in the order of the UUIDs, and nobody waits while
// holding a `.lock` idle, so there is no deadlock.
//
// `.visit` is shared by the workers that see the GPU beside their own, and held alone for an
// exclusive test. `.visit-turn` keeps new visitors away while such a test has its turns and waits.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/inventory.h"
#include "launcher/process/descriptor.h"
#include "launcher/schedule/device_gate.h"

namespace gpurig {

class GpuLocks final : public DeviceGate {
 public:
  // The files are in GPURIG_LOCK_DIR, or else in /tmp.
  GpuLocks(const Inventory& inventory, std::function<void(const std::string&)> notice);

  bool Acquire(int device, GpuUse use) override;
  void Release(int device, GpuUse use) override;
  void WaitFor(const std::vector<int>& devices, GpuUse use) override;

  bool waiting() const { return waiting_; }

 private:
  struct Lock {
    bool Acquire(int flock_mode);
    void Release();
    // Takes the turn if it can, or gives it up. Returns whether it has it.
    bool WantTurn(bool wanted);

    Descriptor file;
    Descriptor turn;
    int users = 0;
    bool has_turn = false;
  };
  struct Gpu {
    std::string uuid;
    bool opened = false;
    Lock work;
    Lock visit;
    double announced_at = -1e9;
  };

  Gpu& Open(int device);

  std::vector<Gpu> gpus_;
  std::function<void(const std::string&)> notice_;
  bool waiting_ = false;
};

}  // namespace gpurig
