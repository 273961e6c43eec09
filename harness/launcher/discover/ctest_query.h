// Asks CTest for the entries of a build folder, without touching CTest's own files there.
#pragma once

#include <string>
#include <vector>

#include "launcher/model/ctest_entry.h"

namespace gpurig {

// An entry as CTest describes it, with names where CtestEntry has pointers.
struct ListedEntry {
  CtestEntry entry;
  EntryTerms terms;
  std::vector<std::string> depends;
  std::vector<std::string> fixtures_setup;
  std::vector<std::string> fixtures_cleanup;
  std::vector<std::string> fixtures_required;
  std::vector<std::string> unhonoured;  // Properties that could bear on its verdict.
};

struct CtestAnswer {
  std::vector<ListedEntry> entries;
  std::string error;  // Why there are none, if CTest could not say.
};

// `folder` is absolute, and has a CTestTestfile.cmake. In the answer for a build that was moved or
// copied, the paths lead to where it is now.
CtestAnswer AskCtest(const std::string& folder, const std::string& configuration,
                     double timeout_seconds);

// A variable of the CMake cache in `folder` or above it.
std::string CacheValue(const std::string& folder, const std::string& name);

}  // namespace gpurig
