// Each row is what one process streamed and how it ended, with the verdicts that follow.
#include "launcher/execute/verdict.h"

#include <gtest/gtest.h>

#include <map>

#include "core/text.h"

namespace gpurig {
namespace {

// The batch is S.a, S.b and T.c. A story has a word for each event:
//   go  S( ... )1    the tests begin; suite S starts, and ends as passed (1) or failed (0)
//   a[ ... ]1        the same for test a
//   end1             the same for the whole run
//   a+  a-  a~       a test that passes, one that fails in GoogleTest's words, one passed over
// and the words of kRemarks. A story that begins with "on" is of a process without fail-fast.
const std::map<std::string_view, std::string> kRemarks = {
    {"go", "TestIterationStart&iteration=0"},
    {"fail", "TestPartResult&file=t.cc&line=7&message=Failed"},
    {"words", "TestPartResult&file=t.cc&line=7&message=why"},  // A skip, or a custom failure.
    {"silence", "TestPartResult&file=t.cc&line=1&message="},
    {"finding", "GpurigFinding&kind=race&message=two writers"},
    {"unsupported", "GpurigUnsupported&message=no graphs"},
    {"stop", "GpurigStop"}};

void Tell(Transcript& transcript, std::string_view story) {
  for (const std::string_view word : Split(Trim(story), ' ')) {
    if (word.empty() || word == "on") continue;
    const std::string head(word.substr(0, word.size() - 1));
    const char last = word.back();
    if (kRemarks.contains(word)) {
      transcript.OnLine("event=" + kRemarks.at(word));
    } else if (last == '(' || last == '[') {
      transcript.OnLine((last == '(' ? "event=TestCaseStart&name=" : "event=TestStart&name=") +
                        head);
    } else if (last == '0' || last == '1') {
      const std::string event = head == ")"   ? "TestCaseEnd"
                                : head == "]" ? "TestEnd"
                                              : "TestProgramEnd";
      transcript.OnLine("event=" + event + "&passed=" + last);
    } else {
      Tell(transcript, head + (last == '+' ? "[ ]1" : last == '-' ? "[ fail ]0" : "[ silence ]0"));
    }
  }
}

Ending Exit(int code) { return {.status = {.code = code}}; }
Ending WithReport(Ending ending, const std::string& test, Status status) {
  ending.report[test] = {status, "reported"};
  return ending;
}
const Ending kSegfault{.status = {.signal = 11}};
const Ending kTimeout{.cause = Ending::Cause::kOverLimit, .reason = "timed out"};
const Ending kCancelled{.cause = Ending::Cause::kCancelled, .reason = "interrupted"};
const Ending kNeverStarted{.cause = Ending::Cause::kNeverStarted, .reason = "could not be started"};

struct Row {
  const char* name;
  const char* story;
  Ending ending;
  const char* verdicts;    // Of a, b and c.
  const char* error = "";  // Part of the only error.
};

const Row kRows[] = {
    {"AllPass", "go S( a+ b+ )1 T( c+ )1 end1", Exit(0), "passed passed passed"},
    {"AFailurePassesOverTheRest", "go S( a- b~ )0 T( c~ )1 end0", Exit(1),
     "failed unreached unreached"},
    {"APassBeforeAFailureStands", "go S( a+ b- )0 T( c~ )1 end0", Exit(1),
     "passed failed unreached"},
    {"SkipsInASuiteThatPassed", "go S( a[ words ]0 b~ )1 T( c+ )1 end1", Exit(0),
     "skipped skipped passed"},
    {"TheLastToRunIsTheFailure", "go S( a[ words ]0 b[ words ]0 )0 T( c~ )1 end0", Exit(1),
     "skipped failed unreached"},
    {"CustomWordsAndThenTestsPassedOver", "go S( a[ words ]0 b~", kSegfault,
     "failed unreached unreached", "tear-down of suite S"},
    {"OwnReportSettlesADoubt", "go S( a+ b[ words ]0 words )0 T( c~ )1 end0",
     WithReport(Exit(1), "S.b", Status::kFailed), "passed failed unreached",
     "tear-down of suite S failed"},
    {"AListenerFailsAPass", "go S( a+ fail b~ )0 T( c~ )1 end0",
     WithReport(Exit(1), "S.a", Status::kFailed), "failed unreached unreached"},
    {"AFindingFailsAPass", "go S( a[ finding ]1 b+ )1 T( c+ )1 end1", Exit(0),
     "failed passed passed"},
    {"AFindingFailsASkip", "go S( a[ finding words ]0 b+ )1 T( c+ )1 end1", Exit(0),
     "failed passed passed"},

    {"KeepsGoingAfterAFailure", "on go S( a- b+ )0 T( c- )0 end0", Exit(1), "failed passed failed"},
    {"KeepsGoingAndItsReportTellsASkip", "on go S( a[ words ]0 b[ words ]0 )0 T( c+ )1 end0",
     WithReport(WithReport(Exit(1), "S.a", Status::kFailed), "S.b", Status::kSkipped),
     "failed skipped passed"},
    {"KeepsGoingWithOneSuspect", "on go S( a[ words ]0 b+ )0 T( c[", kSegfault,
     "failed unconfirmed crashed"},
    {"KeepsGoingWithTwoSuspects", "on go S( a[ words ]0 b[ words ]0 )0 T( c[", kSegfault,
     "skipped? failed? crashed"},
    {"KeepsGoingIntoACrash", "on go S( a[ words ]0 b[", kSegfault, "skipped? crashed unreached"},
    {"KeepsGoingUntilAStickyError", "on go S( a- b[ words ]0 stop", Exit(0),
     "failed failed unreached"},
    {"MainTurnsFailFastOn", "on go S( a- b~ )0 T( c~ )1 end0", Exit(1),
     "failed unreached unreached"},

    {"ACrash", "go S( a+ b[", kSegfault, "unconfirmed crashed unreached"},
    {"AnExitInATest", "go S( a+ b+ )1 T( c[", Exit(0), "unconfirmed unconfirmed crashed"},
    {"ATimeout", "go S( a+ b[", kTimeout, "unconfirmed timeout unreached"},
    {"AnUnsupportedCall", "go S( a+ b[ unsupported", Exit(4), "unconfirmed not_run unreached"},
    {"AFailureBeforeAnUnsupportedCall", "go S( a[ fail unsupported", Exit(4),
     "failed unreached unreached"},
    {"AProvokedStickyError", "go S( a+ b+ )1 stop", Exit(0), "unconfirmed suspect unreached"},
    {"AFailureWithAStickyError", "go S( a[ words ]0 stop", Exit(0), "failed unreached unreached"},
    {"TheRunIsStopped", "go S( a+ b[", kCancelled, "passed not_run unreached"},
    {"TheRunIsStoppedBetweenTests", "go S( a+", kCancelled, "passed unreached unreached"},
    {"ATestClosesTheSocket", "go S( a+ b[", WithReport(Exit(0), "S.b", Status::kPassed),
     "passed passed unreached"},

    {"SuiteSetUpFails", "go S( fail a~ b~ )0 T( c~ )1 end0", Exit(1), "not_run not_run unreached",
     "set-up of suite S failed"},
    {"SuiteSetUpSkips", "go S( words a~ b~ )1 T( c+ )1 end1", Exit(0), "skipped skipped passed"},
    {"SuiteSetUpCrashes", "go S( a+ b+ )1 T(", kSegfault, "unconfirmed unconfirmed not_run",
     "in the set-up of suite T"},
    {"SuiteSetUpIsUnsupported", "go S( unsupported", Exit(4), "not_run not_run unreached"},
    {"SuiteTearDownFails", "go S( a+ b+ fail )0 T( c~ )1 end0", Exit(1), "passed passed unreached",
     "tear-down of suite S failed"},
    {"SuiteTearDownIsUnsupported", "go S( a+ b+ unsupported", Exit(4), "passed passed unreached",
     "no graphs"},
    {"SuiteFailsInSilence", "go S( a+ b+ )0 T( c~ )1 end0", Exit(1), "passed passed unreached",
     "failed outside its tests"},

    {"NeverStarted", "", kNeverStarted, "not_run not_run not_run", "could not be started"},
    {"EnvironmentSetUpFails", "go fail end0", Exit(1), "not_run not_run not_run",
     "environment's set-up failed"},
    {"EnvironmentSetUpFailsInCustomWords", "go words end0", Exit(1), "not_run not_run not_run",
     "environment's set-up failed"},
    {"EnvironmentSetUpSkips", "go words end1", Exit(0), "skipped skipped skipped"},
    {"EnvironmentTearDownFails", "go S( a+ b+ )1 T( c+ )1 words end0", Exit(1),
     "passed passed passed", "after its tests"},
    {"AFindingAtExit", "go S( a+ b+ )1 T( c+ )1 end1 finding", Exit(0), "passed passed passed",
     "two writers"},
    {"TheRunFailsInSilence", "go S( a+ b+ )1 T( c+ )1 end0", Exit(1), "passed passed passed",
     "outside any test"},
    {"ASanitizersExitCode", "go S( a+ b+ )1 T( c+ )1 end1", Exit(23), "passed passed passed",
     "code 23"},
    {"AHangAtExit", "go S( a+ b+ )1 T( c+ )1 end1", kTimeout, "passed passed passed", "timed out"},

    {"AListedTestNeverStarts", "go S( a+ b+ )1 end1", Exit(0), "passed passed absent"},
    {"AnUnlistedTestFails", "go S( a+ x- b~ )0 T( c~ )1 end0", Exit(1),
     "passed unreached unreached", "missing from its listing"},
    {"ARepetitionFails", "go S( a+ b+ )1 T( c+ )1 go S( a- b~ )0 T( c~ )1 end0", Exit(1),
     "passed passed passed", "repeated it"},
    {"AForkedChildCarriesOn", "go S( a+ ]1 b+ )1 T( c+ )1 end1", Exit(0), "passed passed passed",
     "out of order"},
};

std::string Summarise(const Verdicts& verdicts) {
  std::vector<std::string> words(3);
  for (const Attempt& attempt : verdicts.attempts)
    words[attempt.test] += std::string(NameOf(attempt.status)) + (attempt.in_doubt ? "?" : "");
  for (const Attempt& attempt : verdicts.unconfirmed) words[attempt.test] += "unconfirmed";
  for (const std::uint32_t test : verdicts.unreached) words[test] += "unreached";
  for (const std::uint32_t test : verdicts.absent) words[test] += "absent";
  for (const std::uint32_t test : verdicts.suspects) words[test] = "suspect";
  return Join(words, " ");
}

class Verdict : public testing::TestWithParam<Row> {};

TEST_P(Verdict, FollowsFromTheEvidence) {
  const Row& row = GetParam();
  Binary binary{.settings = {{}}};
  for (const char* name : {"S.a", "S.b", "T.c"}) binary.tests.push_back({.name = name, .line = 1});
  const TestIndex index(binary);
  Transcript transcript(index, {0, 1, 2});
  Tell(transcript, row.story);

  Evidence evidence = std::move(transcript).Finish();
  evidence.kept_going = std::string_view(row.story).starts_with("on ");
  const Verdicts verdicts = Judge(binary, std::move(evidence), row.ending);
  EXPECT_EQ(Summarise(verdicts), row.verdicts);
  const std::string errors = Join(verdicts.errors, "\n");
  EXPECT_EQ(verdicts.errors.size(), *row.error == '\0' ? 0U : 1U) << errors;
  EXPECT_NE(errors.find(row.error), std::string::npos) << errors;
}

INSTANTIATE_TEST_SUITE_P(, Verdict, testing::ValuesIn(kRows),
                         [](const auto& row) { return row.param.name; });

}  // namespace
}  // namespace gpurig
