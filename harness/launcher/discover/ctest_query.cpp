#include "launcher/discover/ctest_query.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <utility>

#include "core/text.h"
#include "launcher/config/gtest_flags.h"
#include "launcher/discover/json_walk.h"
#include "launcher/discover/moved_build.h"
#include "launcher/process/files.h"
#include "launcher/process/run_command.h"
#include "launcher/process/temporary_folder.h"

namespace gpurig {
namespace {

namespace fs = std::filesystem;
using Texts = std::vector<std::string>;

// CTest's TIMEOUT 0.
constexpr double kNoTimeLimit = 30.0 * 24 * 3600;

class EntryCollector : public JsonVisitor {
 public:
  EntryCollector(std::vector<ListedEntry>& entries, const MovedBuild& move)
      : entries_(entries), move_(move) {}

  void OnValue(std::string_view path, std::string text) override {
    constexpr std::string_view kValue = "/tests/properties/value";
    text = move_.ToPresentPlace(std::move(text));
    if (path == "/tests/name") {
      listed_.entry.name = std::move(text);
    } else if (path == "/tests/command") {
      listed_.entry.argv.push_back(std::move(text));
    } else if (path == "/tests/properties/name") {
      property_ = std::move(text);
    } else if (path == kValue) {
      values_.push_back(std::move(text));
    } else if (path.starts_with(kValue)) {
      OnPartOfValue(path.substr(kValue.size()), std::move(text));
    }
  }

  void OnObjectEnd(std::string_view path) override {
    if (path == "/tests/properties/value/requirements")
      group_.push_back(std::exchange(resource_, {}));
    if (path == "/tests/properties/value" && !group_.empty()) {
      listed_.terms.resource_groups.push_back(std::exchange(group_, {}));
    }
    if (path == "/tests/properties") SetProperty(std::exchange(values_, {}));
    if (path != "/tests") return;
    AddModifications(std::exchange(modifications_, {}), listed_.entry);
    entries_.push_back(std::exchange(listed_, {}));
  }

 private:
  void OnPartOfValue(std::string_view part, std::string text) {
    if (part == "/requirements/.type") resource_.type = text;
    if (part == "/requirements/slots") resource_.slots = static_cast<int>(Number(text));
    if (part == "/timeout") listed_.terms.timeout_after_match = Seconds(text);
    if (part == "/regex") listed_.terms.timeout_patterns.push_back(std::move(text));
  }

  static double Number(const std::string& text) { return std::strtod(text.c_str(), nullptr); }
  static double Seconds(const std::string& text) {
    return Number(text) == 0 ? kNoTimeLimit : std::clamp(Number(text), 0.0, kNoTimeLimit);
  }

  void SetProperty(Texts values) {
    CtestEntry& entry = listed_.entry;
    EntryTerms& terms = listed_.terms;
    const std::string first = values.empty() ? "" : values.front();
    const std::initializer_list<std::pair<std::string_view, Texts*>> lists = {
        {"ENVIRONMENT_MODIFICATION", &modifications_},
        {"LABELS", &entry.labels},
        {"REQUIRED_FILES", &entry.required_files},
        {"DEPENDS", &listed_.depends},
        {"FIXTURES_SETUP", &listed_.fixtures_setup},
        {"FIXTURES_CLEANUP", &listed_.fixtures_cleanup},
        {"FIXTURES_REQUIRED", &listed_.fixtures_required},
        {"RESOURCE_LOCK", &terms.locks},
        {"PASS_REGULAR_EXPRESSION", &terms.pass_patterns},
        {"FAIL_REGULAR_EXPRESSION", &terms.fail_patterns},
        {"SKIP_REGULAR_EXPRESSION", &terms.skip_patterns}};
    for (const auto& [name, list] : lists) {
      if (property_ == name) *list = values;
    }
    if (property_ == "ENVIRONMENT") {
      for (std::string& text : values)
        entry.environment.push_back(AssignmentAsChange(std::move(text)));
    }
    if (property_ == "WORKING_DIRECTORY") entry.directory = first;
    if (property_ == "DISABLED") entry.disabled = first == "true";
    if (property_ == "WILL_FAIL") terms.will_fail = first == "true";
    if (property_ == "RUN_SERIAL") terms.run_serial = first == "true";
    if (property_ == "PROCESSORS")
      terms.processors = static_cast<int>(std::min(Number(first), 1e6));
    if (property_ == "SKIP_RETURN_CODE") terms.skip_code = static_cast<int>(Number(first));
    if (property_ == "TIMEOUT") terms.timeout_seconds = Seconds(first);
    if (property_.starts_with("TIMEOUT_SIGNAL_") || property_ == "PROCESSOR_AFFINITY" ||
        property_ == "GENERATED_RESOURCE_SPEC_FILE") {
      listed_.unhonoured.push_back(property_);
    }
  }

