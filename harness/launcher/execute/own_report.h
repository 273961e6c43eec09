// Reads the XML report that GoogleTest writes itself.
//
// It is often missing, and calls tests passed that never started, so alone it passes none. But a
// failure in it is certain, and it has the ends that the event stream leaves in doubt.
#pragma once

#include <map>
#include <string>

#include "launcher/model/events.h"

namespace gpurig {

struct ReportedEnd {
  Status status = Status::kPassed;  // Or failed, or skipped.
  std::string message;
};

// By full test name.
using OwnReport = std::map<std::string, ReportedEnd>;

// Beyond this, writing the report would slow a run that passes, and fail-fast tells nearly as much.
inline constexpr std::size_t kMaxTestsInOwnReport = 1000;

// The name under which GoogleTest reports a global environment's failure.
inline constexpr const char* kOutsideSuites = "NonTestSuiteFailure.";

// Empty when the report is missing, and only its failures when it is damaged.
OwnReport ReadOwnReport(const std::string& path);

}  // namespace gpurig
