// A test's settings, from gpurig.toml, its tag, its name, its CTest entry and its binary, in that
// order.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "launcher/config/config.h"
#include "launcher/discover/entry_hints.h"
#include "launcher/discover/listing.h"
#include "launcher/model/catalog.h"

namespace gpurig {

// A pattern matches the file's name, or any end of its path that starts after a '/'.
bool RuleCoversProgram(const Rule& rule, std::string_view path);

// What gpurig.toml sets for all of a program's tests. It holds while the program lists them too.
Environment VariablesOfProgram(const Config& config, std::string_view path);

// How a test comes to be run.
struct Origin {
  const KnownEntry* known;                       // Null without a CTest entry.
  const Environment& environment;                // What CTest sets for this test alone.
  bool shares_entry;                             // Its entry may have other tests.
  const std::vector<std::string>& launch_words;  // They may have an MPI launcher.
};

class Classifier {
 public:
  // Adds to `binary.settings`. All three must outlive it.
  Classifier(const Config& config, const std::vector<Needs>& tags, Binary& binary);

  // An index into the binary's settings.
  std::uint32_t Classify(const ListedTest& test, const Origin& origin);

 private:
  // All that a test's settings follow from.
  struct Sources {
    int tag = -1;
    DeviceCount count = DeviceCount::kExact;  // As in ListedTest.
    std::optional<Tier> named;                // The tier that its name claims.
    EntryHints entry;
    std::vector<std::size_t> rules;  // Those that match.
    Environment environment;

    auto operator<=>(const Sources&) const = default;
  };

  const EntryHints& HintsOf(const Origin& origin);
  TestSettings Combine(const Sources& sources) const;

  const Config& config_;
  const std::vector<Needs>& tags_;
  Binary& binary_;
  std::vector<std::size_t> rules_;  // Those that cover the binary.
  std::optional<std::pair<const KnownEntry*, EntryHints>> last_hints_;
  std::map<Sources, std::uint32_t> by_sources_;
  std::map<std::string, std::uint32_t> by_content_;
};

}  // namespace gpurig
