#include "launcher/execute/command_verdict.h"

#include <fmt/core.h>

#include "core/text.h"
#include "launcher/execute/output_slice.h"
#include "launcher/model/cmake_regex.h"

namespace gpurig {
namespace {

Attempt Verdict(Status status, std::string message = "") {
  return {.status = status, .message = std::move(message)};
}

// Why it failed, before WILL_FAIL has its say; empty when it did not. With a pass pattern, CTest
// ignores the exit code.
std::string FindFailure(const EntryTerms& terms, const ExitStatus& status,
                        const std::string& output) {
  const CmakeRegexList fail(terms.fail_patterns);
  if (const std::string* pattern = fail.FindIn(output)) return DescribeFailMatch(*pattern);
  if (terms.pass_patterns.empty()) return status.ok() ? "" : "it " + status.Describe();
  if (CmakeRegexList(terms.pass_patterns).FindIn(output) != nullptr) return {};
  return fmt::format("its output does not match the PASS_REGULAR_EXPRESSION '{}'",
                     Join(terms.pass_patterns, "' or '"));
}

Attempt JudgeExit(const EntryTerms& terms, const CommandEvidence& evidence) {
  if (!evidence.output && HasPatterns(terms)) return Verdict(Status::kFailed, kTooLongForPatterns);
  static const std::string kNothing;
  const std::string& output = evidence.output ? *evidence.output : kNothing;
  const ExitStatus& status = evidence.ending.status;
  const CmakeRegexList skip(terms.skip_patterns);
  if (const std::string* pattern = skip.FindIn(output))
    return Verdict(Status::kSkipped, DescribeSkipMatch(*pattern));
  if (status.code == terms.skip_code)
    return Verdict(Status::kSkipped, DescribeSkipCode(status.code));

  std::string failure = FindFailure(terms, status, output);
  if (terms.will_fail) {
    return failure.empty() ? Verdict(Status::kFailed, "it succeeded, but WILL_FAIL is set")
                           : Verdict(Status::kPassed);
  }
  if (!failure.empty()) return Verdict(Status::kFailed, std::move(failure));
  const bool passed_none = output.find("[  PASSED  ] 0 tests") != std::string::npos &&
                           output.find("[       OK ] ") == std::string::npos;
  if (evidence.starts_googletest && passed_none && terms.pass_patterns.empty()) {
    return Verdict(Status::kSkipped, "GoogleTest selected none of its tests, or skipped them all");
  }
  return Verdict(Status::kPassed);
}

}  // namespace

bool HasPatterns(const EntryTerms& terms) {
  return !terms.pass_patterns.empty() || !terms.fail_patterns.empty() ||
         !terms.skip_patterns.empty();
}

Attempt JudgeCommand(const EntryTerms& terms, const CommandEvidence& evidence) {
  const Ending& ending = evidence.ending;
  // No property of CTest's was written with these two in mind, so none may excuse them.
  if (!evidence.findings.empty()) return Verdict(Status::kFailed, evidence.findings);
  if (!evidence.unsupported.empty()) return Verdict(Status::kNotRun, evidence.unsupported);
  switch (ending.cause) {
    case Ending::Cause::kCancelled:
      return Verdict(Status::kNotRun, ending.reason);
    case Ending::Cause::kOverLimit:
      return Verdict(Status::kTimeout, ending.reason);
    case Ending::Cause::kNeverStarted:
      return Verdict(Status::kFailed, "it " + ending.reason);
    default:
      return ending.status.signal != 0 ? Verdict(Status::kCrashed, "it " + ending.Describe())
                                       : JudgeExit(terms, evidence);
  }
}

std::string DescribeFailMatch(const std::string& pattern) {
  return fmt::format("its output matches the FAIL_REGULAR_EXPRESSION '{}'", pattern);
}

std::string DescribeSkipMatch(const std::string& pattern) {
  return fmt::format("its output matches the SKIP_REGULAR_EXPRESSION '{}'", pattern);
}

std::string DescribeSkipCode(int code) {
  return fmt::format("it exited with its SKIP_RETURN_CODE, {}", code);
}

}  // namespace gpurig
