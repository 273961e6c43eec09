#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "core/filter.h"
#include "core/needs.h"
#include "core/text.h"
#include "launcher/cli/print.h"
#include "launcher/cli/queries.h"
#include "launcher/discover/discover.h"
#include "launcher/discover/probe.h"
#include "launcher/model/catalog.h"
#include "launcher/model/error.h"
#include "launcher/report/escape.h"

namespace gpurig {
namespace {

constexpr std::size_t kMaxArgumentBytes = (std::size_t{128} << 10) - sizeof "--gtest_filter=";

using Spellings = std::array<std::string_view, 3>;

// Filters cannot ignore letter case, so each word comes capitalised, in capitals and in lower case.
void AddSpellings(const Spellings& firsts, const Spellings& seconds, std::vector<std::string>& out,
                  std::string_view between = "") {
  for (const std::string_view first : firsts) {
    for (const std::string_view second : seconds)
      out.push_back(fmt::format("*{}{}{}*", first, between, second));
  }
}

// A filter cannot say "not after a letter", so each character that may come before is spelt out.
void AddMgpuPatterns(std::vector<std::string>& out) {
  for (const std::string_view word : {"MGPU", "MGpu", "Mgpu", "mGPU", "mGpu", "mgpu"}) {
    out.push_back(fmt::format("{}*", word));
    for (const char before : std::string_view("._/0123456789"))
      out.push_back(fmt::format("*{}{}*", before, word));
    for (char before = 'a'; word.front() == 'M' && before <= 'z'; ++before)
      out.push_back(fmt::format("*{}{}*", before, word));
  }
}

void AddTierPatterns(Tier tier, std::vector<std::string>& out) {
  constexpr Spellings kGpu = {"Gpu", "GPU", "gpu"};
  constexpr Spellings kMulti = {"Multi", "MULTI", "multi"};
  if (tier == Tier::kCpu) AddSpellings({"Cpu", "CPU", "cpu"}, {"Only", "ONLY", "only"}, out);
  if (tier == Tier::kSingleGpu) AddSpellings({"Single", "SINGLE", "single"}, kGpu, out);
  if (tier == Tier::kMultiDevice) {
    for (const std::string_view between : {"", "_"}) {
      AddSpellings(kMulti, {"Device", "DEVICE", "device"}, out, between);
      AddSpellings(kMulti, kGpu, out, between);
    }
    AddMgpuPatterns(out);
  }
}

// A name that claims no tier counts as single-gpu. Without --tier it is always kept, because its
// binary may not use CUDA at all, and a test that fails is better than one that is lost.
std::string FilterByNames(const std::vector<Tier>& asked, const Inventory& inventory) {
  const auto wanted = [&](Tier tier) {
    return (asked.empty() || std::count(asked.begin(), asked.end(), tier) > 0) &&
           UnmetNeeds(NeedsOfTier(tier), inventory).empty();
  };
  const bool keep_unnamed = asked.empty() || wanted(Tier::kSingleGpu);
  std::vector<std::string> included;
  std::vector<std::string> excluded;
  if (keep_unnamed) included.emplace_back("*");
  for (const Tier tier : {Tier::kCpu, Tier::kSingleGpu, Tier::kMultiDevice}) {
    if (wanted(tier) && !keep_unnamed) AddTierPatterns(tier, included);
    // In a name with two claims the more demanding one wins, so only those need excluding.
    const bool outranked = tier == Tier::kSingleGpu && wanted(Tier::kMultiDevice);
    if (!wanted(tier) && !included.empty() && !outranked) AddTierPatterns(tier, excluded);
  }
  if (included.empty()) return "-*";
  return Join(included, ":") + (excluded.empty() ? "" : "-" + Join(excluded, ":"));
}

std::string FilterForBinary(const Binary& binary, const Inventory& inventory) {
  std::vector<bool> fits;
  fits.reserve(binary.settings.size());
  for (const TestSettings& settings : binary.settings) {
    fits.push_back(UnmetNeeds(settings.needs, inventory).empty());
  }
  std::vector<std::string_view> names;
  std::vector<std::uint32_t> wanted;
  for (const Test& test : binary.tests) {
    if (test.selected && fits[test.settings]) wanted.push_back(names.size());
    names.emplace_back(test.name);
  }
  Filter filter = FilterBuilder(names).Build(wanted);
  if (!filter.extra.empty()) {
    Warn(fmt::format("the filter also selects {} that it cannot tell from others, such as {}",
                     Counted(filter.extra.size(), "test"), PrintableLine(names[filter.extra[0]])));
  }
  if (filter.text.size() > kMaxArgumentBytes) {
    Warn("the filter is too long for one argument; pass it in a --gtest_flagfile");
  }
  return std::move(filter.text);
}

}  // namespace

int FilterCommand(const Options& options) {
  std::error_code ignored;
  if (!options.paths.empty() && std::filesystem::is_directory(options.paths[0], ignored)) {
    throw UsageError(options.paths[0] + " is a folder; a filter is for one binary");
  }
  const Catalog catalog = Discover(options);
  PrintErrors(catalog.errors);
  if (!catalog.errors.empty()) return kExitFailed;

  const std::vector<Tier>& tiers = options.selection.tiers;
  const bool cpu_only =
      !tiers.empty() && std::count(tiers.begin(), tiers.end(), Tier::kCpu) == std::ssize(tiers);
  const Inventory inventory = cpu_only ? Inventory{} : ProbeDevices();
  if (inventory.state == DriverState::kBroken) throw MachineFault(inventory.reason);
  PrintAnswer((catalog.binaries.empty() ? FilterByNames(tiers, inventory)
                                        : FilterForBinary(catalog.binaries[0], inventory)) +
              "\n");
  return kExitPassed;
}

}  // namespace gpurig
