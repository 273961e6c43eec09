// A test that passed with a suspicion of a race runs once more, alone, with the first operation of
// each suspicion held back. Only a race in that run changes its verdict.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/model/attempt.h"

namespace gpurig {

class Confirmation {
 public:
  // `first` is the record of the run that had the suspicions.
  Confirmation(TestRecord first, const std::vector<SuspectedRace>& suspicions);

  // The value of protocol::kVirtualHolds for the second run.
  const std::string& holds() const { return holds_; }

  // The test's record, given that of the second run.
  TestRecord Conclude(TestRecord second) &&;

 private:
  TestRecord first_;
  std::string holds_;
  std::vector<SuspectedRace> tried_;
  std::vector<SuspectedRace> left_out_;
};

// Adds to the record's message that these were not confirmed, and why.
void NoteUnconfirmed(TestRecord& record, const std::vector<SuspectedRace>& suspicions,
                     const std::string& why);

// What a second run says of its one test. A race counts wherever in the process it was found.
Attempt AttemptOfSecondRun(Verdicts verdicts, std::uint32_t test);

}  // namespace gpurig
