#include "launcher/model/command.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "core/text.h"

namespace gpurig {

std::string ExitStatus::Describe() const {
  if (signal == 0) return fmt::format("exited with code {}", code);
  const char* name = sigabbrev_np(signal);
  if (name == nullptr) return fmt::format("was killed by signal {}", signal);
  return fmt::format("was killed by SIG{} ({})", name, sigdescr_np(signal));
}

std::string ShellQuote(std::string_view word) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./,:+@%=";
  // A leading NAME=value would be an assignment.
  const bool assigns = word.find('=') != std::string_view::npos && !word.starts_with('-');
  if (!word.empty() && !assigns && word.find_first_not_of(kPlain) == std::string_view::npos) {
    return std::string(word);
  }
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

std::string ShellJoin(const std::vector<std::string>& words) {
  std::vector<std::string> quoted(words.size());
  std::transform(words.begin(), words.end(), quoted.begin(), ShellQuote);
  return Join(quoted, " ");
}

}  // namespace gpurig
