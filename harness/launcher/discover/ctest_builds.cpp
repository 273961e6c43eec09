#include "launcher/discover/ctest_builds.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>

#include "core/text.h"
#include "launcher/discover/ctest_configurations.h"
#include "launcher/discover/ctest_query.h"
#include "launcher/discover/ctest_relations.h"
#include "launcher/process/files.h"

namespace gpurig {
namespace {

namespace fs = std::filesystem;

bool Has(const fs::path& folder, const char* file) {
  std::error_code ignored;
  return fs::exists(folder / file, ignored);
}

// The highest folder of the same build that has CTest's file; empty when there is none. Only a
// CMake cache shows how far a build reaches.
std::string FindRoot(const fs::path& folder) {
  fs::path nearest;
  fs::path highest;
  for (fs::path above = folder; above.has_relative_path(); above = above.parent_path()) {
    // CTest's files are programs, and anybody can leave one in /tmp.
    std::error_code ignored;
    const bool shared =
        (fs::status(above, ignored).permissions() & fs::perms::sticky_bit) != fs::perms::none;
    if (shared && above != folder) break;
    if (Has(above, "CTestTestfile.cmake")) highest = above;
    if (nearest.empty()) nearest = highest;
    if (Has(above, "CMakeCache.txt")) return highest;
  }
  return nearest;
}

// The limit that include(CTest) gives to entries without a TIMEOUT; 0 when there is none.
double DefaultTimeout(const std::string& root) {
  std::ifstream file(root + "/DartConfiguration.tcl");
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("TimeOut:")) return std::strtod(line.c_str() + sizeof "TimeOut", nullptr);
  }
  return 0;
}

// Reads one build, for all the user's folders that lie in it.
class BuildReader {
 public:
  BuildReader(std::string root, std::vector<CtestFolder> folders, double timeout_seconds,
              Catalog& catalog)
      : root_(std::move(root)),
        folders_(std::move(folders)),
        timeout_seconds_(timeout_seconds),
        catalog_(catalog) {}

  void Read(CtestEntries& stored, std::vector<KnownEntry>& known) {
    std::vector<ConfiguredEntry> listed = Ask(root_);
    AddSubfolders(listed);
    std::vector<const CtestFolder*> wanted_by;
    std::vector<EntryCommand> commands;
    std::vector<CtestEntry*> entries;
    const double default_timeout = DefaultTimeout(root_);
    for (ConfiguredEntry& one : listed) {
      commands.push_back(reader_.Read(one.entry));
      wanted_by.push_back(FindFolderThatWants(one, commands.back()));
      if (one.terms.timeout_seconds == 0 && default_timeout < timeout_seconds_)
        one.terms.timeout_seconds = default_timeout;
      if (wanted_by.back() != nullptr && !one.entry.disabled) NoteUnhonoured(one);
      entries.push_back(
          &Store(one, wanted_by.back() != nullptr ? *wanted_by.back() : folders_.front(), stored));
    }
    RelateEntries(listed, entries);
    for (std::size_t i = 0; i < entries.size(); ++i) {
      const bool is_fixture =
          !listed[i].fixtures_setup.empty() || !listed[i].fixtures_cleanup.empty();
      if (wanted_by[i] != nullptr || is_fixture)
        known.push_back({entries[i], std::move(commands[i]), wanted_by[i] != nullptr});
    }
    Warn(listed.size() -
         std::ranges::count_if(wanted_by, [](auto* folder) { return folder != nullptr; }));
  }

 private:
  const CtestFolder* FindFolder(bool (*matches)(const CtestFolder&)) const {
    const auto found = std::ranges::find_if(folders_, matches);
    return found == folders_.end() ? nullptr : &*found;
  }

  // The configuration that `folder` holds the programs of, if it is such a folder.
  std::string ConfigurationOf(const CtestFolder& folder) const {
    const fs::path path = folder.path;
    const bool is_one = std::ranges::count(configurations_, path.filename().string()) > 0 &&
                        !Has(path, "CTestTestfile.cmake");
    return is_one ? path.filename().string() : "";
  }

  std::vector<ConfiguredEntry> Ask(const std::string& folder) {
    std::set<std::string> named;
    for (const CtestFolder& one : folders_) named.insert(ConfigurationOf(one));
    std::vector<std::vector<ConfiguredEntry>> answers;
    for (const std::string& configuration : configurations_) {
      if (!named.contains("") && !named.contains(configuration)) continue;
      CtestAnswer answer = AskCtest(folder, configuration, timeout_seconds_);
      if (!answer.error.empty()) {
        ReportFailure(answer.error);
        return {};
      }
      answers.emplace_back();
      for (ListedEntry& entry : answer.entries)
        answers.back().push_back({std::move(entry), configuration});
    }
    return JoinConfigurations(std::move(answers), root_, unbuilt_);
  }

  // A folder that only holds programs, such as build/bin, does not need CTest to be at hand.
  void ReportFailure(const std::string& cause) {
    const CtestFolder* own = FindFolder([](const CtestFolder& folder) {
      return !folder.nested && Has(folder.path, "CTestTestfile.cmake");
    });
    const std::string& name = (own != nullptr ? *own : folders_.front()).shown;
    const std::string text = fmt::format(
        "{}: CTest's entries are left out, and its GoogleTest programs run without CTest's "
        "arguments, environment and working folder: {}",
        name, Trim(cause));
    if (own != nullptr) {
      catalog_.errors.push_back({name, text});
    } else {
      catalog_.warnings.push_back(text);
    }
  }

