// Finds device memory that a test allocated and did not free.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace gpurig {

// Watches the runtime's allocation calls while it lives. Comparing free memory would not do: that
// also moves with other processes, a new context and lazily loaded kernels, and in steps of 2 MiB.
class LeakCheck {
 public:
  // Throws std::runtime_error on a real GPU when the program links the CUDA runtime statically.
  LeakCheck();
  ~LeakCheck();
  LeakCheck(const LeakCheck&) = delete;
  LeakCheck& operator=(const LeakCheck&) = delete;

  // One message for each device on which memory allocated since construction is still live.
  std::vector<std::string> Describe() const;

 private:
  std::uint64_t newest_before_ = 0;  // The id of an allocation on virtual devices.
};

}  // namespace gpurig
