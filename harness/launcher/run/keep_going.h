// When a process goes on after a failed test, and when it ends so that a fresh one takes over.
#pragma once

#include <cstddef>

#include "launcher/model/attempt.h"
#include "launcher/run/plan.h"

namespace gpurig {

// A failure on a real GPU may have left its context unusable, and would take the later tests with
// it. Emulated devices know when that has happened, and end the process themselves.
bool MayGoOnAfterFailure(const Group& group, const Binary& binary, const Machine& machine,
                         const Options& options);

// The most tests with which a process goes on after a failure; a larger batch stops at the first.
// Going on needs GoogleTest's own report, which is only worth its time where failures come thick.
std::size_t MostTestsToKeepGoing(int early_stops);

// Moves the tests whose end is in doubt to `unreached`. Returns whether their next process must
// stop at a failure, because it would leave the same doubt otherwise.
bool WithdrawDoubts(const Binary& binary, Verdicts& verdicts);

}  // namespace gpurig
