// A Slurm job array, driven through sbatch, squeue and scancel. sacct needs a database, which many
// clusters lack, so it is not used.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/model/command.h"
#include "launcher/process/run_command.h"

namespace gpurig {

struct ArrayRequest {
  std::string name;    // Unique, so that the array can be cancelled before its id is known.
  std::string script;  // Its path.
  int jobs = 1;
  std::vector<std::string> sbatch_arguments;
};

struct JobState {
  std::string state = "PENDING";  // As squeue spells it; empty once Slurm has forgotten the job.
  std::string reason;             // Why it is pending.

  bool Ended() const;
};

// Every method throws Interrupted on a signal to the launcher.
class JobArray {
 public:
  explicit JobArray(ArrayRequest request);

  // False when no node has that many GPUs; `refusal` then has Slurm's words. Throws UsageError for
  // any other refusal, and MachineFault when Slurm does not answer.
  bool Submit(int gpus, std::string& refusal);

  // The state of each job, the first at 0. Nothing, with `trouble` set, when Slurm does not answer.
  std::optional<std::vector<JobState>> Poll(std::string& trouble) const;

  // Returns what went wrong, or nothing.
  std::string Cancel() const;

  const std::string& id() const { return id_; }  // Empty until it is submitted.

 private:
  CommandResult Call(std::vector<std::string> argv) const;

  ArrayRequest request_;
  Environment environment_;
  std::string id_;
  std::string cluster_;  // Set when the user's arguments chose one.
};

}  // namespace gpurig
