// A library with its own copy of the static runtime, and a kernel that it registers there.
#include <cuda_runtime.h>

namespace {

__global__ void Store(int* to, int value) { *to = value; }

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int StoreWithCopy(int* to, int value, cudaStream_t stream) {
  Store<<<1, 1, 0, stream>>>(to, value);
  return cudaGetLastError();
}

void* AllocateWithCopy(size_t bytes) {
  void* block = nullptr;
  cudaMalloc(&block, bytes);
  return block;
}
}
#pragma GCC visibility pop
