// The processes that run one batch: a single worker, or one for each rank.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "launcher/model/attempt.h"

namespace gpurig {

class Job {
 public:
  virtual ~Job() = default;

  // True once all its processes have been reaped. Call it many times a second.
  virtual bool Poll() = 0;
  // Ends the processes without blaming their test.
  virtual void Cancel(const std::string& reason) = 0;
  // Tests that have passed since the last call.
  virtual std::vector<Attempt> TakePasses() = 0;
  // Its running test, or kNoTest, and since when.
  virtual std::pair<std::uint32_t, double> Running() const = 0;
  // Once, after Poll has returned true.
  virtual Verdicts Conclude() = 0;
};

}  // namespace gpurig
