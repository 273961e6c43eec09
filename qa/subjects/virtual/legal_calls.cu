// What the runtime calls answer. All must pass with no finding, errors provoked on purpose too.
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <thread>
#include <vector>

#include "two_devices.cuh"

namespace subject {
namespace {

using CallsMultiDevice = TwoDevices;

__device__ int counter = 5;
__managed__ int shared_counter = 40;

__global__ void Increment() {
  ++counter;
  ++shared_counter;
}

__global__ void __launch_bounds__(128) Staged(int* out) {
  extern __shared__ int staged[];
  staged[0] = 7;
  *out = staged[0];
}

TEST_F(CallsMultiDevice, ProvokedErrorsAreNoFindings) {
  float time = 0;
  OK(cudaEventRecord(event[0], stream[0]));
  OK(cudaEventRecord(event[1], stream[1]));
  EXPECT_EQ(cudaEventElapsedTime(&time, event[0], event[1]), cudaErrorInvalidResourceHandle);
  EXPECT_EQ(cudaDeviceDisablePeerAccess(1), cudaErrorPeerAccessNotEnabled);
  OK(cudaDeviceEnablePeerAccess(1, 0));
  EXPECT_EQ(cudaDeviceEnablePeerAccess(1, 0), cudaErrorPeerAccessAlreadyEnabled);
  EXPECT_EQ(cudaGetLastError(), cudaErrorPeerAccessAlreadyEnabled);
  EXPECT_EQ(cudaMemcpy(buffer[0] + kCount, pinned, 4, cudaMemcpyDefault), cudaErrorInvalidValue);
  Staged<<<1, 1, 200 << 10>>>(buffer[0]);
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidValue);
  Staged<<<1, 129, 4>>>(buffer[0]);
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidValue);
  OK(cudaStreamDestroy(other));
  EXPECT_EQ(cudaStreamQuery(other), cudaErrorInvalidResourceHandle);
  void* huge = nullptr;
  EXPECT_EQ(cudaMallocHost(&huge, size_t{1} << 46), cudaErrorMemoryAllocation);
  EXPECT_STREQ(cudaGetErrorString(cudaErrorMemoryAllocation), "out of memory");
}

TEST_F(CallsMultiDevice, ObjectsKnowTheirDevice) {
  cudaPointerAttributes attributes{};
  OK(cudaPointerGetAttributes(&attributes, buffer[1] + 3));
  EXPECT_EQ(attributes.device, 1);
  EXPECT_EQ(attributes.type, cudaMemoryTypeDevice);
  int* block = nullptr;
  OK(cudaMallocAsync(&block, 4, stream[1]));
  OK(cudaPointerGetAttributes(&attributes, block));
  EXPECT_EQ(attributes.device, 1);
  OK(cudaFreeAsync(block, stream[1]));
}

TEST_F(CallsMultiDevice, VariablesArePerDeviceUnlessManaged) {
  EXPECT_EQ(shared_counter, 40);
  for (const int device : {0, 0, 1}) {
    OK(cudaSetDevice(device));
    Increment<<<1, 1>>>();
    OK(cudaDeviceSynchronize());
  }
  OK(cudaMemcpyFromSymbol(pinned, counter, sizeof(int)));
  EXPECT_EQ(*pinned, 6);
  EXPECT_EQ(shared_counter, 43);
}

TEST_F(CallsMultiDevice, HostAndManagedMemoryReachEveryDevice) {
  int* managed = nullptr;
  std::vector<int> registered(32);
  OK(cudaMallocManaged(&managed, kBytes));
  OK(cudaHostRegister(registered.data(), 32 * sizeof(int), cudaHostRegisterMapped));
  *pinned = 7;
  OK(cudaSetDevice(1));
  CopyInts<<<1, 1>>>(managed, pinned);
  CopyInts<<<1, 1>>>(registered.data(), managed);
  OK(cudaHostUnregister(registered.data()));
  EXPECT_EQ(registered[0], 7);
  OK(cudaFree(managed));
}

