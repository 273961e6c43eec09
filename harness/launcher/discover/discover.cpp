#include "launcher/discover/discover.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "core/filter.h"
#include "core/text.h"
#include "launcher/config/config.h"
#include "launcher/config/values.h"
#include "launcher/discover/classify.h"
#include "launcher/discover/history.h"
#include "launcher/discover/inspect.h"
#include "launcher/discover/invocation.h"
#include "launcher/discover/libraries.h"
#include "launcher/discover/listing.h"
#include "launcher/discover/search.h"
#include "launcher/discover/shard.h"
#include "launcher/model/error.h"
#include "launcher/process/files.h"

namespace gpurig {
namespace {

Binary DescribeBinary(const Invocation& invocation, const Config& config, const Options& options) {
  Binary binary{invocation.name, invocation.command, invocation.ctest_folder};
  Command& command = binary.command;
  command.argv.insert(command.argv.end(), options.binary_arguments.begin(),
                      options.binary_arguments.end());
  if (!config.working_directory.empty()) command.directory = config.working_directory;
  for (const auto& [name, value] : config.environment) command.environment[name] = value;
  for (const Rule& rule : config.rules) {
    // A rule for a whole binary holds while it lists its tests too.
    if (!rule.tests.empty() || !RuleCoversProgram(rule, command.argv[0])) continue;
    for (const auto& [name, value] : rule.environment) command.environment[name] = value;
  }
  binary.traits = InspectBinary(command.argv[0], command.environment);
  return binary;
}

void KeepBinary(const std::string& name, std::vector<Invocation>& invocations) {
  std::vector<std::string_view> names;
  names.reserve(invocations.size());
  for (const Invocation& invocation : invocations) names.emplace_back(invocation.name);
  if (!names.empty() && std::count(names.begin(), names.end(), name) == 0) {
    throw UsageError(
        fmt::format("--binary: the paths hold no '{}'; {}", name, SuggestSpelling(name, names)));
  }
  std::erase_if(invocations, [&](const Invocation& other) { return other.name != name; });
}

// A program linked with -lcuda cannot even start without a driver. The empty stand-in that comes
// with virtual devices lets it list its tests and run its CPU tests. Returns the variable for that.
Environment StandInForMissingDriver(const Binary& binary) {
  const Command& command = binary.command;
  const auto is_missing_driver = [](const SharedLibrary& library) {
    return library.name == "libcuda.so.1" && library.path.empty();
  };
  if (!binary.traits.uses_cuda ||
      std::ranges::none_of(LoadedLibraries(command.argv[0], command.environment),
                           is_missing_driver)) {
    return {};
  }
  const auto inherited = command.environment.find("LD_LIBRARY_PATH");
  std::string folders = inherited == command.environment.end() ? "" : inherited->second;
  if (!folders.empty()) folders += ':';
  folders += std::filesystem::path(LauncherPath()).parent_path().parent_path() / "lib/gpurig";
  return {{"LD_LIBRARY_PATH", folders}};
}

class Selector {
 public:
  explicit Selector(const Selection& selection)
      : selection_(selection),
        filter_(selection.filter),
        names_(selection.tests.begin(), selection.tests.end()) {}

  bool Selects(const ListedTest& test, Tier tier) const {
    const std::vector<Tier>& tiers = selection_.tiers;
    if (!tiers.empty() && std::find(tiers.begin(), tiers.end(), tier) == tiers.end()) return false;
    if (!names_.empty() && !names_.contains(test.name)) return false;
    if (selection_.filter.empty()) return !test.opt_in || !names_.empty() || selection_.failed;
    return filter_.Matches(test.name);
  }

 private:
  const Selection& selection_;
  ParsedFilter filter_;
  std::set<std::string_view> names_;
};

void AddTests(Listing& listing, const Invocation& invocation, const Config& config,
              const Selection& selection, Binary& binary) {
  const Selector selector(selection);
  Classifier classifier(config, listing.tags, binary);
  const Registration unregistered;
  binary.listing_seconds = listing.seconds;
  binary.tests.reserve(listing.tests.size());
  for (ListedTest& listed : listing.tests) {
    const Registration* found = invocation.Find(listed.name);
    const Registration& registration = found == nullptr ? unregistered : *found;
    listed.opt_in &= !registration.has_filter;
    Test& test = binary.tests.emplace_back();
    test.line = listed.line;
    test.settings = classifier.Classify(listed, registration.environment);
    test.disabled = !selection.also_disabled &&
                    (registration.disabled || (listed.disabled && !registration.also_disabled));
    test.selected =
        found != nullptr && selector.Selects(listed, binary.settings[test.settings].needs.tier());
    test.name = std::move(listed.name);
  }
}

// Entries that name tests one by one come from a listing, which may be stale or have mangled a
// name.
void WarnOfUnregistered(const Listing& listing, const std::vector<Invocation>& invocations,
                        std::size_t index) {
  const Invocation& first = invocations[index];
  const auto is_sibling = [&](const Invocation& other) {
    return other.command.argv[0] == first.command.argv[0];
  };
  if (!first.by_filter.empty() || (index > 0 && is_sibling(invocations[index - 1]))) return;
  const auto begin = invocations.begin() + index;
  const auto end = std::find_if_not(begin, invocations.end(), is_sibling);
  const auto is_left_out = [&](const ListedTest& test) {
    return std::none_of(begin, end, [&](const Invocation& way) { return way.Find(test.name); });
  };
  const auto count = std::count_if(listing.tests.begin(), listing.tests.end(), is_left_out);
  if (count == 0) return;
  Warn(fmt::format("CTest leaves out {} of {}; give the binary as a PATH to run them all",
                   Counted(count, "test"), first.name));
}

}  // namespace

Catalog Discover(const Options& options, const ListingHook& hook) {
  const Config config = LoadConfig(options.config_file);
  std::vector<Invocation> invocations =
      PlanInvocations(FindPrograms(options.paths), options.timeout_seconds);
  const std::string& only = options.selection.binary;
  if (!only.empty()) KeepBinary(only, invocations);
  std::vector<Binary> binaries;
  std::vector<Command> commands;
  std::vector<Environment> stand_ins;
  for (const Invocation& invocation : invocations) {
    binaries.push_back(DescribeBinary(invocation, config, options));
    commands.push_back(binaries.back().command);
    stand_ins.push_back(StandInForMissingDriver(binaries.back()));
    for (const auto& [name, value] : stand_ins.back()) commands.back().environment[name] = value;
    if (hook) hook(binaries.back().traits, commands.back());
  }

  Catalog catalog;
  const auto take = [&](std::size_t index, Listing listing) {
    Binary& binary = binaries[index];
    if (!listing.error.empty()) {
      catalog.errors.push_back({binary.name, binary.name + " " + listing.error, listing.output});
      return;
    }
    if (only.empty()) WarnOfUnregistered(listing, invocations, index);
    AddTests(listing, invocations[index], config, options.selection, binary);
    for (TestSettings& settings : binary.settings) {
      if (settings.hide_gpus)
        settings.environment.insert(stand_ins[index].begin(), stand_ins[index].end());
    }
    catalog.binaries.push_back(std::move(binary));
  };
  ListTests(commands, options.timeout_seconds, options.jobs > 0 ? options.jobs : CoreCount(), take);

  KeepShard(options.selection, catalog);
  for (Binary& binary : catalog.binaries) ApplyHistory(options.selection.failed, binary);
  return catalog;
}

}  // namespace gpurig
