#include "launcher/execute/result_socket.h"

#include <fmt/core.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "launcher/model/error.h"

namespace gpurig {
namespace {

constexpr std::size_t kMaxLineBytes = std::size_t{256} << 10;
constexpr int kMaxReadsPerDrain = 256;
constexpr int kFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

// GoogleTest leaves Nagle's algorithm on. While we delay our acknowledgements its small writes
// gather in its own buffer, which is much cheaper for it; an acknowledgement releases them.
void AcknowledgeAtOnce(int socket, int on) {
  setsockopt(socket, IPPROTO_TCP, TCP_QUICKACK, &on, sizeof on);
}

}  // namespace

ResultSocket::ResultSocket() : listener_(socket(AF_INET, SOCK_STREAM | kFlags, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (!listener_ || bind(listener_.get(), generic, size) != 0 ||
      listen(listener_.get(), SOMAXCONN) != 0 ||
      getsockname(listener_.get(), generic, &size) != 0) {
    throw MachineFault(
        fmt::format("cannot listen on 127.0.0.1 for test results: {}", std::strerror(errno)));
  }
  port_ = ntohs(address.sin_port);
}

bool ResultSocket::Drain(const std::function<void(std::string_view)>& on_line) {
  for (int fd = 0; (fd = accept4(listener_.get(), nullptr, nullptr, kFlags)) >= 0;) {
    connections_.push_back({Descriptor(fd)});
  }
  std::array<char, std::size_t{64} << 10> buffer;
  bool drained = true;
  for (Connection& connection : connections_) {
    const int fd = connection.socket.get();
    AcknowledgeAtOnce(fd, 1);
    ssize_t count = 0;
    int reads = 0;
    while (reads++ < kMaxReadsPerDrain && (count = read(fd, buffer.data(), buffer.size())) > 0) {
      Consume(connection, {buffer.data(), static_cast<std::size_t>(count)}, on_line);
    }
    AcknowledgeAtOnce(fd, 0);
    if (count > 0) {
      drained = false;
    } else if (count == 0 || errno != EAGAIN) {
      connection.socket = Descriptor();
    }
  }
  std::erase_if(connections_, [](const Connection& connection) { return !connection.socket; });
  return drained;
}

bool ResultSocket::closed() const {
  return worker_known_ && std::none_of(connections_.begin(), connections_.end(),
                                       [](const Connection& one) { return one.is_worker; });
}

void ResultSocket::Consume(Connection& connection, std::string_view bytes,
                           const std::function<void(std::string_view)>& on_line) {
  std::string& partial = connection.partial_line;
  while (!bytes.empty()) {
    const std::size_t end = bytes.find('\n');
    std::string_view line = bytes.substr(0, end);
    if (!partial.empty() || end == std::string_view::npos) {
      line = partial.append(line.substr(0, kMaxLineBytes - partial.size()));
    }
    if (end == std::string_view::npos) return;
    // A threadsafe death test's child connects too. The worker is the first to send an event.
    if (!worker_known_ && line.starts_with("event=")) worker_known_ = connection.is_worker = true;
    if (connection.is_worker) on_line(line);
    heard_another_ |= !connection.is_worker && line.starts_with("event=");
    partial.clear();
    bytes.remove_prefix(end + 1);
  }
}

}  // namespace gpurig
