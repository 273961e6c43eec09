// State that a forked child must not inherit.
#pragma once

#include <pthread.h>

namespace gpurig::virt {

// The process's one T. It is never destroyed, since threads use it during exit. A child gets a new
// one: it has none of its parent's threads, and a lock in the old one may be held.
template <typename T>
T& PerProcess() {
  static T* instance = nullptr;
  [[maybe_unused]] static const int registered = [] {
    instance = new T;
    return pthread_atfork(nullptr, nullptr, [] {
      [[maybe_unused]] static T* volatile inherited = nullptr;  // Keeps a leak checker quiet.
      inherited = instance;
      instance = new T;
    });
  }();
  return *instance;
}

}  // namespace gpurig::virt
