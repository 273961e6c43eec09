#include "launcher/schedule/device_gate.h"

#include <algorithm>
#include <utility>

namespace gpurig {
namespace {

std::vector<std::pair<int, GpuUse>> Uses(const Demand& demand, const std::vector<int>& own,
                                         std::size_t gpu_count) {
  std::vector<std::pair<int, GpuUse>> uses;
  uses.reserve(gpu_count);
  for (const int device : own) uses.emplace_back(device, UseOf(demand));
  for (const int device : VisitedGpus(demand, own, gpu_count))
    uses.emplace_back(device, GpuUse::kVisit);
  return uses;
}

}  // namespace

std::vector<int> VisitedGpus(const Demand& demand, const std::vector<int>& own,
                             std::size_t gpu_count) {
  std::vector<int> visited;
  if (!demand.visits_others || own.empty()) return visited;
  // Starting after its own spreads the load of tests that all turn to their device 1.
  for (std::size_t step = 1; step < gpu_count; ++step) {
    const auto device = static_cast<int>((own.front() + step) % gpu_count);
    if (std::ranges::count(own, device) == 0) visited.push_back(device);
  }
  return visited;
}

std::optional<int> DeviceGate::AcquireAll(const Demand& demand, const std::vector<int>& own,
                                          std::size_t gpu_count) {
  const std::vector<std::pair<int, GpuUse>> uses = Uses(demand, own, gpu_count);
  const auto refused =
      std::ranges::find_if(uses, [&](const auto& use) { return !Acquire(use.first, use.second); });
  if (refused == uses.end()) return std::nullopt;
  std::for_each(uses.begin(), refused, [&](const auto& use) { Release(use.first, use.second); });
  return refused->first;
}

void DeviceGate::ReleaseAll(const Demand& demand, const std::vector<int>& own,
                            std::size_t gpu_count) {
  for (const auto& [device, use] : Uses(demand, own, gpu_count)) Release(device, use);
}

}  // namespace gpurig
