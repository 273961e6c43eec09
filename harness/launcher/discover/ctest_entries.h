// The tests that CTest has for a build folder.
#pragma once

#include <string>
#include <vector>

#include "launcher/model/command.h"

namespace gpurig {

struct CtestEntry {
  std::string name;
  std::vector<std::string> argv;  // Less a leading `env`, `cmake -E env` or `cmake -E chdir`.
  std::string directory;
  std::vector<std::string> environment;  // Changes in order, each NAME=OPERATION:VALUE.
  bool disabled = false;
};

// Nothing for a folder that CTest does not know. Warns when it does but cannot be asked.
std::vector<CtestEntry> ReadCtestEntries(const std::string& folder, double timeout_seconds);

// With the operations of CTest's ENVIRONMENT_MODIFICATION.
Environment ChangeEnvironment(const Environment& base, const std::vector<std::string>& changes);

}  // namespace gpurig
