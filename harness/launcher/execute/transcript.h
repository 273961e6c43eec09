// Follows one worker's stream of GoogleTest events, and keeps the evidence that verdicts rest on.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "launcher/execute/test_index.h"
#include "launcher/model/attempt.h"

namespace gpurig {

// The results that GoogleTest and the virtual devices reported in one stretch of a process.
// GoogleTest's stream does not say which are failures and which are skips.
struct Remarks {
  int count = 0;
  bool has_failure_wording = false;  // One reads as only GoogleTest's own failures do.
  bool has_finding = false;
  std::string file;  // Of the first.
  int line = 0;
  std::string text;    // Each under its file and line.
  std::string reason;  // The last, bare, as a skip's message.

  bool empty() const { return count == 0 && !has_finding; }
};

struct TestEvidence {
  Attempt attempt;  // Without its status. Its test is kNoTest when the listing lacks it.
  std::string name;
  bool wanted = false;    // It is in the batch, and has no verdict yet.
  bool repeated = false;  // It is in the batch, and had already started.
  // It may never have run: it looks just like one that GoogleTest passed over.
  bool blank = false;
  bool passed = false;      // As far as GoogleTest is concerned.
  bool superseded = false;  // A later test of its suite really ran.
  Remarks remarks;
};

struct SuiteEvidence {
  std::string name;
  Remarks set_up;
  Remarks tear_down;
  std::vector<TestEvidence> doubtful;  // Its tests that did not plainly pass.
  bool any_ran = false;
  std::optional<bool> passed;  // Unset until the suite has ended.
};

enum class Phase { kStartUp, kSetUp, kSuiteSetUp, kTest, kAfterTest, kAfterSuite, kShutDown };

struct Evidence {
  Phase phase = Phase::kStartUp;
  Remarks set_up;  // Of the global environments, and whatever came before.
  Remarks tear_down;
  std::vector<SuiteEvidence> suites;  // Without those that plainly passed.
  std::optional<TestEvidence> running;
  std::optional<bool> passed;  // GoogleTest's verdict on the whole; unset until its end.
  bool any_suite_started = false;
  bool garbled = false;  // Events came in an order that one process cannot produce.
  bool stopped_by_devices = false;
  std::string unsupported;
  std::vector<Attempt> last_passes;   // Those that TakePasses has not given.
  std::vector<std::uint32_t> unseen;  // The batch's tests that never started.
};

class Transcript {
 public:
  Transcript(const TestIndex& index, const std::vector<std::uint32_t>& batch);

  // The lines that follow arrive at `now`, and were sent after the output had `output_size` bytes.
  void SetPosition(double now, std::uint64_t output_size);
  void OnLine(std::string_view line);

  // Tests that have passed since the last call. Other verdicts wait for the end of the process.
  std::vector<Attempt> TakePasses();

  // When the present test, or the present step outside tests, began.
  double last_progress() const { return last_progress_; }
  // The test that is running, or kNoTest.
  std::uint32_t running_test() const;
  // GoogleTest has sent its last event.
  bool complete() const { return evidence_.passed.has_value(); }
  // Something has been seen that reads as a failure.
  bool troubled() const { return troubled_; }

  Evidence Finish() &&;

 private:
  enum class Standing : std::uint8_t { kOutside, kWaiting, kStarted };

  void StartSuite(std::string_view name);
  void EndSuite(bool passed);
  void StartTest(std::string_view name);
  void EndTest(bool passed, double seconds);
  void AddResult(std::string_view fields);
  void AddFinding(std::string_view fields);
  Remarks& CurrentRemarks();
  bool InSuite() const;
  void Enter(Phase phase);

  const TestIndex& index_;
  std::vector<std::uint32_t> batch_;
  std::vector<Standing> standing_;
  std::unordered_map<std::uint32_t, std::uint32_t> next_namesake_;  // By the first of a name.
  Evidence evidence_;
  std::vector<Attempt> passes_;
  std::string name_;           // The running test's, kept to reuse its buffer.
  bool holding_pass_ = false;  // The last of `passes_`, which a listener may yet fail.
  bool any_ran_ = false;
  bool troubled_ = false;
  double now_ = 0;
  double last_progress_ = 0;
  double last_test_end_ = 0;
  std::uint64_t output_size_ = 0;
};

}  // namespace gpurig
