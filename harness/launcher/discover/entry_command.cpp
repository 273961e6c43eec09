#include "launcher/discover/entry_command.h"

#include <algorithm>
#include <filesystem>

#include "core/filter.h"
#include "core/text.h"
#include "launcher/discover/elf_file.h"
#include "launcher/discover/inspect.h"
#include "launcher/model/mpi_command.h"
#include "launcher/process/run_command.h"

namespace gpurig {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

std::string FileName(const std::string& path) { return path.substr(path.rfind('/') + 1); }

// Takes the settings of `env` or `cmake -E env` from argv[next...], and returns where they end.
std::size_t TakeEnvSettings(const Words& argv, std::size_t next, Words& changes) {
  for (; next < argv.size(); ++next) {
    const std::string& word = argv[next];
    if (word.starts_with("--unset=")) {
      changes.push_back(AssignmentAsChange(word.substr(8)));
    } else if (word == "-u" && next + 1 < argv.size()) {
      changes.push_back(AssignmentAsChange(argv[++next]));
    } else if (word == "--modify" && next + 1 < argv.size()) {
      changes.push_back(argv[++next]);
    } else if (word.find('=') != std::string::npos && !word.starts_with('-')) {
      changes.push_back(AssignmentAsChange(word));
    } else {
      return word == "--" ? next + 1 : next;
    }
  }
  return next;
}

// The command that one of two CMake scripts would run, or nothing. Both only pass a command on:
// rapids-cmake's chooses its GPU first, and the other is behind newer gtest_discover_tests.
Words CommandOfKnownScript(const Words& argv) {
  std::map<std::string, std::string> variables;
  for (std::string_view word : argv) {
    if (word.starts_with("-D")) word.remove_prefix(2);
    const std::size_t equals = word.find('=');
    if (equals != std::string::npos)
      variables[std::string(word.substr(0, equals))] = word.substr(equals + 1);
  }
  Words command;
  const auto add_list = [&](const char* name) {
    for (const std::string_view word : Split(variables[name], ';')) {
      if (!word.empty()) command.emplace_back(word);
    }
  };
  if (argv.back().ends_with("/run_gpu_test.cmake")) {
    add_list("command_to_run");
    add_list("command_args");
  } else if (argv.back().ends_with("/Modules/GoogleTest/LaunchTest.cmake")) {
    add_list("TEST_EXECUTOR");
    command.insert(command.end(),
                   {variables["TEST_EXECUTABLE"], "--gtest_filter=" + variables["TEST_FILTER"],
                    "--gtest_also_run_disabled_tests"});
    add_list("TEST_EXTRA_ARGS");
  }
  return command;
}

// Drops leading words that only set up the next program, and notes what they set up.
void Unwrap(Words& argv, EntryCommand& command) {
  while (argv.size() > 1) {
    const std::string program = FileName(argv[0]);
    const std::string tool =
        argv.size() > 3 && program == "cmake" && argv[1] == "-E" ? argv[2] : "";
    if (Words inner = program == "cmake" ? CommandOfKnownScript(argv) : Words(); !inner.empty()) {
      argv = std::move(inner);
    } else if (tool == "chdir" && argv.size() > 4) {
      command.directory = fs::path(command.directory) / argv[3];
      argv.erase(argv.begin(), argv.begin() + 4);
    } else if (tool == "env" || program == "env") {
      Words changes = command.environment;
      const std::size_t next = TakeEnvSettings(argv, tool.empty() ? 1 : 3, changes);
      if (next == argv.size() || argv[next].starts_with('-')) return;  // Such as `env -i`.
      command.environment = std::move(changes);
      argv.erase(argv.begin(), argv.begin() + static_cast<std::ptrdiff_t>(next));
    } else {
      return;
    }
  }
}

// It runs the program that follows its options, with the rest of the words as that one's own.
bool IsTool(const Words& argv) {
  static const ParsedFilter kTools(
      "env:timeout:nice:taskset:numactl:stdbuf:setarch:valgrind:compute?sanitizer:cuda?memcheck");
  return FindMpiCommand({argv.front()}) || kTools.Matches(FileName(argv.front()));
}

// It treats the programs that it names as files, or looks after their devices itself.
bool RunsNoOtherProgram(const Words& argv) {
  static const ParsedFilter kNames(
      "cp:mv:rm:ln:ls:test:stat:file:cmp:diff:grep:nm:ldd:readelf:objdump:strip:cuobjdump:nvdisasm:"
      "gpurig");
  const std::string name = FileName(argv.front());
  return kNames.Matches(name) ||
         (name == "cmake" && argv.size() > 2 && argv[1] == "-E" && argv[2] != "time");
}

}  // namespace

