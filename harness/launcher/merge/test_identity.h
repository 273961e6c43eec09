// Decides which results, in the reports of several machines, are results of the same test.
#pragma once

#include <vector>

#include "launcher/report/run_report.h"

namespace gpurig {

struct Sighting {
  const TestResult* test = nullptr;
  int file = 0;  // The report that holds it.
  int job = 0;   // The same for all the shards of one run.
};

// Machines keep a binary in different folders, so a test is known by its name and its binary's file
// name. Where a report or a job has several such binaries, they stay apart, and each is paired with
// the binary elsewhere whose path ends most like its own. `sightings` must be in order of `file`.
std::vector<std::vector<Sighting>> GroupByTest(const std::vector<Sighting>& sightings);

}  // namespace gpurig
