#include "launcher/slurm/job_results.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <unordered_set>
#include <utility>

#include "core/text.h"
#include "launcher/discover/shard.h"
#include "launcher/merge/read_report.h"
#include "launcher/model/error.h"
#include "launcher/process/files.h"
#include "launcher/report/escape.h"

namespace gpurig {
namespace {

constexpr std::size_t kMaxLogExcerpt = 8192;

// The same for a name as it was listed, and as it reads after a trip through a report.
std::string TestKey(std::string_view binary, std::string_view name) {
  std::string key;
  AppendJsonString(key, binary);
  AppendJsonString(key, name);
  return key;
}

// Null, with the cause in `trouble`, when there is no sound report.
std::unique_ptr<RunReport> TryReport(const JobFolder& folder, int index, std::string& trouble) {
  trouble = "left no report";
  try {
    if (folder.HasReport(index)) return ReadReport(folder.ReportOf(index));
  } catch (const std::runtime_error& error) {
    trouble = fmt::format("left a report that cannot be read ({})", error.what());
  }
  return nullptr;
}

std::string DescribeEnd(const EndedJob& job) {
  if (job.state.state.empty()) return job.name + " left the queue";
  return fmt::format("{} {} {}", job.name, job.state.Ended() ? "ended as" : "is still",
                     job.state.state);
}

// Calls `visit(binary, test)` for each selected test that is not among `reported`.
template <class Visit>
void ForUnreported(const Catalog& catalog, const std::unordered_set<std::string>& reported,
                   const Visit& visit) {
  for (const Binary& binary : catalog.binaries) {
    for (const Test& test : binary.tests) {
      if (test.selected && !reported.contains(TestKey(binary.name, test.name))) visit(binary, test);
    }
  }
}

TestResult WithoutResult(const Binary& binary, const Test& test, std::string_view reason) {
  return {.binary = binary.name,
          .name = test.name,
          .message = test.disabled ? std::string_view() : reason,
          .tier = binary.settings[test.settings].needs.tier(),
          .status = test.disabled ? Status::kDisabled : Status::kNotRun,
          .may_not_run = binary.settings[test.settings].may_not_run};
}

ReportError UnfinishedJobError(const std::string& what_happened, const std::string& log) {
  std::error_code ignored;
  const std::string advice =
      std::filesystem::exists(log, ignored)
          ? "its log is " + log
          : "it has no log, so it never started or its node cannot write to the current folder";
  return {{"", what_happened + "; " + advice, ReadExcerpt(log, kMaxLogExcerpt)}};
}

}  // namespace

JobFolder::JobFolder() : path_("gpurig-slurm.XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) {
    throw UsageError(fmt::format(
        "cannot make a folder for the Slurm jobs here: {}; run from a writable folder that the "
        "nodes share",
        std::strerror(errno)));
  }
}

JobFolder::~JobFolder() {
  std::error_code ignored;
  if (!keep_) std::filesystem::remove_all(path_, ignored);
}

std::string JobFolder::ReportOf(int index) const { return fmt::format("{}/{}.json", path_, index); }

std::string JobFolder::LogOf(int index) const { return fmt::format("{}/{}.log", path_, index); }

bool JobFolder::HasReport(int index) const {
  std::error_code ignored;
  // Opening the folder makes NFS drop its memory of files that were not there.
  const std::filesystem::directory_iterator refresh(path_, ignored);
  return std::filesystem::exists(ReportOf(index), ignored);
}

Catalog ShardOf(Catalog catalog, Selection selection, const Shard& shard) {
  selection.shard = shard;
  selection.shards_share_files = true;
  KeepShard(selection, catalog);
  return catalog;
}

std::vector<NamedReport> CollectReports(const std::vector<EndedJob>& jobs, JobFolder& folder,
                                        const Catalog& catalog, const Selection& selection,
                                        bool interrupted) {
  const int count = static_cast<int>(jobs.size());
  std::vector<NamedReport> reports;
  std::vector<std::string> troubles(count);
  std::unordered_set<std::string> reported;
  // The nodes may list other tests than this machine does, and theirs are the ones that ran.
  std::string selection_id = catalog.selection_id;
  for (int i = 0; i < count; ++i) {
    reports.push_back({jobs[i].name, TryReport(folder, i + 1, troubles[i])});
    const RunReport* report = reports.back().report.get();
    if (report == nullptr || report->tests().empty()) continue;
    selection_id = report->start.selection_id;
    for (const TestResult& test : report->tests()) reported.insert(TestKey(test.binary, test.name));
  }
  bool complete = true;
  ForUnreported(catalog, reported, [&](const Binary&, const Test&) { complete = false; });

  for (int i = 0; i < count; ++i) {
    const bool lost = reports[i].report == nullptr;
    if (lost) reports[i].report = std::make_unique<RunReport>();
    RunReport& report = *reports[i].report;
    report.start.shard = Shard{i + 1, count};
    if (report.tests().empty()) report.start.selection_id = selection_id;

    const std::string end = DescribeEnd(jobs[i]);
    const std::string reason = end + " and " + (lost ? troubles[i] : "did not list this test");
    if (!complete) {
      ForUnreported(ShardOf(catalog, selection, *report.start.shard), reported,
                    [&](const Binary& binary, const Test& test) {
                      report.Add(WithoutResult(binary, test, reason));
                    });
    }
    // The error below, or the merged run's own signal, says it better.
    const bool stopped = std::exchange(report.finish.signal, 0) != 0;
    if (interrupted || (!lost && !stopped)) continue;
    report.AddError(UnfinishedJobError(
        lost ? fmt::format("{}, so {} did not run", reason, Counted(report.tests().size(), "test"))
             : end + " before it had finished",
        folder.LogOf(i + 1)));
    folder.Keep();
  }
  return reports;
}

}  // namespace gpurig
