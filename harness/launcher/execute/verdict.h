// Turns the evidence from a finished process into verdicts. It does no I/O.
//
// Workers run with --gtest_fail_fast. That keeps a failure from spoiling later tests, and it tells
// skips from failures, which GoogleTest streams alike: a suite that passed had only skips, and in
// one that failed, the failure is the last test that really ran.
#pragma once

#include <string>

#include "launcher/execute/own_report.h"
#include "launcher/execute/transcript.h"
#include "launcher/model/attempt.h"
#include "launcher/model/catalog.h"
#include "launcher/model/command.h"

namespace gpurig {

struct Ending {
  enum class Cause { kOwn, kNeverStarted, kOverLimit, kCancelled };

  Cause cause = Cause::kOwn;
  ExitStatus status;
  std::string reason;  // For every cause but kOwn.
  OwnReport report;    // Read only where the stream leaves a doubt.
};

Verdicts Judge(const Binary& binary, Evidence evidence, const Ending& ending);

}  // namespace gpurig
