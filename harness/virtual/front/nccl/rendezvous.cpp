#include "virtual/front/nccl/rendezvous.h"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "virtual/findings/findings.h"

namespace gpurig::virt::nccl {
namespace {

// One byte, with room for a file descriptor.
struct FileMessage {
  char byte = 0;
  iovec payload{&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr header{nullptr, 0, &payload, 1, control, sizeof control, 0};
};

// An abstract socket has no permissions of its own.
bool SameUser(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

}  // namespace

void SystemCallFailed(const char* call) {
  Unsupported(
      fmt::format("NCCL on emulated devices needs {}, which failed: {}; destroy the communicators "
                  "that are no longer used, or raise the process's limits",
                  call, std::strerror(errno)));
}

int Rendezvous::Obtain(const std::function<int()>& create) {
  if (socket_ < 0) {
    socket_ = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (socket_ < 0) SystemCallFailed("socket");
    sockaddr_un local{AF_UNIX};
    name_.copy(local.sun_path + 1, sizeof local.sun_path - 1);
    const auto* address = reinterpret_cast<const sockaddr*>(&local);
    if (bind(socket_, address, sizeof local) == 0) {
      if (listen(socket_, SOMAXCONN) != 0) SystemCallFailed("listen");
      listening_ = true;
      return create();
    }
    if (errno != EADDRINUSE) SystemCallFailed("bind");
    if (connect(socket_, address, sizeof local) != 0 || !SameUser(socket_)) {
      Close();
      return -1;
    }
  }
  FileMessage message;
  const ssize_t received = recvmsg(socket_, &message.header, MSG_CMSG_CLOEXEC);
  if (received < 0 && errno == EAGAIN) return -1;
  Close();
  int file = -1;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&message.header); received == 1 && rights != nullptr) {
    std::memcpy(&file, CMSG_DATA(rights), sizeof file);
  }
  return file;
}

void Rendezvous::Serve(int file) const {
  if (!listening_) return;
  for (int guest = 0; (guest = accept4(socket_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0;) {
    FileMessage message;
    cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
    rights->cmsg_len = CMSG_LEN(sizeof file);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), &file, sizeof file);
    if (SameUser(guest)) sendmsg(guest, &message.header, MSG_NOSIGNAL);  // A guest asks again.
    close(guest);
  }
}

void Rendezvous::Close() {
  if (socket_ >= 0) close(socket_);
  socket_ = -1;
  listening_ = false;
}

}  // namespace gpurig::virt::nccl
