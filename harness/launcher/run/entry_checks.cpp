#include "launcher/run/entry_checks.h"

#include <fmt/core.h>

#include <filesystem>
#include <utility>

#include "launcher/discover/command_binaries.h"
#include "launcher/discover/ctest_query.h"
#include "launcher/discover/discover.h"

namespace gpurig {
namespace {

// For entries of one test each. Only a process of its own shows what such a test takes in all.
void CheckEachTest(double limit, std::size_t batch_size, double seconds, Verdicts& verdicts) {
  const auto may_be_late = [&](const Attempt& attempt) {
    const bool got_through =
        attempt.status == Status::kPassed || attempt.status == Status::kSkipped;
    return got_through &&
           (batch_size == 1 ? seconds : attempt.seconds + verdicts.overhead_seconds) > limit;
  };
  for (Attempt& attempt : verdicts.attempts) {
    if (!may_be_late(attempt)) continue;
    if (batch_size == 1) {
      attempt.status = Status::kTimeout;
      attempt.message =
          fmt::format("its process took {:.1f} s, and its TIMEOUT is {:g} s", seconds, limit);
    } else {
      verdicts.suspects.push_back(attempt.test);
      verdicts.unreached.push_back(attempt.test);
    }
  }
  std::erase_if(verdicts.attempts, may_be_late);
}

}  // namespace

bool EntryChecks::FindBuiltProgram(const CtestEntry& entry) {
  if (!entry.has_prerequisites()) return false;
  for (ListedEntry& listed :
       AskCtest(entry.source->folder, entry.source->configuration, timeout_seconds_).entries) {
    if (listed.entry.name == entry.name) late_commands_[&entry] = std::move(listed.entry.argv);
  }
  return !CommandOf(entry).empty();
}

std::string EntryChecks::FindObstacle(const Binary& binary, const Test& test) {
  const CtestEntry& entry = *test.entry;
  if (!entry.mistake.empty())
    return fmt::format("CTest's test {} cannot run: {}", entry.name, entry.mistake);
  for (const std::string& file : entry.required_files) {
    std::error_code ignored;
    if (std::filesystem::exists(std::filesystem::path(entry.directory) / file, ignored)) continue;
    return fmt::format("CTest's test {} has {} in its REQUIRED_FILES, and there is no such file",
                       entry.name, file);
  }
  if (entry.argv.empty() && !FindBuiltProgram(entry)) return DescribeUnbuilt(entry);
  if (!test.in_wildcard || !entry.has_prerequisites()) return {};
  const std::string missed = FindNewlyListedTest(binary, timeout_seconds_);
  if (missed.empty()) return {};
  return fmt::format(
      "it has more tests, such as {}, now that the entries before {} have run; start it with "
      "`sh -c` in that entry, and gpurig will run it as written",
      missed, entry.name);
}

const std::vector<std::string>& EntryChecks::CommandOf(const CtestEntry& entry) const {
  const auto late = late_commands_.find(&entry);
  return late == late_commands_.end() ? entry.argv : late->second;
}

void EntryChecks::ApplyTimeout(const Binary& binary, const std::vector<std::uint32_t>& batch,
                               int round, double seconds, Verdicts& verdicts) {
  const TestSettings& settings = binary.SettingsOf(batch.front());
  const double limit = settings.entry_seconds;
  if (limit == 0 || binary.runs_commands()) return;
  if (settings.process_owner == nullptr) {
    CheckEachTest(limit, batch.size(), seconds, verdicts);
    return;
  }
  Spent& spent = spent_[{settings.process_owner, round}];
  for (const auto* list : {&verdicts.attempts, &verdicts.unconfirmed}) {
    for (const Attempt& attempt : *list) {
      spent.in_tests +=
          attempt.seconds - std::exchange(spent.by_test[attempt.test], attempt.seconds);
      spent.reported |= attempt.status == Status::kTimeout;
      seconds -= attempt.seconds;
    }
  }
  spent.outside_tests = std::max(spent.outside_tests, seconds);
  if (spent.in_tests + spent.outside_tests <= limit || std::exchange(spent.reported, true)) return;
  verdicts.errors.push_back(fmt::format(
      "CTest's test {} timed out: together, its tests took longer than its TIMEOUT of {:g} s",
      settings.process_owner->name, limit));
}

}  // namespace gpurig