TEST_F(CallsMultiDevice, FreshMemoryIsPoisonedAndRunsOut) {
  size_t before = 0;
  size_t now = 0;
  size_t total = 0;
  OK(cudaMemGetInfo(&before, &total));
  for (const size_t size : {kBytes, before}) {
    char* block = nullptr;
    double last = 0;
    OK(cudaMalloc(&block, size));
    OK(cudaMemcpy(&last, block + size - 8, 8, cudaMemcpyDefault));
    EXPECT_TRUE(std::isnan(last));
    OK(cudaMemGetInfo(&now, &total));
    EXPECT_EQ(now, before - size);
    void* more = nullptr;
    EXPECT_EQ(cudaMalloc(&more, now + 1), cudaErrorMemoryAllocation);
    EXPECT_EQ(cudaMallocAsync(&more, now + 1, other), cudaErrorMemoryAllocation);
    OK(cudaMallocAsync(&more, kBytes, stream[1]));
    OK(cudaFreeAsync(more, stream[1]));
    OK(cudaFree(block));
  }
}

TEST_F(CallsMultiDevice, PoolsCountAndOpenToPeers) {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, 1};
  cudaMemPool_t pool = nullptr;
  OK(cudaMemPoolCreate(&pool, &properties));
  const cudaMemAccessDesc access{{cudaMemLocationTypeDevice, 0}, cudaMemAccessFlagsProtReadWrite};
  OK(cudaMemPoolSetAccess(pool, &access, 1));
  int* block = nullptr;
  OK(cudaMallocFromPoolAsync(&block, kBytes, pool, other));
  std::uint64_t used = 0;
  OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &used));
  EXPECT_EQ(used, kBytes);
  OK(cudaMemPoolDestroy(pool));
  Fill<<<1, 32, 0, other>>>(block, 7);
  OK(cudaStreamSynchronize(other));
  EXPECT_EQ(Read(block), 7);
  OK(cudaFree(block));
}

TEST_F(CallsMultiDevice, APoolOpensForReadingOnly) {
  cudaMemPool_t pool = nullptr;
  int* block = ReadOnlyBlock(pool);
  CopyInts<<<1, 1>>>(buffer[0], block);
  EXPECT_EQ(Read(buffer[0]), 0x01010101);
  cudaMemAccessFlags flags{};
  cudaMemLocation device{cudaMemLocationTypeDevice, 0};
  OK(cudaMemPoolGetAccess(&flags, pool, &device));
  EXPECT_EQ(flags, cudaMemAccessFlagsProtRead);
  const cudaMemAccessDesc access{device, cudaMemAccessFlagsProtReadWrite};
  OK(cudaMemPoolSetAccess(pool, &access, 1));
  Fill<<<1, 1>>>(block, 7);
  EXPECT_EQ(Read(block), 7);
  OK(cudaFree(block));
  OK(cudaMemPoolDestroy(pool));
}

TEST_F(CallsMultiDevice, FreedMemoryIsRefusedWhereItMustBeADevices) {
  OK(cudaFree(buffer[0]));
  EXPECT_EQ(cudaMemcpy(pinned, buffer[0], 4, cudaMemcpyDeviceToHost), cudaErrorInvalidValue);
  EXPECT_EQ(cudaMemcpyPeer(buffer[0], 0, buffer[1], 1, 4), cudaErrorInvalidValue);
  EXPECT_EQ(cudaMemset(buffer[0], 0, 4), cudaErrorInvalidValue);
}

TEST_F(CallsMultiDevice, PitchedCopies) {
  std::vector<int> in(2 * 3 * 5);
  std::iota(in.begin(), in.end(), 0);
  cudaMemcpy3DParms box{};
  box.extent = make_cudaExtent(5 * sizeof(int), 3, 2);
  box.srcPtr = make_cudaPitchedPtr(in.data(), 5 * sizeof(int), 5, 3);
  box.kind = cudaMemcpyHostToDevice;
  OK(cudaMalloc3D(&box.dstPtr, box.extent));
  OK(cudaMemcpy3D(&box));
  std::vector<int> column(6);
  OK(cudaMemcpy2D(column.data(), sizeof(int), static_cast<int*>(box.dstPtr.ptr) + 4,
                  box.dstPtr.pitch, sizeof(int), 6, cudaMemcpyDeviceToHost));
  EXPECT_EQ(column, (std::vector<int>{4, 9, 14, 19, 24, 29}));
  EXPECT_EQ(cudaMemcpy2D(pinned, 4, buffer[0], 8, 8, 2, cudaMemcpyDefault),
            cudaErrorInvalidPitchValue);
  OK(cudaFree(box.dstPtr.ptr));
}