  std::vector<ListedEntry>& entries_;
  const MovedBuild& move_;
  ListedEntry listed_;
  std::string property_;
  Texts values_;
  Texts modifications_;  // They follow ENVIRONMENT.
  std::vector<Resource> group_;
  Resource resource_;
};

std::string CmakeLiteral(const std::string& text) { return "[=====[" + text + "]=====]"; }

// CTest writes its log, and takes its own settings, in the folder where it is started. So it starts
// in a scratch folder, of which the build is a subfolder.
void WriteScratchProject(const std::string& scratch, const std::string& build) {
  WriteFile(scratch + "/CTestTestfile.cmake", fmt::format("subdirs({})\n", CmakeLiteral(build)));
  WriteFile(
      scratch + "/CTestCustom.cmake",
      fmt::format(
          "include({} OPTIONAL)\nunset(CTEST_CUSTOM_PRE_TEST)\nunset(CTEST_CUSTOM_POST_TEST)\n",
          CmakeLiteral(build + "/CTestCustom.cmake")));
}

}  // namespace

std::string CacheValue(const std::string& folder, const std::string& name) {
  for (fs::path place = folder; place != place.root_path(); place = place.parent_path()) {
    std::ifstream cache(place / "CMakeCache.txt");
    for (std::string line; std::getline(cache, line);) {
      if (line.starts_with(name + ":")) return std::string(Trim(line.substr(line.find('=') + 1)));
    }
    if (cache.is_open()) break;
  }
  return {};
}

CtestAnswer AskCtest(const std::string& folder, const std::string& configuration,
                     double timeout_seconds) {
  std::string ctest = CacheValue(folder, "CMAKE_CTEST_COMMAND");
  if (access(ctest.c_str(), X_OK) != 0) ctest = "ctest";
  const TemporaryFolder scratch;
  const MovedBuild move(folder, scratch.path() + "/moved");
  WriteScratchProject(scratch.path(), move.folder_for_ctest());
  // The answer can be far longer than a command's captured output.
  const std::string path = scratch.path() + "/tests.json";
  Command command{{"/bin/sh", "-c", R"(exec "$@" >"$0")", path, ctest, "--show-only=json-v1"},
                  CurrentEnvironment(),
                  scratch.path()};
  if (!configuration.empty()) command.argv.insert(command.argv.end(), {"-C", configuration});
  TakeGtestVariables(command.environment);          // CTest may list tests now, and keep the list.
  command.environment["GPURIG_CTEST_QUERY"] = "1";  // gpurig_add_test then skips its own listing.
  const CommandResult result = RunCommand(command, timeout_seconds);
  const std::string complaint = Excerpt(Trim(move.ToPresentPlace(result.errors)), 2000);
  if (!result.ok()) return {.error = "ctest " + result.Describe() + "\n" + complaint};

  std::ifstream file(path);
  for (std::string chatter; file && file.peek() != '{';) std::getline(file, chatter);
  CtestAnswer answer;
  EntryCollector collector(answer.entries, move);
  if (const std::string error = WalkJson(file, collector); !error.empty()) {
    return {.error = "ctest gave no list of tests: " + (complaint.empty() ? error : complaint)};
  }
  // An error in one of its files makes CTest list nothing, and older ones still exit with 0.
  if (answer.entries.empty() && complaint.find("CMake Error") != std::string::npos) {
    answer.error = "ctest cannot read its files\n" + complaint;
  }
  return answer;
}

}  // namespace gpurig
