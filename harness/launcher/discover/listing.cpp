#include "launcher/discover/listing.h"

#include <fmt/core.h>

#include <filesystem>
#include <set>

#include "core/protocol.h"
#include "core/text.h"
#include "launcher/discover/listing_file.h"
#include "launcher/model/error.h"
#include "launcher/model/events.h"
#include "launcher/process/files.h"
#include "launcher/process/run_command.h"
#include "launcher/process/temporary_folder.h"

namespace gpurig {
namespace {

constexpr int kLoaderFailed = 127;  // A shared library, a symbol or a script's program is missing.

// `stem` starts the names of the files that it writes.
Command ListingCommand(Command command, const std::string& stem) {
  command.argv.insert(command.argv.end(),
                      {"--gtest_list_tests", "--gtest_output=json:" + stem + ".json"});
  command.environment[protocol::kNeedsFile] = stem + ".needs";
  return command;
}

// Returns how many tests the binary has.
std::size_t Collect(const CommandResult& result, const std::string& stem, std::size_t limit,
                    Listing& listing) {
  listing.seconds = result.seconds;
  listing.status = result.status;
  // A binary that fails only after main() can still run its tests, and gets that verdict then.
  const std::optional<std::size_t> total =
      ReadListing(stem + ".json", stem + ".needs", limit, listing);
  std::error_code ignored;
  const bool begun = std::filesystem::remove(stem + ".json", ignored);
  if (total && (*total > 0 || result.ok())) return *total;

  listing.tests.clear();
  listing.output = Excerpt(result.output + result.errors, kMaxEmbeddedText);
  if (!result.start_error.empty()) {
    listing.error = result.Describe();
  } else if (result.status.code == kLoaderFailed && !Trim(result.errors).empty()) {
    listing.error =
        "could not be started: " + Excerpt(Split(Trim(result.errors), '\n').back(), 1000);
  } else if (result.output.find("[==========]") != std::string::npos) {
    listing.error =
        "ran its tests when it was asked to list them; main() must pass its arguments to "
        "InitGoogleTest(&argc, argv), and a script must pass them on";
  } else if (!result.ok()) {
    listing.error = result.Describe() + " while it was asked to list its tests";
  } else if (begun) {
    listing.error = "wrote only part of its list of tests; see that TMPDIR has room";
  } else {
    listing.error =
        "exited with code 0 without listing its tests; it must be a GoogleTest program "
        "that reaches InitGoogleTest(&argc, argv) and RUN_ALL_TESTS(), and does not set "
        "GoogleTest's `output` flag between them";
  }
  return 0;
}

// A default filter in main() hides tests from the listing, but not from a worker's filter.
void AddOptInTests(Command command, const std::string& stem, double timeout_seconds,
                   Listing& listing) {
  command.argv.emplace_back("--gtest_filter=*");
  Listing whole;
  Collect(RunCommand(ListingCommand(command, stem), timeout_seconds), stem, kMaxTests, whole);
  std::set<std::string_view> usual;
  for (const ListedTest& test : listing.tests) usual.insert(test.name);
  for (ListedTest& test : whole.tests) test.opt_in = !usual.contains(test.name);
  listing = std::move(whole);
}

}  // namespace

void ListTests(const std::vector<Command>& commands, double timeout_seconds, int parallel,
               const std::function<void(std::size_t, Listing)>& take) {
  if (commands.empty()) return;
  const TemporaryFolder folder;
  const auto stem = [&](std::size_t index) { return fmt::format("{}/{}", folder.path(), index); };
  std::vector<Command> listings;
  listings.reserve(commands.size());
  for (std::size_t i = 0; i < commands.size(); ++i) {
    listings.push_back(ListingCommand(commands[i], stem(i)));
  }
  const std::vector<CommandResult> results = RunCommands(listings, timeout_seconds, parallel);

  std::size_t room = kMaxTests;
  for (std::size_t i = 0; i < commands.size(); ++i) {
    Listing listing;
    const std::size_t total = Collect(results[i], stem(i), room, listing);
    if (total > room) {
      throw UsageError(
          fmt::format("with the {} tests of {}, this run exceeds the limit of {} tests; "
                      "run fewer binaries at a time, or split this one",
                      total, commands[i].argv[0], kMaxTests));
    }
    room -= total;
    if (listing.tests.size() < total) {
      AddOptInTests(commands[i], stem(i) + ".all", timeout_seconds, listing);
    }
    take(i, std::move(listing));
  }
}

}  // namespace gpurig