Words PossiblePaths(const std::string& word) {
  constexpr std::string_view kSeparators = " \t\n=;,'\"&|()<>";
  Words paths = {word};
  for (std::size_t at = 0; at < word.size();) {
    const std::size_t end = std::min(word.find_first_of(kSeparators, at), word.size());
    if (end > at && end - at < word.size()) paths.push_back(word.substr(at, end - at));
    if (end < word.size() && word[end] == '=') paths.push_back(word.substr(end + 1));
    at = end + 1;
  }
  return paths;
}

const EntryCommandReader::File& EntryCommandReader::Look(const std::string& word,
                                                         const EntryCommand& command) {
  const auto [known, is_new] =
      files_.try_emplace(word.starts_with('/') ? word : command.directory + "/" + word);
  File& file = known->second;
  if (!is_new) return file;
  std::error_code ignored;
  file.path = known->first;
  if (word.find("..") == std::string::npos) file.path = fs::path(file.path).lexically_normal();
  if (!fs::is_regular_file(file.path, ignored)) return file;
  file.real_path = fs::canonical(file.path, ignored);
  file.is_program = ElfFile(file.path).is_program();
  if (!file.is_program) return file;
  file.is_googletest = IsGoogleTestProgram(file.path);
  file.uses_cuda =
      InspectBinary(file.path, ChangeEnvironment(CurrentEnvironment(), command.environment))
          .uses_cuda;
  return file;
}

// An unknown program is taken to pass its arguments on only if they have GoogleTest's flags.
bool EntryCommandReader::FindGoogleTestToRun(const Words& argv, EntryCommand& command) {
  const auto is_gtest_flag = [](const std::string& word) { return word.starts_with("--gtest_"); };
  if (FindMpiCommand(argv) && std::ranges::count(argv, ":") > 0) return false;  // Several programs.
  for (auto word = argv.begin(); word != argv.end(); ++word) {
    const bool is_run = word == argv.begin() || IsTool(argv) ||
                        (std::any_of(word, argv.end(), is_gtest_flag) && !RunsNoOtherProgram(argv));
    if (!is_run) return false;
    const File& file = Look(*word, command);
    if (!file.is_googletest) continue;
    command.program = file.path;
    command.is_googletest = command.takes_arguments = true;
    command.tool.assign(argv.begin(), word);
    command.arguments.assign(word + 1, argv.end());
    command.files = {file.real_path};
    return true;
  }
  return false;
}

void EntryCommandReader::FindNamedPrograms(const Words& argv, EntryCommand& command) {
  const File& first = Look(argv.front(), command);
  const File* subject = &first;
  if (!first.real_path.empty()) command.files.push_back(first.real_path);
  const auto interest = [&](const File& file) {
    if (file.is_googletest || file.uses_cuda) return 2;
    return &file != &first && file.is_program && IsTool(argv) ? 1 : 0;
  };
  for (std::size_t i = 1; i < argv.size() && !RunsNoOtherProgram(argv); ++i) {
    for (const std::string& path : PossiblePaths(argv[i])) {
      const File& file = Look(path, command);
      if (!file.real_path.empty()) command.files.push_back(file.real_path);
      if (interest(file) > interest(*subject)) subject = &file;
    }
  }
  command.program = subject->path;
  command.is_googletest = subject->is_googletest;
}

EntryCommand EntryCommandReader::Read(const CtestEntry& entry) {
  EntryCommand command{.directory = entry.directory, .environment = entry.environment};
  Words argv = entry.argv;
  if (argv.empty()) return command;
  Unwrap(argv, command);
  if (argv.front().find('/') == std::string::npos) {
    const std::string found =
        FindProgram(argv.front(), ChangeEnvironment(CurrentEnvironment(), command.environment));
    if (!found.empty()) argv.front() = found;
  }
  if (!FindGoogleTestToRun(argv, command)) FindNamedPrograms(argv, command);
  return command;
}

}  // namespace gpurig
