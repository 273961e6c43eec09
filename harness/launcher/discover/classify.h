// A test's settings, from gpurig.toml, its tag, its name and its binary, in that order.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "launcher/config/config.h"
#include "launcher/discover/listing.h"
#include "launcher/model/catalog.h"

namespace gpurig {

// A pattern matches the file's name, or any end of its path that starts after a '/'.
bool RuleCoversProgram(const Rule& rule, std::string_view path);

class Classifier {
 public:
  // Adds to `binary.settings`. All three must outlive it.
  Classifier(const Config& config, const std::vector<Needs>& tags, Binary& binary);

  // An index into the binary's settings. `environment` is what CTest sets for this test alone.
  std::uint32_t Classify(const ListedTest& test, const Environment& environment);

 private:
  // The tag, the tier that the name claims, the rules that match, and the environment.
  using Sources = std::tuple<int, std::optional<Tier>, std::vector<std::size_t>, Environment>;

  TestSettings Combine(const Sources& sources) const;

  const Config& config_;
  const std::vector<Needs>& tags_;
  Binary& binary_;
  std::vector<std::size_t> rules_;  // Those that cover the binary.
  std::map<Sources, std::uint32_t> by_sources_;
  std::map<std::string, std::uint32_t> by_content_;
};

}  // namespace gpurig
