// One process that runs a batch of a GoogleTest binary's tests.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "launcher/execute/device_events.h"
#include "launcher/execute/ending.h"
#include "launcher/execute/job.h"
#include "launcher/execute/result_socket.h"
#include "launcher/execute/transcript.h"
#include "launcher/model/command.h"
#include "launcher/process/child.h"

namespace gpurig {

struct WorkerSpec {
  const TestIndex* index = nullptr;
  std::vector<std::uint32_t> tests;
  Command command;  // Without the flags that choose tests and report results.
  double timeout_seconds = 0;
  bool fail_fast = true;
  VirtualUse virtual_use = VirtualUse::kNone;
  bool spare_children = false;  // See Process::SpareItsChildren.

  double TimeLimitOf(std::uint32_t test) const {
    const double own = test == kNoTest ? 0 : index->binary().SettingsOf(test).needs.timeout_seconds;
    return own > 0 ? own : timeout_seconds;
  }
};

class Worker final : public Job {
 public:
  using Starter =
      std::function<std::unique_ptr<Child>(const Command&, const std::string& output_path)>;

  // Its files begin with `file_prefix`, and go with it. Without `start` it is the launcher's child.
  Worker(WorkerSpec spec, std::string file_prefix, const Starter& start = nullptr);
  ~Worker() override;

  bool Poll() override;
  void Cancel(const std::string& reason) override;
  JobProgress progress() const override {
    return {transcript_.running_test(), transcript_.last_progress(), transcript_.pass_count()};
  }
  Verdicts Conclude() override;

  // It has said something that reads as a failure.
  bool troubled() const { return transcript_.troubled(); }
  bool timed_out() const { return ending_.cause == Ending::Cause::kOverLimit; }
  bool ended_by_launcher() const { return process_->ended_by_launcher(); }
  std::uint32_t last_test() const { return transcript_.last_test(); }
  std::string OutputOf(std::uint32_t test, std::uint64_t from) const;

 private:
  std::string Path(const char* suffix) const { return file_prefix_ + suffix; }
  std::string FilterArgument() const;
  void Read();
  Evidence CollectEvidence();

  WorkerSpec spec_;
  std::string file_prefix_;
  ResultSocket socket_;
  Transcript transcript_;
  Ending ending_;
  std::uint64_t output_size_ = 0;  // When the socket was last found empty.
  std::optional<double> reaped_at_;
  std::unique_ptr<Child> process_;
};

}  // namespace gpurig
