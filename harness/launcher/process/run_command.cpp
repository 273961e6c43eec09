#include "launcher/process/run_command.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <memory>

#include "core/text.h"
#include "launcher/model/error.h"
#include "launcher/process/files.h"
#include "launcher/process/process.h"
#include "launcher/process/temporary_folder.h"

namespace gpurig {
namespace {

constexpr double kPollSeconds = 0.05;

struct RunningCommand {
  std::size_t index;
  double started;
  std::unique_ptr<Process> process;
};

}  // namespace

Environment CurrentEnvironment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const char* equals = std::strchr(*entry, '=');
    if (equals != nullptr) environment.emplace(std::string(*entry, equals - *entry), equals + 1);
  }
  return environment;
}

std::string FindProgram(const std::string& name, const Environment& environment) {
  if (name.find('/') != std::string::npos) return name;
  const auto path = environment.find("PATH");
  const std::string folders = path == environment.end() ? "/usr/bin:/bin" : path->second;
  for (const std::string_view folder : Split(folders, ':')) {
    const std::filesystem::path candidate = std::filesystem::path(folder) / name;
    std::error_code ignored;
    if (is_regular_file(candidate, ignored) && access(candidate.c_str(), X_OK) == 0) {
      return absolute(candidate);
    }
  }
  return {};
}

std::vector<std::string> WithAbsoluteProgram(std::vector<std::string> argv) {
  const std::string program = FindProgram(argv.front(), CurrentEnvironment());
  argv.front() = program.empty() ? program : std::filesystem::absolute(program).string();
  return argv;
}

std::string CommandResult::Describe() const {
  if (!start_error.empty()) return "could not be started: " + start_error;
  return timed_out ? fmt::format("timed out and was killed after {:.1f} s", seconds)
                   : status.Describe();
}

std::vector<CommandResult> RunCommands(const std::vector<Command>& commands, double timeout_seconds,
                                       int parallel) {
  const TemporaryFolder folder;
  const auto log = [&](std::size_t index, const char* stream) {
    return fmt::format("{}/{}.{}", folder.path(), index, stream);
  };
  std::vector<CommandResult> results(commands.size());
  std::vector<RunningCommand> running;
  int signal = 0;

  const auto collect = [&](const RunningCommand& command) {
    CommandResult& result = results[command.index];
    result.seconds = Now() - command.started;
    if (!command.process->Finished()) {
      result.timed_out = result.seconds > timeout_seconds;
      if (result.timed_out || signal != 0) command.process->Stop();
      return false;
    }
    result.start_error = command.process->start_error();
    result.status = command.process->status();
    result.output = ReadExcerpt(log(command.index, "out"), kMaxCommandOutput);
    result.errors = ReadExcerpt(log(command.index, "err"), kMaxCommandOutput);
    return true;
  };

  for (std::size_t next = 0; (next < commands.size() && signal == 0) || !running.empty();) {
    for (; next < commands.size() && signal == 0 && std::ssize(running) < std::max(parallel, 1);
         ++next) {
      running.push_back(
          {next, Now(),
           std::make_unique<Process>(commands[next], log(next, "out"), log(next, "err"))});
    }
    if (std::erase_if(running, collect) == 0) WaitForEvent(kPollSeconds);
    if (signal == 0) signal = TakeSignal();
  }
  if (signal != 0) throw Interrupted(signal);
  return results;
}

CommandResult RunCommand(const Command& command, double timeout_seconds) {
  return RunCommands({command}, timeout_seconds, 1).front();
}

void Pause(double seconds) {
  const double end = Now() + seconds;
  do {
    WaitForEvent(std::max(end - Now(), 0.0));
    if (const int signal = TakeSignal()) throw Interrupted(signal);
  } while (Now() < end);
}

}  // namespace gpurig
