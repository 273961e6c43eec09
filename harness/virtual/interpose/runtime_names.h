// What runtime_names.o tells the preload. Users' files carry that object, so this cannot change.
#pragma once

#include <cstddef>

namespace gpurig::virt {

struct NamedFunction {
  const char* name;
  std::byte* address;  // Null if the file has no such function.
};

}  // namespace gpurig::virt
