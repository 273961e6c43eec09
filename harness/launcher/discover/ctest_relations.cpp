#include "launcher/discover/ctest_relations.h"

#include <map>
#include <set>
#include <string>

namespace gpurig {
namespace {

using Index = std::multimap<std::string, CtestEntry*>;

std::vector<CtestEntry*> LookUp(const Index& index, const std::vector<std::string>& keys) {
  std::vector<CtestEntry*> found;
  for (const std::string& key : keys) {
    const auto [first, last] = index.equal_range(key);
    for (auto one = first; one != last; ++one) found.push_back(one->second);
  }
  return found;
}

void ComeAfter(const std::vector<CtestEntry*>& earlier, std::vector<const CtestEntry*>& list) {
  for (CtestEntry* entry : earlier) {
    entry->has_dependents = true;
    list.push_back(entry);
  }
}

}  // namespace

void RelateEntries(const std::vector<ConfiguredEntry>& listed,
                   const std::vector<CtestEntry*>& entries) {
  Index by_name;
  Index setups;
  Index cleanups;
  Index users;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    by_name.emplace(entries[i]->name, entries[i]);
    for (const std::string& fixture : listed[i].fixtures_setup) setups.emplace(fixture, entries[i]);
    for (const std::string& fixture : listed[i].fixtures_cleanup)
      cleanups.emplace(fixture, entries[i]);
    for (const std::string& fixture : listed[i].fixtures_required)
      users.emplace(fixture, entries[i]);
  }
  for (std::size_t i = 0; i < entries.size(); ++i) {
    CtestEntry& entry = *entries[i];
    ComeAfter(LookUp(setups, listed[i].fixtures_required), entry.setups);
    ComeAfter(LookUp(users, listed[i].fixtures_cleanup), entry.users);
    for (const CtestEntry* cleanup : LookUp(cleanups, listed[i].fixtures_required))
      entry.cleanups.push_back(cleanup);
    // CTest adds a fixture's users to the DEPENDS of its clean-up. They are kept apart here, since
    // a shard takes dependencies along, and must not take all the users.
    const std::set<const CtestEntry*> own_users(entry.users.begin(), entry.users.end());
    std::vector<CtestEntry*> depends = LookUp(by_name, listed[i].depends);
    std::erase_if(depends, [&](const CtestEntry* other) {
      return other == &entry || own_users.contains(other);
    });
    ComeAfter(depends, entry.depends);
  }
}

}  // namespace gpurig
