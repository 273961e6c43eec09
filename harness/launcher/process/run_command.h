// Finding a program, and running one to its end.
#pragma once

#include <string>
#include <vector>

#include "launcher/model/command.h"

namespace gpurig {

Environment CurrentEnvironment();

// `name` if it holds a '/', else its place on the environment's PATH; empty when it has none.
std::string FindProgram(const std::string& name, const Environment& environment);

// For a command that will start in another folder. Its program is empty if there is no such one.
std::vector<std::string> WithAbsoluteProgram(std::vector<std::string> argv);

struct CommandResult {
  std::string start_error;  // Why it could not be started; the rest is then unset.
  bool timed_out = false;
  ExitStatus status;
  std::string output;  // stdout; beyond kMaxCommandOutput, its start and its end.
  std::string errors;  // stderr, likewise.
  double seconds = 0;

  bool ok() const { return start_error.empty() && !timed_out && status.ok(); }
  // How it ended, to follow the program's name in a message.
  std::string Describe() const;
};

inline constexpr std::size_t kMaxCommandOutput = std::size_t{1} << 20;

// Runs each command in a process group of its own, with empty stdin, `parallel` at a time. One that
// outlasts the limit is killed, and abandoned if it cannot be. Throws Interrupted, after ending
// the commands, on a signal to the launcher.
std::vector<CommandResult> RunCommands(const std::vector<Command>& commands, double timeout_seconds,
                                       int parallel);
CommandResult RunCommand(const Command& command, double timeout_seconds);

// Sleeps, and throws Interrupted on a signal to the launcher.
void Pause(double seconds);

}  // namespace gpurig
