// The one file that includes Boost.Process and Asio.
#include "launcher/process/process.h"

// pidfd has no run-time fallback for kernels and containers that lack it.
#define BOOST_PROCESS_V2_DISABLE_PIDFD_OPEN

#include <fcntl.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>

// Boost 1.81's process.hpp uses these without including them.
#include <boost/optional.hpp>
#include <boost/type_traits/decay.hpp>
#include <boost/type_traits/is_convertible.hpp>

#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/process/v2/process.hpp>
#include <chrono>
#include <csignal>
#include <cstring>
#include <fstream>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "launcher/process/descriptor.h"
#include "launcher/process/guardian.h"
#include "launcher/process/run_command.h"

namespace gpurig {
namespace {

namespace asio = boost::asio;
namespace bp = boost::process::v2;

constexpr double kGraceSeconds = 1.5;
constexpr double kGiveUpSeconds = 10;

std::set<int> ListChildren() {
  std::ifstream list("/proc/self/task/" + std::to_string(getpid()) + "/children");
  return {std::istream_iterator<int>(list), std::istream_iterator<int>()};
}

// Signal handlers and children belong to the whole process, so there is one of these.
class Loop {
 public:
  static Loop& Get() {
    static Loop loop;
    return loop;
  }

  void Wait(double seconds) {
    io_.run_one_for(std::chrono::microseconds(static_cast<std::int64_t>(seconds * 1e6)));
    io_.poll();
  }

  // Reaps every child that has ended, adopted orphans included.
  void Reap() {
    int status = 0;
    for (int pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      const auto child = children.find(pid);
      if (child == children.end()) continue;
      *child->second = WIFSIGNALED(status) ? ExitStatus{.signal = WTERMSIG(status)}
                                           : ExitStatus{.code = WEXITSTATUS(status)};
      children.erase(child);
    }
  }

  // First, so that it is forked before any handler is installed.
  const Guardian& guardian = Guardian::Get();
  // The guardian, and children from before exec, such as the `tee` in `gpurig > >(tee log)`.
  const std::set<int> bystanders = ListChildren();
  std::map<int, std::optional<ExitStatus>*> children;
  int signal = 0;
  // Boost tells its context of each fork. An idle one has nothing to rebuild in the child.
  asio::io_context launching;

 private:
  Loop() : signals_(io_, SIGCHLD, SIGINT, SIGTERM) {
    struct sigaction hangup {};
    sigaction(SIGHUP, nullptr, &hangup);
    if (hangup.sa_handler != SIG_IGN) signals_.add(SIGHUP);  // Respects nohup.
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    // Asio's handlers would make a blocked write to stdout fail whenever a child ends.
    for (const int number : {SIGCHLD, SIGINT, SIGTERM, SIGHUP}) {
      struct sigaction action {};
      sigaction(number, nullptr, &action);
      action.sa_flags |= SA_RESTART;
      sigaction(number, &action, nullptr);
    }
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    Listen();
  }

  void Listen() {
    signals_.async_wait([this](const boost::system::error_code& error, int number) {
      if (error) return;
      if (number != SIGCHLD && signal == 0) signal = number;
      Listen();
    });
  }

  asio::io_context io_;
  asio::signal_set signals_;
};

// Sets the child up between fork and exec. Boost's own initialisers for this crash in 1.81.
struct ChildSetUp {
  const char* const* environment;
  const char* directory;
  int output;  // Negative keeps the launcher's terminal and group.
  int errors;
  int parent = getpid();

  template <class Launcher, class... Rest>
  boost::system::error_code on_setup(Launcher& launcher, Rest&&... /*rest*/) {
    launcher.env = environment;
    return {};
  }

  template <class... Arguments>
  boost::system::error_code on_exec_setup(Arguments&&... /*arguments*/) {
    for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(127);
    bool ok = *directory == '\0' || chdir(directory) == 0;
    if (ok && output >= 0) {
      ok = setpgid(0, 0) == 0 && dup2(output, STDOUT_FILENO) >= 0 &&
           dup2(errors, STDERR_FILENO) >= 0 && dup2(open("/dev/null", O_RDONLY), STDIN_FILENO) >= 0;
    }
    if (!ok) return {errno, boost::system::system_category()};
    for (const int descriptor : OpenDescriptors()) {
      if (descriptor > STDERR_FILENO) fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    }
    return {};
  }

