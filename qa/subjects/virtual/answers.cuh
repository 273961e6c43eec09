// For programs that print what CUDA answers, so that a GPU and emulated devices can be compared.
// `PROGRAM CASE` prints one line, and no CASE lists them. Each case has a process of its own,
// because some leave a sticky error.
#pragma once

#include <cuda_runtime.h>

#include <cstdio>
#include <functional>
#include <map>
#include <string>

#define SHOW(call) std::printf(" [%s -> %s]", #call, cudaGetErrorName(call))
#define VALUE(x) std::printf(" [%s = %lld]", #x, static_cast<long long>(x))

using Cases = std::map<std::string, std::function<void()>>;

inline int Answer(const Cases& cases, int argc, char** argv) {
  if (argc < 2) {
    for (const auto& [name, run] : cases) std::puts(name.c_str());
    return 0;
  }
  std::printf("%s:", argv[1]);
  cases.at(argv[1])();
  std::puts("");
  return 0;
}
