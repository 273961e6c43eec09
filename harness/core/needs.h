// Tiers and needs as text.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "gpurig/needs.h"

namespace gpurig {

// "cpu", "single-gpu" or "multi-device".
std::string_view TierName(Tier tier);

// Accepts any letter case, with or without '-' and '_', and the spellings used in test names.
std::optional<Tier> ParseTier(std::string_view text);

// The tier that a test's full name claims, if any. The most demanding claim wins.
std::optional<Tier> TierFromTestName(std::string_view name);

// The least that a test of this tier needs.
Needs NeedsOfTier(Tier tier);

// The least that meets both, for tests that share a process. It has no ranks and no time limit.
Needs Covering(const Needs& a, const Needs& b);

// "2 GPUs with peer access, 4 GiB each", for messages.
std::string DescribeNeeds(const Needs& needs);

// "512 MiB".
std::string DescribeBytes(std::uint64_t bytes);

// Space-separated key=value words. Decoding ignores unknown keys, so that an older launcher can
// run a newer binary. Equal needs have equal encodings.
std::string EncodeNeeds(const Needs& needs);
std::optional<Needs> DecodeNeeds(std::string_view text);

}  // namespace gpurig
