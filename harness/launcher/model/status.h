// What can become of a test, and on what kind of device.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace gpurig {

enum class Status { kPassed, kFlaky, kFailed, kCrashed, kTimeout, kSkipped, kNotRun, kDisabled };
enum class DeviceKind { kNone, kReal, kSplit, kEmulated };

constexpr bool IsFailure(Status status) {
  return status == Status::kFailed || status == Status::kCrashed || status == Status::kTimeout;
}

// As reports spell them, in the order of the enumerators.
inline constexpr std::array<std::string_view, 8> kStatusNames = {
    "passed", "flaky", "failed", "crashed", "timeout", "skipped", "not_run", "disabled"};
inline constexpr std::array<std::string_view, 4> kDeviceKindNames = {"none", "real", "split",
                                                                     "emulated"};

constexpr std::string_view NameOf(Status status) {
  return kStatusNames.at(static_cast<std::size_t>(status));
}
constexpr std::string_view NameOf(DeviceKind kind) {
  return kDeviceKindNames.at(static_cast<std::size_t>(kind));
}

constexpr bool IsPass(Status status) {
  return status == Status::kPassed || status == Status::kFlaky;
}
constexpr bool Ran(Status status) { return IsPass(status) || IsFailure(status); }
// What --no-skips forbids. A disabled test is off on purpose.
constexpr bool IsSkip(Status status) {
  return status == Status::kSkipped || status == Status::kNotRun;
}

}  // namespace gpurig
