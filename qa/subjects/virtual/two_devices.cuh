// A fixture with a buffer, a stream and an event on each of two devices.
#pragma once

#include <cuda_runtime.h>
#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#define OK(call) ASSERT_EQ(call, cudaSuccess)

namespace subject {

constexpr int kCount = 1024;
constexpr size_t kBytes = kCount * sizeof(int);

static __global__ void Fill(int* out, int value, int stride = 1) {
  out[(blockIdx.x * blockDim.x + threadIdx.x) * stride] = value;
}

static __global__ void CopyInts(int* to, const int* from) { to[threadIdx.x] = from[threadIdx.x]; }

static __global__ void Count(int* counter) { atomicAdd(counter, 1); }

static __global__ void Signal(volatile int* flag, int value = 1) { *flag = value; }

static __global__ void Poll(const volatile int* flag, int value = 1) {
  while (*flag < value) {
  }
}

static __global__ void CountUnderLock(int* counter, int* lock) {
  while (atomicCAS(lock, 0, 1) != 0) {
  }
  __threadfence();
  ++*counter;
  __threadfence();
  atomicExch(lock, 0);
}

inline int Read(const int* address) {
  int value = -1;
  cudaMemcpy(&value, address, sizeof value, cudaMemcpyDefault);
  return value;
}

// Bytes of 1 from a new pool of device 1, which device 0 may only read.
inline int* ReadOnlyBlock(cudaMemPool_t& pool) {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, 1};
  cudaMemPoolCreate(&pool, &properties);
  const cudaMemAccessDesc access{{cudaMemLocationTypeDevice, 0}, cudaMemAccessFlagsProtRead};
  cudaMemPoolSetAccess(pool, &access, 1);
  int* block = nullptr;
  cudaMallocFromPoolAsync(&block, kBytes, pool, nullptr);
  cudaMemset(block, 1, kBytes);
  return block;
}

// Keeps a stream from going on until Open().
class Gate {
 public:
  explicit Gate(cudaStream_t stream) {
    cudaLaunchHostFunc(
        stream,
        [](void* self) {
          auto& state = static_cast<Gate*>(self)->state_;
          while (state != kOpen) std::this_thread::yield();
          state = kPassed;
        },
        this);
  }
  ~Gate() { Open(); }

  void Open() {
    if (state_ == kShut) state_ = kOpen;
    while (state_ != kPassed) std::this_thread::yield();
  }

 private:
  enum State { kShut, kOpen, kPassed };
  std::atomic<State> state_{kShut};
};

class TwoDevices : public testing::Test {
 protected:
  void SetUp() override {
    for (const int device : {1, 0}) {
      OK(cudaSetDevice(device));
      OK(cudaMalloc(&buffer[device], kBytes));
      OK(cudaMemset(buffer[device], 0, kBytes));
      OK(cudaStreamCreateWithFlags(&stream[device], cudaStreamNonBlocking));
      OK(cudaEventCreate(&event[device]));
      OK(cudaDeviceSynchronize());
    }
    OK(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
    OK(cudaMallocHost(&pinned, kBytes));
  }

  void TearDown() override {
    for (const int device : {1, 0}) {
      cudaSetDevice(device);
      cudaDeviceSynchronize();
      cudaDeviceDisablePeerAccess(1 - device);
    }
    for (const int device : {1, 0}) {
      cudaEventDestroy(event[device]);
      cudaStreamDestroy(stream[device]);
      cudaFree(buffer[device]);
    }
    cudaStreamDestroy(other);
    cudaFreeHost(pinned);
    cudaGetLastError();
  }

  int* buffer[2] = {};
  cudaStream_t stream[2] = {};
  cudaEvent_t event[2] = {};
  cudaStream_t other = nullptr;  // A second non-blocking stream of device 0.
  int* pinned = nullptr;
};

}  // namespace subject
