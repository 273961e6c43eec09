// What the stand-ins for a real driver and runtime tell the tests. They have one device, number 0,
// and refuse any other ordinal.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstddef>

namespace stand_in {

struct Call {
  CUcontext context = nullptr;  // The one that was current.
  const void* first = nullptr;  // What matters about the call, such as a pool, or two contexts.
  const void* second = nullptr;
  int times = 0;
};

// The latest call of that name, with any _ptsz or _ptds suffix.
Call& Latest(const char* name);

// Like the real runtime, makes the primary context current if none is.
void Record(const char* name, const void* first = nullptr, const void* second = nullptr);

// As one of NVIDIA's libraries would, out of gpurig's sight.
void MakeCurrent(CUcontext context);

CUcontext Primary();
int LiveContexts();

// The driver's answer to the next cuCtxCreate, and to every cuCtxSynchronize.
extern CUresult creation_result;
extern CUresult synchronize_result;

// A kernel's handle points to one of these.
struct Kernel {
  std::size_t argument_count;
  std::size_t argument_sizes[8];
};

// A pointer as an entry of a launch's argument list.
template <typename T>
void* ArgumentAt(T*& pointer) {
  return static_cast<void*>(&pointer);
}

}  // namespace stand_in

// Entry points that the headers declare only to nvcc, or only to per-thread-stream builds.
extern "C" {
decltype(cudaLaunchKernel) __cudaLaunchKernel, __cudaLaunchKernel_ptsz, cudaLaunchKernel_ptsz;
decltype(cudaMallocAsync) cudaMallocAsync_ptsz;
decltype(cudaMemPrefetchAsync) cudaMemPrefetchAsync_ptsz;
decltype(cudaMemcpy3DPeer) cudaMemcpy3DPeer_ptds;
decltype(cudaMemcpy3DPeerAsync) cudaMemcpy3DPeerAsync_ptsz;
void __cudaRegisterFunction(void**, const char*, char*, const char*, int, uint3*, uint3*, dim3*,
                            dim3*, int*);
}
