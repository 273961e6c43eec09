// Has the static runtime, and links no other.
#include <cuda_runtime_api.h>

#include <cstdio>

int main() {
  int count = 0;
  void* block = nullptr;
  cudaPointerAttributes attributes{};
  if (cudaGetDeviceCount(&count) != cudaSuccess || cudaSetDevice(count - 1) != cudaSuccess ||
      cudaMalloc(&block, 64) != cudaSuccess ||
      cudaPointerGetAttributes(&attributes, block) != cudaSuccess) {
    return 1;
  }
  std::printf("%d devices; memory of device %d\n", count, attributes.device);
}
