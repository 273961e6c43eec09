#include "launcher/discover/discover.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <set>

#include "core/text.h"
#include "launcher/config/config.h"
#include "launcher/config/values.h"
#include "launcher/discover/command_binaries.h"
#include "launcher/discover/googletest_binaries.h"
#include "launcher/discover/history.h"
#include "launcher/discover/shard.h"
#include "launcher/model/error.h"

namespace gpurig {
namespace {

bool MayBeAFixture(const Registration& registration) {
  const CtestEntry* entry = registration.entry();
  return entry != nullptr && (entry->has_dependents || !entry->users.empty());
}

class Discovery {
 public:
  Discovery(const Options& options, const ListingViews& views)
      : options_(options),
        only_(options.selection.binary),
        views_(views),
        config_(LoadConfig(options.config_file)) {}

  Catalog Run() && {
    SearchResult found = FindPrograms(options_.paths);
    catalog_.warnings = std::move(found.warnings);
    entries_ = ReadCtestBuilds(found.folders, options_.timeout_seconds, catalog_);
    invocations_ = PlanInvocations(std::move(found.programs), entries_);
    if (invocations_.empty() && entries_.empty() && !options_.paths.empty()) {
      catalog_.warnings.push_back("found no GoogleTest binary in " + Join(options_.paths, ", ") +
                                  ", and no test of CTest's");
    }
    LeaveOutEntriesOfNamedPrograms();
    LeaveOutOtherPrograms();
    AddGoogleTestBinaries();
    WarnOfUnwrittenReports();
    for (Binary& binary :
         MakeCommandBinaries(entries_, cases_, config_, options_, catalog_.errors)) {
      AddBinary(std::move(binary), "CTest");
    }
    if (!only_.empty()) KeepOnlyBinary();

    SelectFixtures(catalog_);
    KeepShard(options_.selection, catalog_);
    for (Binary& binary : catalog_.binaries) ApplyHistory(options_.selection.failed, binary);
    if (options_.selection.failed) SelectFixtures(catalog_);
    std::ranges::for_each(catalog_.warnings, Warn);
    return std::move(catalog_);
  }

 private:
  // A program that is itself a PATH runs plainly.
  void LeaveOutEntriesOfNamedPrograms() {
    for (const Invocation& invocation : invocations_) {
      if (!invocation.program.folder.empty()) continue;
      const std::string real_path = std::filesystem::canonical(invocation.program.path);
      for (const KnownEntry& known : entries_) {
        if (known.command.takes_arguments && known.command.files.front() == real_path)
          cases_[known.entry];
      }
    }
  }

  // They need not be listed, unless they serve a fixture. A binary's name begins with its
  // program's.
  void LeaveOutOtherPrograms() {
    std::set<std::string> kept;
    for (const Invocation& invocation : invocations_) {
      const std::string& name = invocation.program.name;
      if (only_.empty() || only_.starts_with(name) ||
          std::ranges::any_of(invocation.registrations, MayBeAFixture))
        kept.insert(name);
    }
    std::erase_if(invocations_, [&](const Invocation& invocation) {
      if (kept.contains(invocation.program.name)) return false;
      names_.insert(invocation.program.name);
      for (const Registration& registration : invocation.registrations)
        cases_[registration.entry()];
      return true;
    });
  }

  void KeepOnlyBinary() {
    if (!names_.empty() && !names_.contains(only_)) {
      throw UsageError(fmt::format("--binary: the paths hold no '{}'; {}", only_,
                                   SuggestSpelling(only_, {names_.begin(), names_.end()})));
    }
    for (Binary& binary : catalog_.binaries) {
      for (Test& test : binary.tests) test.selected &= binary.name == only_;
    }
  }

  void AddGoogleTestBinaries() {
    for (const Invocation& invocation : invocations_)
      described_.push_back(DescribeBinary(invocation, config_, options_));
    listed_.resize(invocations_.size());
    ListBinaries(described_, views_, options_,
                 [&](std::size_t index, Listing listing) { Take(index, std::move(listing)); });
    for (std::vector<Binary>& binaries : listed_) {
      for (Binary& binary : binaries) {
        const auto registered = std::ranges::find_if(binary.tests, &Test::entry);
        const std::string label = registered == binary.tests.end() ? "" : registered->entry->name;
        AddBinary(std::move(binary), label);
      }
    }
  }

