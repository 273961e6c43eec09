#include "launcher/execute/device_events.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/protocol.h"

namespace gpurig {

StreamEvent::StreamEvent(std::string_view line) {
  constexpr std::string_view kPrefix = "event=";
  if (!line.starts_with(kPrefix)) return;
  line.remove_prefix(kPrefix.size());
  name = line.substr(0, line.find('&'));
  fields = line.substr(name.size());
}

std::string_view StreamEvent::Field(std::string_view key) const {
  const std::size_t at = fields.find(key);
  if (at == std::string_view::npos) return {};
  const std::string_view rest = fields.substr(at + key.size());
  return rest.substr(0, rest.find('&'));
}

std::string StreamEvent::Message() const { return protocol::DecodeValue(Field("&message=")); }

std::optional<std::string> DescribeFinding(const StreamEvent& event,
                                           const std::vector<std::string>& expected_kinds) {
  const std::string_view kind = event.Field("&kind=");
  if (std::ranges::count(expected_kinds, kind) > 0) return std::nullopt;
  return fmt::format("finding ({}): {}", kind, event.Message());
}

SuspectedRace ReadSuspicion(const StreamEvent& event) {
  return {event.Message(), protocol::DecodeHolds(event.Field("&holds="))};
}

void DiscountUnserved(VirtualUse use, Verdicts& verdicts) {
  verdicts.had_devices = false;
  if (use != VirtualUse::kNeeded) return;
  const std::string reason =
      "virtual devices did not reach its process; a script or a wrapper must pass on LD_PRELOAD "
      "and the GPURIG_ variables, and the path of gpurig's library must not hold a ':'";
  std::ranges::move(std::exchange(verdicts.unconfirmed, {}), std::back_inserter(verdicts.attempts));
  verdicts.suspects.clear();
  for (Attempt& attempt : verdicts.attempts) {
    if (IsFailure(attempt.status)) {
      attempt.message += "\n" + reason;
    } else if (attempt.status != Status::kNotRun) {
      attempt = {.test = attempt.test, .message = reason};
    }
  }
}

}  // namespace gpurig
