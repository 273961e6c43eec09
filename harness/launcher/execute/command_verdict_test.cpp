#include "launcher/execute/command_verdict.h"

#include <gtest/gtest.h>

namespace gpurig {
namespace {

CommandEvidence Exited(int code, const char* output = "") {
  return {.ending = {.status = {.code = code}}, .output = output};
}

TEST(CommandVerdict, IsCtestsUnlessVirtualDevicesSpoke) {
  struct Row {
    EntryTerms terms;
    CommandEvidence evidence;
    Status status;
  };
  const EntryTerms will_fail{.will_fail = true};
  const EntryTerms patterns{.skip_code = 77,
                            .pass_patterns = {"ok", "fine"},
                            .fail_patterns = {"bad"},
                            .skip_patterns = {"later"}};
  const Row rows[] = {
      {{}, Exited(0), Status::kPassed},
      {{}, Exited(3), Status::kFailed},
      {will_fail, Exited(3), Status::kPassed},
      {will_fail, Exited(0), Status::kFailed},
      {will_fail, {.ending = {.status = {.signal = 6}}}, Status::kCrashed},
      {will_fail, {.ending = {.cause = Ending::Cause::kOverLimit}}, Status::kTimeout},
      {will_fail, {.ending = {.cause = Ending::Cause::kNeverStarted}}, Status::kFailed},
      {will_fail, {.ending = {.cause = Ending::Cause::kCancelled}}, Status::kNotRun},
      {will_fail, {.ending = {.status = {.code = 4}}, .unsupported = "graphs"}, Status::kNotRun},
      {will_fail, {.ending = {.status = {.code = 1}}, .findings = "race"}, Status::kFailed},
      {{.will_fail = true, .fail_patterns = {"bad"}}, Exited(0, "bad"), Status::kPassed},
      {patterns, Exited(3, "fine"), Status::kPassed},
      {patterns, Exited(0, "other"), Status::kFailed},
      {patterns, Exited(0, "ok, bad"), Status::kFailed},
      {patterns, Exited(3, "bad, later"), Status::kSkipped},
      {patterns, Exited(77, "bad"), Status::kSkipped},
      {{.fail_patterns = {"bad"}}, {.output = std::nullopt}, Status::kFailed},
      {{}, {.output = "[  PASSED  ] 0 tests.", .starts_googletest = true}, Status::kSkipped},
  };
  for (const Row& row : rows) {
    EXPECT_EQ(NameOf(JudgeCommand(row.terms, row.evidence).status), NameOf(row.status))
        << "row " << &row - rows;
  }
}

}  // namespace
}  // namespace gpurig
