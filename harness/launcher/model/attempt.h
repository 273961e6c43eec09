// What came of running tests once.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "launcher/model/events.h"

namespace gpurig {

struct Attempt {
  std::uint32_t test = 0;
  Status status = Status::kNotRun;
  double started = 0;  // On the clock of Now().
  double seconds = 0;
  bool after_others = false;  // Other tests had run in its process.
  std::string file;
  int line = 0;
  std::string message;
  // Its output starts here or later in that of its process.
  std::uint64_t output_begin = 0;
  std::string output;
};

// What a finished process adds to the passes that it reported as it went. Each test of its batch
// has one Attempt, or is in `unreached` or `absent`.
struct Verdicts {
  std::vector<Attempt> attempts;
  std::vector<std::string> errors;       // Failures outside any test of the batch.
  std::vector<std::uint32_t> unreached;  // The process stopped before them.
  std::vector<std::uint32_t> absent;     // The process ran to its end without them.
  std::string output;                    // The process's, when there are errors.
  std::string intruder;  // A test outside the batch that ran, and stopped the process.
  bool hung_at_start = false;
  bool unkillable = false;  // A process survived SIGKILL, and may still hold its GPU.
};

}  // namespace gpurig
