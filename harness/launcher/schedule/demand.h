// What one batch of tests takes from the machine.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "gpurig/needs.h"

namespace gpurig {

struct Demand {
  Needs needs;                      // Of real GPUs, which the machine must meet. None takes a core.
  bool declares_memory = false;     // `needs` has all the memory it takes, so it can share a GPU.
  std::uint64_t context_bytes = 0;  // What the process takes of a GPU beyond `needs`.
  // It sees the other GPUs too, and may use them, so it never runs beside an exclusive test.
  bool visits_others = false;
  int processes = 1;
  bool one_test = false;   // Each test gets its own batch.
  bool one_batch = false;  // All the tests that wait go into one.
  double startup_seconds = 0;

  // What CTest's PROCESSORS, RESOURCE_LOCK and RUN_SERIAL ask for.
  int processors = 0;              // Job slots that it takes, even on a GPU.
  std::vector<std::string> locks;  // No two running batches hold the same one.
  bool runs_alone = false;
};

}  // namespace gpurig
