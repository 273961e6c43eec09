// State that exists from the first static initialiser to the last exit-time destructor.
#pragma once

namespace gpurig::virt {

// The one T of the process, made on first use and never destroyed. Programs call CUDA before main
// and after it, and stream threads may still run while the process exits.
template <typename T>
T& Immortal() {
  static T* const instance = new T;
  return *instance;
}

}  // namespace gpurig::virt
