#include "launcher/process/guardian.h"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <set>

#include "core/text.h"
#include "launcher/model/error.h"

namespace gpurig {
namespace {

[[noreturn]] void Guard(int socket) {
  setsid();  // Out of reach of a signal to the launcher's group.
  prctl(PR_SET_NAME, "rig-guardian");
  dup2(socket, STDIN_FILENO);
  if (close_range(1, ~0U, 0) != 0) {
    for (int fd = 1; fd < 1024; ++fd) close(fd);
  }
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) std::signal(number, SIG_IGN);
  std::set<std::string> watched;
  std::array<char, PATH_MAX + 1> message;
  for (ssize_t size = 0; (size = read(STDIN_FILENO, message.data(), message.size())) > 0;) {
    const std::string name(message.data() + 1, size - 1);
    if (message[0] == '+') {
      watched.insert(name);
    } else {
      watched.erase(name);
    }
  }
  for (const std::string& name : watched) {
    if (const auto group = ParseUnsigned(name)) kill(-static_cast<int>(*group), SIGKILL);
  }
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
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) == 0) {
    socket_ = Descriptor(ends[0]);
    const Descriptor far_end(ends[1]);
    pid_ = fork();
    if (pid_ == 0) {
      close(socket_.get());
      Guard(far_end.get());
    }
  }
  if (pid_ < 0) throw MachineFault(fmt::format("cannot start a process: {}", std::strerror(errno)));
}

Guardian::~Guardian() {
  shutdown(socket_.get(), SHUT_WR);
  waitpid(pid_, nullptr, 0);
}

void Guardian::Send(const std::string& message) const {
  send(socket_.get(), message.data(), message.size(), MSG_NOSIGNAL);
}

}  // namespace gpurig
