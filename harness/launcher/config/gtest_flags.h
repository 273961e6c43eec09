// GoogleTest's own flags and variables. Left alone they would take effect in every worker, so
// gpurig takes out those that change what runs or where results go, and applies them once or not
// at all.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/model/command.h"
#include "launcher/model/options.h"

namespace gpurig {

struct GtestRequest {
  std::optional<std::string> filter;
  std::optional<int> shard_index;  // From 0.
  std::optional<int> total_shards;
  std::optional<int> repeat;
  std::optional<bool> shuffle;
  std::optional<std::uint32_t> seed;
  std::optional<bool> also_disabled;
  bool writes_report = false;

  // Nothing unless both of its numbers are given, and fit each other.
  std::optional<Shard> shard() const;
  bool names_a_shard() const { return shard_index || total_shards; }
  void ApplyTo(Options& options) const;
};

bool IsOwnedGtestVariable(std::string_view name);

// Values that gpurig cannot apply are dropped.
GtestRequest TakeGtestVariables(Environment& environment);

// Flag files are read, from `directory` if relative. Throws BadValue for a flag after which
// GoogleTest would run nothing and exit with 0.
GtestRequest TakeGtestFlags(std::vector<std::string>& arguments, const std::string& directory = "");

}  // namespace gpurig
