#include "core/needs.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdio>

#include "core/text.h"

namespace gpurig {
namespace {

// Its letters also occur where two words meet, as in "GemmGpu", "GEMMGPU" and "randomgpu".
bool HasTheWordMgpu(std::string_view name) {
  const std::string lower = Lowercase(name);
  for (std::size_t at = lower.find("mgpu"); at != lower.npos; at = lower.find("mgpu", at + 1)) {
    const auto before = static_cast<unsigned char>(at == 0 ? '.' : name[at - 1]);
    if ((name[at] == 'M' ? std::isupper(before) : std::isalpha(before)) == 0) return true;
  }
  return false;
}

}  // namespace

std::string_view TierName(Tier tier) {
  constexpr std::array<std::string_view, 3> kNames = {"cpu", "single-gpu", "multi-device"};
  return kNames.at(static_cast<std::size_t>(tier));
}

std::optional<Tier> ParseTier(std::string_view text) {
  std::string word = Lowercase(text);
  std::erase_if(word, [](char c) { return c == '-' || c == '_' || c == ' '; });
  if (word == "cpu" || word == "cpuonly") return Tier::kCpu;
  if (word == "singlegpu") return Tier::kSingleGpu;
  if (word == "multidevice" || word == "multigpu" || word == "mgpu") return Tier::kMultiDevice;
  return std::nullopt;
}

std::optional<Tier> TierFromTestName(std::string_view name) {
  const std::string lower = Lowercase(name);
  const auto has = [&](std::string_view word) { return lower.find(word) != std::string::npos; };
  if (has("multidevice") || has("multigpu") || has("multi_device") || has("multi_gpu") ||
      HasTheWordMgpu(name))
    return Tier::kMultiDevice;
  if (has("singlegpu")) return Tier::kSingleGpu;
  if (has("cpuonly")) return Tier::kCpu;
  return std::nullopt;
}

Needs NeedsOfTier(Tier tier) { return {.devices = static_cast<int>(tier)}; }

Needs Covering(const Needs& a, const Needs& b) {
  return {.devices = std::max(a.devices, b.devices),
          .all_devices = a.all_devices || b.all_devices,
          .peer_access = a.peer_access || b.peer_access,
          .memory_bytes = std::max(a.memory_bytes, b.memory_bytes),
          .compute_capability = std::max(a.compute_capability, b.compute_capability),
          .exclusive = a.exclusive || b.exclusive,
          .real_hardware = a.real_hardware || b.real_hardware};
}

std::string DescribeBytes(std::uint64_t bytes) {
  constexpr std::array<const char*, 5> kUnits = {"bytes", "KiB", "MiB", "GiB", "TiB"};
  auto value = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; value >= 1024 && unit + 1 < kUnits.size(); ++unit) value /= 1024;
  std::array<char, 48> text{};
  std::snprintf(text.data(), text.size(), "%.4g %s", value, kUnits.at(unit));
  return text.data();
}

std::string DescribeNeeds(const Needs& needs) {
  if (needs.devices == 0) return "no GPU";
  const bool several = needs.devices > 1;
  std::string text = needs.all_devices ? "at least " : "";
  text += Counted(needs.devices, needs.real_hardware ? "real GPU" : "GPU");
  if (needs.ranks > 0) text += " for " + Counted(needs.ranks, "rank");
  if (needs.peer_access && several) text += " with peer access";
  if (needs.memory_bytes > 0) {
    text += ", " + DescribeBytes(needs.memory_bytes) + (several ? " each" : "");
  }
  if (needs.compute_capability > 0) {
    text += ", compute capability " + std::to_string(needs.compute_capability / 10) + "." +
            std::to_string(needs.compute_capability % 10);
  }
  return text;
}

std::string EncodeNeeds(const Needs& needs) {
  std::string text = "devices=" + std::to_string(needs.devices);
  const auto add = [&](const char* key, std::uint64_t value) {
    if (value != 0) text += std::string(" ") + key + "=" + std::to_string(value);
  };
  add("all_devices", needs.all_devices);
  add("peer_access", needs.peer_access);
  add("memory", needs.memory_bytes);
  add("compute_capability", needs.compute_capability);
  add("exclusive", needs.exclusive);
  add("real_hardware", needs.real_hardware);
  add("timeout_ms", static_cast<std::uint64_t>(std::ceil(needs.timeout_seconds * 1000)));
  add("ranks", needs.ranks);
  return text;
}

std::optional<Needs> DecodeNeeds(std::string_view text) {
  Needs needs;
  for (const std::string_view word : Split(text, ' ')) {
    const std::size_t equals = word.find('=');
    if (equals == std::string_view::npos) return std::nullopt;
    const std::string_view key = word.substr(0, equals);
    const std::optional<std::uint64_t> value = ParseUnsigned(word.substr(equals + 1));
    if (!value) return std::nullopt;
    const int small = static_cast<int>(std::min<std::uint64_t>(*value, 1 << 20));
    if (key == "devices") needs.devices = small;
    if (key == "all_devices") needs.all_devices = small != 0;
    if (key == "peer_access") needs.peer_access = small != 0;
    if (key == "memory") needs.memory_bytes = *value;
    if (key == "compute_capability") needs.compute_capability = small;
    if (key == "exclusive") needs.exclusive = small != 0;
    if (key == "real_hardware") needs.real_hardware = small != 0;
    if (key == "timeout_ms") needs.timeout_seconds = static_cast<double>(*value) / 1000;
    if (key == "ranks") needs.ranks = small;
  }
  return needs;
}

}  // namespace gpurig
