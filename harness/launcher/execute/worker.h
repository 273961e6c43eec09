// One process that runs a batch of a binary's tests.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/execute/job.h"
#include "launcher/execute/result_socket.h"
#include "launcher/execute/transcript.h"
#include "launcher/execute/verdict.h"
#include "launcher/model/attempt.h"
#include "launcher/model/command.h"
#include "launcher/process/process.h"

namespace gpurig {

struct WorkerSpec {
  const TestIndex* index = nullptr;
  std::vector<std::uint32_t> tests;
  Command command;  // Without the flags that choose tests and report results.
  double timeout_seconds = 0;
  bool fail_fast = true;
};

class Worker final : public Job {
 public:
  // Its files begin with `file_prefix`, and go with it.
  Worker(WorkerSpec spec, std::string file_prefix);
  ~Worker() override;

  bool Poll() override;
  void Cancel(const std::string& reason) override;
  std::vector<Attempt> TakePasses() override { return transcript_.TakePasses(); }
  std::pair<std::uint32_t, double> Running() const override {
    return {transcript_.running_test(), transcript_.last_progress()};
  }
  Verdicts Conclude() override;

  // It has said something that reads as a failure.
  bool troubled() const { return transcript_.troubled(); }
  bool timed_out() const { return ending_.cause == Ending::Cause::kOverLimit; }
  std::string OutputOf(std::uint32_t test, std::uint64_t from) const;

 private:
  std::string Path(const char* suffix) const { return file_prefix_ + suffix; }
  std::string FilterArgument() const;
  double TimeLimit() const;
  // The limit that the process has broken, if any.
  std::string Excess() const;
  bool EndedFromOutside() const;
  void Read();

  WorkerSpec spec_;
  std::string file_prefix_;
  ResultSocket socket_;
  Transcript transcript_;
  Ending ending_;
  std::uint64_t output_size_ = 0;  // When the socket was last found empty.
  std::optional<double> reaped_at_;
  std::optional<Process> process_;
};

}  // namespace gpurig
