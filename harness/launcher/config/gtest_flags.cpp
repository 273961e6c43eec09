#include "launcher/config/gtest_flags.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "core/text.h"
#include "launcher/config/values.h"

namespace gpurig {
namespace {

using FlagNames = std::vector<std::string_view>;

constexpr std::string_view kFlagPrefix = "--gtest_";

const FlagNames kOwnedFlags = {
    // Applied once for the whole run.
    "filter", "repeat", "shuffle", "random_seed", "also_run_disabled_tests", "flagfile",
    "shard_index", "total_shards",
    // Dropped.
    "break_on_failure", "brief", "catch_exceptions", "color", "fail_fast", "fail_if_no_test_linked",
    "fail_if_no_test_selected", "internal_run_death_test", "list_tests", "output",
    "recreate_environments_when_repeating", "stream_result_to", "throw_on_failure"};

const FlagNames kPassedFlags = {"death_test_style", "death_test_use_fork", "print_time",
                                "print_utf8", "stack_trace_depth"};

const FlagNames kOwnedVariables = {"GTEST_SHARD_STATUS_FILE", "TESTBRIDGE_TEST_ONLY",
                                   "XML_OUTPUT_FILE", "TESTBRIDGE_TEST_RUNNER_FAIL_FAST",
                                   "TEST_PREMATURE_EXIT_FILE"};

bool Holds(const FlagNames& names, std::string_view name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

void Request(GtestRequest& request, std::string_view flag, const std::string& value, bool on) {
  if (flag == "filter") request.filter = value;
  if (flag == "output") request.writes_report = true;
  if (flag == "repeat") request.repeat = ParseInteger(value, 1, 1000000);
  if (flag == "shuffle") request.shuffle = on;
  if (flag == "also_run_disabled_tests") request.also_disabled = on;
  if (flag == "random_seed" && value != "0") request.seed = ParseInteger(value, 1, UINT32_MAX);
  if (value == "-1") return;  // GoogleTest's word for a number that is not set.
  if (flag == "shard_index") request.shard_index = ParseInteger(value, 0, kMaxShards - 1);
  if (flag == "total_shards") request.total_shards = ParseInteger(value, 1, kMaxShards);
}

std::vector<std::string> ReadFlagFile(const std::filesystem::path& path) {
  std::ifstream file(path);
  if (!file) throw BadValue("cannot read the file");
  std::vector<std::string> flags;
  for (std::string line; std::getline(file, line);) {
    if (line.ends_with('\r')) line.pop_back();
    if (line.empty()) continue;
    if (!line.starts_with(kFlagPrefix) || line.starts_with("--gtest_flagfile")) {
      throw BadValue(fmt::format("a flag file cannot hold '{}'", line.substr(0, 100)));
    }
    flags.push_back(line);
  }
  return flags;
}

bool ShowsGtestHelp(std::string_view argument) {
  const std::size_t start = argument.find_first_not_of('-');
  if (start == 0 || start > 2) return false;
  const std::string_view name = argument.substr(start);
  return argument == "--help" || name.starts_with("gtest_") || name.starts_with("gtest-");
}

void TakeFlag(const std::string& argument, const std::string& directory, GtestRequest& request,
              std::vector<std::string>& kept) {
  if (!ShowsGtestHelp(argument)) {
    kept.push_back(argument);
    return;
  }
  const std::size_t equals = argument.find('=');
  const std::string value = equals == std::string::npos ? "" : argument.substr(equals + 1);
  std::string flag = argument.substr(0, equals);
  if (flag == "--help") throw BadValue("the binaries would run no test; ask one of them directly");
  const bool spelled_right = flag.starts_with(kFlagPrefix);
  flag.erase(0, flag.find("gtest") + 6);
  if (!spelled_right || (!Holds(kOwnedFlags, flag) && !Holds(kPassedFlags, flag))) {
    std::vector<std::string> known;
    for (const FlagNames* names : {&kOwnedFlags, &kPassedFlags}) {
      for (const std::string_view name : *names) known.push_back(fmt::format("--gtest_{}", name));
    }
    throw BadValue("GoogleTest has no such flag; " +
                   SuggestSpelling(argument.substr(0, equals), {known.begin(), known.end()}));
  }
  if (equals == std::string::npos &&
      Holds({"filter", "flagfile", "output", "death_test_style", "stack_trace_depth"}, flag)) {
    throw BadValue("it takes its value after '='");
  }
  if (Holds(kPassedFlags, flag)) {
    kept.push_back(argument);
  } else if (flag == "flagfile") {
    for (const std::string& line : ReadFlagFile(std::filesystem::path(directory) / value)) {
      TakeFlag(line, directory, request, kept);
    }
  } else {
    Request(request, flag, value, value.find_first_of("0fF") != 0);
  }
}

}  // namespace

std::optional<Shard> GtestRequest::shard() const {
  if (!shard_index || !total_shards || *shard_index >= *total_shards) return std::nullopt;
  return Shard{*shard_index + 1, *total_shards};
}

void GtestRequest::ApplyTo(Options& options) const {
  if (filter) options.selection.filter = *filter;
  if (shard()) options.selection.shard = shard();
  if (repeat) options.repeat = *repeat;
  if (shuffle) options.shuffle = *shuffle;
  if (seed) options.seed = seed;
  if (also_disabled) options.selection.also_disabled = *also_disabled;
}

bool IsOwnedGtestVariable(std::string_view name) {
  // Projects have GTEST_ variables of their own, which must reach their tests.
  return Holds(kOwnedVariables, name) ||
         (name.starts_with("GTEST_") && Holds(kOwnedFlags, Lowercase(name.substr(6))));
}

GtestRequest TakeGtestVariables(Environment& environment) {
  Environment taken;
  std::erase_if(environment, [&](const auto& variable) {
    return IsOwnedGtestVariable(variable.first) && taken.insert(variable).second;
  });

  GtestRequest request;
  if (!taken["TESTBRIDGE_TEST_ONLY"].empty()) request.filter = taken["TESTBRIDGE_TEST_ONLY"];
  for (const auto& [name, value] : taken) {
    if (!name.starts_with("GTEST_") || value.empty()) continue;
    try {
      Request(request, Lowercase(name.substr(6)), value, value != "0");
    } catch (const BadValue&) {
      continue;  // Such as GTEST_REPEAT=-1, which never ends.
    }
  }
  return request;
}

GtestRequest TakeGtestFlags(std::vector<std::string>& arguments, const std::string& directory) {
  GtestRequest request;
  std::vector<std::string> kept;
  for (const std::string& argument : arguments) {
    try {
      TakeFlag(argument, directory, request, kept);
    } catch (const BadValue& error) {
      throw BadValue(fmt::format("{}: {}", argument, error.what()));
    }
  }
  arguments = std::move(kept);
  return request;
}

}  // namespace gpurig
