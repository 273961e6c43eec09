// What the virtual-device library tells the launcher, and what follows when it says nothing.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/model/attempt.h"

namespace gpurig {

// One line in GoogleTest's streaming format: "event=NAME&a=1&b=2".
struct StreamEvent {
  // Any other line has an empty name.
  explicit StreamEvent(std::string_view line);

  // The value of `key`, which looks like "&a=". Values are escaped, except for names.
  std::string_view Field(std::string_view key) const;
  std::string Message() const;

  std::string_view name;
  std::string_view fields;
};

// A finding's text; nothing if it is of a kind that the test expects.
std::optional<std::string> DescribeFinding(const StreamEvent& event,
                                           const std::vector<std::string>& expected_kinds);

SuspectedRace ReadSuspicion(const StreamEvent& event);

enum class VirtualUse {
  kNone,
  kNeeded,  // A result means nothing without them.
  kInCase,  // Nobody knows whether the process uses CUDA.
};

// For a process that the library did not serve, although the launcher had preloaded it.
void DiscountUnserved(VirtualUse use, Verdicts& verdicts);

}  // namespace gpurig
