// Joins the verdicts of ranks that ran the same tests into one for each test. It does no I/O.
//
// A test passes only if it passed on every rank. When one rank goes wrong the others usually do
// too, so the first in trouble is the culprit, and only its test is blamed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/execute/test_index.h"
#include "launcher/model/attempt.h"

namespace gpurig {

enum class RankKind {
  kOwn,  // The launcher started them, for one test. They must all skip, or none.
  kMpi,
};

struct RankResult {
  int number = 0;
  Verdicts verdicts;
  std::uint32_t last_test = kNoTest;  // The last that it really ran.
  std::optional<double> trouble_at;   // When it first failed, or seemed to.
  bool timed_out = false;
  bool was_stopped = false;  // By gpurig, for another rank's sake or the run's.
  bool lost = false;         // The MPI launcher killed it.
  std::string waiting_in;    // When the group was stopped, if the harness says.
};

struct RankEvidence {
  const std::vector<std::uint32_t>& tests;
  const std::vector<const RankResult*>& ranks;  // At least one, in order.
  RankKind kind = RankKind::kOwn;
  std::string cancelled;         // Why the run stopped them, if it did.
  std::string launcher_trouble;  // How the MPI launcher ended, unless it ended well.
};

Verdicts JudgeRanks(const RankEvidence& evidence);

}  // namespace gpurig