#if CUDART_VERSION >= 13000
TEST_F(CallsMultiDevice, PoolsByLocationAndBatchesOfCopies) {
  cudaMemLocation location{cudaMemLocationTypeDevice, 1};
  cudaMemPool_t located = nullptr;
  cudaMemPool_t numbered = nullptr;
  OK(cudaMemGetDefaultMemPool(&located, &location, cudaMemAllocationTypePinned));
  OK(cudaDeviceGetDefaultMemPool(&numbered, 1));
  EXPECT_EQ(located, numbered);

  const int values[] = {7, 8};
  void* const to[] = {buffer[0], buffer[1]};
  const void* const from[] = {&values[0], &values[1]};
  const size_t sizes[] = {sizeof(int), sizeof(int)};
  cudaMemcpyAttributes attributes{cudaMemcpySrcAccessOrderStream};
  size_t first = 0;
  OK(cudaMemcpyBatchAsync(to, from, sizes, 2, &attributes, &first, 1, other));
  OK(cudaStreamSynchronize(other));
  EXPECT_EQ(Read(buffer[0]) * 10 + Read(buffer[1]), 78);
}
#endif

#if CUDART_VERSION >= 13020
TEST_F(CallsMultiDevice, ACopyWithAttributesAndASpinningHostFunction) {
  cudaMemcpyAttributes attributes{cudaMemcpySrcAccessOrderStream};
  Fill<<<1, 32, 0, other>>>(buffer[0], 7);
  OK(cudaMemcpyWithAttributesAsync(pinned, buffer[0], sizeof(int), &attributes, other));
  OK(cudaLaunchHostFunc_v2(
      other, [](void* value) { ++*static_cast<int*>(value); }, pinned, cudaHostTaskSpinWait));
  OK(cudaStreamSynchronize(other));
  EXPECT_EQ(*pinned, 8);
}
#endif

TEST_F(CallsMultiDevice, AttributesAndOccupancy) {
  int blocks = -1;
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, Staged, 128, 0));
  EXPECT_EQ(blocks, 16);
  OK(cudaFuncSetAttribute(Staged, cudaFuncAttributeMaxDynamicSharedMemorySize, 100 << 10));
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, Staged, 128, 100 << 10));
  EXPECT_EQ(blocks, 2);
  Staged<<<1, 128, 100 << 10>>>(buffer[0]);
  EXPECT_EQ(Read(buffer[0]), 7);
  OK(cudaSetDevice(1));
  cudaFuncAttributes attributes{};
  OK(cudaFuncGetAttributes(&attributes, Staged));
  EXPECT_EQ(attributes.maxDynamicSharedSizeBytes, 48 << 10);
  EXPECT_EQ(attributes.maxThreadsPerBlock, 128);
}

TEST_F(CallsMultiDevice, HostFunctionsMayNotCallCuda) {
  cudaError_t inside = cudaSuccess;
  OK(cudaStreamAddCallback(
      stream[1],
      [](cudaStream_t self, cudaError_t, void* out) {
        *static_cast<cudaError_t*>(out) = cudaStreamSynchronize(self);
      },
      &inside, 0));
  OK(cudaStreamSynchronize(stream[1]));
  EXPECT_EQ(inside, cudaErrorNotPermitted);
}

TEST_F(CallsMultiDevice, ResetDestroysOneDevicesObjects) {
  OK(cudaDeviceEnablePeerAccess(1, 0));
  OK(cudaSetDevice(1));
  OK(cudaDeviceReset());
  EXPECT_EQ(cudaFree(buffer[1]), cudaErrorInvalidValue);
  EXPECT_EQ(cudaStreamQuery(stream[1]), cudaErrorInvalidResourceHandle);
  OK(cudaSetDevice(0));
  OK(cudaDeviceEnablePeerAccess(1, 0));
  EXPECT_EQ(Read(buffer[0]), 0);
}

__global__ void TakeMostOfTheHeap(int* got) { *got = malloc(5 << 20) != nullptr; }

TEST_F(CallsMultiDevice, ResetEmptiesTheKernelsHeap) {
  OK(cudaSetDevice(1));
  for (int round = 0; round < 2; ++round) {
    *pinned = 0;
    TakeMostOfTheHeap<<<1, 1>>>(pinned);
    OK(cudaDeviceSynchronize());
    EXPECT_EQ(*pinned, 1);
    OK(cudaDeviceReset());
  }
}

TEST_F(CallsMultiDevice, EachDeviceKeepsItsOwnCarveout) {
  OK(cudaFuncSetAttribute(Staged, cudaFuncAttributePreferredSharedMemoryCarveout, 50));
  cudaFuncAttributes attributes{};
  OK(cudaFuncGetAttributes(&attributes, Staged));
  EXPECT_EQ(attributes.preferredShmemCarveout, 50);
  OK(cudaSetDevice(1));
  OK(cudaFuncGetAttributes(&attributes, Staged));
  EXPECT_EQ(attributes.preferredShmemCarveout, cudaSharedmemCarveoutDefault);
}

