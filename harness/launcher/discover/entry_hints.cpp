#include "launcher/discover/entry_hints.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "core/needs.h"
#include "core/text.h"
#include "launcher/model/mpi_command.h"

namespace gpurig {
namespace {

std::optional<int> DevicesInOwnMask(const KnownEntry& known) {
  if (const Environment own = ChangeEnvironment({}, known.command.environment);
      own.contains(kDeviceMask)) {
    // The driver stops at the first id that is none.
    const std::vector<std::string_view> ids = Split(own.at(kDeviceMask), ',');
    const auto is_id = [](std::string_view id) {
      return ParseUnsigned(Trim(id)) || id.starts_with("GPU-") || id.starts_with("MIG-");
    };
    return static_cast<int>(std::ranges::find_if_not(ids, is_id) - ids.begin());
  }
  return std::nullopt;
}

std::optional<int> DevicesInResourceGroups(const EntryTerms& terms) {
  int count = 0;
  for (const std::vector<Resource>& group : terms.resource_groups) {
    count += static_cast<int>(std::ranges::count_if(group, &Resource::is_gpu));
  }
  return count > 0 ? std::optional(count) : std::nullopt;
}

}  // namespace

EntryHints ReadHints(const KnownEntry* known, bool has_several_tests,
                     const std::vector<std::string>& launch_words) {
  EntryHints hints{.mpi_ranks = FindMpiCommand(launch_words).value_or(MpiCommand{}).ranks};
  if (known == nullptr) return hints;
  const CtestEntry& entry = *known->entry;
  hints.tier = TierFromTestName(entry.name);
  for (const std::string& label : entry.labels) {
    hints.tier = std::max({hints.tier, ParseTier(label), TierFromTestName(label)});
    hints.asks_for_gpu |= Lowercase(label) == "gpu";
  }
  if (hints.asks_for_gpu && hints.tier == Tier::kCpu) hints.tier.reset();
  hints.devices = DevicesInResourceGroups(*entry.terms);
  hints.asks_for_gpu |= hints.devices.has_value();
  if (const std::optional<int> count = DevicesInOwnMask(*known)) hints.devices = count;
  hints.terms = entry.terms;
  hints.needs_one_process = std::ranges::any_of(known->command.tool, [](const std::string& word) {
    return word == "timeout" || word.ends_with("/timeout");
  });
  if (hints.needs_one_process || (has_several_tests && entry.terms->timeout_seconds > 0))
    hints.process_owner = &entry;
  return hints;
}

int CountDevices(const EntryHints& hints, std::optional<Tier> named, bool uses_cuda) {
  if (hints.devices == 0 || named == Tier::kCpu) return 0;
  if (named == Tier::kSingleGpu) return 1;
  const std::optional<Tier> tier = named ? named : hints.tier;
  if (!tier && !uses_cuda && !hints.asks_for_gpu) return 0;
  const int least = tier == Tier::kMultiDevice ? 2 : 1;
  if (hints.devices) return std::max(*hints.devices, named ? least : 1);
  if (tier && tier != Tier::kMultiDevice) return NeedsOfTier(*tier).devices;
  return std::max(least, hints.mpi_ranks);
}

DeviceCount KindOfCount(const EntryHints& hints, std::optional<Tier> named) {
  const std::optional<Tier> tier = named ? named : hints.tier;
  if (hints.devices) return DeviceCount::kExact;
  if (!tier) return DeviceCount::kUndeclared;
  return tier == Tier::kMultiDevice ? DeviceCount::kMinimum : DeviceCount::kExact;
}

Environment ResourceVariables(const EntryTerms& terms) {
  Environment variables;
  const auto append = [&](const std::string& name, char separator, const std::string& item) {
    std::string& list = variables[name];
    list += list.empty() ? item : separator + item;
  };
  int gpus = 0;
  for (std::size_t index = 0; index < terms.resource_groups.size(); ++index) {
    const std::string group = fmt::format("CTEST_RESOURCE_GROUP_{}", index);
    for (const Resource& resource : terms.resource_groups[index]) {
      std::string name = group + "_" + resource.type;
      std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::toupper(c); });
      if (!variables.contains(name)) append(group, ',', resource.type);
      append(name, ';',
             fmt::format("id:{},slots:{}", resource.is_gpu() ? gpus++ : 0, resource.slots));
    }
    variables["CTEST_RESOURCE_GROUP_COUNT"] = std::to_string(index + 1);
  }
  return variables;
}

}  // namespace gpurig
