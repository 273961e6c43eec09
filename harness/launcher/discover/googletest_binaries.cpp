#include "launcher/discover/googletest_binaries.h"

#include <algorithm>
#include <deque>
#include <filesystem>

#include "core/needs.h"
#include "launcher/discover/classify.h"
#include "launcher/discover/elf_file.h"
#include "launcher/discover/inspect.h"
#include "launcher/model/mpi_command.h"
#include "launcher/process/run_command.h"

namespace gpurig {
namespace {

// Entries without properties would run a test in the very same way, so where their selections
// overlap, one of them is enough. The same command twice is meant to run twice.
void DropRepeats(std::vector<const Registration*>& found) {
  const auto is_plain = [](const Registration* one) {
    return one->entry() == nullptr || one->entry()->plain();
  };
  if (found.size() < 2) return;
  const Registration* kept = nullptr;
  for (const Registration* one : found) {
    if (is_plain(one) && (kept == nullptr || (kept->entry()->disabled && !one->entry()->disabled)))
      kept = one;
  }
  std::erase_if(found, [&](const Registration* one) {
    return one != kept && is_plain(one) && one->environment == kept->environment &&
           one->entry()->argv != kept->entry()->argv;
  });
}

// GoogleTest lists such a test for a parameterised suite that has no parameters.
bool LacksParameters(const Listing& listing) {
  return std::ranges::any_of(listing.tests, [](const ListedTest& test) {
    return test.name.starts_with(kVerificationSuite);
  });
}

class TestAdder {
 public:
  TestAdder(const Binary& described, const Listing& listing, const Config& config,
            const Selection& selection, CasesByEntry& cases)
      : described_(described),
        listing_(listing),
        config_(config),
        selection_(selection),
        selector_(selection),
        cases_(cases),
        scratch_(described),
        scratch_classifier_(config, listing.tags, scratch_),
        lacks_parameters_(LacksParameters(listing)) {}

  void Add(std::size_t index, std::vector<const Registration*>& found) {
    const ListedTest& listed = listing_.tests[index];
    std::erase_if(found, [&](const Registration* one) {
      if (RunsAsWritten(*one)) NoteCase(listed, *one);
      return RunsAsWritten(*one);
    });
    for (const Registration* one : found) {
      if (one->known != nullptr) cases_[one->entry()];
    }
    DropRepeats(found);
    for (std::size_t layer = 0; layer < found.size(); ++layer) {
      if (layer == binaries_.size()) AddBinary();
      Register(listed, *found[layer], classifiers_[layer], binaries_[layer],
               binaries_[layer].tests[index]);
    }
  }

  void AddBinary() {
    Binary& binary = binaries_.emplace_back(described_);
    binary.listing_seconds = listing_.seconds;
    binary.tests.resize(listing_.tests.size());
    classifiers_.emplace_back(config_, listing_.tags, binary);
  }

  std::deque<Binary>& binaries() { return binaries_; }

 private:
  // The parameters may come from files that a fixture has yet to make.
  bool RunsAsWritten(const Registration& one) const {
    return one.as_written || (lacks_parameters_ && one.known != nullptr && one.is_wildcard &&
                              one.entry()->has_prerequisites());
  }

  void NoteCase(const ListedTest& listed, const Registration& one) {
    if (listed.disabled && !one.also_disabled) return;
    std::optional<EntryCases>& known = cases_[one.entry()];
    if (!known) known.emplace();
    const std::uint32_t settings =
        scratch_classifier_.Classify(listed, {one.known, {}, false, one.entry()->argv});
    const Needs& needs = scratch_.settings[settings].needs;
    if (needs.ranks == 0) known->needs = Covering(known->needs, needs);
    known->count = std::max(known->count, scratch_.settings[settings].count);
    known->any_selected |= selector_.SelectsName(listed.name);
  }

  void Register(const ListedTest& listed, const Registration& one, Classifier& classifier,
                Binary& binary, Test& test) const {
    const CtestEntry* entry = test.entry = one.entry();
    test.opt_in = listed.opt_in && !one.has_filter;
    test.in_wildcard = one.is_wildcard;
    test.settings =
        classifier.Classify(listed, {one.known, one.environment, one.is_wildcard, binary.tool});
    test.disabled = !selection_.also_disabled && ((entry != nullptr && entry->disabled) ||
                                                  (listed.disabled && !one.also_disabled));
    test.selected = (one.known == nullptr || one.known->wanted) && selector_.SelectsLabels(entry) &&
                    selector_.SelectsTier(binary.settings[test.settings].needs.tier()) &&
                    selector_.SelectsName(listed.name, test.opt_in);
    if (entry != nullptr && binary.ctest_folder.empty())
      binary.ctest_folder = entry->source->user_folder;
  }

  const Binary& described_;
  const Listing& listing_;
  const Config& config_;
  const Selection& selection_;
  const Selector selector_;
  CasesByEntry& cases_;
  Binary scratch_;  // Holds the settings of the cases of entries that run as written.
  Classifier scratch_classifier_;
  const bool lacks_parameters_;
  std::deque<Binary> binaries_;
  std::deque<Classifier> classifiers_;
};

}  // namespace

Binary DescribeBinary(const Invocation& invocation, const Config& config, const Options& options) {
  Binary binary{
      .name = invocation.program.name, .command = invocation.command, .tool = invocation.tool};
  Command& command = binary.command;
  command.argv.insert(command.argv.end(), options.binary_arguments.begin(),
                      options.binary_arguments.end());
  if (!config.working_directory.empty()) command.directory = config.working_directory;
  for (const auto& [name, value] : VariablesOfProgram(config, command.argv[0]))
    command.environment[name] = value;
  // Other wrappers are for the workers alone, but a program may need its ranks to list its tests.
  if (FindMpiCommand(options.wrapper) && !FindMpiCommand(binary.tool)) {
    const std::vector<std::string> wrapper = WithAbsoluteProgram(options.wrapper);
    binary.tool.insert(binary.tool.begin(), wrapper.begin(), wrapper.end());
  }
  binary.traits = InspectBinary(command.argv[0], command.environment);
  // What the user has named may be a script, or a program that starts the real one.
  binary.traits.may_start_cuda = !binary.traits.uses_cuda && invocation.program.folder.empty() &&
                                 !IsGoogleTestProgram(command.argv[0]);
  return binary;
}

std::vector<Binary> AddListedTests(const Binary& described, const Invocation& invocation,
                                   Listing listing, const Config& config,
                                   const Selection& selection, CasesByEntry& cases) {
  TestAdder adder(described, listing, config, selection, cases);
  if (invocation.registrations.front().known == nullptr) adder.AddBinary();  // Even with no test.
  std::vector<const Registration*> found;
  for (std::size_t index = 0; index < listing.tests.size(); ++index) {
    invocation.Find(listing.tests[index].name, found);
    adder.Add(index, found);
  }
  std::vector<Binary> binaries(std::make_move_iterator(adder.binaries().begin()),
                               std::make_move_iterator(adder.binaries().end()));
  for (Binary& binary : binaries) {
    for (std::size_t index = 0; index < listing.tests.size(); ++index) {
      ListedTest& listed = listing.tests[index];
      binary.tests[index].line = listed.line;
      binary.tests[index].name = &binary == &binaries.back() ? std::move(listed.name) : listed.name;
    }
  }
  return binaries;
}

}  // namespace gpurig
