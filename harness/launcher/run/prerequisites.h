// Holds back the tests of each CTest entry until the entries that it comes after are done.
#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "launcher/model/catalog.h"
#include "launcher/run/plan.h"

namespace gpurig {

class Prerequisites {
 public:
  struct HeldTest {
    std::size_t group = 0;
    std::uint32_t test = 0;
  };
  struct Release {
    const CtestEntry* entry = nullptr;
    std::vector<HeldTest> tests;
    std::string refusal;    // Why they cannot run, if a fixture's set-up did not pass.
    bool is_error = false;  // Nothing else has made the run red for that, and CTest's would be.
  };

  // With `in_order`, entries also go one after another, in CTest's order, as plain `ctest` runs
  // them. So do the commands of a `serial` rule in any case.
  Prerequisites(const Catalog& catalog, const std::vector<Group>& groups, bool in_order);

  // Each test that is released must come back through OnTestDone.
  std::vector<Release> TakeReady();
  void OnTestDone(const CtestEntry* entry, Status status);
  // The entry has failed, whatever its tests say.
  void OnError(const CtestEntry* entry);

  bool holds_any() const { return held_entries_ > 0; }
  // When the run stops, or when what is left waits for itself.
  std::vector<Release> TakeAll();

 private:
  // The worst of its tests'.
  enum class Result { kPassed, kNotRun, kSkipped, kFailed };

  struct State {
    const CtestEntry* entry = nullptr;
    std::vector<HeldTest> tests;
    std::size_t unfinished = 0;
    std::size_t awaited = 0;
    std::vector<State*> dependents;
    Result result = Result::kPassed;
    int line = 0;  // Entries of one line go in turn, unless it is 0.
    bool is_command = false;
  };
  struct Line {
    std::map<std::size_t, State*> ready;  // By their numbers.
    std::size_t running = 0;
  };

  void Link();
  void MarkReady(State& state);
  void Finish(State& state);
  Release Take(State& state);

  std::unordered_map<const CtestEntry*, State> states_;
  std::map<int, Line> lines_;
  std::size_t held_entries_ = 0;
};

}  // namespace gpurig
