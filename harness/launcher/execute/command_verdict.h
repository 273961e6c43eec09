// Judges a CTest entry that ran as written, by CTest's rules. It does no I/O.
#pragma once

#include <optional>
#include <string>

#include "launcher/execute/ending.h"
#include "launcher/model/attempt.h"
#include "launcher/model/ctest_entry.h"

namespace gpurig {

struct CommandEvidence {
  Ending ending;
  std::optional<std::string> output;  // Unset when it is too long to be searched.
  std::string findings;               // Of the virtual devices, in any of its processes.
  std::string unsupported;
  bool starts_googletest = false;
};

// Whether the verdict can depend on `CommandEvidence::output`.
bool HasPatterns(const EntryTerms& terms);

// Sets the status and the message.
Attempt JudgeCommand(const EntryTerms& terms, const CommandEvidence& evidence);

std::string DescribeFailMatch(const std::string& pattern);
std::string DescribeSkipMatch(const std::string& pattern);
std::string DescribeSkipCode(int code);

}  // namespace gpurig
