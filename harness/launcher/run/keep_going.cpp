#include "launcher/run/keep_going.h"

#include "launcher/execute/own_report.h"
#include "launcher/model/mpi_command.h"

namespace gpurig {

bool MayGoOnAfterFailure(const Group& group, const Binary& binary, const Machine& machine,
                         const Options& options) {
  // --max-fail has to hear of a failure at once, and ranks would go on out of step.
  if (options.max_fail > 0 || group.placement.ranks > 0 || FindMpiCommand(binary.tool))
    return false;
  const bool may_reach_a_gpu = binary.traits.may_start_cuda && !group.settings->hide_gpus &&
                               !machine.inventory.devices.empty();
  return group.placement.kind == DeviceKind::kEmulated ||
         (group.placement.kind == DeviceKind::kNone && !may_reach_a_gpu);
}

std::size_t MostTestsToKeepGoing(int early_stops) {
  return early_stops < 2 ? kMaxTestsInOwnReport : 5 * kMaxTestsInOwnReport;
}

bool WithdrawDoubts(const Binary& binary, Verdicts& verdicts) {
  const auto doubts = std::erase_if(verdicts.attempts, [&](const Attempt& attempt) {
    if (!attempt.in_doubt) return false;
    verdicts.unreached.push_back(attempt.test);
    // They may all pass or skip next time, and the failure must not be lost with that.
    if (IsFailure(attempt.status)) {
      const std::string& name = binary.tests[attempt.test].name;
      verdicts.errors.push_back("a test of suite " + name.substr(0, name.find('.')) +
                                " failed in a process that left no report to say which; those in "
                                "doubt run again");
    }
    return true;
  });
  return doubts > 0 && (verdicts.reached_end || verdicts.attempts.empty());
}

}  // namespace gpurig
