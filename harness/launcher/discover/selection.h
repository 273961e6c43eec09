// Which tests the user's options choose, and what those bring along.
#pragma once

#include <set>
#include <string_view>
#include <vector>

#include "core/filter.h"
#include "launcher/model/catalog.h"
#include "launcher/model/cmake_regex.h"
#include "launcher/model/options.h"

namespace gpurig {

class Selector {
 public:
  explicit Selector(const Selection& selection);

  // `opt_in` says that its program's own default filter leaves the test out.
  bool SelectsName(std::string_view name, bool opt_in = false) const;
  bool SelectsTier(Tier tier) const;
  bool SelectsLabels(const CtestEntry* entry) const;

 private:
  const Selection& selection_;
  ParsedFilter filter_;
  std::set<std::string_view> names_;
  std::vector<CmakeRegex> labels_;
  std::vector<CmakeRegex> excluded_labels_;
};

using EntrySet = std::set<const CtestEntry*>;

// Those with a test that is selected and not disabled.
EntrySet SelectedEntries(const Catalog& catalog);

// The set-ups and clean-ups of the fixtures that `entries` require, those of theirs, and so on.
// Dependencies count too if they are among `dependencies`.
EntrySet CompanionsOf(const EntrySet& entries, const EntrySet& dependencies = {});

// Selects the fixtures of the selected tests, whatever the options say, as CTest does.
void SelectFixtures(Catalog& catalog);

}  // namespace gpurig
