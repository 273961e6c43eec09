// Child processes, and waiting for them and for signals. The launcher has one thread.
#pragma once

#include <optional>
#include <string>

#include "launcher/model/command.h"
#include "launcher/process/child.h"

namespace gpurig {

// Seconds on a steady clock.
double Now();

// Returns when a child ends, a signal arrives or the time is up.
void WaitForEvent(double seconds);

// A SIGINT, SIGTERM or SIGHUP that WaitForEvent saw since the last call; else 0.
int TakeSignal();

// Kills what this process's children left behind outside their process groups.
void KillOrphans();

// A child that leads its own process group and has empty stdin. Nothing in that group outlives the
// object, or the launcher.
class Process final : public Child {
 public:
  // Appends stdout and stderr to those files, which may be the same.
  Process(const Command& command, const std::string& output_path, const std::string& errors_path);
  // Shares the launcher's terminal and process group instead, as a debugger needs.
  explicit Process(const Command& command);
  ~Process() override;
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  std::string start_error() const override { return start_error_; }
  bool Finished() override;
  ExitStatus status() const override {
    return status_.value_or(ExitStatus{.signal = kUnreapedSignal});
  }
  bool abandoned() const override { return finished_ && start_error_.empty() && !status_; }
  // SIGTERM now, and SIGKILL after a short grace.
  void Stop() override;

  // If it ends by itself, what it has started lives on until KillOrphans(). A fixture's set-up may
  // start a server for the tests that follow.
  void SpareItsChildren() { spare_children_ = true; }
  // After it has ended, it counts as running for this long while something that it has started
  // still has its output open.
  void AwaitItsOutput(double seconds) { output_patience_ = seconds; }
  void Signal(int number) const;

 private:
  static constexpr int kUnreapedSignal = 9;

  void Start(const Command& command, int output, int errors);
  bool IsOutputAwaited();

  std::string output_path_;
  double output_patience_ = 0;
  std::optional<double> ended_at_;
  int pid_ = 0;
  bool own_group_ = false;
  bool spare_children_ = false;
  bool finished_ = false;
  std::string start_error_;
  std::optional<ExitStatus> status_;
  std::optional<double> stopped_at_;
};

}  // namespace gpurig
