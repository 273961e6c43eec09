#include "launcher/execute/ending.h"

#include <fmt/core.h>

#include "core/needs.h"

namespace gpurig {

std::optional<Ending> CheckLimits(double seconds, double limit_seconds,
                                  std::uint64_t output_bytes) {
  // A test that prints without end would fill the disk before its time was up.
  constexpr std::uint64_t kMaxOutputBytes = std::uint64_t{8} << 30;
  std::string reason;
  if (seconds > limit_seconds) {
    reason = fmt::format("timed out after {:g} s", limit_seconds);
  } else if (output_bytes > kMaxOutputBytes) {
    reason = "was stopped for writing over " + DescribeBytes(kMaxOutputBytes) + " of output";
  } else {
    return std::nullopt;
  }
  return Ending{.cause = Ending::Cause::kOverLimit, .reason = reason};
}

}  // namespace gpurig
