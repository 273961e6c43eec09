// The launcher's exit codes, and the exceptions that main() turns into them.
#pragma once

#include <stdexcept>

namespace gpurig {

inline constexpr int kExitPassed = 0;
inline constexpr int kExitFailed = 1;
inline constexpr int kExitUsage = 2;
inline constexpr int kExitMachineFault = 3;
inline constexpr int kExitNothingRan = 4;
inline constexpr int kExitSignalBase = 128;

// Bad usage or configuration, a missing path, or a file that cannot be written.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct MachineFault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// SIGINT, SIGTERM or SIGHUP arrived while the launcher waited for a command.
struct Interrupted : std::runtime_error {
  explicit Interrupted(int number) : std::runtime_error("interrupted"), signal(number) {}
  int signal;
};

}  // namespace gpurig
