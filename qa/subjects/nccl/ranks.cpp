// Ranks that the launcher starts, a process each.
#include <gpurig/gpurig.h>
#include <gpurig/nccl.h>

#include <chrono>
#include <thread>

namespace {

int SumOverRanks(size_t count = 1) {
  int* data = nullptr;
  cudaMallocManaged(&data, 2 * sizeof(int));
  *data = gpurig::rank() + 1;
  ncclAllReduce(data, data, count, ncclInt, ncclSum, gpurig::communicator(), nullptr);
  cudaDeviceSynchronize();
  const int sum = *data;
  cudaFree(data);
  return sum;
}

MULTI_DEVICE_TEST(Ranks, OneIsSlow, ranks(3)) {
  gpurig::communicator();
  if (gpurig::rank() == 2) std::this_thread::sleep_for(std::chrono::seconds(3));
  EXPECT_EQ(SumOverRanks(), 6);
}

MULTI_DEVICE_TEST(Ranks, ShareMemory, ranks(2)) {
  void* data = nullptr;
  cudaIpcMemHandle_t handle{};
  if (gpurig::rank() == 0) {
    cudaMalloc(&data, 1);
    cudaIpcGetMemHandle(&handle, data);
  }
  handle = gpurig::Broadcast(handle);
  if (gpurig::rank() == 1) {
    EXPECT_EQ(cudaIpcOpenMemHandle(&data, handle, cudaIpcMemLazyEnablePeerAccess), cudaSuccess);
    cudaMemset(data, 9, 1);
    cudaDeviceSynchronize();
    cudaIpcCloseMemHandle(data);
  }
  gpurig::Barrier();
  if (gpurig::rank() != 0) return;
  char seen = 0;
  cudaMemcpy(&seen, data, 1, cudaMemcpyDefault);
  EXPECT_EQ(seen, 9);
  cudaFree(data);
}

MULTI_DEVICE_TEST(Ranks, CountsDiffer, ranks(2)) { SumOverRanks(gpurig::rank() + 1); }

MULTI_DEVICE_TEST(Ranks, OneEndsEarly, ranks(2)) {
  gpurig::communicator();
  if (gpurig::rank() == 0) SumOverRanks();
}

MULTI_DEVICE_TEST(Ranks, OneWaitsInABarrier, ranks(2)) {
  gpurig::communicator();
  if (gpurig::rank() == 0) SumOverRanks();
  gpurig::Barrier();
}

}  // namespace
