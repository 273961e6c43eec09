#include "launcher/process/guardian.h"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <random>
#include <set>
#include <utility>

#include "core/text.h"
#include "launcher/model/error.h"

namespace gpurig {
namespace {

// A descendant can leave its group and session, clear its environment and close its descriptors,
// but it keeps its limits. Linux ignores the one on file locks, so that one can carry a mark.
void SetMark(rlim_t mark) {
  rlimit limit{};
  getrlimit(RLIMIT_LOCKS, &limit);
  limit.rlim_cur = std::min(mark, limit.rlim_max);
  setrlimit(RLIMIT_LOCKS, &limit);
}

rlim_t NewMark() {
  std::random_device random;
  return rlim_t{1} << 62 | rlim_t{random()} << 30 | static_cast<rlim_t>(getpid());
}

// Goes on while it finds new ones, since they may fork meanwhile.
void KillMarked(rlim_t mark) {
  std::set<pid_t> killed;
  for (std::size_t known = SIZE_MAX; std::exchange(known, killed.size()) != killed.size();) {
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
      const auto pid =
          static_cast<pid_t>(ParseUnsigned(entry.path().filename().native()).value_or(0));
      rlimit limit{};
      if (pid > 0 && prlimit(pid, RLIMIT_LOCKS, nullptr, &limit) == 0 && limit.rlim_cur == mark &&
          killed.insert(pid).second) {
        kill(pid, SIGKILL);
      }
    }
  }
}

[[noreturn]] void Guard(int socket, rlim_t mark) {
  SetMark(RLIM_INFINITY);  // A launcher further out must leave this process to do its work.
  setsid();                // Out of reach of a signal to the launcher's group.
  prctl(PR_SET_NAME, "rig-guardian");
  dup2(socket, STDIN_FILENO);
  for (const int descriptor : OpenDescriptors()) {
    if (descriptor != STDIN_FILENO) close(descriptor);
  }
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) std::signal(number, SIG_IGN);
  std::set<std::string> watched;
  bool launcher_killed = true;
  std::array<char, PATH_MAX + 1> message;
  for (ssize_t size = 0; (size = read(STDIN_FILENO, message.data(), message.size())) > 0;) {
    const std::string name(message.data() + 1, size - 1);
    if (message[0] == '+') {
      watched.insert(name);
    } else if (message[0] == '-') {
      watched.erase(name);
    } else {
      launcher_killed = false;
    }
  }
  for (const std::string& name : watched) {
    if (const auto group = ParseUnsigned(name)) kill(-static_cast<int>(*group), SIGKILL);
  }
  if (launcher_killed) KillMarked(mark);
  std::error_code ignored;
  for (const std::string& name : watched) {
    if (name.starts_with('/')) std::filesystem::remove_all(name, ignored);
  }
  _exit(0);
}

}  // namespace

const Guardian& Guardian::Get() {
  static const Guardian guardian;
  return guardian;
}

Guardian::Guardian() {
  const rlim_t mark = NewMark();
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) == 0) {
    socket_ = Descriptor(ends[0]);
    const Descriptor far_end(ends[1]);
    pid_ = fork();
    if (pid_ == 0) {
      close(socket_.get());
      Guard(far_end.get(), mark);
    }
  }
  if (pid_ < 0) throw MachineFault(fmt::format("cannot start a process: {}", std::strerror(errno)));
  SetMark(mark);
}

Guardian::~Guardian() {
  Send(".");
  shutdown(socket_.get(), SHUT_WR);
  waitpid(pid_, nullptr, 0);
}

void Guardian::Send(const std::string& message) const {
  send(socket_.get(), message.data(), message.size(), MSG_NOSIGNAL);
}

}  // namespace gpurig
