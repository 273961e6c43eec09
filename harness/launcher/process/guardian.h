// A small process that outlives a killed launcher just long enough to kill all its descendants and
// remove its temporary folders. The kernel's parent-death signal reaches only direct children, and
// so would miss a test that runs under a wrapper script, or a daemon that a test started.
#pragma once

#include <string>

#include "launcher/process/descriptor.h"

namespace gpurig {

class Guardian {
 public:
  // Starts it on the first call. Throws MachineFault.
  static const Guardian& Get();

  ~Guardian();
  Guardian(const Guardian&) = delete;
  Guardian& operator=(const Guardian&) = delete;

  void Watch(int group) const { Send("+" + std::to_string(group)); }
  void Forget(int group) const { Send("-" + std::to_string(group)); }
  // A folder's path is absolute.
  void Watch(const std::string& folder) const { Send("+" + folder); }
  void Forget(const std::string& folder) const { Send("-" + folder); }

 private:
  Guardian();
  void Send(const std::string& message) const;

  Descriptor socket_;
  int pid_ = -1;
};

}  // namespace gpurig
