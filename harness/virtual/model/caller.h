// The host thread that asks something of the machine, and the call that it is in.
#pragma once

#include <driver_types.h>

#include <optional>
#include <string_view>

#include "virtual/base/exports.h"
#include "virtual/findings/site.h"
#include "virtual/model/host_thread.h"

namespace gpurig::virt {

// How much of CUDA a call needs. Loading a program makes only kNothing calls.
enum class Need { kNothing, kDriver, kContext };

struct Caller {
  int device = 0;  // The current one.
  cudaError_t last_error = cudaSuccess;
  bool in_host_function = false;
  HostThread* own_thread = nullptr;  // Null for the thread that is running.

  const Export* call = nullptr;
  Need need = Need::kNothing;
  mutable std::optional<Site> captured_site;

  void Enter(const Export& next, Need next_need) {
    call = &next;
    need = next_need;
    captured_site.reset();
  }

  // As the program's source spells it.
  std::string_view name() const { return BaseName(*call); }

  // True if a null stream means the per-thread stream in this call.
  bool per_thread() const { return name() != call->name; }

  // Captured at most once a call.
  Site site() const {
    if (!captured_site) captured_site = Site::Capture();
    return *captured_site;
  }

  HostThread& thread() const { return own_thread != nullptr ? *own_thread : ThisThread(); }
};

inline Caller& ThisCaller() {
  thread_local Caller caller;
  return caller;
}

}  // namespace gpurig::virt
