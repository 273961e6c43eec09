#include "launcher/discover/binary_listing.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "core/protocol.h"
#include "launcher/discover/gpu_dependence.h"
#include "launcher/discover/libraries.h"
#include "launcher/model/mpi_command.h"
#include "launcher/process/files.h"
#include "launcher/process/mpi_rank.h"

namespace gpurig {
namespace {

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

Command ListingCommand(const Binary& binary, const ListingViews::View& view = {}) {
  Command command = binary.command;
  const std::vector<std::string> tool =
      FindMpiCommand(binary.tool) ? WithRankProcess(binary.tool, std::string(kListingRanks))
                                  : binary.tool;
  command.argv.insert(command.argv.begin(), tool.begin(), tool.end());
  for (const auto& [name, value] : StandInForMissingDriver(binary))
    command.environment[name] = value;
  if (view) view(binary, command.environment);
  return command;
}

Environment EnvironmentIn(const ListingViews::View& view, const Binary& binary) {
  Environment environment;
  if (view) view(binary, environment);
  return environment;
}

class Lister {
 public:
  Lister(const std::vector<Binary>& binaries, const Options& options)
      : binaries_(binaries), options_(options) {}

  void List(const std::vector<std::size_t>& indices, const ListingViews::View& view,
            const std::function<void(std::size_t, Listing)>& take) const {
    std::vector<Command> commands;
    commands.reserve(indices.size());
    for (const std::size_t index : indices)
      commands.push_back(ListingCommand(binaries_[index], view));
    ListTests(commands, options_.timeout_seconds, options_.jobs > 0 ? options_.jobs : CoreCount(),
              [&](std::size_t position, Listing listing) {
                take(indices[position], std::move(listing));
              });
  }

  std::map<std::size_t, ListingDigest> Digests(const std::vector<std::size_t>& indices,
                                               const ListingViews::View& view) const {
    std::map<std::size_t, ListingDigest> digests;
    List(indices, view,
         [&](std::size_t index, const Listing& listing) { digests[index] = Digest(listing); });
    return digests;
  }

 private:
  const std::vector<Binary>& binaries_;
  const Options& options_;
};

}  // namespace

void ListBinaries(const std::vector<Binary>& binaries, const ListingViews& views,
                  const Options& options, const std::function<void(std::size_t, Listing)>& take) {
  std::vector<std::size_t> all;
  std::vector<std::size_t> in_two_views;
  for (std::size_t index = 0; index < binaries.size(); ++index) {
    all.push_back(index);
    if (views.other &&
        EnvironmentIn(views.other, binaries[index]) != EnvironmentIn(views.usual, binaries[index]))
      in_two_views.push_back(index);
  }
  const Lister lister(binaries, options);
  const std::map<std::size_t, ListingDigest> others = lister.Digests(in_two_views, views.other);

  // One that meets an unsupported call before main() is listed again without virtual devices, so
  // that its tests can be reported as not run.
  std::vector<std::size_t> refused;
  lister.List(all, views.usual, [&](std::size_t index, Listing listing) {
    if (views.usual && !listing.error.empty() &&
        listing.status.code == protocol::kUnsupportedExitCode) {
      refused.push_back(index);
      return;
    }
    if (others.contains(index)) {
      MarkGpuDependentSuites(listing, others.at(index),
                             [&] { return lister.Digests({index}, views.usual).at(index); });
    }
    take(index, std::move(listing));
  });
  lister.List(refused, {}, take);
}

std::string FindNewlyListedTest(const Binary& binary, double timeout_seconds) {
  std::set<std::string_view> known;
  for (const Test& test : binary.tests) known.insert(test.name);
  std::string found;
  ListTests({ListingCommand(binary)}, timeout_seconds, 1,
            [&](std::size_t /*index*/, const Listing& listing) {
              for (const ListedTest& test : listing.tests) {
                if (!known.contains(test.name) && !test.name.starts_with(kVerificationSuite))
                  found = test.name;
              }
            });
  return found;
}

void LetCpuTestsStartWithoutDriver(Binary& binary) {
  const Environment stand_in = StandInForMissingDriver(binary);
  for (TestSettings& settings : binary.settings) {
    if (settings.hide_gpus) settings.environment.insert(stand_in.begin(), stand_in.end());
  }
}

}  // namespace gpurig