  // Boost would call exit(), and so run the launcher's destructors in the child.
  template <class... Arguments>
  void on_exec_error(Arguments&&... /*arguments*/) {
    _exit(127);
  }
};

Descriptor OpenLog(const std::string& path) {
  return Descriptor(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
}

}  // namespace

double Now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void WaitForEvent(double seconds) { Loop::Get().Wait(seconds); }

int TakeSignal() { return std::exchange(Loop::Get().signal, 0); }

void KillOrphans() {
  Loop& loop = Loop::Get();
  // Each round hands us the children of those it killed.
  for (int round = 0; round < 20; ++round) {
    loop.Reap();
    bool any = false;
    for (const int pid : ListChildren()) {
      if (loop.bystanders.contains(pid) || loop.children.contains(pid)) continue;
      any = kill(pid, SIGKILL) == 0 || any;
    }
    if (!any) return;
    loop.Wait(0.01);
  }
}

Process::Process(const Command& command, const std::string& output_path,
                 const std::string& errors_path)
    : output_path_(output_path), own_group_(true) {
  const Descriptor output = OpenLog(output_path);
  const Descriptor errors = OpenLog(errors_path);
  if (output && errors) {
    // These locks last until the last process that inherits the descriptors has closed them.
    flock(output.get(), LOCK_SH);
    flock(errors.get(), LOCK_SH);
    Start(command, output.get(), errors.get());
  } else {
    start_error_ = "cannot write " + output_path + ": " + std::strerror(errno);
    finished_ = true;
  }
}

Process::Process(const Command& command) { Start(command, -1, -1); }

void Process::Start(const Command& command, int output, int errors) {
  Loop& loop = Loop::Get();
  std::vector<std::string> variables;
  variables.reserve(command.environment.size());
  for (const auto& [name, value] : command.environment) variables.push_back(name + "=" + value);
  std::vector<const char*> environment(variables.size() + 1);
  for (std::size_t i = 0; i < variables.size(); ++i) environment[i] = variables[i].c_str();

  const std::string program = FindProgram(command.argv.front(), command.environment);
  const std::vector<std::string> arguments(command.argv.begin() + 1, command.argv.end());
  boost::system::error_code error(ENOENT, boost::system::system_category());
  if (!program.empty()) {
    error.clear();
    bp::process child = bp::default_process_launcher()(
        loop.launching.get_executor(), error, bp::filesystem::path(program), arguments,
        ChildSetUp{environment.data(), command.directory.c_str(), output, errors});
    pid_ = child.id();
    child.detach();
  }
  if (error) {
    start_error_ = command.argv.front() + ": " + error.message();
    if (!command.directory.empty()) start_error_ += " (in " + command.directory + ")";
    finished_ = true;
    return;
  }
  loop.children[pid_] = &status_;
  if (own_group_) loop.guardian.Watch(pid_);
}

Process::~Process() {
  if (!finished_) {
    stopped_at_ = Now() - kGraceSeconds;
    while (!Finished()) WaitForEvent(0.01);
  }
}

bool Process::IsOutputAwaited() {
  if (!status_ || stopped_at_ || output_patience_ == 0) return false;
  if (!ended_at_) ended_at_ = Now();
  return Now() - *ended_at_ < output_patience_ &&
         flock(OpenLog(output_path_).get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

bool Process::Finished() {
  if (finished_) return true;
  Loop& loop = Loop::Get();
  loop.Reap();
  if (IsOutputAwaited()) return false;
  const double stopping_for = stopped_at_ ? Now() - *stopped_at_ : 0;
  const bool in_grace = stopped_at_ && stopping_for < kGraceSeconds;
  if (!in_grace && (stopped_at_ || (status_ && !spare_children_))) Signal(SIGKILL);
  // The rest of a stopped group gets the same grace as its leader.
  const bool group_remains = in_grace && own_group_ && kill(-pid_, 0) == 0;
  finished_ = (status_ && !group_remains) || stopping_for > kGiveUpSeconds;
  if (finished_) {
    if (!status_) loop.children.erase(pid_);
    if (own_group_) loop.guardian.Forget(pid_);
  }
  return finished_;
}

void Process::Stop() {
  if (finished_ || stopped_at_) return;
  stopped_at_ = Now();
  Signal(SIGTERM);
  Signal(SIGCONT);
}

void Process::Signal(int number) const {
  if (finished_) return;
  // The leader may have left its group.
  const bool reached = own_group_ && kill(-pid_, number) == 0 && getpgid(pid_) == pid_;
  if (!reached && !status_) kill(pid_, number);
}

}  // namespace gpurig
