#include "launcher/model/command.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

#include "core/text.h"

namespace gpurig {

// glibc has a function for this only from 2.32 on.
std::string SignalName(int signal) {
  constexpr std::array<std::string_view, SIGSYS> kNames = {
      "HUP",  "INT",  "QUIT", "ILL",    "TRAP",   "ABRT",  "BUS",  "FPE",  "KILL", "USR1", "SEGV",
      "USR2", "PIPE", "ALRM", "TERM",   "STKFLT", "CHLD",  "CONT", "STOP", "TSTP", "TTIN", "TTOU",
      "URG",  "XCPU", "XFSZ", "VTALRM", "PROF",   "WINCH", "POLL", "PWR",  "SYS"};
  if (signal < 1 || signal > SIGSYS) return fmt::format("signal {}", signal);
  return fmt::format("SIG{}", kNames.at(signal - 1));
}

std::string ExitStatus::Describe() const {
  if (signal == 0) return fmt::format("exited with code {}", code);
  return fmt::format("was killed by {} ({})", SignalName(signal), strsignal(signal));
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