  void Take(std::size_t index, Listing listing) {
    const Invocation& invocation = invocations_[index];
    const std::string& name = invocation.program.name;
    const KnownEntry* first = invocation.registrations.front().known;
    // A tool that does not pass a listing through may not pass other things through either.
    if (listing.error.empty() && !invocation.tool.empty() && !listing.status.ok())
      listing.error = listing.status.Describe() + " when it listed its tests under its tool";
    if (listing.error.empty()) {
      if (only_.empty()) WarnOfUnregistered(listing, index);
      listed_[index] = AddListedTests(described_[index], invocation, std::move(listing), config_,
                                      options_.selection, cases_);
    } else if (first == nullptr) {
      names_.insert(name);
      catalog_.errors.push_back({name, name + " " + listing.error, listing.output});
    } else if (!std::ranges::all_of(invocation.registrations, &Registration::as_written)) {
      catalog_.warnings.push_back(
          fmt::format("CTest's entries for {} run as written, each as one test, because it {}",
                      name, listing.error));
    }
  }

  void WarnOfUnwrittenReports() {
    for (const Invocation& invocation : invocations_) {
      for (const Registration& one : invocation.registrations) {
        if (!one.writes_report || one.as_written) continue;
        catalog_.warnings.push_back(fmt::format(
            "the --gtest_output files of entries such as {} are not written; use --junit or --json",
            one.entry()->name));
        return;
      }
    }
  }

  void WarnOfUnregistered(const Listing& listing, std::size_t index) {
    const Invocation& first = invocations_[index];
    if (first.registrations.front().known == nullptr) {
      const auto is_in_its_folder = [&](const KnownEntry& known) {
        return known.wanted && known.entry->source->user_folder == first.program.folder;
      };
      if (std::ranges::any_of(entries_, is_in_its_folder)) {
        catalog_.warnings.push_back(
            fmt::format("CTest has no entry for {}, so it runs with none of CTest's settings",
                        first.program.name));
      }
      return;
    }
    // Entries that name tests one by one come from a listing, which may be stale or have mangled a
    // name.
    const auto is_sibling = [&](const Invocation& other) {
      return other.program.path == first.program.path;
    };
    if (!first.by_filter.empty() || (index > 0 && is_sibling(invocations_[index - 1]))) return;
    const auto begin = invocations_.begin() + static_cast<std::ptrdiff_t>(index);
    const auto end = std::find_if_not(begin, invocations_.end(), is_sibling);
    std::vector<const Registration*> found;
    const auto count = std::ranges::count_if(listing.tests, [&](const ListedTest& test) {
      return std::all_of(begin, end, [&](const Invocation& way) {
        way.Find(test.name, found);
        return found.empty();
      });
    });
    if (count == 0) return;
    catalog_.warnings.push_back(
        fmt::format("CTest leaves out {} of {}; give the binary as a PATH to run them all",
                    Counted(count, "test"), first.program.name));
  }

  void WarnOfRanksThatDependOnGpus(const Binary& binary) {
    const auto test = std::ranges::find_if(binary.tests, [&](const Test& one) {
      return one.selected && binary.settings[one.settings].count == DeviceCount::kAsListed &&
             binary.settings[one.settings].needs.ranks > 0;
    });
    if (test == binary.tests.end()) return;
    catalog_.warnings.push_back(fmt::format(
        "cases such as {} of {} depend on the visible GPUs, but each rank sees its own, so they "
        "may run with other parameters than were listed",
        test->name, binary.name));
  }

  // The first binary of a program goes by its name, and the others add `label`.
  void AddBinary(Binary binary, std::string label) {
    std::ranges::replace(label, '/', '_');  // What follows the last '/' names a binary.
    const std::string program = binary.name;
    for (; !names_.insert(binary.name).second; label += '+')
      binary.name = fmt::format("{} ({})", program, label);
    LetCpuTestsStartWithoutDriver(binary);
    WarnOfRanksThatDependOnGpus(binary);
    catalog_.binaries.push_back(std::move(binary));
  }

  const Options& options_;
  const std::string& only_;
  const ListingViews& views_;
  const Config config_;
  Catalog catalog_;
  std::vector<KnownEntry> entries_;
  CasesByEntry cases_;
  std::set<std::string> names_;
  // One index serves these three.
  std::vector<Invocation> invocations_;
  std::vector<Binary> described_;
  std::vector<std::vector<Binary>> listed_;
};

}  // namespace

Catalog Discover(const Options& options, const ListingViews& views) {
  return Discovery(options, views).Run();
}

void Warn(const std::string& text) { std::fprintf(stderr, "gpurig: warning: %s\n", text.c_str()); }

}  // namespace gpurig
