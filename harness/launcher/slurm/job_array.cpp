#include "launcher/slurm/job_array.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/text.h"
#include "launcher/model/error.h"
#include "launcher/process/run_command.h"
#include "launcher/slurm/gpu_request.h"

namespace gpurig {
namespace {

constexpr double kSlurmCallSeconds = 120;

bool Mentions(std::string_view text, std::string_view phrase) {
  return text.find(phrase) != std::string_view::npos;
}

// Jobs inherit the environment, where this machine's GPUs mean nothing, and variables that change
// how Slurm's commands behave could hide a job or keep it from being cancelled.
Environment SubmitEnvironment() {
  constexpr std::array<std::string_view, 5> kDropped = {"CUDA_VISIBLE_DEVICES", "SLURM_JOB_GPUS",
                                                        "SLURM_STEP_GPUS", "GITHUB_STEP_SUMMARY",
                                                        "SBATCH_WAIT"};
  Environment environment = CurrentEnvironment();
  std::erase_if(environment, [&](const auto& variable) {
    const std::string& name = variable.first;
    return std::ranges::count(kDropped, name) > 0 || name.starts_with("SQUEUE_") ||
           name.starts_with("SCANCEL_");
  });
  return environment;
}

std::string DescribeCall(std::string_view program, const CommandResult& result) {
  const std::string_view errors = Trim(result.errors);
  return fmt::format("{} {}{}{}", program, result.Describe(), errors.empty() ? "" : ": ", errors);
}

}  // namespace

bool JobState::Ended() const {
  constexpr std::array<std::string_view, 10> kEnds = {
      "",        "COMPLETED", "FAILED",    "CANCELLED", "PREEMPTED",
      "TIMEOUT", "NODE_FAIL", "BOOT_FAIL", "DEADLINE",  "OUT_OF_MEMORY"};
  return std::ranges::count(kEnds, state) > 0;
}

JobArray::JobArray(ArrayRequest request)
    : request_(std::move(request)), environment_(SubmitEnvironment()) {}

bool JobArray::Submit(int gpus, std::string& refusal) {
  // The last of two equal options wins, so the user can change these but not the ones after theirs.
  std::vector<std::string> argv = {"sbatch", "--job-name=" + request_.name, "--no-requeue"};
  argv.insert(argv.end(), request_.sbatch_arguments.begin(), request_.sbatch_arguments.end());
  if (gpus > 0) argv.push_back(GresOption(gpus, request_.sbatch_arguments));
  argv.insert(argv.end(), {"--parsable", "--nodes=1", fmt::format("--array=1-{}", request_.jobs),
                           "--output=/dev/null", "--error=/dev/null", request_.script});
  const CommandResult result = Call(std::move(argv));
  refusal = DescribeCall("sbatch", result);
  if (!result.start_error.empty()) {
    throw UsageError(refusal + "; --slurm needs Slurm's sbatch, squeue and scancel on PATH");
  }
  if (result.timed_out || Mentions(refusal, "Unable to contact") ||
      Mentions(refusal, "Socket timed out")) {
    throw MachineFault(refusal);
  }
  if (Mentions(refusal, "node configuration is not available") ||
      Mentions(refusal, "Invalid generic resource")) {
    return false;
  }
  // The last line is "ID" or "ID;CLUSTER". A site's wrapper may print others first.
  const auto answer = Split(Split(Trim(result.output), '\n').back(), ';');
  if (!result.ok() || !ParseUnsigned(answer[0])) {
    throw UsageError(refusal + "\nNo job was submitted; check the --sbatch options");
  }
  id_ = answer[0];
  if (answer.size() > 1) cluster_ = answer[1];
  return true;
}

std::optional<std::vector<JobState>> JobArray::Poll(std::string& trouble) const {
  const CommandResult result = Call({"squeue", "--noheader", "--all", "--array", "--states=all",
                                     "--jobs=" + id_, "--format=%K|%T|%r"});
  if (!result.ok() && !Mentions(result.errors, "Invalid job id")) {
    trouble = DescribeCall("squeue", result);
    return std::nullopt;
  }
  std::vector<JobState> states(request_.jobs, {"", ""});
  for (const std::string_view line : Split(result.output, '\n')) {
    const auto fields = Split(Trim(line), '|');
    const std::uint64_t index = ParseUnsigned(fields[0]).value_or(0);
    if (fields.size() < 3 || index < 1 || index > states.size()) continue;
    states[index - 1] = {std::string(fields[1]), std::string(fields[2])};
  }
  return states;
}

std::string JobArray::Cancel() const {
  const CommandResult result = Call({"scancel", id_.empty() ? "--name=" + request_.name : id_});
  return result.ok() ? "" : DescribeCall("scancel", result);
}

CommandResult JobArray::Call(std::vector<std::string> argv) const {
  if (!cluster_.empty()) argv.insert(argv.begin() + 1, "--clusters=" + cluster_);
  return RunCommand({std::move(argv), environment_}, kSlurmCallSeconds);
}

}  // namespace gpurig
