#include "launcher/execute/worker.h"

#include <fstream>
#include <utility>

#include "core/protocol.h"
#include "launcher/execute/output_checks.h"
#include "launcher/execute/output_slice.h"
#include "launcher/execute/own_report.h"
#include "launcher/execute/verdict.h"
#include "launcher/process/files.h"
#include "launcher/process/process.h"

namespace gpurig {
namespace {

// Linux allows 128 KiB in one argument.
constexpr std::size_t kMaxInlineFilter = std::size_t{100} << 10;

}  // namespace

Worker::Worker(WorkerSpec spec, std::string file_prefix, const Starter& start)
    : spec_(std::move(spec)),
      file_prefix_(std::move(file_prefix)),
      transcript_(*spec_.index, spec_.tests) {
  Command& command = spec_.command;
  command.argv.push_back(FilterArgument());
  command.argv.push_back("--gtest_stream_result_to=" + socket_.address());
  if (spec_.fail_fast) command.argv.emplace_back("--gtest_fail_fast");
  if (spec_.tests.size() <= kMaxTestsInOwnReport || !spec_.fail_fast) {
    command.argv.push_back("--gtest_output=xml:" + Path(".xml"));
  }
  if (spec_.virtual_use != VirtualUse::kNone) {
    // Made now, since a finding that cannot be written later would be lost in silence.
    WriteFile(command.environment[protocol::kVirtualLog] = Path(".findings"), "");
  }
  transcript_.SetPosition(Now(), 0);
  if (start) {
    process_ = start(command, Path(".out"));
  } else {
    auto child = std::make_unique<Process>(command, Path(".out"), Path(".out"));
    if (spec_.spare_children) child->SpareItsChildren();
    process_ = std::move(child);
  }
  if (!process_->start_error().empty()) {
    ending_ = {.cause = Ending::Cause::kNeverStarted,
               .reason = "could not be started: " + process_->start_error()};
  }
}

Worker::~Worker() {
  process_.reset();
  for (const char* suffix : {".out", ".flags", ".findings", ".xml"}) unlink(Path(suffix).c_str());
}

std::string Worker::FilterArgument() const {
  std::string flag = "--gtest_filter=" + spec_.index->FilterFor(spec_.tests);
  if (flag.size() <= kMaxInlineFilter) return flag;
  WriteFile(Path(".flags"), flag + "\n");
  return "--gtest_flagfile=" + Path(".flags");
}

void Worker::Read() {
  const std::uint64_t size = FileSize(Path(".out"));
  // Once we have stopped it, nothing that the process goes on to say changes the verdict.
  const bool listening = ending_.cause == Ending::Cause::kOwn;
  if (listening) transcript_.SetPosition(Now(), output_size_);
  const auto on_line = [&](std::string_view line) {
    if (listening) transcript_.OnLine(line);
  };
  if (socket_.Drain(on_line)) output_size_ = size;
}

bool Worker::Poll() {
  const bool finished = process_->Finished();
  Read();
  if (finished) {
    if (!reaped_at_) reaped_at_ = Now();
    // The socket never closes if a leftover child holds it.
    const bool all_said = transcript_.complete() || socket_.closed();
    return (all_said && !process_->EndedFromOutside()) || ending_.cause != Ending::Cause::kOwn ||
           Now() > *reaped_at_ + kLastWordsSeconds;
  }
  if (ending_.cause != Ending::Cause::kOwn) return false;
  if (auto excess = CheckLimits(Now() - transcript_.last_progress(),
                                spec_.TimeLimitOf(transcript_.running_test()), output_size_)) {
    ending_ = std::move(*excess);
    process_->Stop();
  }
  return false;
}

void Worker::Cancel(const std::string& reason) {
  if (ending_.cause != Ending::Cause::kOwn) return;
  if (process_->Finished() && !process_->EndedFromOutside()) return;
  Read();
  ending_ = {.cause = Ending::Cause::kCancelled, .reason = reason};
  process_->Stop();
}

std::string Worker::OutputOf(std::uint32_t test, std::uint64_t from) const {
  return SliceOutput(Path(".out"), spec_.index->binary().tests[test].name, from);
}

Evidence Worker::CollectEvidence() {
  ending_.status = process_->status();
  if (ending_.cause == Ending::Cause::kOwn && process_->ended_by_launcher()) {
    ending_ = {.cause = Ending::Cause::kCancelled, .reason = "ended by the MPI launcher"};
  }
  std::ifstream log(Path(".findings"));
  log.seekg(static_cast<std::streamoff>(transcript_.log_bytes_seen()));
  for (std::string line; std::getline(log, line);) transcript_.OnLine(line);

  Evidence evidence = std::move(transcript_).Finish();
  evidence.kept_going = !spec_.fail_fast;
  // Another process with these flags writes the same file, and must not end this one's test.
  if (evidence.running ? !socket_.heard_another() : evidence.outcome == Outcome::kFailed) {
    ending_.report = ReadOwnReport(Path(".xml"));
  }
  return evidence;
}

Verdicts Worker::Conclude() {
  const Binary& binary = spec_.index->binary();
  Evidence evidence = CollectEvidence();
  const double overhead_seconds = evidence.overhead_seconds;
  const bool served = spec_.virtual_use == VirtualUse::kInCase
                          ? evidence.library_serving
                          : evidence.library_loaded || evidence.phase == Phase::kStartUp;
  Verdicts verdicts = Judge(binary, std::move(evidence), ending_);
  verdicts.overhead_seconds = overhead_seconds;
  ApplyEntryTerms(binary, *binary.SettingsOf(spec_.tests.front()).terms, Path(".out"), ending_,
                  verdicts);
  BlameSanitizerReports(binary, Path(".out"), ending_, verdicts);
  if (spec_.virtual_use != VirtualUse::kNone && !served)
    DiscountUnserved(spec_.virtual_use, verdicts);
  for (Attempt& attempt : verdicts.attempts) {
    if (IsFailure(attempt.status)) attempt.output = OutputOf(attempt.test, attempt.output_begin);
  }
  verdicts.unkillable = process_->abandoned();
  if (!verdicts.errors.empty()) verdicts.output = SliceOutsideTests(Path(".out"));
  return verdicts;
}

}  // namespace gpurig
