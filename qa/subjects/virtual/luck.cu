// Races that luck can hide, each beside its correction. Every */Bug must get a race finding on
// every run, and every */Fixed must pass.
#include <cooperative_groups.h>

#include <chrono>
#include <cuda/atomic>
#include <vector>

#include "two_devices.cuh"

namespace subject {
namespace {

struct LuckMultiDevice : TwoDevices, testing::WithParamInterface<bool> {
  static bool fixed() { return GetParam(); }
  static void Pause(int milliseconds) {
    std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
  }

  void OrderIfFixed(cudaStream_t earlier, cudaStream_t later) {
    if (!fixed()) return;
    cudaEventRecord(event[0], earlier);
    cudaStreamWaitEvent(later, event[0]);
  }

  // Only the correction checks anything, so that only a finding can fail the bug.
  static void Expect(const int* address, int value) {
    cudaDeviceSynchronize();
    const int found = Read(address);
    if (fixed()) {
      EXPECT_EQ(found, value);
    }
  }

  static void SetWhenReached(cudaStream_t in, std::atomic<bool>& flag) {
    cudaLaunchHostFunc(
        in, [](void* set) { *static_cast<std::atomic<bool>*>(set) = true; }, &flag);
  }

  static void WaitOrPause(const std::atomic<bool>& flag, bool wait, int milliseconds) {
    if (!wait) Pause(milliseconds);
    while (wait && !flag) std::this_thread::yield();
  }
};

INSTANTIATE_TEST_SUITE_P(, LuckMultiDevice, testing::Bool(),
                         [](const auto& info) { return info.param ? "Fixed" : "Bug"; });

// --- On the devices ---

__global__ void TakeNumber(int* counter, int* out, bool never) {
  if (never) __threadfence();
  *out = atomicAdd(counter, 1);
}

TEST_P(LuckMultiDevice, FenceThatNeverRuns) {
  TakeNumber<<<1, 1, 0, stream[0]>>>(buffer[0], buffer[0] + 1, false);
  OrderIfFixed(stream[0], other);
  TakeNumber<<<1, 1, 0, other>>>(buffer[0], buffer[0] + 1, false);
  Expect(buffer[0] + 1, 1);
}

__global__ void MarkAndWrite(int* status, int* out, int value) {
  atomicCAS(status, 0, 1);
  *out = value;
}

TEST_P(LuckMultiDevice, UnrelatedCompareAndSwap) {
  MarkAndWrite<<<1, 1, 0, stream[0]>>>(buffer[0], buffer[0] + 1, 1);
  OrderIfFixed(stream[0], other);
  MarkAndWrite<<<1, 1, 0, other>>>(buffer[0], buffer[0] + 1, 2);
  Expect(buffer[0] + 1, 2);
}

__global__ void Meet(int* halves, int* seen, volatile int* here, int me, bool meet_first) {
  halves[me] = 7;
  if (!meet_first) seen[me] = halves[1 - me];
  __threadfence_system();
  here[me] = 1;
  while (here[1 - me] == 0) {
  }
  __threadfence_system();
  if (meet_first) seen[me] = halves[1 - me];
}

TEST_P(LuckMultiDevice, ReadBeforeTheMeeting) {
  pinned[0] = pinned[1] = 0;
  for (const int device : {1, 0}) {
    cudaSetDevice(device);
    Meet<<<1, 1>>>(pinned + 2, buffer[device], pinned, device, fixed());
    Pause(5);
  }
  Expect(buffer[0], 7);
}

enum class Fence { kBetween, kNone, kTooEarly, kOfTheBlock };

__global__ void Produce(int* data, volatile int* flag, Fence fence) {
  if (fence == Fence::kTooEarly) __threadfence();
  *data = 7;
  if (fence == Fence::kBetween) __threadfence();
  if (fence == Fence::kOfTheBlock) __threadfence_block();
  *flag = 1;
}

__global__ void ConsumeInBlock(int* out, const int* data, const volatile int* flag, bool barrier) {
  while (threadIdx.x == 0 && *flag == 0) {
  }
  if (barrier) __syncthreads();
  out[threadIdx.x] = *data;
}

void HandOver(int* memory, cudaStream_t from, cudaStream_t to, Fence fence, bool barrier) {
  Produce<<<1, 1, 0, from>>>(memory, memory + 1, fence);
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  ConsumeInBlock<<<1, 64, 0, to>>>(memory + 64, memory, memory + 1, barrier);
}

TEST_P(LuckMultiDevice, FlagWithNoFence) {
  HandOver(buffer[0], stream[0], other, fixed() ? Fence::kBetween : Fence::kNone, true);
  Expect(buffer[0] + 127, 7);
}

TEST_P(LuckMultiDevice, FenceBeforeTheData) {
  HandOver(buffer[0], stream[0], other, fixed() ? Fence::kBetween : Fence::kTooEarly, true);
  Expect(buffer[0] + 127, 7);
}

TEST_P(LuckMultiDevice, FenceOfTheBlockOnly) {
  HandOver(buffer[0], stream[0], other, fixed() ? Fence::kBetween : Fence::kOfTheBlock, true);
  Expect(buffer[0] + 127, 7);
}

TEST_P(LuckMultiDevice, OnlyOneWarpWaits) {
  HandOver(buffer[0], stream[0], other, Fence::kBetween, fixed());
  Expect(buffer[0] + 127, 7);
}

__global__ void LastBlockSignals(int* data, int* ticket, volatile int* flag, bool by_ticket) {
  data[blockIdx.x] = 7;
  if (!by_ticket && blockIdx.x != gridDim.x - 1) return;
  __threadfence();
  if (by_ticket && atomicAdd(ticket, 1) != static_cast<int>(gridDim.x) - 1) return;
  __threadfence();
  *flag = 1;
}

TEST_P(LuckMultiDevice, HighestBlockIsTakenForTheLast) {
  for (const int blocks : {8, 500}) {
    int* flags = buffer[0] + 512 + blocks;
    LastBlockSignals<<<blocks, 1, 0, stream[0]>>>(buffer[0], flags, flags + 1, fixed());
    Poll<<<1, 1, 0, other>>>(flags + 1);
    CopyInts<<<1, blocks, 0, other>>>(pinned, buffer[0]);
    Expect(pinned, 7);
  }
}

__global__ void GridSignals(int* data, volatile int* flag, bool sync) {
  data[blockIdx.x] = 7;
  if (sync) cooperative_groups::this_grid().sync();
  __threadfence();
  if (blockIdx.x == gridDim.x - 1) *flag = 1;
}

TEST_P(LuckMultiDevice, NoGridSyncBeforeTheFlag) {
  int* flag = buffer[0] + 32;
  bool sync = fixed();
  void* arguments[] = {static_cast<void*>(&buffer[0]), static_cast<void*>(&flag), &sync};
  cudaLaunchCooperativeKernel(GridSignals, 8, 1, arguments, 0, stream[0]);
  Poll<<<1, 1, 0, other>>>(flag);
  CopyInts<<<1, 8, 0, other>>>(pinned, buffer[0]);
  Expect(pinned, 7);
}

__global__ void StoreWithOrder(int* data, int* flag, bool release) {
  *data = 7;
  cuda::atomic_ref<int>(*flag).store(
      1, release ? cuda::memory_order_release : cuda::memory_order_relaxed);
}

__global__ void LoadWithAcquire(int* out, const int* data, int* flag) {
  while (cuda::atomic_ref<int>(*flag).load(cuda::memory_order_acquire) == 0) {
  }
  *out = *data;
}

TEST_P(LuckMultiDevice, RelaxedStoreInPlaceOfARelease) {
  LoadWithAcquire<<<1, 1, 0, other>>>(buffer[0] + 2, buffer[0], buffer[0] + 1);
  StoreWithOrder<<<1, 1, 0, stream[0]>>>(buffer[0], buffer[0] + 1, fixed());
  Expect(buffer[0] + 2, 7);
}

// The closing barrier of an all-reduce needs no fence, since it protects only reads.
__global__ void ReadAndSignal(int* out, const int* data, volatile int* flag, bool read_first) {
  if (read_first) *out = *data;
  *flag = 1;
  if (!read_first) *out = *data;
}

TEST_P(LuckMultiDevice, SignalledBeforeTheRead) {
  ReadAndSignal<<<1, 1, 0, stream[0]>>>(pinned, buffer[0], buffer[0] + 1, fixed());
  Poll<<<1, 1, 0, other>>>(buffer[0] + 1);
  Fill<<<1, 1, 0, other>>>(buffer[0], 7);
  Expect(pinned, 0);
}

__global__ void TakeToken(int* token, bool wait) {
  while (atomicCAS(token, 1, 0) != 1 && wait) {
  }
}

TEST_P(LuckMultiDevice, TriesOnceToTakeAToken) {
  Fill<<<1, 1, 0, stream[0]>>>(buffer[0], 7);
  Signal<<<1, 1, 0, stream[0]>>>(buffer[0] + 1);
  Pause(10);
  TakeToken<<<1, 1, 0, other>>>(buffer[0] + 1, fixed());
  CopyInts<<<1, 1, 0, other>>>(pinned, buffer[0]);
  Expect(pinned, 7);
}

TEST_P(LuckMultiDevice, WaitsOnlyForWhoeverTookTheLockLast) {
  CountUnderLock<<<1, 1, 0, stream[0]>>>(buffer[0], buffer[0] + 1);
  Pause(10);
  CountUnderLock<<<1, 1, 0, other>>>(buffer[0], buffer[0] + 1);
  OrderIfFixed(stream[0], other);
  CopyInts<<<1, 1, 0, other>>>(pinned, buffer[0]);
  Expect(pinned, 2);
}

__global__ void CountUnderTestedLock(int* counter, int* lock) {
  while (*static_cast<volatile int*>(lock) != 0 || atomicExch(lock, 1) != 0) {
  }
  __threadfence();
  ++*counter;
  __threadfence();
  atomicExch(lock, 0);
}

TEST_P(LuckMultiDevice, LockThatIsReadBeforeItIsTaken) {
  CountUnderTestedLock<<<1, 1, 0, stream[0]>>>(buffer[0], buffer[0] + 1);
  Pause(10);
  CountUnderTestedLock<<<1, 1, 0, other>>>(buffer[0], buffer[0] + 1);
  OrderIfFixed(stream[0], other);
  CopyInts<<<1, 1, 0, other>>>(pinned, buffer[0]);
  Expect(pinned, 2);
}

__global__ void Peek(int* out, const volatile int* flag) { *out = *flag; }

TEST_P(LuckMultiDevice, LooksAtAFlagWithoutWaiting) {
  Fill<<<1, 1, 0, stream[0]>>>(buffer[0], 7);
  Signal<<<1, 1, 0, stream[0]>>>(buffer[0] + 1);
  Pause(10);
  if (fixed()) Poll<<<1, 1, 0, other>>>(buffer[0] + 1);
  Peek<<<1, 1, 0, other>>>(buffer[0] + 2, buffer[0] + 1);
  CopyInts<<<1, 1, 0, other>>>(pinned, buffer[0]);
  Expect(pinned, 7);
}

TEST_P(LuckMultiDevice, FlagIsNeverLowered) {
  for (int round = 0; round < 2; ++round) {
    if (fixed()) cudaMemset(buffer[0] + 1, 0, sizeof(int));
    cudaDeviceSynchronize();
    Fill<<<1, 1, 0, stream[0]>>>(buffer[0], round);
    Signal<<<1, 1, 0, stream[0]>>>(buffer[0] + 1);
    Pause(10);
    Poll<<<1, 1, 0, other>>>(buffer[0] + 1);
    CopyInts<<<1, 1, 0, other>>>(pinned, buffer[0]);
    Expect(pinned, round);
  }
}

__device__ void Barrier(volatile int* mine, const volatile int* theirs, int round) {
  __threadfence_system();
  *mine = round;
  while (*theirs < round) {
  }
}

// Each rank has an input, an output and two flags.
__global__ void AllReduce(int* mine, const int* theirs, int round, bool closing_barrier) {
  Barrier(mine + 2, theirs + 2, round);
  mine[1] = mine[0] + theirs[0];
  if (closing_barrier) Barrier(mine + 3, theirs + 3, round);
}

TEST_P(LuckMultiDevice, AllReduceRunsAheadIntoTheNextRound) {
  for (int round = 1; round <= 3; ++round) {
    for (const int rank : {0, 1}) {
      int* mine = buffer[0] + 4 * rank;
      cudaStream_t in = rank == 0 ? stream[0] : other;
      Fill<<<1, 1, 0, in>>>(mine, round);
      AllReduce<<<1, 1, 0, in>>>(mine, buffer[0] + 4 * (1 - rank), round, fixed());
    }
  }
  Expect(buffer[0] + 1, 6);
}

// --- On the host ---

TEST_P(LuckMultiDevice, DoneIsNeverReset) {
  std::atomic<bool> done{false};
  for (int round = 0; round < 4; ++round) {
    if (fixed()) done = false;
    Fill<<<1, 1, 0, stream[0]>>>(buffer[0] + round, round);
    SetWhenReached(stream[0], done);
    WaitOrPause(done, true, 0);
    Pause(round == 0 ? 60 : 20);
    CopyInts<<<1, 1, 0, other>>>(pinned + round, buffer[0] + round);
  }
  Expect(pinned + 3, 3);
}

TEST_P(LuckMultiDevice, PageableUploadStillInFlight) {
  constexpr size_t kLarge = 1 << 18;
  const std::vector<int> values(kLarge, 7);
  int* large = nullptr;
  cudaMalloc(&large, kLarge * sizeof(int));
  cudaMemcpy(large, values.data(), kLarge * sizeof(int), cudaMemcpyHostToDevice);
  if (fixed()) cudaStreamSynchronize(cudaStreamLegacy);
  CopyInts<<<1, 1, 0, other>>>(pinned, large + kLarge - 1);
  Expect(pinned, 7);
  cudaFree(large);
}

TEST_P(LuckMultiDevice, PauseInPlaceOfAWait) {
  std::atomic<bool> done{false};
  Fill<<<1, 1, 0, stream[0]>>>(buffer[0], 7);
  SetWhenReached(stream[0], done);
  WaitOrPause(done, fixed(), 200);
  CopyInts<<<1, 1, 0, other>>>(pinned, buffer[0]);
  Expect(pinned, 7);
}

TEST_P(LuckMultiDevice, PauseInTheLastOfManyRounds) {
  std::vector<std::atomic<bool>> done(20);
  for (int round = 0; round < 20; ++round) {
    Fill<<<1, 1, 0, stream[0]>>>(buffer[0] + round, round);
    SetWhenReached(stream[0], done[round]);
    WaitOrPause(done[round], fixed() || round < 19, 150);
    CopyInts<<<1, 1, 0, other>>>(pinned + round, buffer[0] + round);
  }
  Expect(pinned + 19, 19);
}

TEST_P(LuckMultiDevice, TwoHostThreads) {
  std::atomic<bool> done{false};
  std::thread producer([&] {
    Fill<<<1, 1, 0, stream[0]>>>(buffer[0], 7);
    cudaStreamSynchronize(stream[0]);
    done = true;
  });
  std::thread consumer([&] {
    WaitOrPause(done, fixed(), 30);
    CopyInts<<<1, 1, 0, other>>>(pinned, buffer[0]);
  });
  producer.join();
  consumer.join();
  Expect(pinned, 7);
}

TEST_P(LuckMultiDevice, HostDoesNotLookAtACopiedFlag) {
  volatile int* flag = pinned + 1;
  *flag = 0;
  Fill<<<1, 1, 0, stream[0]>>>(buffer[0], 7);
  cudaMemcpyAsync(pinned + 1, buffer[0], sizeof(int), cudaMemcpyDefault, stream[0]);
  if (!fixed()) Pause(20);
  while (fixed() && *flag != 7) std::this_thread::yield();
  CopyInts<<<1, 1, 0, other>>>(pinned, buffer[0]);
  Expect(pinned, 7);
}

TEST_P(LuckMultiDevice, HostReleasesAKernelWithoutWaiting) {
  volatile int* flag = pinned + 1;
  *flag = 0;
  std::atomic<bool> done{false};
  Poll<<<1, 1, 0, other>>>(flag);
  CopyInts<<<1, 1, 0, other>>>(pinned, buffer[0]);
  Fill<<<1, 1, 0, stream[0]>>>(buffer[0], 7);
  SetWhenReached(stream[0], done);
  WaitOrPause(done, fixed(), 20);
  *flag = 1;
  Expect(pinned, 7);
}

// --- With nothing to suspect, these run once. ---

using OnceMultiDevice = TwoDevices;

TEST_F(OnceMultiDevice, ThreadsAreStartedAndJoined) {
  for (int round = 0; round < 10; ++round) {
    Fill<<<1, 1, 0, other>>>(buffer[0], round);
    OK(cudaStreamSynchronize(other));
    std::thread([&] {
      Count<<<1, 1, 0, stream[0]>>>(buffer[0]);
      cudaStreamSynchronize(stream[0]);
    }).join();
    EXPECT_EQ(Read(buffer[0]), round + 1);
  }
}

TEST_F(OnceMultiDevice, HostFunctionAndAWait) {
  Fill<<<1, 1, 0, other>>>(buffer[0], 7);
  OK(cudaLaunchHostFunc(
      other, [](void* /*data*/) {}, nullptr));
  OK(cudaStreamSynchronize(other));
  EXPECT_EQ(Read(buffer[0]), 7);
}

}  // namespace
}  // namespace subject
