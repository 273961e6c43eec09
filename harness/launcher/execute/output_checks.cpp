#include "launcher/execute/output_checks.h"

#include <algorithm>
#include <utility>

#include "launcher/execute/command_verdict.h"
#include "launcher/execute/output_slice.h"
#include "launcher/model/cmake_regex.h"

namespace gpurig {
namespace {

void DropExitError(Verdicts& verdicts) {
  std::erase(verdicts.errors, std::exchange(verdicts.exit_error, {}));
}

// The process told CTest to skip, at whichever point it found that it had to.
void ApplySkipCode(int code, Verdicts& verdicts) {
  for (Attempt& attempt : verdicts.attempts) {
    const bool cut_off =
        attempt.status == Status::kNotRun && attempt.message == verdicts.exit_error;
    if (attempt.status != Status::kCrashed && !cut_off) continue;
    attempt.status = Status::kSkipped;
    attempt.message = DescribeSkipCode(code);
  }
  DropExitError(verdicts);
}

// CTest lets a skip pattern outrank a failure, but not a crash. Nor may it hide a finding.
bool CanBeSkipped(const Attempt& attempt) {
  return attempt.status == Status::kPassed ||
         (attempt.status == Status::kFailed &&
          attempt.message.find("finding (") == std::string::npos);
}

// `heeds_skips` says whether CTest would know that a test has called GTEST_SKIP.
void ApplyPatterns(const Binary& binary, const CmakeRegexList& fail, const CmakeRegexList& skip,
                   bool heeds_skips, const std::string& output, Verdicts& verdicts) {
  const std::string* failed_by = fail.FindIn(output);
  const bool any_skip = skip.FindIn(output) != nullptr;
  if (failed_by == nullptr && !any_skip) return;

  std::map<std::string, std::string> parts = SplitOutputByTest(output);
  const std::string* all_skipped_by = skip.FindIn(parts[""]);
  bool explained = all_skipped_by != nullptr;
  for (Attempt& attempt : verdicts.attempts) {
    const std::string& part = parts[binary.tests[attempt.test].name];
    const std::string* skipped_by = all_skipped_by != nullptr ? all_skipped_by : skip.FindIn(part);
    const std::string* own_match = fail.FindIn(part);
    explained |= own_match != nullptr || IsFailure(attempt.status);
    if (skipped_by != nullptr && CanBeSkipped(attempt)) {
      attempt.status = Status::kSkipped;
      attempt.message = DescribeSkipMatch(*skipped_by);
    } else if (own_match != nullptr && (attempt.status == Status::kPassed ||
                                        (attempt.status == Status::kSkipped && !heeds_skips))) {
      attempt.status = Status::kFailed;
      attempt.message = DescribeFailMatch(*own_match);
    }
  }
  // The tests that run again will be checked then.
  if (failed_by != nullptr && !explained && verdicts.unconfirmed.empty()) {
    verdicts.errors.push_back("outside its tests, " + DescribeFailMatch(*failed_by));
  }
}

}  // namespace

void BlameSanitizerReports(const Binary& binary, const std::string& output_path,
                           const Ending& ending, Verdicts& verdicts) {
  const std::map<std::string, std::string> reports = FindSanitizerReports(output_path);
  if (reports.empty()) return;
  const bool process_failed = !verdicts.exit_error.empty();
  std::size_t blamed = 0;
  for (Attempt& attempt : verdicts.attempts) {
    const auto report = reports.find(binary.tests[attempt.test].name);
    if (report == reports.end()) continue;
    ++blamed;
    if (attempt.status == Status::kPassed ||
        (attempt.status == Status::kSkipped && process_failed)) {
      attempt.message = "a sanitizer made a report during this test:\n" + report->second;
      if (process_failed) attempt.status = Status::kFailed;
    }
  }
  const bool only_exit_code_is_wrong =
      verdicts.reached_end && ending.ExitedWith(ending.status.code);
  if (only_exit_code_is_wrong && blamed == reports.size()) DropExitError(verdicts);
}

void ApplyEntryTerms(const Binary& binary, const EntryTerms& terms, const std::string& output_path,
                     const Ending& ending, Verdicts& verdicts) {
  if (ending.ExitedWith(terms.skip_code)) ApplySkipCode(terms.skip_code, verdicts);
  std::vector<std::string> skip_patterns = terms.skip_patterns;
  const bool heeds_skips = std::erase(skip_patterns, kGoogleTestSkipPattern) > 0;
  if (terms.fail_patterns.empty() && skip_patterns.empty()) return;
  if (std::optional<std::string> output = ReadOutputForPatterns(output_path)) {
    ApplyPatterns(binary, CmakeRegexList(terms.fail_patterns), CmakeRegexList(skip_patterns),
                  heeds_skips, WithoutFilterNote(std::move(*output)), verdicts);
  } else {
    verdicts.errors.emplace_back(kTooLongForPatterns);
  }
}

}  // namespace gpurig
