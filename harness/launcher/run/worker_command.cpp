#include "launcher/run/worker_command.h"

#include <fmt/core.h>

#include <filesystem>
#include <random>

#include "core/protocol.h"
#include "core/text.h"
#include "launcher/execute/rank_group.h"
#include "launcher/execute/worker.h"
#include "launcher/model/error.h"
#include "launcher/process/run_command.h"

namespace gpurig {
namespace {

constexpr const char* kDeviceMask = "CUDA_VISIBLE_DEVICES";

void Prepend(Environment& environment, const char* name, const std::string& entry) {
  std::string& list = environment[name];
  list = list.empty() ? entry : entry + ":" + list;
}

// LD_PRELOAD splits at spaces and has no quoting, but it searches LD_LIBRARY_PATH, which does not.
void Preload(Environment& environment, const std::filesystem::path& library) {
  if (library.native().find(' ') == std::string::npos) {
    Prepend(environment, "LD_PRELOAD", library);
  } else {
    Prepend(environment, "LD_LIBRARY_PATH", library.parent_path());
    Prepend(environment, "LD_PRELOAD", library.filename());
  }
}

// GoogleTest takes seeds from 1 to 99999, and reads 0 as "use the clock".
std::uint32_t GoogleTestSeed(std::uint32_t seed) { return (seed + 99998ULL) % 99999 + 1; }

// Absolute, since a worker may start in another folder; empty when there is no such program.
std::string WrapperProgram(const Options& options) {
  const std::string program = FindProgram(options.wrapper.front(), CurrentEnvironment());
  return program.empty() ? program : std::filesystem::absolute(program).string();
}

Command BaseCommand(const Assignment& assignment, const Options& options) {
  Command command = assignment.index->binary().command;
  command.argv.insert(command.argv.begin(), options.wrapper.begin(), options.wrapper.end());
  if (!options.wrapper.empty()) command.argv.front() = WrapperProgram(options);
  command.argv.push_back(fmt::format("--gtest_random_seed={}", GoogleTestSeed(assignment.seed)));
  if (options.shuffle) command.argv.emplace_back("--gtest_shuffle");
  if (options.selection.also_disabled) command.argv.emplace_back("--gtest_also_run_disabled_tests");

  Environment& environment = command.environment;
  // A launcher started by a test must not pass on what its own launcher told it.
  for (const char* name : {protocol::kVirtualKind, protocol::kRank, protocol::kRankCount,
                           protocol::kRankFolder, protocol::kNeedsFile}) {
    environment.erase(name);
  }
  for (const auto& [name, value] : assignment.settings->environment) environment[name] = value;
  environment[protocol::kPlaced] = "1";
  environment[protocol::kSeed] = std::to_string(assignment.seed);
  if (options.check_leaks) environment[protocol::kCheckLeaks] = "1";
  if (assignment.settings->hide_gpus) environment[kDeviceMask] = "";
  return command;
}

// NCCL refuses two ranks on one GPU of one host, so each rank poses as a host of its own.
void ShareGpuAmongRanks(Environment& environment, int rank) {
  environment["NCCL_HOSTID"] = fmt::format("gpurig-rank-{}", rank);
  environment["NCCL_SOCKET_IFNAME"] = "lo";
  environment["NCCL_IB_DISABLE"] = "1";
}

std::vector<std::string> Uuids(const std::vector<int>& devices, const Inventory& inventory) {
  std::vector<std::string> uuids;
  uuids.reserve(devices.size());
  for (const int device : devices) uuids.push_back(inventory.devices[device].uuid);
  return uuids;
}

}  // namespace

void AddVirtualDevices(Environment& environment, DeviceKind kind, int count,
                       const VirtualOptions& options, const BinaryTraits& traits,
                       const Machine& machine) {
  Preload(environment, machine.virtual_library);
  if (!traits.sanitizer_runtime.empty()) Preload(environment, traits.sanitizer_runtime);
  environment[protocol::kVirtualKind] = NameOf(kind);
  environment[protocol::kVirtualCount] = std::to_string(count);
  environment[protocol::kVirtualTopology] = options.topology;
  environment[protocol::kVirtualMemory] = std::to_string(options.memory_bytes);
  if (kind == DeviceKind::kEmulated) {
    environment[kDeviceMask] = "";
    // Its stand-in for libcuda.so.1 catches code that goes round the shared runtime.
    Prepend(environment, "LD_LIBRARY_PATH",
            std::filesystem::path(machine.virtual_library).replace_filename("gpurig"));
  }
}

std::uint32_t ChooseSeed(const Options& options) {
  return options.seed ? *options.seed : GoogleTestSeed(std::random_device()());
}

void CheckWrapper(const Options& options) {
  if (options.wrapper.empty() || access(WrapperProgram(options).c_str(), X_OK) == 0) return;
  throw UsageError(
      fmt::format("--wrapper: {} is not a program, or not on PATH", options.wrapper.front()));
}

std::unique_ptr<Job> StartJob(const Assignment& assignment, const Machine& machine,
                              const Options& options, const std::string& file_prefix) {
  const Placement& placement = assignment.placement;
  WorkerSpec spec{assignment.index, assignment.tests, BaseCommand(assignment, options),
                  options.timeout_seconds, assignment.fail_fast};
  const std::vector<std::string> uuids = Uuids(assignment.devices, machine.inventory);
  if (!uuids.empty()) spec.command.environment[kDeviceMask] = Join(uuids, ",");
  if (placement.preloads()) {
    AddVirtualDevices(spec.command.environment, placement.kind,
                      placement.ranks > 0 ? 1 : placement.virtual_devices, options.virtual_devices,
                      assignment.index->binary().traits, machine);
  }
  if (placement.ranks == 0) return std::make_unique<Worker>(std::move(spec), file_prefix);

  std::vector<WorkerSpec> ranks(placement.ranks, spec);
  for (int rank = 0; rank < placement.ranks; ++rank) {
    Environment& environment = ranks[rank].command.environment;
    if (placement.kind == DeviceKind::kReal) environment[kDeviceMask] = uuids[rank];
    if (placement.kind == DeviceKind::kSplit) ShareGpuAmongRanks(environment, rank);
  }
  return std::make_unique<RankGroup>(std::move(ranks));
}

std::vector<std::string> DeviceNames(const Assignment& assignment, const Inventory& inventory) {
  std::vector<std::string> names = Uuids(assignment.devices, inventory);
  if (assignment.placement.kind == DeviceKind::kEmulated) {
    for (int device = 0; device < assignment.placement.virtual_devices; ++device) {
      names.push_back(fmt::format("emulated-{}", device));
    }
  }
  return names;
}

}  // namespace gpurig
