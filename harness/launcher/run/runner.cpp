#include "launcher/run/runner.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/text.h"
#include "launcher/model/error.h"
#include "launcher/process/files.h"
#include "launcher/process/process.h"
#include "launcher/run/machine.h"
#include "launcher/run/reproduce.h"

namespace gpurig {
namespace {

// Workers' sockets are read on this beat rather than on every line, which would cost the workers
// a context switch for each test. A worker's end is noticed at once.
constexpr double kTickSeconds = 0.01;
constexpr double kProgressSeconds = 0.1;

}  // namespace

Runner::Runner(const RunContext& context, const std::vector<Group>& groups)
    : context_(context),
      options_(context.options),
      groups_(groups),
      locks_(context.machine.inventory,
             [this](const std::string& text) { context_.reporter.OnNotice(text); }),
      scheduler_(context.machine.inventory, {CoreCount(), options_.jobs, options_.jobs_per_gpu},
                 locks_),
      binaries_(context.catalog.binaries.size()) {
  for (std::size_t group = 0; group < groups.size(); ++group) {
    const Lane lane{group};
    BinaryState& state = binaries_[groups[group].binary];
    if (!state.index) {
      state.index = std::make_unique<TestIndex>(BinaryOf(lane));
      state.tallies.resize(BinaryOf(lane).tests.size());
    }
    for (const std::uint32_t test : groups[group].tests) Enqueue(lane, test);
  }
}

RunFinished Runner::Run() {
  double reported = Now();
  for (bool changed = true;; changed = PollJobs()) {
    if (const int signal = TakeSignal()) Interrupt(signal);
    changed |= !arrivals_.empty();
    Flush();
    if (stop_reason_.empty() && (changed || locks_.waiting())) StartJobs();
    if (scheduler_.idle() && arrivals_.empty()) break;
    if (Now() > reported + kProgressSeconds) {
      ReportProgress();
      reported = Now();
    }
    WaitForEvent(kTickSeconds);
  }
  KillOrphans();
  return result_;
}

const Binary& Runner::BinaryOf(const Lane& lane) const {
  return context_.catalog.binaries[groups_[lane.group].binary];
}

Placement Runner::PlacementOf(const Lane& lane) const {
  Placement placement = groups_[lane.group].placement;
  placement.demand.one_test |= lane.alone;
  if (lane.wide && placement.kind == DeviceKind::kEmulated) {
    placement.virtual_devices = DefaultVirtualDevices(options_.virtual_devices);
  } else if (lane.wide) {
    placement.demand.needs.all_devices = true;
  }
  return placement;
}

// A binary may make a test for each device that it sees, and a worker sees fewer than a listing.
bool Runner::CanWiden(const Lane& lane) const {
  const Placement& narrow = groups_[lane.group].placement;
  if (lane.wide || narrow.ranks > 0) return false;
  const Placement wide = PlacementOf({.group = lane.group, .wide = true});
  if (narrow.kind == DeviceKind::kEmulated) return wide.virtual_devices != narrow.virtual_devices;
  return narrow.kind == DeviceKind::kReal &&
         std::ssize(ChooseDevices(wide.demand.needs, context_.machine.inventory)) >
             narrow.demand.needs.devices;
}

void Runner::Enqueue(const Lane& lane, std::uint32_t test, double seconds) {
  const float expected = BinaryOf(lane).tests[test].expected_seconds;
  arrivals_[lane].push_back({test, seconds < 0 ? expected : static_cast<float>(seconds)});
}

// Hands new work to the scheduler or, once the run is stopping, reports all that waits as not run.
void Runner::Flush() {
  for (auto& [lane, items] : std::exchange(arrivals_, {})) {
    const auto [queue, added] = queues_.emplace(lane, static_cast<int>(lanes_.size()));
    if (added) {
      lanes_.push_back(lane);
      scheduler_.AddQueue(PlacementOf(lane).demand);
    }
    scheduler_.AddTests(queue->second, std::move(items));
  }
  if (stop_reason_.empty()) return;
  locks_.WaitFor({});
  for (const auto& [lane, queue] : queues_) GiveUp(lane, scheduler_.Withdraw(queue), stop_reason_);
}

void Runner::StartJobs() {
  while (std::optional<Batch> batch = scheduler_.Next(Now())) {
    const Lane lane = lanes_[batch->queue];
    const Group& group = groups_[lane.group];
    const std::size_t count = binaries_[group.binary].index->AffordableCount(batch->tests);
    for (std::size_t i = count; i < batch->tests.size(); ++i) Enqueue(lane, batch->tests[i]);
    batch->tests.resize(count);
    Flush();
    Active active{.batch = batch->id,
                  .lane = lane,
                  .assignment = {binaries_[group.binary].index.get(), group.settings,
                                 PlacementOf(lane), std::move(batch->tests), batch->devices,
                                 context_.seed + lane.round, !lane.tolerant}};
    active.device_names = DeviceNames(active.assignment, context_.machine.inventory);
    const auto has_number = [&](const Active& other) { return other.worker == active.worker; };
    while (std::any_of(active_.begin(), active_.end(), has_number)) ++active.worker;
    try {
      active.job = StartJob(active.assignment, context_.machine, options_,
                            fmt::format("{}/{}", folder_.path(), batch->id));
    } catch (const std::runtime_error& error) {
      // Out of disk, descriptors or ports. The results so far are still worth their reports.
      result_.machine_fault = error.what();
      Stop(result_.machine_fault);
      GiveUp(lane, active.assignment.tests, stop_reason_);
      scheduler_.Finish(batch->id, Now(), {});
      return;
    }
    active_.push_back(std::move(active));
  }
}

// True when a job has ended.
bool Runner::PollJobs() {
  for (Active& active : active_) {
    const bool finished = active.job->Poll();
    for (Attempt& pass : active.job->TakePasses()) Record(active, std::move(pass));
    if (finished) Conclude(active);
  }
  return std::erase_if(active_, [](const Active& active) { return !active.job; }) > 0;
}

void Runner::Conclude(Active& active) {
  const double ended = Now();
  Verdicts verdicts = std::exchange(active.job, nullptr)->Conclude();
  CheckMachine(active, verdicts);
  for (Attempt& attempt : verdicts.attempts) {
    active.outcome.stopped_early |= IsFailure(attempt.status);
    Record(active, std::move(attempt));
  }
  for (const std::string& error : verdicts.errors) ReportError(active.lane, error, verdicts.output);
  Reschedule(active, verdicts);
  scheduler_.Finish(active.batch, ended, active.outcome);
}

// When a GPU has gone, whatever went wrong on it is the machine's fault and not the tests'.
void Runner::CheckMachine(const Active& active, Verdicts& verdicts) {
  const auto suspicious = [](const Attempt& attempt) {
    return IsFailure(attempt.status) || attempt.status == Status::kSkipped;
  };
  const bool went_wrong =
      verdicts.unkillable || !verdicts.errors.empty() || !verdicts.absent.empty() ||
      std::any_of(verdicts.attempts.begin(), verdicts.attempts.end(), suspicious);
  if (active.assignment.devices.empty() || !went_wrong || result_.signal != 0) return;
  std::string& fault = result_.machine_fault;
  if (fault.empty() && verdicts.unkillable) {
    fault = "a worker on " + Join(active.device_names, ", ") + " cannot be killed";
  }
  try {
    if (fault.empty()) fault = FindVanishedGpu(context_.machine.inventory);
  } catch (const Interrupted& interruption) {
    Interrupt(interruption.signal);
  }
  if (fault.empty()) return;
  Stop(fault);
  verdicts.errors.clear();
  for (Attempt& attempt : verdicts.attempts) {
    if (!suspicious(attempt)) continue;
    attempt = {.test = attempt.test, .message = fault + "\n" + attempt.message};
  }
}

void Runner::Reschedule(const Active& active, const Verdicts& verdicts) {
  Lane lane = active.lane;
  const Lane wider{lane.group, lane.round, lane.alone, true, lane.tolerant};
  if (CanWiden(lane) || !stop_reason_.empty()) {
    for (const std::uint32_t test : verdicts.absent) Enqueue(CanWiden(lane) ? wider : lane, test);
  } else if (!verdicts.absent.empty()) {
    const std::string reason = "its binary listed it, but did not run it when asked to";
    ReportError(lane,
                "did not run all the tests that it listed; their names must not change "
                "from one start to the next, and main() must leave --gtest_filter in force",
                "");
    GiveUp(lane, verdicts.absent, reason);
  }

  // A process that gave no verdict at all would do the same again.
  const bool stuck = verdicts.unreached.size() == active.assignment.tests.size();
  if (stuck && stop_reason_.empty()) {
    if (verdicts.intruder.empty() || lane.tolerant) {
      const std::string reason = verdicts.intruder.empty() ? "its process ended before reaching it"
                                                           : verdicts.intruder +
                                                                 " ended its process first, and no "
                                                                 "filter tells the two apart";
      if (verdicts.errors.empty()) ReportError(lane, "could not run a test: " + reason, "");
      return GiveUp(lane, verdicts.unreached, reason);
    }
    lane.tolerant = lane.alone = true;
  }
  for (const std::uint32_t test : verdicts.unreached) Enqueue(lane, test);
  if (verdicts.hung_at_start) {
    GiveUp(active.lane, scheduler_.Withdraw(queues_.at(active.lane)),
           "its binary hangs before its tests begin");
  }
}

void Runner::Record(Active& active, Attempt attempt) {
  const Binary& binary = BinaryOf(active.lane);
  const Assignment& assignment = active.assignment;
  TestRecord record = BlankRecord(binary, attempt.test);
  record.status = attempt.status;
  record.message = std::move(attempt.message);
  if (attempt.status != Status::kNotRun) {
    ++active.outcome.tests_run;
    active.outcome.test_seconds += attempt.seconds;
    record.device_kind = assignment.placement.kind;
    record.devices = active.device_names;
    record.worker = active.worker;
    record.start_seconds = std::max(attempt.started - context_.started, 0.0);
    record.seconds = attempt.seconds;
  }
  if (IsFailure(attempt.status)) {
    record.file = std::move(attempt.file);
    record.line = attempt.line;
    record.output = std::move(attempt.output);
    record.reproduce = ReproduceCommand(assignment, {attempt.test}, options_);
    if (attempt.after_others) {
      record.hint = "If it passes alone, find the earlier test that breaks it: " +
                    BisectCommandLine(assignment, attempt.test, options_);
    }
  }
  Settle(active.lane, attempt.test, std::move(record));
}

void Runner::Settle(const Lane& lane, std::uint32_t test, TestRecord record) {
  Tally& tally = binaries_[groups_[lane.group].binary].tallies[test];
  const bool had_failed = tally.failed();
  const double seconds = record.seconds;
  const Tally::Next next = tally.Add(std::move(record), options_.retries, options_.repeat);
  if (next == Tally::Next::kDone) {
    context_.reporter.OnTest(tally.TakeRecord(options_.repeat));
  } else {
    const bool alone = next == Tally::Next::kRetry || lane.tolerant;
    Enqueue({lane.group, tally.round(), alone, lane.wide, lane.tolerant}, test, seconds);
  }
  if (tally.failed() && !had_failed && ++failed_tests_ == options_.max_fail) {
    Stop(fmt::format("the run stopped at --max-fail {}", options_.max_fail));
  }
}

void Runner::GiveUp(const Lane& lane, const std::vector<std::uint32_t>& tests,
                    const std::string& reason) {
  for (const std::uint32_t test : tests) {
    TestRecord record = BlankRecord(BinaryOf(lane), test);
    record.message = reason;
    Settle(lane, test, std::move(record));
  }
}

// Each of a binary's processes tends to fail in the same way, and once is enough to say so.
void Runner::ReportError(const Lane& lane, const std::string& message, const std::string& output) {
  const std::string& binary = BinaryOf(lane).name;
  if (errors_.emplace(binary, message).second) {
    context_.reporter.OnError({binary, binary + ": " + message, output});
  }
}

void Runner::ReportProgress() {
  std::vector<RunningTest> running;
  for (const Active& active : active_) {
    const auto [test, since] = active.job->Running();
    if (test == kNoTest) continue;
    const Binary& binary = BinaryOf(active.lane);
    running.push_back({binary.name, binary.tests[test].name, Now() - since});
  }
  context_.reporter.OnProgress(running);
}

void Runner::Stop(const std::string& reason) {
  if (!stop_reason_.empty()) return;
  stop_reason_ = reason;
  for (Active& active : active_) {
    if (active.job) active.job->Cancel(reason);
  }
}

void Runner::Interrupt(int signal) {
  if (result_.signal == 0) result_.signal = signal;
  Stop(fmt::format("the run was interrupted by SIG{}", sigabbrev_np(signal)));
}

}  // namespace gpurig
