#include "launcher/discover/invocation.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "launcher/config/gtest_flags.h"
#include "launcher/config/values.h"
#include "launcher/model/error.h"
#include "launcher/process/run_command.h"

namespace gpurig {
namespace {

namespace fs = std::filesystem;

std::string RealPath(const fs::path& path) {
  std::error_code ignored;
  return fs::canonical(path, ignored);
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

// These speak of the entry's one process as a whole. A fail pattern may span tests, or match what a
// tool adds or what GoogleTest says of the whole selection.
bool JudgesWholeProcess(const EntryTerms& terms, bool is_one_plain_test) {
  return terms.will_fail || !terms.pass_patterns.empty() || !terms.timeout_patterns.empty() ||
         (!terms.fail_patterns.empty() && !is_one_plain_test);
}

// Another entry may read the report.
bool AsksForWhatNoWorkerDoes(const GtestRequest& request, const CtestEntry& entry) {
  return request.repeat.value_or(1) > 1 || request.shuffle.value_or(false) ||
         request.names_a_shard() || (request.writes_report && entry.has_dependents);
}

class InvocationGrouper {
 public:
  InvocationGrouper(const Program& program, const Environment& inherited)
      : program_(program), inherited_(inherited) {}

  void Add(const KnownEntry& known) {
    const CtestEntry& entry = *known.entry;
    const EntryCommand& written = known.command;
    if (changes_ != written.environment) {
      changes_ = written.environment;
      environment_ = ChangeEnvironment(inherited_, written.environment);
      from_variables_ = TakeGtestVariables(environment_);
    }
    std::vector<std::string> argv = written.arguments;
    const bool runs_no_test =
        std::erase(argv, "--help") + std::erase(argv, "--gtest_list_tests") > 0;
    argv.insert(argv.begin(), program_.path);
    const GtestRequest request = TakeFlags(argv, known);
    const std::string filter =
        runs_no_test ? "-*" : request.filter.value_or(from_variables_.filter.value_or("*"));
    const bool is_wildcard =
        filter.find_first_of("*?:") != std::string::npos || filter.starts_with('-');
    Registration registration{
        .known = &known,
        .also_disabled =
            request.also_disabled.value_or(from_variables_.also_disabled.value_or(false)),
        .has_filter = request.filter.has_value(),
        .is_wildcard = is_wildcard,
        .writes_report = request.writes_report,
        .as_written = !written.takes_arguments ||
                      JudgesWholeProcess(*entry.terms, !is_wildcard && written.tool.empty()) ||
                      AsksForWhatNoWorkerDoes(request, entry) ||
                      AsksForWhatNoWorkerDoes(from_variables_, entry)};

    // A tool may do anything with an entry's arguments, so it gets none but the entry's own.
    const std::vector<std::string> tool =
        registration.as_written ? std::vector<std::string>() : written.tool;
    Invocation& home =
        FindHome(tool, {std::move(argv), {}, written.directory}, filter, registration);
    // gtest_discover_tests puts in each test's name as it is, even one that a filter cannot spell.
    if (filter.find('*') == std::string::npos)
      home.by_name.emplace(filter, home.registrations.size());
    if (registration.is_wildcard)
      home.by_filter.emplace_back(ParsedFilter(filter), home.registrations.size());
    home.registrations.push_back(std::move(registration));
  }

  std::vector<Invocation> Take() {
    if (invocations_.empty()) {
      invocations_.push_back(
          {program_, {}, {{program_.path}, inherited_}, {{.is_wildcard = true}}});
      invocations_[0].by_filter.emplace_back(ParsedFilter("*"), 0);
    }
    return std::move(invocations_);
  }

 private:
  static GtestRequest TakeFlags(std::vector<std::string>& argv, const KnownEntry& known) {
    try {
      return TakeGtestFlags(argv, known.command.directory);
    } catch (const BadValue& error) {
      throw UsageError(
          fmt::format("CTest's test {} has the argument {}", known.entry->name, error.what()));
    }
  }

  // An entry for one test can join an invocation whose environment it only adds to.
  Invocation& FindHome(const std::vector<std::string>& tool, Command wanted,
                       const std::string& filter, Registration& registration) {
    std::vector<const Registration*> others;
    for (Invocation& invocation : invocations_) {
      const Command& command = invocation.command;
      if (invocation.tool != tool || command.argv != wanted.argv ||
          command.directory != wanted.directory)
        continue;
      if (command.environment == environment_) return invocation;
      if (registration.is_wildcard) continue;
      const std::optional<Environment> additions = Additions(command.environment, environment_);
      invocation.Find(filter, others);
      if (!additions || !others.empty()) continue;
      registration.environment = *additions;
      return invocation;
    }
    wanted.environment = environment_;
    return invocations_.emplace_back(Invocation{program_, tool, std::move(wanted)});
  }

  const Program& program_;
  const Environment& inherited_;
  std::vector<Invocation> invocations_;
  // Of the last entry; thousands in a row have the same.
  std::optional<std::vector<std::string>> changes_;
  Environment environment_;
  GtestRequest from_variables_;
};

}  // namespace

void Invocation::Find(std::string_view test, std::vector<const Registration*>& found) const {
  found.clear();
  const auto [first, last] = by_name.equal_range(test);
  for (auto named = first; named != last; ++named) found.push_back(&registrations[named->second]);
  for (const auto& [filter, index] : by_filter) {
    if (filter.Matches(test)) found.push_back(&registrations[index]);
  }
  std::ranges::sort(found);
  found.erase(std::unique(found.begin(), found.end()), found.end());
}

std::string ShownPath(const std::string& path, const std::string& user_folder) {
  const fs::path real =
      fs::path(RealPath(fs::path(path).parent_path())) / fs::path(path).filename();
  for (const std::string& folder : {user_folder, std::string(".")}) {
    const fs::path inside = real.lexically_relative(RealPath(folder));
    if (!inside.empty() && *inside.begin() != "..") return TidyPath(folder / inside);
  }
  return path;
}

std::vector<Invocation> PlanInvocations(std::vector<Program> programs,
                                        const std::vector<KnownEntry>& entries) {
  std::map<std::string, std::vector<const KnownEntry*>> entries_of;  // By real path.
  for (const Program& program : programs) entries_of[RealPath(program.path)];
  std::map<std::string, std::string> real_paths;
  std::set<std::string> named;
  for (const KnownEntry& known : entries) {
    named.insert(known.command.files.begin(), known.command.files.end());
    if (!known.command.is_googletest) continue;
    const std::string& path = known.command.program;
    const auto [real, is_new_path] = real_paths.try_emplace(path);
    if (is_new_path) real->second = RealPath(path);
    const auto [own, is_outside] = entries_of.try_emplace(real->second);
    const std::string& folder = known.entry->source->user_folder;
    if (is_outside) programs.push_back({ShownPath(path, folder), path, folder});
    own->second.push_back(&known);
  }

  Environment inherited = CurrentEnvironment();
  TakeGtestVariables(inherited);
  std::vector<Invocation> invocations;
  for (const Program& program : programs) {
    const std::string real_path = RealPath(program.path);
    const std::vector<const KnownEntry*>& own = entries_of[real_path];
    const bool named_by_user = program.folder.empty();
    // It is one of several that a script is given.
    if (!named_by_user && own.empty() && named.contains(real_path)) continue;
    InvocationGrouper grouper(program, inherited);
    for (const KnownEntry* known : own) {
      if (!named_by_user) grouper.Add(*known);
    }
    for (Invocation& invocation : grouper.Take()) invocations.push_back(std::move(invocation));
  }
  return invocations;
}

}  // namespace gpurig
