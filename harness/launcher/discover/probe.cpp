#include "launcher/discover/probe.h"

#include <fmt/core.h>

#include <cstdlib>
#include <fstream>
#include <set>

#include "core/text.h"
#include "launcher/config/values.h"
#include "launcher/discover/probe_answer.h"
#include "launcher/model/command.h"
#include "launcher/model/error.h"
#include "launcher/process/files.h"
#include "launcher/process/run_command.h"
#include "launcher/process/temporary_folder.h"

namespace gpurig {
namespace {

// Without the persistence daemon, the driver takes a second or two to wake each GPU.
constexpr double kDefaultProbeSeconds = 30;

double ProbeSeconds() {
  const char* text = std::getenv("GPURIG_PROBE_TIMEOUT");
  if (text == nullptr || *text == '\0') return kDefaultProbeSeconds;
  try {
    return ParseSeconds(text);
  } catch (const BadValue& error) {
    throw UsageError(fmt::format("GPURIG_PROBE_TIMEOUT: {}", error.what()));
  }
}

Inventory ProbeUnder(const Environment& environment) {
  const double seconds = ProbeSeconds();
  const TemporaryFolder folder;
  const std::string answer = folder.path() + "/devices";
  const CommandResult result =
      RunCommand({{LauncherPath(), std::string(kProbeCommand), answer}, environment}, seconds);
  if (std::optional<Inventory> inventory = ReadProbeAnswer(answer)) return std::move(*inventory);
  if (result.timed_out) {
    return {DriverState::kBroken,
            fmt::format("the probe timed out: the driver did not answer within {:g} s; see what "
                        "nvidia-smi says, or raise GPURIG_PROBE_TIMEOUT",
                        seconds)};
  }
  if (result.status.code == kExitUsage && std::ifstream(answer)) {
    throw UsageError("cannot write in " + folder.path() + "; set TMPDIR to a folder with room");
  }
  std::string reason = "the process that loads the driver gave no answer: it " + result.Describe();
  if (!Trim(result.errors).empty()) reason += ": " + Excerpt(Trim(result.errors), 1000);
  return {DriverState::kBroken, reason};
}

// Only the driver knows what a mask means, so it is asked again without one.
std::string WhyNoDevices(Environment environment) {
  const auto mask = environment.extract(kDeviceMask);
  const Inventory unmasked = ProbeUnder(environment);
  if (unmasked.state == DriverState::kNoDevices) {
    return "the NVIDIA driver finds no GPU, with or without CUDA_VISIBLE_DEVICES";
  }
  return fmt::format(
      "CUDA_VISIBLE_DEVICES='{}' hides {}; unset it, or name a GPU in it", mask.mapped(),
      unmasked.devices.empty() ? "every GPU"
                               : "this machine's " + Counted(unmasked.devices.size(), "GPU"));
}

// A MIG instance keeps the id that it was inherited under. So does every device, or else its
// ordinal, when the driver has no distinct UUIDs to give.
void SettleIds(std::string_view mask, std::vector<DeviceInfo>& devices) {
  std::set<std::string> distinct;
  for (const DeviceInfo& device : devices) distinct.insert(device.uuid);
  const bool usable = distinct.size() == devices.size() && !distinct.contains("");
  const std::vector<std::string_view> entries = Split(mask, ',');
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const std::string_view entry = i < entries.size() ? Trim(entries[i]) : "";
    if (!usable || entry.starts_with("MIG-")) {
      devices[i].uuid = entry.empty() ? std::to_string(i) : std::string(entry);
    }
  }
}

}  // namespace

Inventory ProbeDevices() {
  const Environment environment = CurrentEnvironment();
  Inventory inventory = ProbeUnder(environment);
  const auto mask = environment.find(kDeviceMask);
  const bool masked = mask != environment.end();
  if (inventory.state == DriverState::kNoDevices && masked) {
    inventory.reason = WhyNoDevices(environment);
  }
  SettleIds(masked ? mask->second : "", inventory.devices);
  return inventory;
}

}  // namespace gpurig