TEST_F(CallsMultiDevice, AForkedChildExitsWhileWorkIsHeld) {
  const Gate gate(other);
  std::fflush(nullptr);
  if (fork() == 0) std::exit(cudaFree(nullptr));
  int status = 0;
  wait(&status);
  EXPECT_EQ(WEXITSTATUS(status), cudaErrorInitializationError);
}

TEST_F(CallsMultiDevice, ADeathTestUsesItsOwnDevices) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  Fill<<<1, 1>>>(buffer[0], 7);
  EXPECT_EXIT(std::exit(Read(buffer[0])), testing::ExitedWithCode(7), "");
}

TEST_F(CallsMultiDevice, AStreamKeepsItsAttributes) {
  cudaStreamAttrValue value{};
  value.syncPolicy = cudaSyncPolicyYield;
  OK(cudaStreamSetAttribute(other, cudaStreamAttributeSynchronizationPolicy, &value));
  OK(cudaStreamCopyAttributes(stream[0], other));
  value = {};
  OK(cudaStreamGetAttribute(stream[0], cudaStreamAttributeSynchronizationPolicy, &value));
  EXPECT_EQ(value.syncPolicy, cudaSyncPolicyYield);
}

TEST_F(CallsMultiDevice, AnUploadThatHasEndedCannotHaveOvertakenAnEarlierOne) {
  const std::vector<int> values(1 << 20, 3);
  const size_t size = values.size() * sizeof(int);
  int* blocks[2] = {};
  for (int*& block : blocks) OK(cudaMalloc(&block, size));
  OK(cudaMemcpy(blocks[0], values.data(), size, cudaMemcpyHostToDevice));
  OK(cudaMemcpyAsync(blocks[1], values.data(), size, cudaMemcpyHostToDevice, other));
  CopyInts<<<1, 32, 0, other>>>(pinned, blocks[0]);
  OK(cudaStreamSynchronize(other));
  EXPECT_EQ(pinned[0], 3);
  for (int* block : blocks) OK(cudaFree(block));
}

#if CUDART_VERSION >= 13000
TEST_F(CallsMultiDevice, BatchesReadInStreamOrderAndPrefetchesAreRemembered) {
  int source = 1;
  void* to = buffer[0];
  const void* from = &source;
  size_t size = sizeof source;
  size_t first = 0;
  cudaMemcpyAttributes in_order{cudaMemcpySrcAccessOrderStream};
  const auto change_late = [](void* value) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    *static_cast<int*>(value) = 7;
  };
  OK(cudaLaunchHostFunc(other, change_late, &source));
  OK(cudaMemcpyBatchAsync(&to, &from, &size, 1, &in_order, &first, 1, other));
  OK(cudaStreamSynchronize(other));
  EXPECT_EQ(Read(buffer[0]), 7);

  void* managed = nullptr;
  size = 1 << 16;
  OK(cudaMallocManaged(&managed, 2 * size));
  cudaMemLocation second{cudaMemLocationTypeDevice, 1};
  OK(cudaMemPrefetchBatchAsync(&managed, &size, 1, &second, &first, 1, 0, other));
  for (const size_t halves : {1, 2}) {
    int device = -9;
    OK(cudaMemRangeGetAttribute(&device, 4, cudaMemRangeAttributeLastPrefetchLocation, managed,
                                halves * size));
    EXPECT_EQ(device, halves == 1 ? 1 : cudaInvalidDeviceId);
  }
  OK(cudaFree(managed));
}

TEST_F(CallsMultiDevice, ADevicesDefaultPoolOfManagedMemory) {
  cudaMemLocation location{cudaMemLocationTypeDevice, 1};
  cudaMemPool_t pool = nullptr;
  int* data = nullptr;
  OK(cudaMemGetDefaultMemPool(&pool, &location, cudaMemAllocationTypeManaged));
  OK(cudaMallocFromPoolAsync(&data, kBytes, pool, other));
  Fill<<<1, 32, 0, other>>>(data, 4);
  OK(cudaStreamSynchronize(other));
  EXPECT_EQ(data[31], 4);
  OK(cudaFreeAsync(data, other));
}
#endif

}  // namespace
}  // namespace subject