  // A subfolder stands for what CTest would run there. The root need not lead to it.
  void AddSubfolders(std::vector<ConfiguredEntry>& listed) {
    for (const CtestFolder& folder : folders_) {
      const fs::path path = ConfigurationOf(folder).empty() ? fs::path(folder.path)
                                                            : fs::path(folder.path).parent_path();
      if (path == root_ || !Has(path, "CTestTestfile.cmake")) continue;
      std::set<std::string> known;
      for (const ConfiguredEntry& one : listed) known.insert(one.entry.name);
      for (ConfiguredEntry& one : Ask(path)) {
        names_in_[&folder].insert(one.entry.name);
        if (!known.contains(one.entry.name)) listed.push_back(std::move(one));
      }
    }
  }

  const CtestFolder* FindFolderThatWants(const ConfiguredEntry& one, const EntryCommand& command) {
    for (const CtestFolder& folder : folders_) {
      const std::string configuration = ConfigurationOf(folder);
      if (folder.nested && !command.is_googletest) continue;
      if (!configuration.empty() && configuration != one.configuration) continue;
      const bool stands_for_root =
          folder.path == root_ ||
          (!configuration.empty() && fs::path(folder.path).parent_path() == root_);
      const auto is_inside = [&](const std::string& file) {
        return file.starts_with(folder.path + "/");
      };
      if (stands_for_root || names_in_[&folder].contains(one.entry.name) ||
          std::ranges::any_of(command.files, is_inside)) {
        return &folder;
      }
    }
    return nullptr;
  }

  CtestEntry& Store(ConfiguredEntry& one, const CtestFolder& folder, CtestEntries& stored) {
    const CtestSource*& source = sources_[{folder.user_folder, one.configuration}];
    if (source == nullptr)
      source =
          &stored.sources.emplace_back(CtestSource{root_, folder.user_folder, one.configuration});
    CtestEntry& entry = stored.all.emplace_back(std::move(one.entry));
    entry.source = source;
    entry.number = stored.all.size();
    entry.terms = &*stored.terms.insert(one.terms).first;
    return entry;
  }

  void NoteUnhonoured(ConfiguredEntry& one) {
    for (const std::vector<Resource>& group : one.terms.resource_groups) {
      for (const Resource& resource : group) {
        if (resource.is_gpu()) continue;
        // Nobody has said how many there are, so there is taken to be one.
        one.terms.locks.push_back("resource " + resource.type);
        one.unhonoured.push_back(
            fmt::format("RESOURCE_GROUPS of the type '{}', beyond taking turns", resource.type));
      }
    }
    for (const std::string& property : one.unhonoured) unhonoured_[property].insert(one.entry.name);
  }

  void Warn(std::size_t left_out) {
    std::vector<std::string>& warnings = catalog_.warnings;
    for (const auto& [property, names] : unhonoured_) {
      warnings.push_back(
          fmt::format("gpurig does not honour CTest's {}, which {} has{}", property, *names.begin(),
                      names.size() == 1 ? "" : fmt::format(" (and {} more)", names.size() - 1)));
    }
    const CtestFolder& folder = folders_.front();
    if (!unbuilt_.empty()) {
      warnings.push_back(
          fmt::format("these configurations of {} have no program built, and are left out: {}",
                      folder.shown, Join({unbuilt_.begin(), unbuilt_.end()}, ", ")));
    }
    const std::string custom = ReadExcerpt(root_ + "/CTestCustom.cmake", kMaxEmbeddedText);
    for (const char* name : {"CTEST_CUSTOM_PRE_TEST", "CTEST_CUSTOM_POST_TEST"}) {
      if (custom.find(name) == std::string::npos) continue;
      warnings.push_back(fmt::format(
          "gpurig does not run the {} commands of {}; make them a fixture", name, folder.shown));
    }
    if (folder.nested && left_out > 0) {
      warnings.push_back(
          fmt::format("{} is a build of its own, of which only the GoogleTest programs run; give "
                      "it as a PATH to run {}",
                      folder.shown, Counted(left_out, "more test")));
    }
  }

  static std::vector<std::string> ConfigurationsOf(const std::string& root) {
    const std::string list = CacheValue(root, "CMAKE_CONFIGURATION_TYPES");
    const std::vector<std::string_view> names = Split(list, ';');
    return {names.begin(), names.end()};
  }

  std::string root_;
  std::vector<CtestFolder> folders_;
  double timeout_seconds_;
  Catalog& catalog_;
  std::vector<std::string> configurations_ = ConfigurationsOf(root_);  // Just "" if it has one.
  std::set<std::string> unbuilt_;                                      // Of those.
  EntryCommandReader reader_;
  std::map<const CtestFolder*, std::set<std::string>> names_in_;
  std::map<std::pair<std::string, std::string>, const CtestSource*> sources_;
  std::map<std::string, std::set<std::string>> unhonoured_;  // The entries of each property.
};

}  // namespace

std::vector<KnownEntry> ReadCtestBuilds(const std::vector<CtestFolder>& folders,
                                        double timeout_seconds, Catalog& catalog) {
  std::map<std::string, std::vector<CtestFolder>> by_root;
  for (const CtestFolder& folder : folders) {
    if (const std::string root = FindRoot(folder.path); !root.empty())
      by_root[root].push_back(folder);
  }
  const auto stored = std::make_shared<CtestEntries>();
  catalog.entries = stored;
  std::vector<KnownEntry> known;
  for (auto& [root, inside] : by_root) {
    BuildReader(root, std::move(inside), timeout_seconds, catalog).Read(*stored, known);
  }
  return known;
}

}  // namespace gpurig
