#include "core/cuda_files.h"

#include <algorithm>
#include <array>

#include "core/protocol.h"

namespace gpurig {

bool IsNvidiaLibrary(std::string_view name) {
  constexpr std::array<std::string_view, 15> kPrefixes = {
      "libcuda.so",  "libcudart",   "libcublas", "libcufft",    "libcurand",
      "libcusolver", "libcusparse", "libcudnn",  "libcutensor", "libcufile",
      "libnccl",     "libnpp",      "libnvjpeg", "libnvinfer",  "libnvshmem"};
  return std::ranges::any_of(kPrefixes, [&](auto prefix) { return name.starts_with(prefix); });
}

// One space is replaced here, or a search would find the text in the file that searches.
std::string RuntimeSignature() {
  std::string text = "CUDA driver version is insufficient~for CUDA runtime";
  std::ranges::replace(text, '~', ' ');
  return text;
}

std::string DescribeStrippedRuntime(std::string_view file, std::string_view library) {
  return std::string(file) +
         " has the static CUDA runtime and was stripped, so virtual devices cannot find its CUDA "
         "calls; do not strip it, or add " +
         std::string(library.substr(0, library.rfind('/') + 1)) + protocol::kRuntimeNamesObject +
         " to its link flags, or link it with -cudart shared";
}

}  // namespace gpurig
