// The shared libraries that a program loads, found as the dynamic loader would find them.
#pragma once

#include <string>
#include <vector>

#include "launcher/model/command.h"

namespace gpurig {

struct SharedLibrary {
  std::string name;  // As it is asked for: "libcudart.so.13".
  std::string path;  // Empty when it was not found.
};

// Direct and indirect ones, each once, in load order.
std::vector<SharedLibrary> LoadedLibraries(const std::string& program,
                                           const Environment& environment);

}  // namespace gpurig
