#include "launcher/discover/ctest_configurations.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "core/text.h"
#include "launcher/discover/entry_command.h"

namespace gpurig {
namespace {

using Entries = std::vector<ConfiguredEntry>;

// Tells which configurations have been built. CTest leaves out the command of an entry whose
// program is missing, but knows nothing of a program that an entry only names in its arguments.
class BuildEvidence {
 public:
  BuildEvidence(const std::vector<Entries>& all, std::string root) : root_(std::move(root)) {
    for (const Entries& entries : all) {
      for (const ConfiguredEntry& one : entries) {
        by_name_[one.entry.name].insert(one.configuration);
        if (!one.entry.argv.empty()) by_program_[one.entry.argv.front()].insert(one.configuration);
      }
    }
  }

  bool ShowsBuilt(const ConfiguredEntry& one) const {
    return !one.entry.argv.empty() && (RunsItsOwnProgram(one) || NamesItsOwnFile(one));
  }

 private:
  // A tool of the system's, in an entry that only one configuration has, is no such program.
  bool RunsItsOwnProgram(const ConfiguredEntry& one) const {
    const std::string& program = one.entry.argv.front();
    return by_program_.at(program).size() == 1 &&
           (program.starts_with(root_ + "/") || by_name_.at(one.entry.name).size() > 1);
  }

  static bool NamesItsOwnFile(const ConfiguredEntry& one) {
    const auto is_own_file = [&](const std::string& path) {
      std::error_code ignored;
      return path.find("/" + one.configuration + "/") != std::string::npos &&
             std::filesystem::is_regular_file(path.substr(path.find('/')), ignored);
    };
    const auto has_own_file = [&](const std::string& word) {
      return std::ranges::any_of(PossiblePaths(word), is_own_file);
    };
    return std::ranges::any_of(one.entry.argv, has_own_file) ||
           std::ranges::any_of(one.entry.environment, has_own_file);
  }

  std::string root_;
  // The configurations that have each.
  std::map<std::string, std::set<std::string>> by_name_;
  std::map<std::string, std::set<std::string>> by_program_;
};

}  // namespace

Entries JoinConfigurations(std::vector<Entries> all, const std::string& root,
                           std::set<std::string>& left_out) {
  if (all.size() == 1) return std::move(all.front());
  const BuildEvidence evidence(all, root);
  const auto is_built = [&](const Entries& entries) {
    return std::ranges::any_of(
        entries, [&](const ConfiguredEntry& one) { return evidence.ShowsBuilt(one); });
  };
  const bool any_built = std::ranges::any_of(all, is_built);
  std::vector<Entries> built;
  for (Entries& entries : all) {
    if (any_built ? is_built(entries) : built.empty()) {
      built.push_back(std::move(entries));
    } else if (!entries.empty()) {
      left_out.insert(entries.front().configuration);
    }
  }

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
