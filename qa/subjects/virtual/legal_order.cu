// Correct programs that a careless race detector would report. All must pass with no finding.
#include <future>
#include <vector>

#include "two_devices.cuh"

namespace subject {
namespace {

using OrderMultiDevice = TwoDevices;

__global__ void Publish(int* data, int* flag) {
  *data = 7;
  __threadfence_system();
  atomicExch(flag, 1);
}

__global__ void Consume(int* out, const int* data, const volatile int* flag) {
  while (*flag == 0) {
  }
  __threadfence_system();
  *out = *data;
}

TEST_F(OrderMultiDevice, KernelsHandOverDataWithAFlag) {
  OK(cudaDeviceEnablePeerAccess(1, 0));
  Consume<<<1, 1, 0, stream[0]>>>(buffer[0], pinned, buffer[1]);
  OK(cudaSetDevice(1));
  Publish<<<1, 1, 0, stream[1]>>>(pinned, buffer[1]);
  OK(cudaStreamSynchronize(stream[0]));
  EXPECT_EQ(Read(buffer[0]), 7);
}

TEST_F(OrderMultiDevice, TheHostMayQueueAnyAmountBehindAKernelThatWaitsForIt) {
  constexpr int kLaunches = 10000;
  volatile int* flag = pinned;
  *flag = 0;
  Poll<<<1, 1, 0, stream[0]>>>(flag);
  for (int i = 0; i < kLaunches; ++i) Count<<<1, 1, 0, stream[0]>>>(buffer[0]);
  *flag = 1;
  OK(cudaStreamSynchronize(stream[0]));
  EXPECT_EQ(Read(buffer[0]), kLaunches);
}

__global__ void ConsumeAtomically(int* out, const int* data, int* flag) {
  while (atomicAdd(flag, 0) == 0) {
  }
  __threadfence_system();
  *out = *data;
}

TEST_F(OrderMultiDevice, AKernelPollsByAddingZero) {
  ConsumeAtomically<<<1, 1, 0, stream[0]>>>(pinned, buffer[0], buffer[0] + 1);
  Publish<<<1, 1, 0, other>>>(buffer[0], buffer[0] + 1);
  OK(cudaStreamSynchronize(stream[0]));
  EXPECT_EQ(*pinned, 7);
}

__global__ void CountBySwapping(int* counter) {
  int seen = *counter;
  for (int assumed = ~seen; assumed != seen;) {
    assumed = seen;
    seen = atomicCAS(counter, assumed, assumed + 1);
  }
}

TEST_F(OrderMultiDevice, CompareAndSwapLoopsAndLocks) {
  for (cudaStream_t in : {stream[0], other}) {
    CountBySwapping<<<1, 32, 0, in>>>(buffer[0]);
    CountUnderLock<<<4, 1, 0, in>>>(buffer[0] + 1, buffer[0] + 2);
  }
  OK(cudaDeviceSynchronize());
  EXPECT_EQ(Read(buffer[0]), 64);
  EXPECT_EQ(Read(buffer[0] + 1), 8);
}

__global__ void CountUnderExchangeLock(int* counter, int* lock) {
  while (atomicExch(lock, 1) != 0) {
  }
  __threadfence();
  ++*counter;
  __threadfence();
  atomicExch(lock, 0);
}

__global__ void LastOneSums(int* parts, int mine, int* ticket) {
  parts[mine] = mine + 1;
  __threadfence();
  if (atomicAdd(ticket, 1) == 1) parts[2] = parts[0] + parts[1];
}

TEST_F(OrderMultiDevice, ExchangeLocksAndTickets) {
  for (cudaStream_t in : {stream[0], other}) {
    CountUnderExchangeLock<<<4, 1, 0, in>>>(buffer[0], buffer[0] + 1);
    LastOneSums<<<1, 1, 0, in>>>(buffer[0] + 3, in == other ? 1 : 0, buffer[0] + 2);
  }
  OK(cudaDeviceSynchronize());
  EXPECT_EQ(Read(buffer[0]), 8);
  EXPECT_EQ(Read(buffer[0] + 5), 3);
}

TEST_F(OrderMultiDevice, FlagsOrderTheStreamsAroundThem) {
  int* full = buffer[0] + 1;
  int* empty = buffer[0] + 2;
  for (int round = 1; round <= 20; ++round) {
    Poll<<<1, 1, 0, other>>>(full, round);
    CopyInts<<<1, 1, 0, other>>>(pinned + round, buffer[0]);
    Signal<<<1, 1, 0, other>>>(empty, round);
    Poll<<<1, 1, 0, stream[0]>>>(empty, round - 1);
    Fill<<<1, 1, 0, stream[0]>>>(buffer[0], round);
    Count<<<1, 1, 0, stream[0]>>>(full);
  }
  OK(cudaStreamSynchronize(other));
  EXPECT_EQ(pinned[7] + pinned[20], 27);
}

__global__ void PollBySwapping(int* flag) {
  while (atomicCAS(flag, 0, 0) == 0) {
  }
}

TEST_F(OrderMultiDevice, ASetOfAFlagFollowsItsData) {
  PollBySwapping<<<1, 1, 0, other>>>(buffer[0] + 32);
  CopyInts<<<1, 32, 0, other>>>(pinned, buffer[0]);
  OK(cudaMemsetAsync(buffer[0], 1, 32 * sizeof(int), stream[1]));
  OK(cudaMemsetAsync(buffer[0] + 32, 1, 1, stream[1]));
  OK(cudaStreamSynchronize(other));
  EXPECT_EQ(pinned[31], 0x01010101);
}

TEST_F(OrderMultiDevice, AFlagPassesOnAnotherThreadsWait) {
  Poll<<<1, 1, 0, other>>>(buffer[0] + 1);
  CopyInts<<<1, 1, 0, other>>>(pinned, buffer[0]);
  std::thread([&] {
    Fill<<<1, 1>>>(buffer[0], 7);
    cudaStreamSynchronize(nullptr);
    Signal<<<1, 1, 0, stream[0]>>>(buffer[0] + 1);
  }).join();
  OK(cudaStreamSynchronize(other));
  EXPECT_EQ(*pinned, 7);
}

TEST_F(OrderMultiDevice, TheHostWaitsAndThenReleasesAPollingKernel) {
  Poll<<<1, 1, 0, stream[0]>>>(buffer[0] + 32);
  Fill<<<1, 32, 0, stream[0]>>>(buffer[0], 1);
  EXPECT_EQ(Read(buffer[0]), 0);
  Signal<<<1, 1, 0, other>>>(buffer[0] + 32);
}

// Still runs when those that it has released have ended.
__global__ void Relay(int* data, volatile int* flags) {
  while (flags[0] == 0) {
  }
  __threadfence_system();
  data[1] = 8;
  __threadfence_system();
  flags[1] = 1;
  while (flags[2] == 0) {
  }
}

TEST_F(OrderMultiDevice, ARunningKernelPassesAFlagOn) {
  int* flags = buffer[0] + 2;
  Relay<<<1, 1, 0, other>>>(buffer[0], flags);
  Fill<<<1, 1>>>(buffer[0], 7);
  Signal<<<1, 1>>>(flags);
  Poll<<<1, 1, 0, stream[0]>>>(flags + 1);
  CopyInts<<<1, 2, 0, stream[0]>>>(pinned, buffer[0]);
  OK(cudaStreamSynchronize(stream[0]));
  EXPECT_EQ(Read(buffer[0] + 1), 8);
  Signal<<<1, 1>>>(flags + 2);
  EXPECT_EQ(pinned[0] * 10 + pinned[1], 78);
}

TEST_F(OrderMultiDevice, TheHostPollsAFlag) {
  volatile int* flag = pinned;
  *flag = 0;
  Fill<<<1, 1, 0, other>>>(buffer[0] + 1, 8);
  Publish<<<1, 1, 0, other>>>(buffer[0], pinned);
  while (*flag != 1) std::this_thread::yield();
  EXPECT_EQ(Read(buffer[0]) * 10 + Read(buffer[0] + 1), 78);
  Fill<<<1, 1, 0, other>>>(buffer[0], 9);
  Signal<<<1, 1, 0, other>>>(flag, 2);
  while (*flag != 2) std::this_thread::yield();
  EXPECT_EQ(Read(buffer[0]), 9);
}

TEST_F(OrderMultiDevice, LegacyStreamOrdersBlockingStreams) {
  cudaStream_t first = nullptr;
  OK(cudaStreamCreate(&first));
  Count<<<1, 1, 0, first>>>(buffer[0]);
  CopyInts<<<1, 1>>>(buffer[0] + 1, buffer[0]);
  CopyInts<<<1, 1, 0, cudaStreamPerThread>>>(buffer[0] + 2, buffer[0] + 1);
  OK(cudaEventRecord(event[0]));
  CopyInts<<<1, 1, 0, first>>>(pinned, buffer[0] + 2);
  OK(cudaStreamSynchronize(nullptr));
  EXPECT_EQ(*pinned, 1);
  Fill<<<1, 32, 0, other>>>(buffer[0], 2);
  OK(cudaStreamDestroy(first));
}

TEST_F(OrderMultiDevice, WaitsAreTransitiveAcrossDevices) {
  Gate gate(stream[0]);
  Fill<<<4, 256, 0, stream[0]>>>(buffer[0], 7);
  OK(cudaEventRecord(event[0], stream[0]));
  OK(cudaStreamWaitEvent(stream[1], event[0]));
  OK(cudaEventRecord(event[1], stream[1]));
  OK(cudaStreamWaitEvent(other, event[1]));
  OK(cudaEventRecord(event[1], stream[1]));  // The wait keeps the earlier record.
  OK(cudaEventDestroy(event[0]));
  CopyInts<<<1, 1, 0, other>>>(pinned, buffer[0]);
  EXPECT_EQ(cudaStreamQuery(other), cudaErrorNotReady);
  gate.Open();
  OK(cudaStreamSynchronize(other));
  EXPECT_EQ(*pinned, 7);
  EXPECT_EQ(Read(buffer[0]), 7);
}

TEST_F(OrderMultiDevice, SuccessfulQueries) {
  Fill<<<1, 32, 0, stream[0]>>>(buffer[0], 1);
  while (cudaStreamQuery(stream[0]) == cudaErrorNotReady) {
  }
  Fill<<<1, 32, 0, other>>>(buffer[0], 2);
  OK(cudaEventRecord(event[0], other));
  while (cudaEventQuery(event[0]) == cudaErrorNotReady) {
  }
  EXPECT_EQ(Read(buffer[0]), 2);
}

TEST_F(OrderMultiDevice, HostFunctionWakesTheHost) {
  std::promise<void> reached;
  Fill<<<1, 32, 0, other>>>(buffer[0], 7);
  OK(cudaLaunchHostFunc(
      other, [](void* promise) { static_cast<std::promise<void>*>(promise)->set_value(); },
      &reached));
  reached.get_future().wait();
  EXPECT_EQ(Read(buffer[0]), 7);
  OK(cudaStreamSynchronize(other));
}

TEST_F(OrderMultiDevice, AnotherThreadWaits) {
  Fill<<<1, 32, 0, other>>>(buffer[0], 7);
  std::thread([&] { cudaStreamSynchronize(other); }).join();
  EXPECT_EQ(Read(buffer[0]), 7);
}

TEST_F(OrderMultiDevice, WorkOutlivesItsThreadAndItsStream) {
  std::thread([&] { Fill<<<1, 32, 0, cudaStreamPerThread>>>(buffer[0], 7); }).join();
  EXPECT_EQ(Read(buffer[0]), 7);
  Gate gate(other);
  Fill<<<1, 32, 0, other>>>(buffer[0], 8);
  OK(cudaStreamDestroy(other));
  gate.Open();
  OK(cudaDeviceSynchronize());
  EXPECT_EQ(Read(buffer[0]), 8);
}

TEST_F(OrderMultiDevice, FreeWaitsForTheOwner) {
  int* block = nullptr;
  OK(cudaMalloc(&block, kBytes));
  Fill<<<1, 32, 0, other>>>(block, 7);
  CopyInts<<<1, 32, 0, other>>>(buffer[0], block);
  OK(cudaSetDevice(1));
  OK(cudaFree(block));
  EXPECT_EQ(Read(buffer[0]), 7);
}

TEST_F(OrderMultiDevice, FreeOfPinnedMemoryWaitsForEveryDevice) {
  OK(cudaMemcpyAsync(pinned, buffer[1], kBytes, cudaMemcpyDefault, stream[1]));
  OK(cudaFreeHost(pinned));
  pinned = nullptr;
  OK(cudaStreamQuery(stream[1]));
}

TEST_F(OrderMultiDevice, StreamsShareAPool) {
  for (int round = 0; round < 50; ++round) {
    cudaStream_t in = round % 2 == 0 ? stream[0] : other;
    int* block = nullptr;
    OK(cudaMallocAsync(&block, kBytes, in));
    Fill<<<1, 32, 0, in>>>(block, round);
    CopyInts<<<1, 1, 0, in>>>(buffer[0] + round, block);
    OK(cudaFreeAsync(block, in));
  }
  OK(cudaDeviceSynchronize());
  EXPECT_EQ(Read(buffer[0] + 49), 49);
}

TEST_F(OrderMultiDevice, PageableMemoryIsFreeOnReturn) {
  std::vector<int> host(kCount, 7);
  Gate gate(other);
  OK(cudaMemcpyAsync(buffer[0], host.data(), kBytes, cudaMemcpyHostToDevice, other));
  host.assign(kCount, 0);
  gate.Open();
  OK(cudaMemcpyAsync(host.data(), buffer[0], kBytes, cudaMemcpyDeviceToHost, other));
  EXPECT_EQ(host.back(), 7);
  OK(cudaMemcpy(buffer[0], host.data(), kBytes, cudaMemcpyHostToDevice));
  Count<<<1, 1, 0, stream[0]>>>(buffer[0]);
}

TEST_F(OrderMultiDevice, PeerCopyIsOrderedAgainstBothDevices) {
  for (const bool named : {true, false}) {
    OK(cudaSetDevice(0));
    Fill<<<4, 256, 0, stream[0]>>>(buffer[0], named ? 7 : 8);
    OK(named ? cudaMemcpyPeer(buffer[1], 1, buffer[0], 0, kBytes)
             : cudaMemcpy(buffer[1], buffer[0], kBytes, cudaMemcpyDeviceToDevice));
    OK(cudaSetDevice(1));
    CopyInts<<<1, 1, 0, stream[1]>>>(pinned, buffer[1]);
    OK(cudaStreamSynchronize(stream[1]));
    EXPECT_EQ(*pinned, named ? 7 : 8);
  }
}

TEST_F(OrderMultiDevice, InterleavedElementsAndColumns) {
  Fill<<<2, 256, 0, stream[0]>>>(buffer[0], 1, 2);
  Fill<<<2, 256, 0, other>>>(buffer[0] + 1, 2, 2);
  OK(cudaMemset2DAsync(buffer[1], 64, 1, 32, 64, stream[0]));
  OK(cudaMemset2DAsync(buffer[1] + 8, 64, 2, 32, 64, other));
  OK(cudaDeviceSynchronize());
  EXPECT_EQ(Read(buffer[0] + 1022) + Read(buffer[0] + 1023), 3);
  EXPECT_EQ(Read(buffer[1] + 1015) + Read(buffer[1] + 1016), 0x03030303);
}

TEST_F(OrderMultiDevice, ReadersAndAtomicsShare) {
  OK(cudaDeviceEnablePeerAccess(1, 0));
  CopyInts<<<1, 32, 0, stream[0]>>>(pinned, buffer[0]);
  CopyInts<<<1, 32, 0, other>>>(pinned + 32, buffer[0]);
  Count<<<4, 64, 0, other>>>(buffer[1]);
  OK(cudaSetDevice(1));
  Count<<<4, 64, 0, stream[1]>>>(buffer[1]);
  OK(cudaStreamSynchronize(other));
  OK(cudaStreamSynchronize(stream[1]));
  EXPECT_EQ(Read(buffer[1]), 512);
}

TEST_F(OrderMultiDevice, ACopyOrTheHostReleasesAPollingKernel) {
  *pinned = 0;
  Poll<<<1, 1, 0, stream[0]>>>(pinned);
  Poll<<<1, 1, 0, stream[0]>>>(buffer[0]);
  EXPECT_EQ(cudaStreamQuery(stream[0]), cudaErrorNotReady);
  *static_cast<volatile int*>(pinned) = 1;
  OK(cudaMemsetAsync(buffer[0], 1, sizeof(int), other));
  OK(cudaStreamSynchronize(stream[0]));
}

TEST_F(OrderMultiDevice, ManyThreadsAtOnce) {
  std::vector<std::thread> threads;
  threads.reserve(8);
  for (int t = 0; t < 8; ++t) {
    threads.emplace_back([t] {
      OK(cudaSetDevice(t % 2));
      for (int round = 0; round < 50; ++round) {
        int* block = nullptr;
        OK(cudaMalloc(&block, kBytes));
        Fill<<<1, 32, 0, cudaStreamPerThread>>>(block, t + round);
        EXPECT_EQ(Read(block), t + round);
        OK(cudaFree(block));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

}  // namespace
}  // namespace subject
