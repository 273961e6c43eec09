#include "launcher/cli/ctest.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "core/needs.h"
#include "core/text.h"
#include "launcher/discover/probe.h"
#include "launcher/model/error.h"

namespace gpurig {
namespace {

constexpr const char* kGroupCount = "CTEST_RESOURCE_GROUP_COUNT";

std::string CmakeString(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '\\' || c == '"' || c == '$' || c == '@') quoted += '\\';
    quoted += c == '\r' ? std::string("\\r") : std::string(1, c);
  }
  return quoted + '"';
}

// CTest can only count GPUs, and fails a test that asks for more than there are. So a test that
// cannot run reserves none, and one that just any GPUs will not do for reserves them all.
std::size_t GpusToReserve(const TestSettings& settings, const Inventory& inventory) {
  if (settings.count == DeviceCount::kAsListed) return inventory.devices.size();
  const Needs& needs = settings.needs;
  const std::size_t count = ChooseDevices(needs, inventory).size();
  const std::size_t all = inventory.devices.size();
  const auto will_do = [&](const DeviceInfo& device) {
    return device.memory_bytes >= needs.memory_bytes &&
           device.compute_capability >= needs.compute_capability &&
           (!needs.peer_access || device.peers.size() + 1 >= all);
  };
  return count == 0 || std::ranges::all_of(inventory.devices, will_do) ? count : all;
}

std::string CtestVariable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value == nullptr ? "" : value;
}

// Each group's variable reads "id:0,slots:1;id:2,slots:1".
std::set<std::string> ReservedIds() {
  std::set<std::string> ids;
  const std::uint64_t groups = ParseUnsigned(CtestVariable(kGroupCount)).value_or(0);
  for (std::uint64_t group = 0; group < std::min<std::uint64_t>(groups, 4096); ++group) {
    const std::string value = CtestVariable(fmt::format("CTEST_RESOURCE_GROUP_{}_GPUS", group));
    for (const std::string_view entry : Split(value, ';')) {
      if (entry.starts_with("id:")) ids.emplace(Split(entry.substr(3), ',').front());
    }
  }
  return ids;
}

}  // namespace

std::string CtestCases(const Catalog& catalog, const Inventory& inventory) {
  std::string text;
  for (const Binary& binary : catalog.binaries) {
    for (const Test& test : binary.tests) {
      if (!test.selected) continue;
      const TestSettings& settings = binary.settings[test.settings];
      text += fmt::format("gpurig_ctest_case({} {} {} {} {})\n", CmakeString(test.name),
                          TierName(settings.needs.tier()), GpusToReserve(settings, inventory),
                          test.disabled, settings.count == DeviceCount::kUndeclared);
    }
  }
  return text;
}

void KeepToCtestGpus() {
  const std::set<std::string> ids = ReservedIds();
  if (ids.empty()) return;
  const Inventory inventory = ProbeDevices();
  if (inventory.state == DriverState::kBroken) throw MachineFault(inventory.reason);
  std::vector<bool> reserved(inventory.devices.size());
  for (const std::string& id : ids) {
    const std::optional<std::uint64_t> position = ParseUnsigned(id);
    if (!position || *position >= inventory.devices.size()) {
      throw UsageError(fmt::format(
          "CTest reserved GPU '{}', but this machine shows {}; write the resource file again with "
          "gpurig devices --format ctest",
          id, Counted(inventory.devices.size(), "GPU")));
    }
    reserved[*position] = true;
  }
  std::vector<std::string> uuids;
  const auto add = [&](bool is_reserved) {
    for (std::size_t device = 0; device < reserved.size(); ++device) {
      if (reserved[device] == is_reserved) uuids.push_back(inventory.devices[device].uuid);
    }
  };
  add(true);
  if (!CtestVariable("GPURIG_CTEST_SEES_ALL_GPUS").empty()) add(false);
  setenv(kDeviceMask, Join(uuids, ",").c_str(), 1);
  unsetenv(kGroupCount);  // The ids are positions under the old mask, and would now mislead.
}

}  // namespace gpurig
