// The folder that the jobs write into, and the reports that come out of it.
#pragma once

#include <string>
#include <vector>

#include "launcher/merge/merge.h"
#include "launcher/model/catalog.h"
#include "launcher/slurm/job_array.h"

namespace gpurig {

// A new folder in the current one, since TMPDIR is seldom shared with the nodes.
class JobFolder {
 public:
  JobFolder();  // Throws UsageError.
  ~JobFolder();
  JobFolder(const JobFolder&) = delete;
  JobFolder& operator=(const JobFolder&) = delete;

  const std::string& path() const { return path_; }  // Relative.
  std::string ReportOf(int index) const;
  std::string LogOf(int index) const;
  bool HasReport(int index) const;
  void Keep() { keep_ = true; }

 private:
  std::string path_;
  bool keep_ = false;
};

// Throws UsageError for a timings file that cannot be used.
Catalog ShardOf(Catalog catalog, Selection selection, const Shard& shard);

struct EndedJob {
  std::string name;  // "Slurm job 12_3".
  JobState state;
};

// One report for each job. A test of the job's shard that no report has is added as not run, and a
// job that left no sound report gets an error with its log. `interrupted` says that the launcher
// cancelled the jobs itself.
std::vector<NamedReport> CollectReports(const std::vector<EndedJob>& jobs, JobFolder& folder,
                                        const Catalog& catalog, const Selection& selection,
                                        bool interrupted);

}  // namespace gpurig
