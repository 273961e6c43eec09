// Prints what the CUDA runtime answers when two devices meet; see answers.cuh. These are the rules
// behind the findings, and the legal uses beside them. Device 0 is current unless a case says so.
#include "answers.cuh"

namespace {

__device__ int variable;

__global__ void Store(int* to, int value) { *to = value; }
__global__ void UseShared() {
  extern __shared__ int shared[];
  shared[0] = 1;
}

int* memory[2];
cudaStream_t stream[2];
cudaEvent_t event[2];

void SetUp() {
  for (const int device : {1, 0}) {
    cudaSetDevice(device);
    cudaMalloc(&memory[device], 4096);
    cudaMemset(memory[device], 0, 4096);
    cudaStreamCreateWithFlags(&stream[device], cudaStreamNonBlocking);
    cudaEventCreate(&event[device]);
    cudaDeviceSynchronize();
  }
}

int Read(const int* from) {
  int value = -1;
  cudaMemcpy(&value, from, sizeof value, cudaMemcpyDefault);
  return value;
}

cudaError_t Launch(int* to, cudaStream_t in = nullptr) {
  cudaGetLastError();
  Store<<<1, 1, 0, in>>>(to, 7);
  return cudaGetLastError();
}

void ForeignStream() {
  SHOW(Launch(memory[1], stream[1]));
  SHOW(cudaMemsetAsync(memory[1], 1, 4, stream[1]));
  SHOW(cudaMemcpyAsync(memory[0], memory[1], 4, cudaMemcpyDefault, stream[1]));
  SHOW(cudaStreamSynchronize(stream[1]));
  VALUE(Read(memory[0]));
  SHOW(cudaStreamDestroy(stream[1]));
}

void ForeignEvent() {
  SHOW(cudaEventRecord(event[1], stream[0]));
  SHOW(cudaEventRecord(event[1]));
  SHOW(cudaEventRecord(event[1], stream[1]));
  SHOW(cudaStreamWaitEvent(stream[0], event[1]));
  SHOW(cudaEventSynchronize(event[1]));
  cudaEventRecord(event[0], stream[0]);
  cudaEventSynchronize(event[0]);
  float milliseconds = 0;
  SHOW(cudaEventElapsedTime(&milliseconds, event[1], event[0]));
}

void ForeignMemory() {
  SHOW(Launch(memory[1]));
  SHOW(cudaDeviceSynchronize());
}

void PeerAccess() {
  SHOW(cudaDeviceDisablePeerAccess(1));
  SHOW(cudaDeviceEnablePeerAccess(0, 0));
  SHOW(cudaDeviceEnablePeerAccess(1, 0));
  SHOW(cudaDeviceEnablePeerAccess(1, 0));
  SHOW(Launch(memory[1]));
  SHOW(cudaDeviceSynchronize());
  VALUE(Read(memory[1]));
}

void PeerAccessIsOneWay() {
  cudaDeviceEnablePeerAccess(1, 0);
  cudaSetDevice(1);
  Launch(memory[0]);
  SHOW(cudaDeviceSynchronize());
}

void PoolIgnoresPeerAccess() {
  cudaDeviceEnablePeerAccess(1, 0);
  int* block = nullptr;
  SHOW(cudaMallocAsync(&block, 4096, stream[1]));
  cudaStreamSynchronize(stream[1]);
  cudaPointerAttributes attributes{};
  cudaPointerGetAttributes(&attributes, block);
  VALUE(attributes.device);
  Launch(block);
  SHOW(cudaDeviceSynchronize());
}

void AttributeIsPerDevice() {
  constexpr int kBytes = 56 << 10;
  cudaFuncSetAttribute(UseShared, cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes);
  for (const int device : {0, 1}) {
    cudaSetDevice(device);
    UseShared<<<1, 1, kBytes>>>();
    SHOW(cudaGetLastError());
  }
}

void VariableIsPerDevice() {
  int value = 5;
  cudaMemcpyToSymbol(variable, &value, sizeof value);
  cudaSetDevice(1);
  cudaMemcpyFromSymbol(&value, variable, sizeof value);
  VALUE(value);
}

void ForeignFree() {
  SHOW(cudaFree(memory[1]));
  int* block = nullptr;
  cudaMallocAsync(&block, 4096, stream[1]);
  cudaStreamSynchronize(stream[1]);
  SHOW(cudaFreeAsync(block, stream[0]));
  SHOW(cudaStreamSynchronize(stream[0]));
}

void ResetSparesTheOther() {
  Launch(memory[0]);
  cudaSetDevice(1);
  SHOW(cudaDeviceReset());
  cudaSetDevice(0);
  VALUE(Read(memory[0]));
}

void StickyErrorOnOneDevice() {
  Launch(nullptr);
  SHOW(cudaDeviceSynchronize());
  SHOW(cudaSetDevice(1));
  SHOW(cudaDeviceSynchronize());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 1) SetUp();
  return Answer({{"foreign_stream", ForeignStream},
                 {"foreign_event", ForeignEvent},
                 {"foreign_memory", ForeignMemory},
                 {"foreign_free", ForeignFree},
                 {"peer_access", PeerAccess},
                 {"peer_access_is_one_way", PeerAccessIsOneWay},
                 {"pool_ignores_peer_access", PoolIgnoresPeerAccess},
                 {"attribute_is_per_device", AttributeIsPerDevice},
                 {"variable_is_per_device", VariableIsPerDevice},
                 {"reset_spares_the_other", ResetSparesTheOther},
                 {"sticky_error_on_one_device", StickyErrorOnOneDevice}},
                argc, argv);
}
