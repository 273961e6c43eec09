#include "launcher/discover/ctest_entries.h"

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <utility>

#include "core/text.h"
#include "launcher/config/gtest_flags.h"
#include "launcher/discover/json_walk.h"
#include "launcher/discover/search.h"
#include "launcher/process/files.h"
#include "launcher/process/run_command.h"
#include "launcher/process/temporary_folder.h"

namespace gpurig {
namespace {

namespace fs = std::filesystem;

// NAME=VALUE as a change.
std::string Assignment(std::string text) {
  const std::size_t equals = text.find('=');
  return equals == std::string::npos ? text + "=unset:" : text.insert(equals + 1, "set:");
}

// Takes the settings of `env` or `cmake -E env` from argv[next...], and returns where they end.
std::size_t TakeEnvSettings(CtestEntry& entry, std::size_t next) {
  const std::vector<std::string>& argv = entry.argv;
  for (; next < argv.size(); ++next) {
    const std::string& word = argv[next];
    if (word.starts_with("--unset=")) {
      entry.environment.push_back(Assignment(word.substr(8)));
    } else if (word == "-u" && next + 1 < argv.size()) {
      entry.environment.push_back(Assignment(argv[++next]));
    } else if (word == "--modify" && next + 1 < argv.size()) {
      entry.environment.push_back(argv[++next]);
    } else if (word.find('=') != std::string::npos) {
      entry.environment.push_back(Assignment(word));
    } else {
      return word == "--" ? next + 1 : next;
    }
  }
  return next;
}

void UnwrapCommand(CtestEntry& entry) {
  std::vector<std::string>& argv = entry.argv;
  while (argv.size() > 1) {
    const fs::path program = fs::path(argv[0]).filename();
    const std::string tool =
        argv.size() > 3 && program == "cmake" && argv[1] == "-E" ? argv[2] : "";
    std::size_t next = 4;
    if (tool == "chdir") {
      entry.directory = fs::path(entry.directory) / argv[3];
    } else if (tool == "env" || program == "env") {
      next = TakeEnvSettings(entry, tool.empty() ? 1 : 3);
    } else {
      return;
    }
    argv.erase(argv.begin(), argv.begin() + next);
  }
}

class EntryCollector : public JsonVisitor {
 public:
  explicit EntryCollector(std::vector<CtestEntry>& entries) : entries_(entries) {}

  void OnValue(std::string_view path, std::string text) override {
    if (path == "/tests/name") {
      entry_.name = std::move(text);
    } else if (path == "/tests/command") {
      entry_.argv.push_back(std::move(text));
    } else if (path == "/tests/properties/name") {
      property_ = std::move(text);
    } else if (path == "/tests/properties/value") {
      values_.push_back(std::move(text));
    }
  }

  void OnObjectEnd(std::string_view path) override {
    if (path == "/tests/properties") properties_[property_] = std::exchange(values_, {});
    if (path != "/tests") return;
    for (const std::string& text : properties_["WORKING_DIRECTORY"]) entry_.directory = text;
    for (const std::string& text : properties_["DISABLED"]) entry_.disabled = text == "true";
    for (const std::string& text : properties_["ENVIRONMENT"]) {
      entry_.environment.push_back(Assignment(text));
    }
    for (const std::string& text : properties_["ENVIRONMENT_MODIFICATION"]) {
      entry_.environment.push_back(text);
    }
    UnwrapCommand(entry_);
    entries_.push_back(std::exchange(entry_, {}));
    properties_.clear();
  }

 private:
  std::vector<CtestEntry>& entries_;
  CtestEntry entry_;
  std::string property_;
  std::vector<std::string> values_;
  std::map<std::string, std::vector<std::string>> properties_;
};

// A variable of the CMake cache in `folder` or above it.
std::string CacheValue(fs::path folder, const std::string& name) {
  for (; folder != folder.root_path(); folder = folder.parent_path()) {
    std::ifstream cache(folder / "CMakeCache.txt");
    for (std::string line; std::getline(cache, line);) {
      if (line.starts_with(name + ":")) return line.substr(line.find('=') + 1);
    }
    if (cache.is_open()) break;
  }
  return {};
}

// Returns why not, or nothing.
std::string AskCtest(const fs::path& folder, std::string_view configuration, double timeout_seconds,
                     std::vector<CtestEntry>& entries) {
  std::string ctest = CacheValue(folder, "CMAKE_CTEST_COMMAND");
  if (access(ctest.c_str(), X_OK) != 0) ctest = "ctest";
  // The answer can be far longer than a command's captured output.
  const TemporaryFolder scratch;
  const std::string answer = scratch.path() + "/tests.json";
  Command command{{"/bin/sh", "-c", R"(exec "$@" >"$0")", answer, ctest, "--show-only=json-v1"},
                  CurrentEnvironment(),
                  folder};
  if (!configuration.empty())
    command.argv.insert(command.argv.end(), {"-C", std::string(configuration)});
  TakeGtestVariables(command.environment);          // CTest may list tests now, and keep the list.
  command.environment["GPURIG_CTEST_QUERY"] = "1";  // gpurig_add_test then skips its own listing.
  const CommandResult result = RunCommand(command, timeout_seconds);
  if (!result.ok()) return "ctest " + result.Describe() + "\n" + Excerpt(Trim(result.errors), 2000);

  std::ifstream file(answer);
  for (std::string chatter; file && file.peek() != '{';) std::getline(file, chatter);
  EntryCollector collector(entries);
  return WalkJson(file, collector);
}

}  // namespace

std::vector<CtestEntry> ReadCtestEntries(const std::string& folder, double timeout_seconds) {
  std::vector<CtestEntry> entries;
  std::error_code error;
  const fs::path root = fs::canonical(folder, error);
  if (!fs::exists(root / "CTestTestfile.cmake", error)) return entries;
  const std::string configurations = CacheValue(root, "CMAKE_CONFIGURATION_TYPES");
  for (const std::string_view configuration : Split(configurations, ';')) {
    const std::string cause = AskCtest(root, configuration, timeout_seconds, entries);
    if (cause.empty()) continue;
    Warn(
        fmt::format("the tests in {} run without CTest's arguments, environment and working "
                    "folder: {}",
                    folder, Trim(cause)));
    return {};
  }
  return entries;
}

Environment ChangeEnvironment(const Environment& base, const std::vector<std::string>& changes) {
  Environment result = base;
  for (const std::string& change : changes) {
    const std::size_t equals = change.find('=');
    const std::size_t colon = change.find(':', equals);
    if (colon == std::string::npos) continue;
    const std::string name = change.substr(0, equals);
    const std::string operation = change.substr(equals + 1, colon - equals - 1);
    const std::string operand = change.substr(colon + 1);
    std::string& value = result[name];
    std::string separator;
    if (!value.empty() && operation.starts_with("path_list")) separator = ":";
    if (!value.empty() && operation.starts_with("cmake_list")) separator = ";";
    if (operation.ends_with("_append")) {
      value += separator + operand;
    } else if (operation.ends_with("_prepend")) {
      value.insert(0, operand + separator);
    } else if (operation == "set") {
      value = operand;
    } else if (operation == "reset" && base.contains(name)) {
      value = base.at(name);
    } else {
      result.erase(name);
    }
  }
  return result;
}

}  // namespace gpurig
