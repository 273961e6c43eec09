#include "launcher/execute/suite_verdict.h"

#include <algorithm>
#include <utility>

namespace gpurig {
namespace {

// It ran, and GoogleTest did not call it passed: it failed or it skipped.
bool FailedOrSkipped(const TestEvidence& test) { return !test.passed && !test.blank; }

// Fail-fast, or a failed or skipped set-up, kept it from running. A test that skips without a
// message looks the same, unless a later test of its suite ran.
bool MayBePassedOver(const TestEvidence& test) { return test.blank && !test.superseded; }

class SuiteJudge {
 public:
  SuiteJudge(SuiteEvidence& suite, const SuiteContext& context, VerdictSheet& sheet)
      : suite_(suite), context_(context), sheet_(sheet) {}

  void Judge() {
    const std::vector<bool> failed = FindFailedTests();
    MarkDoubts(failed);
    for (std::size_t i = 0; i < failed.size(); ++i) JudgeTest(suite_.doubtful[i], failed[i]);
    JudgeSetUpAndTearDown();
  }

 private:
  bool AnyTestRan() const { return suite_.any_ran || context_.ended_in_its_test; }

  bool SetUpFailed() const {
    const Remarks& remarks = suite_.set_up;
    if (remarks.has_finding) return true;
    if (remarks.count == 0 || suite_.outcome == Outcome::kPassed) return false;
    return remarks.has_failure_wording || (suite_.outcome == Outcome::kFailed && !AnyTestRan());
  }

  bool TearDownFailed() const {
    const Remarks& remarks = suite_.tear_down;
    return remarks.has_finding || (remarks.count > 0 && suite_.outcome != Outcome::kPassed);
  }

  bool HasInOwnReport(const TestEvidence& test, Status status) const {
    if (!test.wanted || test.blank) return false;
    const auto end = context_.own_report.find(context_.binary.tests[test.attempt.test].name);
    return end != context_.own_report.end() && end->second.status == status;
  }

  // It failed or skipped, and neither its words nor the process's own report say which.
  bool IsUnexplained(const TestEvidence& test) const {
    if (!FailedOrSkipped(test) || test.remarks.has_failure_wording) return false;
    return !context_.kept_going || !test.wanted ||
           !context_.own_report.contains(context_.binary.tests[test.attempt.test].name);
  }

  void MarkDoubts(const std::vector<bool>& failed) {
    if (!context_.kept_going || suite_.outcome == Outcome::kPassed) return;
    std::vector<TestEvidence>& tests = suite_.doubtful;
    const auto count =
        std::ranges::count_if(tests, [&](const TestEvidence& test) { return IsUnexplained(test); });
    for (std::size_t i = 0; i < tests.size(); ++i) {
      const bool only_suspect = failed[i] && (count == 1 || suite_.outcome == Outcome::kUnknown);
      tests[i].attempt.in_doubt =
          IsUnexplained(tests[i]) && !only_suspect && !tests[i].remarks.has_finding;
    }
  }

  // Whether the stream alone shows that the doubtful test at `index` failed.
  bool FailedInStream(std::size_t index) const {
    const TestEvidence& test = suite_.doubtful[index];
    if (!FailedOrSkipped(test) || suite_.outcome == Outcome::kPassed) return false;
    if (HasInOwnReport(test, Status::kSkipped)) return false;
    if (test.remarks.has_failure_wording) return true;
    if (test.superseded) return false;  // Fail-fast would have kept that later test from running.
    const bool later_ones_passed_over = !context_.kept_going && index + 1 < suite_.doubtful.size();
    const bool broke_devices = suite_.outcome == Outcome::kUnknown && context_.stopped_by_devices;
    return later_ones_passed_over || broke_devices;
  }

