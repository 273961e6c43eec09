// Receives the lines that a worker sends for --gtest_stream_result_to.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/process/descriptor.h"

namespace gpurig {

class ResultSocket {
 public:
  // Listens on a free loopback port. Throws MachineFault.
  ResultSocket();

  std::string address() const { return "127.0.0.1:" + std::to_string(port_); }

  // Passes on the lines sent so far, without waiting; a very long line is cut. False when it
  // stopped with more to read, so that one talkative worker cannot hold up the others.
  bool Drain(const std::function<void(std::string_view)>& on_line);

  // The worker has connected and hung up, so nothing more can come.
  bool closed() const;
  // A second process has sent events, as when a test starts its own binary with the same flags.
  bool heard_another() const { return heard_another_; }

 private:
  struct Connection {
    Descriptor socket;
    std::string partial_line;
    bool is_worker = false;
  };

  void Consume(Connection& connection, std::string_view bytes,
               const std::function<void(std::string_view)>& on_line);

  Descriptor listener_;
  int port_ = 0;
  std::vector<Connection> connections_;
  bool worker_known_ = false;
  bool heard_another_ = false;
};

}  // namespace gpurig
