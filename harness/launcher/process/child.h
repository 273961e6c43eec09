// A process that the launcher watches: its own child, or one that an MPI launcher started for it.
#pragma once

#include <csignal>
#include <string>

#include "launcher/model/command.h"

namespace gpurig {

class Child {
 public:
  virtual ~Child() = default;

  // Why it could not be started; it then counts as finished.
  virtual std::string start_error() const = 0;
  // True once it has ended, or has been given up on. Call it regularly: it also takes Stop()
  // through its steps.
  virtual bool Finished() = 0;
  virtual ExitStatus status() const = 0;
  // It survived SIGKILL, as a process stuck in a driver does.
  virtual bool abandoned() const = 0;
  // An MPI launcher has killed it, which is no fault of its own.
  virtual bool ended_by_launcher() { return false; }
  virtual void Stop() = 0;

  // Slurm and CI runners cancel a job by signalling every process, the launcher last. So the
  // launcher waits a moment for its own signal before it blames a test for such an end.
  bool EndedFromOutside() const {
    const int signal = status().signal;
    return signal == SIGTERM || signal == SIGINT || signal == SIGHUP;
  }
};

}  // namespace gpurig
