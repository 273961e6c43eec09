// Each test makes one mistake and asserts nothing, so only a finding can fail it. Its name starts
// with the kind of that finding.
#include <chrono>

#include "two_devices.cuh"

namespace subject {
namespace {

using MistakeMultiDevice = TwoDevices;

__device__ int per_device;

__global__ void WriteThrough(int* const* table) { **table = 1; }
__global__ void WriteVariable() { per_device = 1; }
__global__ void UseShared() {
  extern __shared__ int shared[];
  shared[0] = 1;
}

TEST_F(MistakeMultiDevice, ForeignStream_Launch) { Fill<<<1, 32, 0, stream[1]>>>(buffer[1], 1); }

TEST_F(MistakeMultiDevice, ForeignStream_LaunchWithAttributes) {
  cudaLaunchConfig_t config{};
  config.stream = stream[1];
  cudaLaunchKernelEx(&config, Count, buffer[1]);
}

TEST_F(MistakeMultiDevice, ForeignEvent_InTheDefaultStream) { cudaEventRecord(event[1]); }

TEST_F(MistakeMultiDevice, ForeignEvent_InThePerThreadStream) {
  cudaEventRecordWithFlags(event[1], cudaStreamPerThread, 0);
}

TEST_F(MistakeMultiDevice, ForeignMemory_Direct) { Fill<<<1, 32>>>(buffer[1], 1); }

TEST_F(MistakeMultiDevice, ForeignMemory_BehindAPointer) {
  cudaMemcpy(buffer[0], static_cast<void*>(&buffer[1]), sizeof(int*), cudaMemcpyDefault);
  WriteThrough<<<1, 1>>>(reinterpret_cast<int**>(buffer[0]));
}

TEST_F(MistakeMultiDevice, ForeignMemory_PeerAccessIsOneWay) {
  cudaDeviceEnablePeerAccess(1, 0);
  cudaSetDevice(1);
  Fill<<<1, 32>>>(buffer[0], 1);
}

TEST_F(MistakeMultiDevice, ForeignMemory_PeerAccessComesTooLate) {
  const Gate gate(stream[0]);
  Fill<<<1, 32, 0, stream[0]>>>(buffer[1], 1);
  cudaDeviceEnablePeerAccess(1, 0);
}

TEST_F(MistakeMultiDevice, ForeignMemory_PoolIgnoresPeerAccess) {
  int* block = nullptr;
  cudaDeviceEnablePeerAccess(1, 0);
  cudaMallocAsync(&block, kBytes, stream[1]);
  cudaStreamSynchronize(stream[1]);
  Fill<<<1, 32>>>(block, 1);
}

TEST_F(MistakeMultiDevice, ForeignMemory_AddressOfAVariable) {
  void* address = nullptr;
  cudaGetSymbolAddress(&address, per_device);
  cudaSetDevice(1);
  Count<<<1, 1>>>(static_cast<int*>(address));
}

TEST_F(MistakeMultiDevice, Attribute_SetOnAnotherDevice) {
  cudaFuncSetAttribute(UseShared, cudaFuncAttributeMaxDynamicSharedMemorySize, 64 << 10);
  cudaSetDevice(1);
  UseShared<<<1, 1, 64 << 10>>>();
}

TEST_F(MistakeMultiDevice, BadAccess_PastTheEnd) { Fill<<<1, 32>>>(buffer[0] + kCount - 31, 1); }

TEST_F(MistakeMultiDevice, BadAccess_BeforeTheStart) { Count<<<1, 1>>>(buffer[0] - 1); }

TEST_F(MistakeMultiDevice, BadAccess_Misaligned) {
  Count<<<1, 1>>>(reinterpret_cast<int*>(reinterpret_cast<char*>(buffer[0]) + 2));
}

TEST_F(MistakeMultiDevice, BadAccess_AfterFree) {
  int* block = nullptr;
  cudaMalloc(&block, kBytes);
  cudaFree(block);
  int* next = nullptr;
  cudaMalloc(&next, kBytes);
  Count<<<1, 1>>>(block);
}

TEST_F(MistakeMultiDevice, BadAccess_CopyAfterFreeInStream) {
  int* block = nullptr;
  cudaMallocAsync(&block, kBytes, other);
  cudaFreeAsync(block, other);
  cudaMemcpyAsync(buffer[0], block, kBytes, cudaMemcpyDefault, other);
}

TEST_F(MistakeMultiDevice, BadAccess_CopyTakesFreedMemoryForPageable) {
  cudaFree(buffer[0]);
  cudaMemcpy(pinned, buffer[0], kBytes, cudaMemcpyDefault);
}

TEST_F(MistakeMultiDevice, BadAccess_CopyAfterFreeOfPinnedMemory) {
  cudaFreeHost(pinned);
  cudaMemcpyAsync(buffer[0], pinned, kBytes, cudaMemcpyHostToDevice, other);
}

TEST_F(MistakeMultiDevice, BadAccess_DestroyedStream) {
  cudaStreamDestroy(other);
  Count<<<1, 1, 0, other>>>(buffer[0]);
}

TEST_F(MistakeMultiDevice, BadAccess_StreamFromBeforeAReset) {
  cudaSetDevice(1);
  cudaDeviceReset();
  Count<<<1, 1, 0, stream[1]>>>(pinned);
}

TEST_F(MistakeMultiDevice, BadAccess_ReadOnlyPool) {
  cudaMemPool_t pool = nullptr;
  Count<<<1, 1>>>(ReadOnlyBlock(pool));
}

TEST_F(MistakeMultiDevice, BadAccess_RegisteredReadOnly) {
  int value = 0;
  cudaHostRegister(&value, sizeof value, cudaHostRegisterReadOnly);
  Count<<<1, 1>>>(&value);
  cudaDeviceSynchronize();
}

TEST_F(MistakeMultiDevice, Race_ProducerIsHeldByAPollingKernel) {
  Poll<<<1, 1, 0, stream[0]>>>(buffer[0] + 32);
  Fill<<<1, 32, 0, stream[0]>>>(buffer[0], 1);
  cudaMemcpyAsync(pinned, buffer[0], sizeof(int), cudaMemcpyDefault);
  Signal<<<1, 1, 0, other>>>(buffer[0] + 32);
}

__global__ void WriteOnceReleased(int* out, volatile int* flags) {
  flags[0] = 1;
  while (flags[1] == 0) {
  }
  *out = 1;
}

TEST_F(MistakeMultiDevice, Race_AFlagPublishesOnlyWhatPrecedesIt) {
  volatile int* flags = pinned;
  flags[0] = flags[1] = 0;
  WriteOnceReleased<<<1, 1, 0, other>>>(buffer[0], flags);
  while (flags[0] == 0) std::this_thread::yield();
  cudaMemcpyAsync(pinned + 2, buffer[0], sizeof(int), cudaMemcpyDefault);
  flags[1] = 1;
}

TEST_F(MistakeMultiDevice, Race_SignalledBeforeTheWork) {
  Signal<<<1, 1, 0, stream[0]>>>(buffer[0] + 32);
  Fill<<<1, 32, 0, stream[0]>>>(buffer[0], 1);
  Poll<<<1, 1>>>(buffer[0] + 32);
  Read(buffer[0]);
}

TEST_F(MistakeMultiDevice, Race_ACounterInHostMemoryIsNoFlag) {
  volatile int* counter = pinned;
  *counter = 0;
  Fill<<<1, 32, 0, other>>>(buffer[0], 1);
  Count<<<1, 1, 0, other>>>(pinned);
  while (*counter == 0) std::this_thread::yield();
  Read(buffer[0]);
}

__global__ void CountAndMark(int* counter, int* mark) {
  ++*counter;
  __threadfence();
  atomicExch(mark, 1);
}

TEST_F(MistakeMultiDevice, Race_AnIgnoredExchangeIsNoLock) {
  for (cudaStream_t in : {stream[0], other})
    CountAndMark<<<1, 1, 0, in>>>(buffer[0], buffer[0] + 1);
}

__global__ void Claim(int* owner) { atomicCAS(owner, 0, 1); }

TEST_F(MistakeMultiDevice, Race_LosingASwapIsNoWait) {
  Claim<<<1, 1, 0, other>>>(buffer[0]);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  Claim<<<1, 1>>>(buffer[0]);
  Read(buffer[0]);
}

TEST_F(MistakeMultiDevice, Race_ProducerEndedLongAgo) {
  Fill<<<4, 256, 0, stream[0]>>>(buffer[0], 1);
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  cudaMemcpyPeerAsync(buffer[1], 1, buffer[0], 0, kBytes, stream[1]);
}

TEST_F(MistakeMultiDevice, Race_ProducerRunsLast) {
  const Gate gate(stream[0]);
  Fill<<<4, 256, 0, stream[0]>>>(buffer[0], 1);
  cudaMemcpyPeerAsync(buffer[1], 1, buffer[0], 0, kBytes, stream[1]);
  cudaStreamSynchronize(stream[1]);
}

TEST_F(MistakeMultiDevice, Race_AHostFunctionDoesNotMendAWaitForTheWrongStream) {
  for (int round = 0; round < 8; ++round) {
    Fill<<<1, 32, 0, stream[0]>>>(buffer[0], 1);
    cudaLaunchHostFunc(
        stream[0], [](void* /*data*/) {}, nullptr);
    Count<<<1, 1, 0, other>>>(buffer[0] + 32);
    cudaStreamSynchronize(other);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    cudaMemcpyPeerAsync(buffer[1], 1, buffer[0], 0, 32 * sizeof(int), stream[1]);
    cudaStreamSynchronize(stream[1]);
    cudaStreamSynchronize(stream[0]);
  }
}

TEST_F(MistakeMultiDevice, Race_WaitBeforeRecord) {
  Fill<<<1, 32, 0, stream[0]>>>(buffer[0], 1);
  cudaStreamWaitEvent(other, event[0]);
  cudaEventRecord(event[0], stream[0]);
  Fill<<<1, 32, 0, other>>>(buffer[0], 2);
}

TEST_F(MistakeMultiDevice, Race_RecordBeforeTheWork) {
  cudaEventRecord(event[0], stream[0]);
  Fill<<<1, 32, 0, stream[0]>>>(buffer[0], 1);
  cudaEventSynchronize(event[0]);
  Read(buffer[0]);
}

TEST_F(MistakeMultiDevice, Race_WaitsForTheWrongDevice) {
  Fill<<<1, 32>>>(buffer[0], 1);
  cudaSetDevice(1);
  cudaDeviceSynchronize();
  cudaMemcpyAsync(buffer[1], buffer[0], kBytes, cudaMemcpyDefault);
}

TEST_F(MistakeMultiDevice, Race_OverwrittenWhileRead) {
  cudaMemcpyPeerAsync(buffer[1], 1, buffer[0], 0, kBytes, stream[1]);
  cudaMemsetAsync(buffer[0] + 100, 0, 1, stream[0]);
}

TEST_F(MistakeMultiDevice, Race_SharedStagingBuffer) {
  cudaMemcpyAsync(pinned, buffer[0], kBytes, cudaMemcpyDefault, stream[0]);
  cudaMemcpyAsync(buffer[1], pinned, kBytes, cudaMemcpyDefault, stream[1]);
}

TEST_F(MistakeMultiDevice, Race_SetInTheDefaultStream) {
  cudaMemset(buffer[0], 0, sizeof(int));
  Count<<<1, 32, 0, other>>>(buffer[0]);
}

TEST_F(MistakeMultiDevice, Race_FailedQuery) {
  const Gate gate(stream[0]);
  Fill<<<1, 32, 0, stream[0]>>>(buffer[0], 1);
  cudaStreamQuery(stream[0]);
  Fill<<<1, 32, 0, other>>>(buffer[0], 2);
}

TEST_F(MistakeMultiDevice, Race_PerThreadStreams) {
  for (int value : {1, 2}) {
    std::thread([&] { Fill<<<1, 32, 0, cudaStreamPerThread>>>(buffer[0], value); }).join();
  }
}

TEST_F(MistakeMultiDevice, Race_DestroyingAStreamDoesNotWait) {
  Fill<<<1, 32, 0, other>>>(buffer[0], 1);
  cudaStreamDestroy(other);
  Read(buffer[0]);
}

TEST_F(MistakeMultiDevice, Race_StridesShareOneElement) {
  Fill<<<2, 256, 0, stream[0]>>>(buffer[0], 1, 2);
  Fill<<<1, 1, 0, other>>>(buffer[0] + 600, 2);
}

TEST_F(MistakeMultiDevice, Race_ColumnsOverlap) {
  cudaMemset2DAsync(buffer[0], 64, 1, 33, 64, stream[0]);
  cudaMemset2DAsync(buffer[0] + 8, 64, 2, 32, 64, other);
}

TEST_F(MistakeMultiDevice, Race_OnAVariable) {
  WriteVariable<<<1, 1, 0, other>>>();
  cudaMemcpyFromSymbol(pinned, per_device, sizeof(int));
}

TEST_F(MistakeMultiDevice, Race_FreeWhileAnotherDeviceReads) {
  const Gate gate(stream[1]);
  cudaMemcpyPeerAsync(buffer[1], 1, buffer[0], 0, kBytes, stream[1]);
  cudaFree(buffer[0]);
}

TEST_F(MistakeMultiDevice, Race_KernelRunsAfterAnUnorderedFree) {
  int* block = nullptr;
  cudaMallocAsync(&block, kBytes, stream[0]);
  cudaStreamSynchronize(stream[0]);
  const Gate gate(other);
  Fill<<<1, 32, 0, other>>>(block, 1);
  cudaFreeAsync(block, stream[0]);
  cudaStreamSynchronize(stream[0]);
}

TEST_F(MistakeMultiDevice, Race_FreeOfPoolMemoryDoesNotWait) {
  int* block = nullptr;
  cudaMallocAsync(&block, kBytes, other);
  Fill<<<1, 32, 0, other>>>(block, 1);
  cudaFree(block);
}

TEST_F(MistakeMultiDevice, Race_UsedBeforeItIsAllocated) {
  int* block = nullptr;
  cudaMallocAsync(&block, kBytes, stream[0]);
  CopyInts<<<1, 32, 0, other>>>(block, buffer[0]);
}

}  // namespace
}  // namespace subject
