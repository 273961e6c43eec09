// How a worker's process came to its end.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "launcher/execute/own_report.h"
#include "launcher/model/command.h"

namespace gpurig {

struct Ending {
  enum class Cause { kOwn, kNeverStarted, kOverLimit, kCancelled };

  Cause cause = Cause::kOwn;
  ExitStatus status;
  std::string reason;  // For every cause but kOwn.
  OwnReport report;    // Read only where GoogleTest's stream leaves a doubt.

  // To follow "the process".
  std::string Describe() const { return cause == Cause::kOwn ? status.Describe() : reason; }
  bool ExitedWith(int code) const {
    return cause == Cause::kOwn && status.signal == 0 && status.code == code;
  }
};

// Events may still be in the kernel when a process is reaped, and a signal on its way to the
// launcher.
inline constexpr double kLastWordsSeconds = 0.25;

// The ending of a process that has used this much time and written this much, if it is too much.
std::optional<Ending> CheckLimits(double seconds, double limit_seconds, std::uint64_t output_bytes);

}  // namespace gpurig
