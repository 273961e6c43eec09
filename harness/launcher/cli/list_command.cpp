#include <fmt/core.h>

#include <array>
#include <utility>

#include "core/needs.h"
#include "core/text.h"
#include "launcher/cli/ctest.h"
#include "launcher/cli/print.h"
#include "launcher/cli/queries.h"
#include "launcher/discover/probe.h"
#include "launcher/model/catalog.h"
#include "launcher/model/error.h"
#include "launcher/report/escape.h"
#include "launcher/run/machine.h"

namespace gpurig {
namespace {

void PrintWhenLong(std::string& text) {
  if (text.size() < std::size_t{64} << 10) return;
  PrintAnswer(text);
  text.clear();
}

// What the tier's name does not say already.
std::string NeedsAsText(const TestSettings& settings) {
  const Needs& needs = settings.needs;
  std::vector<std::string> parts;
  const std::string devices = DescribeNeeds(needs);
  if (needs.devices > 1 || devices != DescribeNeeds(NeedsOfTier(needs.tier()))) {
    parts.push_back(devices);
  }
  if (needs.all_devices) parts.emplace_back("all devices");
  if (settings.count != DeviceCount::kExact) parts.emplace_back("sees all GPUs");
  if (needs.exclusive) parts.emplace_back("exclusive");
  if (needs.timeout_seconds > 0)
    parts.push_back(fmt::format("timeout {:g} s", needs.timeout_seconds));
  return parts.empty() ? "" : "  (" + Join(parts, "; ") + ")";
}

void ListAsText(const Catalog& catalog) {
  std::array<std::size_t, 3> counts{};
  std::string text;
  for (const Binary& binary : catalog.binaries) {
    std::vector<std::string> needs;
    needs.reserve(binary.settings.size());
    for (const TestSettings& settings : binary.settings) needs.push_back(NeedsAsText(settings));
    bool named = false;
    for (const Test& test : binary.tests) {
      if (!test.selected) continue;
      if (!std::exchange(named, true)) text += PrintableLine(binary.name) + "\n";
      const Tier tier = binary.settings[test.settings].needs.tier();
      ++counts.at(static_cast<std::size_t>(tier));
      text += fmt::format("  {:<12}  {}{}{}\n", TierName(tier), PrintableLine(test.name),
                          needs[test.settings], test.disabled ? "  [disabled]" : "");
      PrintWhenLong(text);
    }
  }
  PrintAnswer(text + fmt::format("{}: {} cpu, {} single-gpu, {} multi-device\n",
                                 Counted(counts[0] + counts[1] + counts[2], "test"), counts[0],
                                 counts[1], counts[2]));
}

std::string SettingsAsJson(const TestSettings& settings) {
  const Needs& needs = settings.needs;
  return fmt::format(
      R"("tier": "{}", "needs": {{"devices": {}, "all_devices": {}, "peer_access": {}, )"
      R"("memory_bytes": {}, "compute_capability": "{}.{}", "exclusive": {}, "real_hardware": {}, )"
      R"("timeout_seconds": {}, "ranks": {}}}, "sees_all_gpus": {})",
      TierName(needs.tier()), needs.devices, needs.all_devices, needs.peer_access,
      needs.memory_bytes, needs.compute_capability / 10, needs.compute_capability % 10,
      needs.exclusive, needs.real_hardware, needs.timeout_seconds, needs.ranks,
      settings.count != DeviceCount::kExact);
}

void ListAsJson(const Catalog& catalog) {
  std::vector<std::string> errors;
  errors.reserve(catalog.errors.size());
  for (const RunError& error : catalog.errors) {
    errors.push_back(fmt::format("\n  {{\"binary\": {}, \"message\": {}}}", JsonText(error.binary),
                                 JsonText(error.message)));
  }
  std::string text = fmt::format(R"({{"format": 1, "errors": [{}], "tests": [)", Join(errors, ","));
  const char* separator = "";
  for (const Binary& binary : catalog.binaries) {
    const std::string name = JsonText(binary.name);
    std::vector<std::string> settings;
    settings.reserve(binary.settings.size());
    for (const TestSettings& entry : binary.settings) settings.push_back(SettingsAsJson(entry));
    for (const Test& test : binary.tests) {
      if (!test.selected) continue;
      text += fmt::format("{}\n  {{\"binary\": {}, \"name\": {}, \"disabled\": {}, {}}}",
                          std::exchange(separator, ","), name, JsonText(test.name), test.disabled,
                          settings[test.settings]);
      PrintWhenLong(text);
    }
  }
  PrintAnswer(text + "]}\n");
}

}  // namespace

int ListCommand(const Options& options, OutputFormat format) {
  Machine machine;
  if (format == OutputFormat::kCtest) machine.inventory = ProbeDevices();
  const Catalog catalog = DiscoverFor(machine, options);
  if (format == OutputFormat::kText) ListAsText(catalog);
  if (format == OutputFormat::kJson) ListAsJson(catalog);
  if (format == OutputFormat::kCtest) PrintAnswer(CtestCases(catalog, machine.inventory));
  PrintErrors(catalog.errors);
  return catalog.errors.empty() ? kExitPassed : kExitFailed;
}

}  // namespace gpurig
