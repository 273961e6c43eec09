#include <fmt/core.h>

#include "core/needs.h"
#include "core/text.h"
#include "launcher/cli/print.h"
#include "launcher/cli/queries.h"
#include "launcher/discover/probe.h"
#include "launcher/model/error.h"
#include "launcher/report/escape.h"

namespace gpurig {
namespace {

std::string PeerList(const DeviceInfo& device) {
  std::vector<std::string> peers;
  peers.reserve(device.peers.size());
  for (const int peer : device.peers) peers.push_back(std::to_string(peer));
  return Join(peers, ", ");
}

std::string Capability(const DeviceInfo& device) {
  return fmt::format("{}.{}", device.compute_capability / 10, device.compute_capability % 10);
}

std::string DevicesAsText(const Inventory& inventory) {
  if (inventory.state == DriverState::kBroken) {
    return "The driver is broken: " + PrintableText(inventory.reason) + "\n";
  }
  if (inventory.devices.empty()) return "No GPUs: " + PrintableText(inventory.reason) + "\n";
  std::string text = Counted(inventory.devices.size(), "GPU") + "\n";
  for (std::size_t i = 0; i < inventory.devices.size(); ++i) {
    const DeviceInfo& device = inventory.devices[i];
    text +=
        fmt::format("{:>3}  {}  {}, {}, compute capability {}{}{}\n", i, PrintableLine(device.uuid),
                    PrintableLine(device.name), DescribeBytes(device.memory_bytes),
                    Capability(device), device.exclusive_process ? ", exclusive process" : "",
                    device.peers.empty() ? "" : ", peers " + PeerList(device));
  }
  return text;
}

std::string DevicesAsJson(const Inventory& inventory) {
  std::vector<std::string> devices;
  devices.reserve(inventory.devices.size());
  for (const DeviceInfo& device : inventory.devices) {
    devices.push_back(fmt::format(
        "\n  {{\"uuid\": {}, \"name\": {}, \"memory_bytes\": {}, \"compute_capability\": \"{}\", "
        "\"exclusive_process\": {}, \"peers\": [{}]}}",
        JsonText(device.uuid), JsonText(device.name), device.memory_bytes, Capability(device),
        device.exclusive_process, PeerList(device)));
  }
  return fmt::format("{{\"format\": 1, \"state\": \"{}\", \"reason\": {}, \"devices\": [{}]}}\n",
                     DriverStateName(inventory.state), JsonText(inventory.reason),
                     Join(devices, ","));
}

// CTest's ids cannot hold a UUID's dashes, so each is a position among the visible devices.
std::string DevicesAsCtestResources(const Inventory& inventory) {
  std::vector<std::string> devices;
  devices.reserve(inventory.devices.size());
  for (std::size_t i = 0; i < inventory.devices.size(); ++i) {
    devices.push_back(fmt::format("\n  {{\"id\": \"{}\", \"slots\": 1}}", i));
  }
  return fmt::format(
      "{{\"version\": {{\"major\": 1, \"minor\": 0}}, \"local\": [{{\"gpus\": [{}]}}]}}\n",
      Join(devices, ","));
}

}  // namespace

int DevicesCommand(OutputFormat format) {
  const Inventory inventory = ProbeDevices();
  const bool broken = inventory.state == DriverState::kBroken;
  // A resource file has no way to say "broken", and an empty one would skip every GPU test.
  if (broken && format == OutputFormat::kCtest) throw MachineFault(inventory.reason);
  if (format == OutputFormat::kText) PrintAnswer(DevicesAsText(inventory));
  if (format == OutputFormat::kJson) PrintAnswer(DevicesAsJson(inventory));
  if (format == OutputFormat::kCtest) PrintAnswer(DevicesAsCtestResources(inventory));
  return broken ? kExitMachineFault : kExitPassed;
}

}  // namespace gpurig
