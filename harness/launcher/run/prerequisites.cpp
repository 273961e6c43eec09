#include "launcher/run/prerequisites.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace gpurig {

Prerequisites::Prerequisites(const Catalog& catalog, const std::vector<Group>& groups,
                             bool in_order) {
  // An entry whose tests do not run still passes the order on.
  for (const Binary& binary : catalog.binaries) {
    for (const Test& test : binary.tests) {
      if (!test.selected || test.entry == nullptr) continue;
      State& state = states_[test.entry];
      state.entry = test.entry;
      state.unfinished += test.disabled ? 0 : 1;
      state.is_command = binary.runs_commands();
      state.line = in_order ? 1 : state.is_command ? binary.settings[test.settings].serial : 0;
    }
  }
  for (std::size_t group = 0; group < groups.size(); ++group) {
    for (const std::uint32_t test : groups[group].tests) {
      const CtestEntry* entry = catalog.binaries[groups[group].binary].tests[test].entry;
      if (entry != nullptr) states_.at(entry).tests.push_back({group, test});
    }
  }
  Link();
}

void Prerequisites::Link() {
  for (auto& [entry, state] : states_) {
    if (std::exchange(state.unfinished, state.tests.size()) > state.tests.size())
      state.result = Result::kNotRun;
    held_entries_ += state.tests.empty() ? 0 : 1;
    for (const auto* list : {&entry->depends, &entry->setups, &entry->users}) {
      for (const CtestEntry* other : *list) {
        const auto earlier = states_.find(other);
        if (earlier == states_.end()) continue;
        earlier->second.dependents.push_back(&state);
        ++state.awaited;
      }
    }
  }
  for (auto& [entry, state] : states_) {
    if (state.awaited == 0) MarkReady(state);
  }
}

void Prerequisites::MarkReady(State& state) {
  lines_[state.line].ready[state.entry->number] = &state;
}

void Prerequisites::Finish(State& state) {
  --lines_[state.line].running;
  for (State* dependent : state.dependents) {
    if (--dependent->awaited == 0) MarkReady(*dependent);
  }
}

Prerequisites::Release Prerequisites::Take(State& state) {
  Release release{state.entry, std::exchange(state.tests, {})};
  held_entries_ -= release.tests.empty() ? 0 : 1;
  ++lines_[state.line].running;
  Result worst = Result::kPassed;
  for (const CtestEntry* setup : state.entry->setups) {
    const auto found = states_.find(setup);
    if (found == states_.end() || found->second.result <= worst) continue;
    worst = found->second.result;
    const char* what = worst == Result::kFailed    ? "failed"
                       : worst == Result::kSkipped ? "was skipped"
                                                   : "did not run";
    release.refusal =
        fmt::format("{}, which sets up a fixture that it requires, {}", setup->name, what);
  }
  release.is_error = worst == Result::kSkipped;
  if (!state.entry->disabled)
    state.result = std::max(state.result, release.is_error ? Result::kFailed : worst);
  return release;
}

std::vector<Prerequisites::Release> Prerequisites::TakeReady() {
  std::vector<Release> releases;
  for (bool again = true; std::exchange(again, false);) {
    for (auto& [number, line] : lines_) {
      // Neighbours that can share processes go together.
      const bool was_free = line.running == 0;
      for (bool shares = true; !line.ready.empty();) {
        State& state = *line.ready.begin()->second;
        if (number != 0 && line.running > 0 && !(was_free && shares && !state.is_command)) break;
        shares = !state.is_command;
        line.ready.erase(line.ready.begin());
        Release release = Take(state);
        again |= release.tests.empty();
        if (release.tests.empty()) {
          Finish(state);
        } else {
          releases.push_back(std::move(release));
        }
      }
    }
  }
  return releases;
}

std::vector<Prerequisites::Release> Prerequisites::TakeAll() {
  std::vector<Release> releases;
  for (auto& [entry, state] : states_) {
    if (!state.tests.empty()) releases.push_back({entry, std::move(state.tests)});
  }
  std::ranges::sort(releases, {}, [](const Release& release) { return release.entry->number; });
  states_.clear();
  lines_.clear();
  held_entries_ = 0;
  return releases;
}

void Prerequisites::OnTestDone(const CtestEntry* entry, Status status) {
  const auto found = states_.find(entry);
  if (found == states_.end()) return;
  State& state = found->second;
  Result result = Result::kPassed;
  if (IsFailure(status)) result = Result::kFailed;
  if (status == Status::kNotRun) result = Result::kNotRun;
  // CTest knows of a skip only through one of these.
  const bool ctest_skips = !entry->terms->skip_patterns.empty() || entry->terms->skip_code >= 0;
  if (status == Status::kSkipped && ctest_skips) result = Result::kSkipped;
  state.result = std::max(state.result, result);
  if (--state.unfinished == 0) Finish(state);
}

void Prerequisites::OnError(const CtestEntry* entry) {
  if (const auto found = states_.find(entry); found != states_.end())
    found->second.result = Result::kFailed;
}

}  // namespace gpurig
