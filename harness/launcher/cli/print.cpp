#include "launcher/cli/print.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "core/text.h"
#include "launcher/model/error.h"
#include "launcher/report/escape.h"

namespace gpurig {

void PrintAnswer(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) {
    return;
  }
  throw UsageError(fmt::format("cannot write to standard output: {}", std::strerror(errno)));
}

void PrintErrors(const std::vector<RunError>& errors) {
  for (const RunError& error : errors) {
    std::string text = fmt::format("gpurig: {}\n", PrintableLine(error.message));
    if (!Trim(error.output).empty()) {
      const std::string output = PrintableText(Trim(error.output));
      for (const std::string_view line : Split(output, '\n')) text += fmt::format("  | {}\n", line);
    }
    std::fputs(text.c_str(), stderr);
  }
}

std::string JsonText(std::string_view text) {
  std::string quoted;
  AppendJsonString(quoted, text);
  return quoted;
}

}  // namespace gpurig