  // For each doubtful test, whether GoogleTest counts it as failed.
  std::vector<bool> FindFailedTests() const {
    const std::vector<TestEvidence>& tests = suite_.doubtful;
    std::vector<bool> failed(tests.size());
    for (std::size_t i = 0; i < tests.size(); ++i) {
      failed[i] = FailedInStream(i) || HasInOwnReport(tests[i], Status::kFailed);
    }
    const bool any_found = std::find(failed.begin(), failed.end(), true) != failed.end();
    if (any_found || suite_.outcome != Outcome::kFailed) return failed;

    // Something failed, so suspect the last test that did not pass. If the set-up or the tear-down
    // spoke too, the failure is there and the test is a skip, unless it said more than a skip does.
    const auto last = std::find_if(tests.rbegin(), tests.rend(),
                                   [&](const TestEvidence& test) { return IsUnexplained(test); });
    const bool has_other_suspect = suite_.set_up.count > 0 || suite_.tear_down.count > 0;
    if (last != tests.rend() && (!has_other_suspect || last->remarks.count > 1)) {
      failed[tests.rend() - last - 1] = true;
    }
    return failed;
  }

  void JudgeTest(TestEvidence& test, bool failed) {
    if (failed && test.passed) {
      // A listener failed it after the stream had passed it, so its words looked like tear-down's.
      any_test_failed_ = true;
      sheet_.SetStatus(test, Status::kFailed, std::exchange(suite_.tear_down, {}).text);
    } else if (failed || test.remarks.has_finding) {
      any_test_failed_ |= !test.passed;
      sheet_.SetStatus(test, Status::kFailed, test.remarks.text);
    } else if (test.passed) {
      sheet_.SetStatus(test, Status::kPassed, "");
    } else if (MayBePassedOver(test)) {
      JudgeSilentTest(test);
    } else {
      sheet_.SetStatus(test, Status::kSkipped, test.remarks.reason);
    }
  }

  void JudgeSilentTest(TestEvidence& test) {
    const bool tear_down_spoke = suite_.outcome != Outcome::kPassed && !suite_.tear_down.empty();
    const Remarks& environment = context_.environment_set_up;
    if (!AnyTestRan() && SetUpFailed()) {
      sheet_.SetStatus(test, Status::kNotRun,
                       WithDetails("the set-up of its suite failed", suite_.set_up.text));
    } else if (!AnyTestRan() && context_.environment_failed) {
      sheet_.SetStatus(test, Status::kNotRun,
                       WithDetails(kEnvironmentSetUpFailed, environment.text));
    } else if (any_test_failed_ || context_.earlier_suite_failed || tear_down_spoke) {
      if (test.wanted) sheet_.verdicts.unreached.push_back(test.attempt.test);
    } else if (AnyTestRan()) {
      sheet_.SetStatus(test, Status::kSkipped, "");
    } else {
      // A set-up has skipped all the tests behind it, and only it has the reason.
      sheet_.SetStatus(test, Status::kSkipped,
                       suite_.set_up.count > 0 ? suite_.set_up.reason : environment.reason);
    }
  }

  void JudgeSetUpAndTearDown() {
    const bool failed = suite_.outcome == Outcome::kFailed;
    if (SetUpFailed()) {
      sheet_.AddError("the set-up of suite " + suite_.name + " failed", suite_.set_up.text);
    }
    if (TearDownFailed()) {
      sheet_.AddError("the tear-down of suite " + suite_.name + " failed", suite_.tear_down.text);
    } else if (failed && !any_test_failed_ && !SetUpFailed()) {
      sheet_.AddError("suite " + suite_.name + " failed outside its tests", suite_.set_up.text);
    }
    sheet_.failure_explained |= failed;
  }

  SuiteEvidence& suite_;
  const SuiteContext& context_;
  VerdictSheet& sheet_;
  bool any_test_failed_ = false;  // So far, and as GoogleTest counts: it knows nothing of findings.
};

}  // namespace

void JudgeSuite(SuiteEvidence& suite, const SuiteContext& context, VerdictSheet& sheet) {
  SuiteJudge(suite, context, sheet).Judge();
}

}  // namespace gpurig
