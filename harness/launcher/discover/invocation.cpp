#include "launcher/discover/invocation.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "launcher/config/gtest_flags.h"
#include "launcher/config/values.h"
#include "launcher/discover/ctest_entries.h"
#include "launcher/model/error.h"
#include "launcher/process/run_command.h"

namespace gpurig {
namespace {

using EntriesByProgram = std::map<std::string, std::vector<CtestEntry>>;

std::string RealPath(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::canonical(path, ignored);
}

// Whether a test binary later in the command is run by it, and not just named to it.
bool StartsLaterWord(const std::vector<std::string>& argv) {
  static const ParsedFilter kLaunchers(
      "timeout:nice:taskset:numactl:stdbuf:valgrind:compute?sanitizer:mpirun:mpiexec:srun");
  const auto is_gtest_flag = [](const std::string& word) { return word.starts_with("--gtest_"); };
  return kLaunchers.Matches(std::filesystem::path(argv[0]).filename().string()) ||
         std::any_of(argv.begin(), argv.end(), is_gtest_flag);
}

// Fills `entries`, which has a key for each program of interest.
void ReadEntries(const std::string& folder, double timeout_seconds, EntriesByProgram& entries) {
  std::map<std::string, std::string> real_paths;
  for (CtestEntry& entry : ReadCtestEntries(folder, timeout_seconds)) {
    if (const std::size_t end = entry.name.find("_NOT_BUILT"); end != std::string::npos) {
      Warn(fmt::format("{} has not been built", entry.name.substr(0, end)));
    }
    for (std::size_t i = 0; i < entry.argv.size(); ++i) {
      if (i == 1 && !StartsLaterWord(entry.argv)) break;
      const auto [known, is_new] =
          real_paths.try_emplace(std::filesystem::path(entry.directory) / entry.argv[i]);
      if (is_new) known->second = RealPath(known->first);
      const auto program = entries.find(known->second);
      if (program == entries.end()) continue;
      entry.argv.erase(entry.argv.begin(), entry.argv.begin() + i);
      program->second.push_back(std::move(entry));
      break;
    }
  }
}

// The variables that `entry` sets differently; nothing if it lacks one that `base` has.
std::optional<Environment> Additions(const Environment& base, const Environment& entry) {
  const auto is_kept = [&](const auto& variable) { return entry.contains(variable.first); };
  if (!std::all_of(base.begin(), base.end(), is_kept)) return std::nullopt;
  Environment additions;
  std::set_difference(entry.begin(), entry.end(), base.begin(), base.end(),
                      std::inserter(additions, additions.end()));
  return additions;
}

class InvocationGrouper {
 public:
  InvocationGrouper(const Program& program, const Environment& inherited)
      : program_(program), inherited_(inherited) {}

  void Add(const CtestEntry& entry) {
    if (changes_ != entry.environment) {
      changes_ = entry.environment;
      environment_ = ChangeEnvironment(inherited_, entry.environment);
      from_variables_ = TakeGtestVariables(environment_);
    }
    std::vector<std::string> argv = entry.argv;
    argv[0] = program_.path;
    const GtestRequest request = TakeFlags(argv, entry);
    const std::string filter = request.filter.value_or(from_variables_.filter.value_or("*"));
    // gtest_discover_tests puts in each test's name as it is, even one that a filter cannot spell.
    const bool may_be_name = filter.find('*') == std::string::npos;
    const bool is_pattern =
        filter.find_first_of("*?:") != std::string::npos || filter.starts_with('-');
    Registration registration{.disabled = entry.disabled,
                              .also_disabled = request.also_disabled.value_or(false),
                              .has_filter = request.filter.has_value()};

    Invocation* home = nullptr;
    for (Invocation& invocation : invocations_) {
      const Command& command = invocation.command;
      if (command.argv != argv || command.directory != entry.directory) continue;
      if (command.environment != environment_) {
        const std::optional<Environment> additions = Additions(command.environment, environment_);
        if (is_pattern || !additions || invocation.Find(filter) != nullptr) continue;
        registration.environment = *additions;
      }
      home = &invocation;
      break;
    }
    if (home == nullptr) {
      invocations_.push_back(
          {NextName(entry), {argv, environment_, entry.directory}, program_.folder});
      home = &invocations_.back();
    }
    if (may_be_name) {
      const auto [named, is_new] = home->by_name.emplace(filter, registration);
      if (!is_new && named->second.disabled) named->second = registration;
    }
    if (is_pattern) home->by_filter.emplace_back(ParsedFilter(filter), registration);
  }

  std::vector<Invocation> Take() {
    if (invocations_.empty()) {
      invocations_.push_back({program_.name, {{program_.path}, inherited_}});
      invocations_[0].by_filter.emplace_back(ParsedFilter("*"), Registration{});
    }
    return std::move(invocations_);
  }

 private:
  static GtestRequest TakeFlags(std::vector<std::string>& argv, const CtestEntry& entry) {
    try {
      return TakeGtestFlags(argv, entry.directory);
    } catch (const BadValue& error) {
      throw UsageError(
          fmt::format("CTest's test {} has the argument {}", entry.name, error.what()));
    }
  }

  std::string NextName(const CtestEntry& entry) {
    if (invocations_.empty()) return program_.name;
    std::string label = entry.name;
    std::replace(label.begin(), label.end(), '/',
                 '_');  // What follows the last '/' names a binary.
    while (!labels_.insert(label).second) label += '+';
    return fmt::format("{} ({})", program_.name, label);
  }

  const Program& program_;
  const Environment& inherited_;
  std::vector<Invocation> invocations_;
  std::set<std::string> labels_;
  // Of the last entry; thousands in a row have the same.
  std::optional<std::vector<std::string>> changes_;
  Environment environment_;
  GtestRequest from_variables_;
};

}  // namespace

const Registration* Invocation::Find(std::string_view test) const {
  const auto named = by_name.find(test);
  const Registration* found = named == by_name.end() ? nullptr : &named->second;
  for (const auto& [filter, registration] : by_filter) {
    if ((found == nullptr || found->disabled) && filter.Matches(test)) found = &registration;
  }
  return found;
}

std::vector<Invocation> PlanInvocations(const std::vector<Program>& programs,
                                        double timeout_seconds) {
  Environment inherited = CurrentEnvironment();
  TakeGtestVariables(inherited);
  std::map<std::string, EntriesByProgram> by_folder;
  for (const Program& program : programs) by_folder[program.folder][RealPath(program.path)];
  for (auto& [folder, entries] : by_folder) {
    if (!folder.empty()) ReadEntries(folder, timeout_seconds, entries);
  }
  std::vector<Invocation> invocations;
  for (const Program& program : programs) {
    InvocationGrouper grouper(program, inherited);
    for (const CtestEntry& entry : by_folder[program.folder][RealPath(program.path)]) {
      grouper.Add(entry);
    }
    for (Invocation& invocation : grouper.Take()) invocations.push_back(std::move(invocation));
  }
  return invocations;
}

}  // namespace gpurig
