// Every reporter that a run's options ask for, behind one.
#pragma once

#include <memory>

#include "launcher/model/events.h"
#include "launcher/model/options.h"

namespace gpurig {

class Reporters : public Reporter {
 public:
  // The run's verdict; valid after OnFinish.
  virtual int ExitCode() const = 0;
};

// Throws UsageError for a report path that cannot be written, so call it before the run.
std::unique_ptr<Reporters> MakeReporters(const ReportPaths& paths, bool verbose);

}  // namespace gpurig
