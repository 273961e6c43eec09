// Shares the GPUs with other launchers.
#pragma once

#include <optional>
#include <vector>

#include "launcher/schedule/demand.h"

namespace gpurig {

enum class GpuUse {
  kWork,       // No other launcher works on it, but they may visit.
  kExclusive,  // No other launcher works on it or visits.
  kVisit,      // A test sees it beside its own, and may use it.
};

// How a batch uses its own GPUs.
inline GpuUse UseOf(const Demand& demand) {
  return demand.needs.exclusive ? GpuUse::kExclusive : GpuUse::kWork;
}

// The GPUs that a batch sees after its `own`, on a machine with `gpu_count`.
std::vector<int> VisitedGpus(const Demand& demand, const std::vector<int>& own,
                             std::size_t gpu_count);

class DeviceGate {
 public:
  virtual ~DeviceGate() = default;
  // Never waits. Each success is matched by one Release.
  virtual bool Acquire(int device, GpuUse use) = 0;
  virtual void Release(int device, GpuUse use) = 0;
  // Asks for the next turn on these devices, in place of any earlier request.
  virtual void WaitFor(const std::vector<int>& devices, GpuUse use) = 0;

  // All that a batch uses or none, so that no launcher holds one GPU while it waits for another.
  // Gives the device that was refused, if any.
  std::optional<int> AcquireAll(const Demand& demand, const std::vector<int>& own,
                                std::size_t gpu_count);
  void ReleaseAll(const Demand& demand, const std::vector<int>& own, std::size_t gpu_count);
  void StopWaiting() { WaitFor({}, GpuUse::kWork); }
};

}  // namespace gpurig
