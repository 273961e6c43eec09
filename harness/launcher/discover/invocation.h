// The ways in which a program is to be started: one, or one for each way that CTest has.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/filter.h"
#include "launcher/discover/search.h"
#include "launcher/model/command.h"

namespace gpurig {

// What a CTest entry says about the tests that it runs.
struct Registration {
  Environment environment;  // On top of the invocation's.
  bool disabled = false;
  bool also_disabled = false;
  bool has_filter = false;  // It then replaces any default filter of the program.
};

struct Invocation {
  std::string name;          // The program's, and after the first invocation " (CTEST NAME)" too.
  Command command;           // Free of the GoogleTest flags and variables that gpurig owns.
  std::string ctest_folder;  // See Binary.
  std::map<std::string, Registration, std::less<>> by_name;
  std::vector<std::pair<ParsedFilter, Registration>> by_filter;

  // Null for a test that CTest's arguments leave out.
  const Registration* Find(std::string_view test) const;
};

// Entries that differ only in the tests that they select share an invocation. Throws UsageError.
std::vector<Invocation> PlanInvocations(const std::vector<Program>& programs,
                                        double timeout_seconds);

}  // namespace gpurig
