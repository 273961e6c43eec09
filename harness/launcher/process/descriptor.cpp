#include "launcher/process/descriptor.h"

#include <filesystem>

#include "core/text.h"

namespace gpurig {

std::vector<int> OpenDescriptors() {
  std::vector<int> descriptors;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    if (const auto number = ParseUnsigned(entry.path().filename().native()))
      descriptors.push_back(static_cast<int>(*number));
  }
  return descriptors;
}

}  // namespace gpurig
