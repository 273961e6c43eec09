// The checks after each GPU test.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gtest/leak_check.h"

namespace gpurig {

// Made before the fixture. Touches only devices that already have a context.
class DeviceChecks {
 public:
  DeviceChecks();

  // Waits for the devices and restores the current one. Returns what the test left wrong.
  std::vector<std::string> Finish(const std::string& test_name, bool forgive_sticky_error);

 private:
  int initial_device_ = 0;
  void* initial_context_ = nullptr;  // Set when the suite made it with cuCtxCreate.
  std::optional<LeakCheck> leaks_;
};

}  // namespace gpurig
