// How the processes of a communicator find the memory that they share.
#pragma once

#include <functional>
#include <string>

namespace gpurig::virt::nccl {

// The first process to arrive makes a file and hands it to the others, over an abstract Unix
// socket. Neither has a name on disk, so a killed process leaves nothing behind. Nothing blocks.
class Rendezvous {
 public:
  explicit Rendezvous(std::string name) : name_(std::move(name)) {}
  ~Rendezvous() { Close(); }
  Rendezvous(const Rendezvous&) = delete;
  Rendezvous& operator=(const Rendezvous&) = delete;

  // The file, which the caller then owns, or -1 for "ask again". The first process calls `create`.
  int Obtain(const std::function<int()>& create);

  // In the first process, hands `file` to those who are asking.
  void Serve(int file) const;

  void Close();

 private:
  std::string name_;
  int socket_ = -1;
  bool listening_ = false;
};

// Ends the test as `not_run`, naming the system call that has just failed.
[[noreturn]] void SystemCallFailed(const char* call);

}  // namespace gpurig::virt::nccl
