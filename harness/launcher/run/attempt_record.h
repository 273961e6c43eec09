// Makes the record of one attempt, with the advice that goes with a failure.
#pragma once

#include <string>
#include <vector>

#include "launcher/model/attempt.h"
#include "launcher/run/worker_command.h"

namespace gpurig {

// Where and how an attempt ran.
struct Circumstances {
  const Assignment& assignment;
  const Options& options;
  const std::vector<std::string>& device_names;
  bool had_devices;
  bool was_split;  // Its process had only part of its binary's tests.
  int worker;
  double run_started;
};

TestRecord RecordOf(Attempt attempt, const Circumstances& where);

}  // namespace gpurig
