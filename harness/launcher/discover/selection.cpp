#include "launcher/discover/selection.h"

#include <algorithm>

namespace gpurig {
namespace {

bool EachMatchesALabel(const std::vector<CmakeRegex>& patterns, const CtestEntry* entry) {
  return std::ranges::all_of(patterns, [&](const CmakeRegex& pattern) {
    const auto matches = [&](const std::string& label) { return pattern.FoundIn(label); };
    return entry != nullptr && std::ranges::any_of(entry->labels, matches);
  });
}

}  // namespace

Selector::Selector(const Selection& selection)
    : selection_(selection),
      filter_(selection.filter),
      names_(selection.tests.begin(), selection.tests.end()),
      labels_(selection.labels.begin(), selection.labels.end()),
      excluded_labels_(selection.excluded_labels.begin(), selection.excluded_labels.end()) {}

bool Selector::SelectsName(std::string_view name, bool opt_in) const {
  if (!names_.empty() && !names_.contains(name)) return false;
  if (selection_.filter.empty()) return !opt_in || !names_.empty() || selection_.failed;
  return filter_.Matches(name);
}

bool Selector::SelectsTier(Tier tier) const {
  return selection_.tiers.empty() || std::ranges::count(selection_.tiers, tier) > 0;
}

bool Selector::SelectsLabels(const CtestEntry* entry) const {
  return EachMatchesALabel(labels_, entry) &&
         (excluded_labels_.empty() || !EachMatchesALabel(excluded_labels_, entry));
}

EntrySet SelectedEntries(const Catalog& catalog) {
  EntrySet entries;
  for (const Binary& binary : catalog.binaries) {
    for (const Test& test : binary.tests) {
      if (test.entry != nullptr && test.selected && !test.disabled) entries.insert(test.entry);
    }
  }
  return entries;
}

EntrySet CompanionsOf(const EntrySet& entries, const EntrySet& dependencies) {
  EntrySet companions;
  std::vector<const CtestEntry*> open(entries.begin(), entries.end());
  const auto add = [&](const CtestEntry* entry) {
    if (companions.insert(entry).second && !entry->disabled) open.push_back(entry);
  };
  while (!open.empty()) {
    const CtestEntry& entry = *open.back();
    open.pop_back();
    std::ranges::for_each(entry.setups, add);
    std::ranges::for_each(entry.cleanups, add);
    for (const CtestEntry* dependency : entry.depends) {
      if (dependencies.contains(dependency)) add(dependency);
    }
  }
  return companions;
}

void SelectFixtures(Catalog& catalog) {
  const EntrySet fixtures = CompanionsOf(SelectedEntries(catalog));
  for (Binary& binary : catalog.binaries) {
    for (Test& test : binary.tests) test.selected |= !test.opt_in && fixtures.contains(test.entry);
  }
}

}  // namespace gpurig
