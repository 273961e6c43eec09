// gpurig bisect
#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <set>

#include "core/text.h"
#include "launcher/cli/commands.h"
#include "launcher/discover/discover.h"
#include "launcher/execute/gpu_locks.h"
#include "launcher/model/error.h"
#include "launcher/process/process.h"
#include "launcher/process/run_command.h"
#include "launcher/process/temporary_folder.h"
#include "launcher/report/escape.h"
#include "launcher/run/culprit_search.h"
#include "launcher/run/machine.h"
#include "launcher/run/plan.h"
#include "launcher/run/reproduce.h"

namespace gpurig {
namespace {

using Tests = std::vector<std::uint32_t>;

void Say(const std::string& line) {
  fmt::print("{}\n", PrintableLine(line));
  std::fflush(stdout);
}

// Runs one test after chosen others, in one process, holding its GPUs throughout.
class Experiment {
 public:
  Experiment(Assignment assignment, std::uint32_t target, const Machine& machine,
             const Options& options)
      : assignment_(std::move(assignment)),
        target_(target),
        machine_(machine),
        options_(options),
        locks_(machine.inventory, Say) {
    const Demand& demand = assignment_.placement.demand;
    while (locks_.AcquireAll(demand, assignment_.devices, machine.inventory.devices.size())) {
      locks_.WaitFor(assignment_.devices, UseOf(demand));
      Pause(0.05);
    }
    locks_.StopWaiting();
  }

  Attempt After(const Tests& others) {
    while (true) {
      assignment_.tests = {target_};
      std::copy_if(others.begin(), others.end(), std::back_inserter(assignment_.tests),
                   [&](std::uint32_t test) { return !fatal_.contains(test); });
      const Verdicts verdicts = RunOnce();
      const std::size_t known_fatal = fatal_.size();
      for (const Attempt& attempt : verdicts.attempts) {
        if (attempt.test != target_) continue;
        Say(fmt::format("run {}: with {}, {}", ++runs_,
                        Counted(assignment_.tests.size() - 1, "other test"),
                        NameOf(attempt.status)));
        return attempt;
      }
      for (const Attempt& attempt : verdicts.attempts) {
        const Status status = attempt.status;
        if (status == Status::kCrashed || status == Status::kTimeout || status == Status::kNotRun) {
          Say(fmt::format("leaving out {}, which does not run to its end",
                          assignment_.index->binary().tests[attempt.test].name));
          fatal_.insert(attempt.test);
        }
      }
      if (fatal_.size() == known_fatal) return {.message = "its process ended before reaching it"};
    }
  }

 private:
  Verdicts RunOnce() {
    const auto job = StartJob(assignment_, machine_, options_, folder_.path() + "/run");
    while (!job->Poll()) {
      WaitForEvent(0.01);
      if (const int signal = TakeSignal()) throw Interrupted(signal);
    }
    Verdicts verdicts = job->Conclude();
    verdicts.attempts.insert(verdicts.attempts.end(), verdicts.unconfirmed.begin(),
                             verdicts.unconfirmed.end());
    return verdicts;
  }

