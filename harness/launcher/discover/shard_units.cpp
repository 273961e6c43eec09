#include "launcher/discover/shard_units.h"

#include <fmt/core.h>

namespace gpurig {

void ShardUnits::Add(const Binary& binary, const Test& test) {
  parent_.push_back(parent_.size());
  if (test.disabled) return;
  const TestSettings& settings = binary.settings[test.settings];
  if (settings.serial != 0) Tie(binary.SerialGroupOf(settings));
  const CtestEntry* entry = test.entry;
  if (!shards_share_files_ || entry == nullptr) return;
  const auto tie_to = [&](const CtestEntry* other) { Tie(fmt::format("entry {}", other->number)); };
  if (entry->has_dependents || entry->has_prerequisites()) tie_to(entry);
  for (const auto* others : {&entry->depends, &entry->setups, &entry->cleanups}) {
    for (const CtestEntry* other : *others) tie_to(other);
  }
  for (const std::string& lock : settings.terms->locks) Tie("lock " + lock);
}

std::size_t ShardUnits::UnitOf(std::size_t test) {
  while (parent_[test] != test) test = parent_[test] = parent_[parent_[test]];
  return test;
}

void ShardUnits::Tie(const std::string& tie) {
  const std::size_t latest = parent_.size() - 1;
  const std::size_t unit = UnitOf(first_with_.try_emplace(tie, latest).first->second);
  parent_[UnitOf(latest)] = unit;
}

}  // namespace gpurig
