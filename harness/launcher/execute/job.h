// The processes that run one batch: a single worker, or one for each rank.
#pragma once

#include <string>

#include "launcher/execute/test_index.h"
#include "launcher/model/attempt.h"

namespace gpurig {

struct JobProgress {
  std::uint32_t test = kNoTest;  // The one that is running,
  double since = 0;              // and since when.
  std::size_t passes = 0;
};

class Job {
 public:
  virtual ~Job() = default;

  // True once all its processes have been reaped. Call it many times a second.
  virtual bool Poll() = 0;
  // Ends the processes without blaming their test.
  virtual void Cancel(const std::string& reason) = 0;
  virtual JobProgress progress() const = 0;
  // Once, after Poll has returned true.
  virtual Verdicts Conclude() = 0;
};

}  // namespace gpurig
