#include "launcher/process/mpi_rank.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <sstream>

#include "core/protocol.h"
#include "core/text.h"
#include "launcher/model/error.h"
#include "launcher/model/mpi_command.h"
#include "launcher/process/descriptor.h"
#include "launcher/process/files.h"

namespace gpurig {
namespace {

namespace fs = std::filesystem;

struct RankIdentity {
  std::optional<int> rank;
  int count = 0;
};

// Slurm's come last, since an mpiexec inside a Slurm job inherits that job's.
RankIdentity ReadIdentity() {
  constexpr std::array<std::pair<const char*, const char*>, 5> kVariables = {
      {{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
       {"PMI_RANK", "PMI_SIZE"},
       {"PMI_ID", "PMI_SIZE"},
       {"PMIX_RANK", "SLURM_STEP_NUM_TASKS"},
       {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}}};
  const auto number = [](const char* name) {
    const char* text = std::getenv(name);
    return ParseUnsigned(text == nullptr ? "" : text);
  };
  for (const auto& [rank, count] : kVariables) {
    if (number(rank))
      return {static_cast<int>(*number(rank)), static_cast<int>(number(count).value_or(0))};
  }
  return {};
}

// So that a reader finds all of the text or no file.
void Publish(const std::string& path, std::string_view text) {
  WriteFile(path + ".draft", text);
  fs::rename(path + ".draft", path);
}

// A launcher that numbers no ranks gets them numbered as they come. Returns the start of the
// rank's file names.
std::string Arrive(const std::string& folder, const RankIdentity& identity) {
  for (int rank = identity.rank.value_or(0);; ++rank) {
    std::string stem = fmt::format("{}/{}", folder, rank);
    if (Descriptor(open((stem + ".taken").c_str(), O_CREAT | O_EXCL | O_WRONLY, 0600))) {
      Publish(stem + ".here", std::to_string(identity.count));
      return stem;
    }
    if (errno != EEXIST) {
      throw UsageError(fmt::format(
          "a rank cannot write in {}: {}; all the ranks must run on the launcher's machine", folder,
          std::strerror(errno)));
    }
  }
}

bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

// The folder goes when the job does.
bool MustStop(const std::string& stem) { return Exists(stem + ".stop") || !Exists(stem + ".here"); }

// Adds to `argv` and to the environment, and returns the path for the output.
std::string AwaitStart(const std::string& stem, std::vector<std::string>& argv) {
  while (!Exists(stem + ".start")) {
    if (MustStop(stem)) _exit(kExitFailed);
    usleep(2000);
  }
  std::ifstream file(stem + ".start");
  std::string output_path;
  file >> std::quoted(output_path);
  for (std::string name, value; file >> std::quoted(name) >> std::quoted(value);) {
    if (name.empty()) {
      argv.push_back(value);
    } else {
      setenv(name.c_str(), value.c_str(), 1);
    }
  }
  return output_path;
}

// Unlike Process, this passes on every descriptor: MPI's own connection is one of them.
[[noreturn]] void Exec(std::vector<std::string> argv) {
  std::vector<char*> words(argv.size() + 1);
  for (std::size_t i = 0; i < argv.size(); ++i) words[i] = argv[i].data();
  execvp(words[0], words.data());
  fmt::print(stderr, "gpurig: cannot run {}: {}\n", argv[0], std::strerror(errno));
  _exit(127);
}

// Returns its wait status.
int RunAndWatch(const std::string& stem, const std::vector<std::string>& argv,
                const std::string& output_path) {
  sigset_t child_ended;
  sigset_t inherited;
  sigemptyset(&child_ended);
  sigaddset(&child_ended, SIGCHLD);
  std::signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &child_ended, &inherited);
  const pid_t child = fork();
  if (child < 0) throw MachineFault(fmt::format("cannot start a rank: {}", std::strerror(errno)));
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_SETMASK, &inherited, nullptr);
    const int output = open(output_path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (dup2(output, STDOUT_FILENO) < 0 || dup2(output, STDERR_FILENO) < 0) _exit(127);
    Exec(argv);
  }
  constexpr timespec kTick{.tv_nsec = 20'000'000};
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (MustStop(stem)) kill(child, SIGKILL);
    sigtimedwait(&child_ended, nullptr, &kTick);
  }
  return status;
}

}  // namespace

std::vector<std::string> WithRankProcess(std::vector<std::string> words,
                                         const std::string& folder) {
  const auto at = static_cast<std::ptrdiff_t>(FindMpiCommand(words)->options_end);
  words.insert(words.begin() + at, {LauncherPath(), std::string(kRankCommand), folder});
  return words;
}

void RunAsRank(const std::string& folder, std::vector<std::string> argv) {
  const RankIdentity identity = ReadIdentity();
  if (folder == kListingRanks) {
    // The ranks would write over each other's lists.
    if (identity.rank.value_or(0) != 0) {
      std::erase_if(argv,
                    [](const std::string& word) { return word.starts_with("--gtest_output="); });
      unsetenv(protocol::kNeedsFile);
    }
    Exec(argv);
  }
  const std::string stem = Arrive(folder, identity);
  const std::string output_path = AwaitStart(stem, argv);
  const int status = RunAndWatch(stem, argv, output_path);
  const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  const int code = signal != 0 ? 0 : WEXITSTATUS(status);
  Publish(stem + ".end", fmt::format("{} {}", code, signal));
  _exit(signal != 0 ? kExitSignalBase + signal : code);
}

std::map<int, int> ArrivedRanks(const std::string& folder) {
  std::map<int, int> ranks;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const fs::path& path = entry.path();
    const std::optional<std::uint64_t> rank = ParseUnsigned(path.stem().native());
    if (rank && path.extension() == ".here") std::ifstream(path) >> ranks[static_cast<int>(*rank)];
  }
  return ranks;
}

MpiRank::MpiRank(const std::string& folder, int rank, const Command& additions,
                 const std::string& output_path, const bool& launcher_ended)
    : stem_(fmt::format("{}/{}", folder, rank)), launcher_ended_(launcher_ended) {
  std::ostringstream text;
  text << std::quoted(output_path);
  for (const std::string& word : additions.argv) text << std::quoted("") << std::quoted(word);
  for (const auto& [name, value] : additions.environment)
    text << std::quoted(name) << std::quoted(value);
  Publish(stem_ + ".start", text.str());
}

bool MpiRank::Finished() {
  if (ExitStatus status;
      !status_ && std::ifstream(stem_ + ".end") >> status.code >> status.signal) {
    status_ = status;
  }
  return status_ || launcher_ended_;
}

void MpiRank::Stop() { std::ofstream(stem_ + ".stop").close(); }

}  // namespace gpurig
