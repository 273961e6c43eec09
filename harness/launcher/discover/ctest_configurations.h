// Builds with several configurations, of which usually only some have been built.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "launcher/discover/ctest_query.h"

namespace gpurig {

struct ConfiguredEntry : ListedEntry {
  std::string configuration;
};

// Takes the entries of each configuration, and gives those of the ones that have been built, or of
// the first if none has. An entry that is the same in several comes once.
// `root` is the build folder. The other configurations are added to `left_out`.
std::vector<ConfiguredEntry> JoinConfigurations(std::vector<std::vector<ConfiguredEntry>> all,
                                                const std::string& root,
                                                std::set<std::string>& left_out);

}  // namespace gpurig
