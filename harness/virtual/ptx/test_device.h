// For the unit tests: runs PTX over buffers of the test's own.
#pragma once

#include <string>
#include <vector>

#include <mutex>
#include "virtual/ptx/observer.h"
#include "virtual/ptx/types.h"

namespace gpurig::ptx {

inline constexpr const char* kTestHeader = ".version 9.0\n.target sm_90\n.address_size 64\n";

// Kernel `k` around `body`, which finds its two parameters in %in and %out, its index in the grid
// in %i, and spare registers %p<4>, %h<8>, %r<8> and %d<8>.
std::string TestKernel(const std::string& body, const std::string& before = "");

class TestDevice : public MemoryMap, public KernelObserver {
 public:
  explicit TestDevice(std::size_t words);

  // Passes `in` and `out` to kernel `k`.
  LaunchResult Run(const std::string& ptx, u32 blocks, u32 threads);
  Region Resolve(u64 address) override;
  std::unique_ptr<WorkerObserver> NewWorker(GlobalMemory& memory, Synchronisation) override;

  std::vector<u64> in;
  std::vector<u64> out;
  std::vector<Region> regions;  // `in`, then `out`.
  std::atomic<bool> cancel = false;
  Footprints footprints;
  std::mutex mutex;  // Guards `footprints`.
};

}  // namespace gpurig::ptx
