// A library that links the CUDA runtime statically, and is stripped.
#include <cuda_runtime_api.h>

extern "C" [[gnu::visibility("default")]] int CountWithOwnRuntime() {
  int count = 0;
  cudaGetDeviceCount(&count);
  return count;
}
