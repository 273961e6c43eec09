// What an emulated device has room for: an H100's limits, but for the count of multiprocessors,
// from which libraries size their grids.
#pragma once

#include <vector_types.h>

#include <algorithm>
#include <cstddef>

#include "virtual/ptx/launch.h"

namespace gpurig::virt {

inline constexpr int kMultiprocessors = 4;
inline constexpr int kMostThreadsPerBlock = 1024;
using ptx::kMostBlocksPerMultiprocessor;
using ptx::kMostThreadsPerMultiprocessor;
inline constexpr int kSharedBytesPerMultiprocessor = 228 << 10;
inline constexpr int kReservedSharedBytes = 1 << 10;
inline constexpr int kMostSharedBytes = kSharedBytesPerMultiprocessor - kReservedSharedBytes;
inline constexpr dim3 kLargestBlockShape{1024, 1024, 64};
inline constexpr dim3 kLargestGridShape{0x7FFFFFFF, 65535, 65535};
inline constexpr int kLeastPriority = 0;
inline constexpr int kGreatestPriority = -5;

// Dynamic and static shared memory that a block may use without asking for more, on any GPU.
inline constexpr std::size_t kDefaultSharedBytes = 48 << 10;

inline int MostThreads(const ptx::Kernel& kernel) {
  return kernel.max_threads != 0 ? std::min<int>(kernel.max_threads, kMostThreadsPerBlock)
                                 : kMostThreadsPerBlock;
}

// How many of its blocks one multiprocessor holds.
inline int ResidentBlocks(const ptx::Kernel& kernel, int threads, std::size_t dynamic_bytes) {
  if (threads > MostThreads(kernel)) return 0;
  const auto taken =
      static_cast<int>(dynamic_bytes + kernel.static_shared_bytes + kReservedSharedBytes);
  return std::min({kMostBlocksPerMultiprocessor, kSharedBytesPerMultiprocessor / taken,
                   kMostThreadsPerMultiprocessor / ((threads + 31) / 32 * 32)});
}

}  // namespace gpurig::virt
