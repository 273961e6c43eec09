// Collects the verdicts of one process while its evidence is being judged.
#pragma once

#include <string>
#include <utility>

#include "launcher/execute/transcript.h"
#include "launcher/model/attempt.h"

namespace gpurig {

inline std::string WithDetails(const std::string& summary, const std::string& details) {
  return details.empty() ? summary : summary + "\n" + details;
}

struct VerdictSheet {
  void AddError(const std::string& summary, const std::string& details = "") {
    verdicts.errors.push_back(WithDetails(summary, details));
  }

  void SetStatus(TestEvidence& test, Status status, std::string message) {
    failure_explained |= IsFailure(status);
    if (!test.wanted) {
      if (IsFailure(status)) NoteIntruder(test, message);
      return;
    }
    test.attempt.status = status;
    test.attempt.message = std::move(message);
    if (IsFailure(status)) {
      test.attempt.file = test.remarks.file;
      test.attempt.line = test.remarks.line;
    }
    verdicts.attempts.push_back(std::move(test.attempt));
  }

  // A test outside the batch has failed; no filter could leave it out. If it is a listed one, it
  // gets its verdict in its own turn.
  void NoteIntruder(const TestEvidence& test, const std::string& message) {
    verdicts.intruder = test.name;
    if (test.attempt.test == kNoTest) {
      AddError(test.name + " is missing from its listing, but ran and failed", message);
    } else if (test.repeated) {
      AddError(test.name + " failed when main() repeated it", message);
    }
  }

  Verdicts verdicts;
  // Something here accounts for it if GoogleTest says that the whole run failed.
  bool failure_explained = false;
};

}  // namespace gpurig
