// A program to start, and how one ended.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace gpurig {

using Environment = std::map<std::string, std::string>;

inline constexpr const char* kDeviceMask = "CUDA_VISIBLE_DEVICES";

struct Command {
  std::vector<std::string> argv;  // argv[0] is looked up on PATH unless it holds a '/'.
  Environment environment;        // The child's whole environment.
  std::string directory;          // Empty keeps the launcher's.
};

// Such as "SIGSEGV".
std::string SignalName(int signal);

struct ExitStatus {
  int code = 0;
  int signal = 0;  // Not 0 when a signal ended the process.

  bool ok() const { return code == 0 && signal == 0; }
  // "exited with code 3" or "was killed by SIGSEGV (Segmentation fault)".
  std::string Describe() const;
};

// One word for a POSIX shell; any bytes stay text.
std::string ShellQuote(std::string_view word);
std::string ShellJoin(const std::vector<std::string>& words);

}  // namespace gpurig
