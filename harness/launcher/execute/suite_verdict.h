// Judges the tests of one suite that did not plainly pass, and the suite's set-up and tear-down.
//
// GoogleTest streams a skip and a failure alike, as `passed=0`. Most failures are known by their
// wording, and a suite that passed had only skips. For the rest there are two ways:
// - With --gtest_fail_fast, the failure is the last test that really ran. The tests after it are
//   passed over, and arrive as skips with no message.
// - A process that keeps going says which tests failed in its own report. If it ends without one,
//   those tests stay in doubt.
#pragma once

#include "launcher/execute/own_report.h"
#include "launcher/execute/transcript.h"
#include "launcher/execute/verdict_sheet.h"
#include "launcher/model/catalog.h"

namespace gpurig {

// What the rest of the process tells about a suite.
struct SuiteContext {
  const Binary& binary;
  const OwnReport& own_report;
  const Remarks& environment_set_up;
  bool environment_failed = false;
  bool earlier_suite_failed = false;  // Fail-fast then passes over the whole of this one.
  bool ended_in_its_test = false;     // The process ended while a test of this suite ran.
  bool stopped_by_devices = false;
  bool kept_going = false;
};

inline constexpr const char* kEnvironmentSetUpFailed = "the global environment's set-up failed";

void JudgeSuite(SuiteEvidence& suite, const SuiteContext& context, VerdictSheet& sheet);

}  // namespace gpurig
