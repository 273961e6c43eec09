// The ways in which a GoogleTest program is started: one, or one for each way that CTest has.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/filter.h"
#include "launcher/discover/ctest_builds.h"
#include "launcher/discover/search.h"
#include "launcher/model/command.h"

namespace gpurig {

// What a CTest entry says about the tests that it runs.
struct Registration {
  const KnownEntry* known = nullptr;  // Null for a program that CTest does not have.
  Environment environment;            // On top of the invocation's.
  bool also_disabled = false;
  bool has_filter = false;  // It then replaces any default filter of the program.
  bool is_wildcard = false;
  bool writes_report = false;  // By --gtest_output.
  // gpurig could not run its tests one by one and still reach CTest's verdict. The listing then
  // only tells what the entry needs.
  bool as_written = false;

  const CtestEntry* entry() const { return known == nullptr ? nullptr : known->entry; }
};

struct Invocation {
  Program program;
  std::vector<std::string> tool;
  Command command;  // Free of the GoogleTest flags and variables that gpurig owns.
  std::vector<Registration> registrations;                       // In CTest's order.
  std::multimap<std::string, std::size_t, std::less<>> by_name;  // Indices into those.
  std::vector<std::pair<ParsedFilter, std::size_t>> by_filter;

  // Sets `found` to the registrations that select this test, in order.
  void Find(std::string_view test, std::vector<const Registration*>& found) const;
};

// For the programs that were found, and for those that entries name. Entries that differ only in
// the tests that they select share an invocation. Throws UsageError.
std::vector<Invocation> PlanInvocations(std::vector<Program> programs,
                                        const std::vector<KnownEntry>& entries);

// A path as reports show it: from the user's folder, or from here, where it lies in one of them.
std::string ShownPath(const std::string& path, const std::string& user_folder);

}  // namespace gpurig
