// gpurig exec
#include <fmt/core.h>

#include <csignal>
#include <fstream>

#include "core/protocol.h"
#include "core/text.h"
#include "launcher/cli/commands.h"
#include "launcher/discover/inspect.h"
#include "launcher/model/error.h"
#include "launcher/process/files.h"
#include "launcher/process/process.h"
#include "launcher/process/run_command.h"
#include "launcher/process/temporary_folder.h"
#include "launcher/run/machine.h"
#include "launcher/run/worker_command.h"

namespace gpurig {
namespace {

// A debugger or another tool is not the CUDA program; the first such among its arguments is.
std::pair<std::string, BinaryTraits> FindCudaProgram(const Command& command) {
  for (const std::string& word : command.argv) {
    const std::string path =
        &word == command.argv.data() ? FindProgram(word, command.environment) : word;
    if (access(path.c_str(), X_OK) != 0) continue;
    BinaryTraits traits = InspectBinary(path, command.environment);
    if (traits.uses_cuda) return {word, std::move(traits)};
  }
  return {command.argv.front(), {}};
}

ExitStatus RunInForeground(const Command& command) {
  Process process(command);
  if (!process.start_error().empty()) throw UsageError("cannot run " + process.start_error());
  while (!process.Finished()) {
    WaitForEvent(1);
    // The terminal sends Ctrl-C to the program itself, and a debugger must not get it twice.
    const int signal = TakeSignal();
    const bool from_terminal = signal == SIGINT && tcgetpgrp(STDIN_FILENO) == getpgrp();
    if (signal != 0 && !from_terminal) process.Signal(signal);
  }
  return process.status();
}

std::size_t CountEvents(const std::string& log, std::string_view event) {
  const std::string prefix = fmt::format("event={}", event);
  std::ifstream file(log);
  std::size_t count = 0;
  for (std::string line; std::getline(file, line);) count += line.starts_with(prefix);
  return count;
}

}  // namespace

int ExecCommand(const VirtualOptions& options, const std::vector<std::string>& program) {
  const Machine machine = SurveyMachine({.virtual_devices = options});
  if (const std::string fault = FindMachineFault(machine.inventory, 0); !fault.empty()) {
    throw MachineFault(fault);
  }
  Command command{program, CurrentEnvironment()};
  const auto [name, traits] = FindCudaProgram(command);
  const Placement placement = PlaceTest({.devices = DefaultVirtualDevices(options)},
                                        DeviceCount::kExact, traits, machine, options);
  if (!placement.refusal.empty()) {
    fmt::print(stderr, "gpurig: not run: {}\n", placement.refusal);
    return kExitNothingRan;
  }

  const TemporaryFolder folder;
  const std::string log = folder.path() + "/findings";
  if (placement.preloads()) {
    AddVirtualDevices(command.environment, placement.kind, placement.virtual_devices, options,
                      traits.sanitizer_runtime, machine);
    WriteFile(command.environment[protocol::kVirtualLog] = log, "");
  }
  if (placement.kind == DeviceKind::kSplit) {
    const int gpu = ChooseDevices(placement.demand.needs, machine.inventory).front();
    command.environment[kDeviceMask] = machine.inventory.devices[gpu].uuid;
  }
  if (options.mode == VirtualMode::kAuto) {
    fmt::print(stderr, "gpurig: running on {} devices\n", NameOf(placement.kind));
  }

  const ExitStatus status = RunInForeground(command);
  if (const std::size_t findings = CountEvents(log, protocol::kFindingEvent)) {
    fmt::print(stderr, "gpurig: {} on {} devices\n", Counted(findings, "finding"),
               NameOf(placement.kind));
    return kExitFailed;
  }
  if (CountEvents(log, protocol::kUnsupportedEvent) > 0) return kExitNothingRan;
  if (placement.preloads() && traits.uses_cuda && CountEvents(log, protocol::kServingEvent) == 0) {
    fmt::print(
        stderr,
        "gpurig: {} never ran with virtual devices; what starts it must pass on LD_PRELOAD\n",
        name);
    if (status.ok()) return kExitNothingRan;
  }
  return status.signal != 0 ? kExitSignalBase + status.signal : status.code;
}

}  // namespace gpurig
