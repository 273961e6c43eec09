#include "launcher/discover/command_binaries.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <set>

#include "launcher/config/gtest_flags.h"
#include "launcher/discover/classify.h"
#include "launcher/discover/inspect.h"
#include "launcher/process/run_command.h"

namespace gpurig {
namespace {

namespace fs = std::filesystem;

// gtest_discover_tests and Catch2 make such an entry in place of a missing program's tests.
constexpr std::string_view kNotBuiltMark = "_NOT_BUILT";

// The entries of one program.
class CommandBinary {
 public:
  CommandBinary(const KnownEntry& first, const std::string& program, const Config& config,
                const Options& options)
      : config_(config),
        options_(options),
        binary_(Describe(first, program)),
        classifier_(config, tags_, binary_) {}

  const Test& Add(const KnownEntry& known, const EntryCases& cases, const Selector& selector) {
    const CtestEntry& entry = *known.entry;
    ListedTest listed{.name = DistinctName(entry)};
    if (cases.needs.devices > 0) {
      listed.tag = static_cast<int>(tags_.size());
      // An entry that runs as written makes its own cases, from whichever GPUs it sees.
      listed.count = std::min(cases.count, DeviceCount::kMinimum);
      tags_.push_back(cases.needs);
    }
    Test test{.name = listed.name, .entry = &entry};
    test.settings = classifier_.Classify(listed, {&known, {}, false, entry.argv});
    test.disabled = entry.disabled && !options_.selection.also_disabled;
    test.takes_arguments = known.command.takes_arguments;
    test.selected = known.wanted && selector.SelectsLabels(&entry) &&
                    selector.SelectsTier(binary_.settings[test.settings].needs.tier()) &&
                    (selector.SelectsName(test.name) || cases.any_selected);
    return binary_.tests.emplace_back(std::move(test));
  }

  const std::string& name() const { return binary_.name; }

  Binary Take() {
    // They outrank the variables that each entry sets.
    const Environment variables = VariablesOfProgram(config_, binary_.command.argv[0]);
    for (TestSettings& settings : binary_.settings)
      settings.environment.insert(variables.begin(), variables.end());
    return std::move(binary_);
  }

 private:
  Binary Describe(const KnownEntry& first, const std::string& program) const {
    const std::string& folder = first.entry->source->user_folder;
    Binary binary{.name = ShownPath(program, folder),
                  .command = {{program}, CurrentEnvironment(), config_.working_directory},
                  .ctest_folder = folder,
                  .kind = first.command.is_googletest ? BinaryKind::kGoogleTestCommands
                                                      : BinaryKind::kCommands};
    TakeGtestVariables(binary.command.environment);
    // Another launcher finds its devices for itself.
    if (fs::path(program).filename() == "gpurig") return binary;
    binary.traits = InspectBinary(
        program, ChangeEnvironment(binary.command.environment, first.command.environment));
    binary.traits.may_start_cuda = !binary.traits.uses_cuda;
    return binary;
  }

  // Configurations and folders can each have an entry of one name.
  std::string DistinctName(const CtestEntry& entry) {
    std::string name = entry.name;
    const std::string& configuration = entry.source->configuration;
    if (names_.contains(name) && !configuration.empty()) name += " (" + configuration + ")";
    while (!names_.insert(name).second) name += '+';
    return name;
  }

  const Config& config_;
  const Options& options_;
  std::vector<Needs> tags_;
  Binary binary_;
  Classifier classifier_;
  std::set<std::string> names_;
};

// Nobody can tell which tests or tiers a missing program has, so a filter or a tier is no excuse.
// A label is, except where the entry only stands in for the tests that would have had labels.
bool IsMissed(const KnownEntry& known, const Test& test, const Selection& selection,
              const Selector& selector) {
  const CtestEntry& entry = *known.entry;
  // An earlier entry may build it, so that one is looked for when its turn comes.
  if (!entry.argv.empty() || test.disabled || !known.wanted || entry.has_prerequisites())
    return false;
  if (!selection.binary.empty()) return false;
  return selector.SelectsLabels(&entry) || entry.name.find(kNotBuiltMark) != std::string::npos;
}

}  // namespace

std::string DescribeUnbuilt(const CtestEntry& entry) {
  const std::string& configuration = entry.source->configuration;
  const std::size_t mark = entry.name.find(kNotBuiltMark);
  const std::string what =
      mark == std::string::npos
          ? fmt::format("CTest cannot find the program of its test {}: it", entry.name)
          : entry.name.substr(0, mark);
  return fmt::format("{} has not been built{}", what,
                     configuration.empty() ? "" : " in the configuration " + configuration);
}

std::vector<Binary> MakeCommandBinaries(const std::vector<KnownEntry>& entries,
                                        const CasesByEntry& cases, const Config& config,
                                        const Options& options, std::vector<RunError>& errors) {
  const Selector selector(options.selection);
  std::deque<CommandBinary> all;
  std::map<std::pair<std::string, std::string>, CommandBinary*> by_program;  // And by build.
  for (const KnownEntry& known : entries) {
    const auto found = cases.find(known.entry);
    if (found != cases.end() && !found->second) continue;
    const CtestSource& source = *known.entry->source;
    // Entries whose programs are unknown go by the file that has them.
    const std::string program = known.command.program.empty()
                                    ? source.folder + "/CTestTestfile.cmake"
                                    : known.command.program;
    CommandBinary*& binary = by_program[{program, source.folder}];
    if (binary == nullptr) binary = &all.emplace_back(known, program, config, options);
    const Test& test =
        binary->Add(known, found == cases.end() ? EntryCases{} : *found->second, selector);
    if (IsMissed(known, test, options.selection, selector)) {
      errors.push_back({binary->name(), binary->name() + ": " + DescribeUnbuilt(*known.entry)});
    }
  }
  std::vector<Binary> binaries;
  binaries.reserve(all.size());
  for (CommandBinary& binary : all) binaries.push_back(binary.Take());
  return binaries;
}

}  // namespace gpurig
