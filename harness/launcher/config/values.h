// Values as people type them, on the command line and in gpurig.toml. Each parser throws BadValue.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "gpurig/needs.h"
#include "launcher/model/options.h"

namespace gpurig {

inline constexpr int kMaxShards = 100000;

// The cause and the way out. The caller knows, and adds, where the value came from.
struct BadValue : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// "did you mean 'x'?" with the nearest choice, and the others when that is not close.
std::string SuggestSpelling(std::string_view word, const std::vector<std::string_view>& choices);

// The index of the choice, in any letter case and with '_' for '-'.
std::size_t ParseChoice(std::string_view text, const std::vector<std::string_view>& choices);

std::int64_t ParseInteger(std::string_view text, std::int64_t least, std::int64_t most);
bool ParseSwitch(std::string_view text);

// "2GB" is decimal; "2 GiB" and "2G" are binary.
std::uint64_t ParseSize(std::string_view text);

// "90", "0.5", "500ms", "10 min" or "2h".
double ParseSeconds(std::string_view text);

// "8.6", "86" or "sm_86", as 86.
int ParseComputeCapability(std::string_view text);

Tier ParseTierName(std::string_view text);
Shard ParseShard(std::string_view text);

// Splits at white space as a shell would, with quotes and backslashes but no expansion.
std::vector<std::string> SplitWords(std::string_view text);

}  // namespace gpurig
