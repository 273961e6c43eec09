// Where each page of managed memory was prefetched or advised to be.
#pragma once

#include <driver_types.h>
#include <unistd.h>

#include <cstdint>
#include <map>
#include <mutex>
#include <utility>

#include "virtual/model/basics.h"

namespace gpurig::virt {

struct Advice {
  static constexpr int kNotGiven = cudaInvalidDeviceId - 1;

  // A device, cudaCpuDeviceId or kNotGiven.
  int preferred = kNotGiven;
  int prefetched = kNotGiven;
  DeviceSet accessed_by = 0;
  bool accessed_by_host = false;
  bool read_mostly = false;
};

class AdviceMap {
 public:
  // Calls `visit` for each run of pages that the range touches.
  template <typename Visit>
  void ForEach(const void* data, std::size_t size, Visit visit) {
    const auto page = static_cast<std::uintptr_t>(getpagesize());
    const auto start = reinterpret_cast<std::uintptr_t>(data);
    if (size == 0 || start + size < start) return;
    const std::lock_guard lock(mutex_);
    const auto end = RunFrom((start + size - 1) / page + 1);
    for (auto run = RunFrom(start / page); run != end; ++run) visit(run->second);
  }

  // What holds for the whole range, as CUDA reports it.
  Advice Common(const void* data, std::size_t size) {
    Advice common;
    bool first = true;
    ForEach(data, size, [&](const Advice& advice) {
      if (std::exchange(first, false)) common = advice;
      if (advice.preferred != common.preferred) common.preferred = cudaInvalidDeviceId;
      if (advice.prefetched != common.prefetched) common.prefetched = cudaInvalidDeviceId;
      common.accessed_by &= advice.accessed_by;
      common.accessed_by_host &= advice.accessed_by_host;
      common.read_mostly &= advice.read_mostly;
    });
    return common;
  }

 private:
  using Runs = std::map<std::uintptr_t, Advice>;  // By first page; a run lasts until the next.

  Runs::iterator RunFrom(std::uintptr_t page) {
    return runs_.emplace(page, std::prev(runs_.upper_bound(page))->second).first;
  }

  std::mutex mutex_;
  Runs runs_ = {{0, {}}};
};

}  // namespace gpurig::virt
