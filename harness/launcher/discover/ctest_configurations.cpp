#include "launcher/discover/ctest_configurations.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "core/text.h"

namespace gpurig {
namespace {

using Entries = std::vector<ConfiguredEntry>;

// CTest leaves out the command of an entry whose program is missing. So a configuration has been
// built if it has a program that no other has, or if it names a file that is in its own folders.
bool IsBuilt(const Entries& entries, const std::set<std::string>& common_programs) {
  return std::ranges::any_of(entries, [&](const ConfiguredEntry& one) {
    const std::vector<std::string>& argv = one.entry.argv;
    const auto is_own_file = [&](const std::string& word) {
      std::error_code ignored;
      return word.find("/" + one.configuration + "/") != std::string::npos &&
             std::filesystem::is_regular_file(word.substr(word.find('/')), ignored);
    };
    return !argv.empty() &&
           (!common_programs.contains(argv.front()) || std::ranges::any_of(argv, is_own_file));
  });
}

std::set<std::string> CommonPrograms(const std::vector<Entries>& all) {
  std::map<std::string, std::set<const Entries*>> users;
  for (const Entries& entries : all) {
    for (const ConfiguredEntry& one : entries) {
      if (!one.entry.argv.empty()) users[one.entry.argv.front()].insert(&entries);
    }
  }
  std::set<std::string> common;
  for (const auto& [program, configurations] : users) {
    if (configurations.size() > 1) common.insert(program);
  }
  return common;
}

}  // namespace

Entries JoinConfigurations(std::vector<Entries> all) {
  if (all.size() == 1) return std::move(all.front());
  const std::set<std::string> common_programs = CommonPrograms(all);
  std::vector<Entries> built;
  for (Entries& entries : all) {
    if (IsBuilt(entries, common_programs)) built.push_back(std::move(entries));
  }
  if (built.empty() && !all.empty()) built.push_back(std::move(all.front()));

  Entries joined;
  std::set<std::pair<std::vector<std::string>, EntryTerms>> seen;
  for (Entries& entries : built) {
    const auto earlier = seen;
    for (ConfiguredEntry& one : entries) {
      const CtestEntry& entry = one.entry;
      std::pair identity(entry.argv, one.terms);
      identity.first.insert(identity.first.end(),
                            {entry.name, entry.directory, Join(entry.environment, "\n")});
      if (earlier.contains(identity)) continue;
      seen.insert(std::move(identity));
      joined.push_back(std::move(one));
    }
  }
  return joined;
}

}  // namespace gpurig