  Assignment assignment_;
  std::uint32_t target_;
  const Machine& machine_;
  const Options& options_;
  GpuLocks locks_;
  TemporaryFolder folder_;
  std::set<std::uint32_t> fatal_;  // Tests that end the process, so that nothing runs after them.
  int runs_ = 0;
};

int DevicesSeen(const Placement& placement, const Inventory& inventory) {
  const std::vector<int> own = ChooseDevices(placement.demand.needs, inventory);
  const auto real =
      own.size() + VisitedGpus(placement.demand, own, inventory.devices.size()).size();
  return std::max(placement.virtual_devices, static_cast<int>(real));
}

// The tests that can run before `target` in one process, on devices enough for them all.
Assignment Suspects(const Plan& plan, const Group& home, std::uint32_t target,
                    const Machine& machine, const Options& options) {
  Assignment suspects{.settings = home.settings,
                      .placement = home.placement,
                      .seed = ChooseSeed(options),
                      .fail_fast = false};
  for (const Group& group : plan.groups) {
    if (group.placement.ranks > 0) continue;
    const std::size_t before = suspects.tests.size();
    std::copy_if(
        group.tests.begin(), group.tests.end(), std::back_inserter(suspects.tests),
        [&](std::uint32_t test) { return options.shuffle ? test != target : test < target; });
    if (suspects.tests.size() > before && DevicesSeen(group.placement, machine.inventory) >
                                              DevicesSeen(suspects.placement, machine.inventory)) {
      suspects.placement = group.placement;
    }
  }
  std::sort(suspects.tests.begin(), suspects.tests.end());
  suspects.devices = ChooseDevices(suspects.placement.demand.needs, machine.inventory);
  return suspects;
}

int Search(const Assignment& suspects, std::uint32_t target, const Machine& machine,
           const Options& options) {
  const Binary& binary = suspects.index->binary();
  const std::string& name = binary.tests[target].name;
  Experiment experiment(suspects, target, machine, options);
  const Attempt alone = experiment.After({});
  if (alone.status != Status::kPassed) {
    const bool fails = IsFailure(alone.status);
    Say(fmt::format("{} {} on its own, so no other test is to blame: {}", name,
                    fails ? "fails" : "does not run", alone.message));
    return fails ? kExitFailed : kExitNothingRan;
  }
  const auto breaks = [&](const Tests& others) {
    return IsFailure(experiment.After(others).status);
  };
  if (suspects.tests.empty() || !breaks(suspects.tests)) {
    Say(fmt::format("{} does not fail after the tests before it, so there is nothing to find",
                    name));
    return kExitNothingRan;
  }
  Tests culprits = FindCulprits(suspects.tests, breaks);
  Say(fmt::format("{} passes alone, and fails after:", name));
  for (const std::uint32_t test : culprits) Say("  " + binary.tests[test].name);
  culprits.push_back(target);
  Say("reproduce: " + ReproduceCommand(suspects, culprits, options));
  return kExitPassed;
}

}  // namespace

int BisectCommand(const Options& options, const std::string& test) {
  CheckWrapper(options);
  const Machine machine = SurveyMachine(options);
  const std::string fault = FindMachineFault(machine.inventory, options.require_gpus);
  if (!fault.empty()) throw MachineFault(fault);
  Catalog catalog = DiscoverFor(machine, options);
  const std::string& only = options.selection.binary;
  std::erase_if(catalog.binaries, [&](const Binary& binary) {
    return binary.runs_commands() || (!only.empty() && binary.name != only);
  });
  if (!catalog.errors.empty()) {
    Say(catalog.errors.front().message);
    return kExitFailed;
  }
  if (catalog.binaries.size() != 1) throw UsageError("bisect takes one GoogleTest binary");

  const TestIndex index(catalog.binaries.front());
  const std::uint32_t target = index.Find(test);
  const Plan plan = MakePlan(catalog, machine, options);
  for (const TestRecord& record : plan.settled) {
    if (record.name != test) continue;
    Say(fmt::format("{} does not run here: {}", test,
                    record.status == Status::kDisabled ? "it is disabled" : record.message));
    return kExitNothingRan;
  }
  for (const Group& group : plan.groups) {
    if (!std::binary_search(group.tests.begin(), group.tests.end(), target)) continue;
    if (group.placement.ranks > 0) {
      throw UsageError(test + " runs as ranks, in processes that no other test shares");
    }
    if (const CtestEntry* entry = index.binary().tests[target].entry;
        entry != nullptr && !entry->setups.empty()) {
      Warn("bisect sets up no fixture; first run " + entry->setups.front()->name + " yourself");
    }
    Assignment suspects = Suspects(plan, group, target, machine, options);
    suspects.index = &index;
    return Search(suspects, target, machine, options);
  }
  throw UsageError(fmt::format("{} has no selected test named {}; `gpurig list` shows the names",
                               index.binary().name, test));
}

}  // namespace gpurig
