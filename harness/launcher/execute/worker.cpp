#include "launcher/execute/worker.h"

#include <fmt/core.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <utility>

#include "core/needs.h"
#include "core/protocol.h"
#include "launcher/execute/output_slice.h"
#include "launcher/execute/own_report.h"
#include "launcher/process/files.h"

namespace gpurig {
namespace {

// Linux allows 128 KiB in one argument.
constexpr std::size_t kMaxInlineFilter = std::size_t{100} << 10;

// Events may still be in the kernel when the process is reaped, and the socket never closes if a
// leftover child holds it.
constexpr double kLastWordsSeconds = 0.25;

// A test that prints without end would fill the disk before its time was up.
constexpr std::uint64_t kMaxOutputBytes = std::uint64_t{8} << 30;
// Beyond this, writing that report would slow the run.
constexpr std::size_t kMaxTestsInOwnReport = 1000;

std::uint64_t FileSize(const std::string& path) {
  std::error_code error;
  const std::uint64_t size = std::filesystem::file_size(path, error);
  return error ? 0 : size;
}

}  // namespace

Worker::Worker(WorkerSpec spec, std::string file_prefix)
    : spec_(std::move(spec)),
      file_prefix_(std::move(file_prefix)),
      transcript_(*spec_.index, spec_.tests) {
  Command& command = spec_.command;
  command.argv.push_back(FilterArgument());
  command.argv.push_back("--gtest_stream_result_to=" + socket_.address());
  if (spec_.fail_fast) command.argv.emplace_back("--gtest_fail_fast");
  if (spec_.tests.size() <= kMaxTestsInOwnReport) {
    command.argv.push_back("--gtest_output=xml:" + Path(".xml"));
  }
  if (command.environment.contains(protocol::kVirtualKind)) {
    // Made now, since a finding that cannot be written later would be lost in silence.
    WriteFile(command.environment[protocol::kVirtualLog] = Path(".findings"), "");
  }
  transcript_.SetPosition(Now(), 0);
  process_.emplace(command, Path(".out"), Path(".out"));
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

double Worker::TimeLimit() const {
  const std::uint32_t test = transcript_.running_test();
  if (test == kNoTest) return spec_.timeout_seconds;
  const Binary& binary = spec_.index->binary();
  const double own = binary.settings[binary.tests[test].settings].needs.timeout_seconds;
  return own > 0 ? own : spec_.timeout_seconds;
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
    const bool all_said = transcript_.complete() || socket_.closed();
    return (all_said && !EndedFromOutside()) || ending_.cause != Ending::Cause::kOwn ||
           Now() > *reaped_at_ + kLastWordsSeconds;
  }
  if (const std::string excess = Excess();
      ending_.cause == Ending::Cause::kOwn && !excess.empty()) {
    ending_ = {.cause = Ending::Cause::kOverLimit, .reason = excess};
    process_->Stop();
  }
  return false;
}

std::string Worker::Excess() const {
  const double limit = TimeLimit();
  if (Now() - transcript_.last_progress() > limit) {
    return fmt::format("timed out after {:g} s", limit);
  }
  if (output_size_ > kMaxOutputBytes) {
    return "was stopped for writing over " + DescribeBytes(kMaxOutputBytes) + " of output";
  }
  return {};
}

// Slurm and CI runners cancel a job by signalling every process, the launcher last.
bool Worker::EndedFromOutside() const {
  const int signal = process_->status().signal;
  return signal == SIGTERM || signal == SIGINT || signal == SIGHUP;
}

void Worker::Cancel(const std::string& reason) {
  if (ending_.cause != Ending::Cause::kOwn) return;
  if (process_->Finished() && !EndedFromOutside()) return;
  Read();
  ending_ = {.cause = Ending::Cause::kCancelled, .reason = reason};
  process_->Stop();
}

std::string Worker::OutputOf(std::uint32_t test, std::uint64_t from) const {
  return SliceOutput(Path(".out"), spec_.index->binary().tests[test].name, from);
}

Verdicts Worker::Conclude() {
  ending_.status = process_->status();
  std::ifstream log(Path(".findings"));
  for (std::string line; std::getline(log, line);) transcript_.OnLine(line);

  Evidence evidence = std::move(transcript_).Finish();
  // Another process with these flags writes the same file, and must not end this one's test.
  if (evidence.running ? !socket_.heard_another() : evidence.passed == false) {
    ending_.report = ReadOwnReport(Path(".xml"));
  }
  Verdicts verdicts = Judge(spec_.index->binary(), std::move(evidence), ending_);
  for (Attempt& attempt : verdicts.attempts) {
    if (IsFailure(attempt.status)) attempt.output = OutputOf(attempt.test, attempt.output_begin);
  }
  verdicts.unkillable = process_->abandoned();
  if (!verdicts.errors.empty()) verdicts.output = SliceOutsideTests(Path(".out"));
  return verdicts;
}

}  // namespace gpurig
