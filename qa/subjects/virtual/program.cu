// A CUDA program without GoogleTest. Usage: program SCENARIO [COUNT]
#include <cuda_runtime.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

namespace {

__global__ void Add(int* out, int value) { *out += value; }

__global__ void Greet() { printf("device\n"); }

__global__ void Spin(const volatile int* flag) {
  while (*flag == 0) {
  }
}

int* Zeroed(size_t count = 1) {
  int* block = nullptr;
  cudaMalloc(&block, count * sizeof(int));
  cudaMemset(block, 0, count * sizeof(int));
  cudaDeviceSynchronize();
  return block;
}

int Read(const int* address) {
  int value = -1;
  cudaMemcpy(&value, address, sizeof value, cudaMemcpyDefault);
  return value;
}

cudaStream_t NewStream() {
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  return stream;
}

// Uses CUDA before main and after it.
struct Global {
  int* block = std::getenv("USE_GLOBAL") != nullptr ? Zeroed() : nullptr;

  ~Global() {
    if (block == nullptr) return;
    cudaMemsetAsync(block, 1, 1, cudaStreamPerThread);
    std::printf("at exit %d\n", Read(block));
    cudaFree(block);
  }
} global;

void Sum() {
  int count = 0;
  const cudaError_t error = cudaGetDeviceCount(&count);
  std::printf("%s:", cudaGetErrorName(error));
  for (int device = 0; device < count; ++device) {
    cudaSetDevice(device);
    int* block = Zeroed();
    Add<<<1, 1, 0, cudaStreamPerThread>>>(block, device + 40);
    std::printf(" %d", Read(block));
    cudaFree(block);
  }
  std::puts("");
}

void Describe() {
  int count = 0;
  cudaGetDeviceCount(&count);
  for (int device = 0; device < count; ++device) {
    cudaSetDevice(device);
    for (int peer = 0; peer < count; ++peer) {
      int can = 0;
      cudaDeviceCanAccessPeer(&can, device, peer);
      std::printf("%d:%d ", can, cudaDeviceEnablePeerAccess(peer, 0));
    }
    std::puts("");
  }
}

// A race only if the null stream is the per-thread one. Nothing waits for it.
void MixDefaultAndBlocking() {
  int* block = Zeroed();
  cudaStream_t blocking = nullptr;
  cudaStreamCreate(&blocking);
  Add<<<1, 1>>>(block, 1);
  cudaMemsetAsync(block, 0, sizeof(int), blocking);
}

void Race() {
  int* block = Zeroed();
  for (int i = 0; i < 2; ++i) Add<<<1, 1, 0, NewStream()>>>(block, 1);
}

// With `racy`, the threads also race on a variable of the program's own.
void Threads(bool racy) {
  static int rounds = 0;
  static std::atomic<int> ready{0};
  const auto work = [racy](int device) {
    // Before CUDA's locks have ordered the two, and not at the same instant.
    while (ready.load(std::memory_order_relaxed) != device) std::this_thread::yield();
    if (racy) ++rounds;
    ready.fetch_add(1, std::memory_order_relaxed);
    cudaSetDevice(device);
    for (int round = 0; round < 20; ++round) {
      int* block = Zeroed();
      int calls = 0;
      Add<<<1, 1>>>(block, 1);
      cudaLaunchHostFunc(
          nullptr, [](void* count) { ++*static_cast<int*>(count); }, &calls);
      if (Read(block) != calls) std::abort();
      cudaFree(block);
    }
  };
  std::thread first(work, 0);
  std::thread second(work, 1);
  first.join();
  second.join();
}

__global__ void EveryOtherByte(char* bytes) {
  bytes[2 * (blockIdx.x * blockDim.x + threadIdx.x)] = 1;
}

void Strided() {
  constexpr int kBytes = 32 << 20;
  char* bytes = nullptr;
  cudaMalloc(&bytes, kBytes);
  EveryOtherByte<<<kBytes / 2 / 256, 256>>>(bytes);
  std::printf("%d\n", Read(reinterpret_cast<int*>(bytes + kBytes) - 1) & 0xFF);
}

// The last is used, and overrun if `overrun` is set.
void ManyAllocations(int count, bool overrun) {
  std::vector<int*> blocks(count);
  for (int*& block : blocks) cudaMalloc(&block, 256);
  cudaMemset(blocks.back(), 0, 256);
  Add<<<1, 1>>>(blocks.back() + (overrun ? 64 : 63), count);
  std::printf("%d\n", Read(blocks.back() + 63));
}

// With `threaded`, another thread exists all the while, so no wait is certain to be known to all.
void Waits(int count, bool threaded) {
  if (threaded) std::thread([] {}).detach();
  int* block = Zeroed();
  for (int i = 0; i < count; ++i) {
    cudaStream_t stream = NewStream();
    Add<<<1, 1, 0, stream>>>(block, 1);
    cudaDeviceSynchronize();
    cudaStreamDestroy(stream);
  }
  std::printf("%d\n", Read(block));
}

// The rest are `count` legal operations with no wait by the host, for the benchmark.
void Disjoint(int count) {
  int* block = Zeroed(count);
  const cudaStream_t streams[] = {NewStream(), NewStream(), NewStream(), NewStream()};
  for (int i = 0; i < count; ++i) Add<<<1, 1, 0, streams[i % 4]>>>(block + i, 1);
  cudaDeviceSynchronize();
  std::printf("%d\n", Read(block + count - 1) * count);
}

void Chain(int count, bool fresh_streams) {
  int* block = Zeroed();
  const cudaStream_t streams[] = {NewStream(), NewStream()};
  cudaEvent_t event = nullptr;
  cudaEventCreate(&event);
  for (int i = 0; i < count; ++i) {
    cudaStream_t stream = fresh_streams ? NewStream() : streams[i % 2];
    cudaStreamWaitEvent(stream, event);
    Add<<<1, 1, 0, stream>>>(block, 1);
    cudaEventRecord(event, stream);
    if (fresh_streams) cudaStreamDestroy(stream);
  }
  cudaDeviceSynchronize();
  std::printf("%d\n", Read(block));
}

void Readers(int count) {
  const int one = 1;
  int* source = Zeroed();
  int* block = Zeroed(count);
  cudaMemcpy(source, &one, sizeof one, cudaMemcpyDefault);
  const cudaStream_t streams[] = {NewStream(), NewStream(), NewStream(), NewStream()};
  for (int i = 0; i < count; ++i) {
    cudaMemcpyAsync(block + i, source, sizeof(int), cudaMemcpyDefault, streams[i % 4]);
  }
  cudaDeviceSynchronize();
  std::printf("%d\n", Read(block + count - 1) * count);
}

// The buffer's size is fixed, so that the copies themselves cost the same at any count.
void Snapshots(int count) {
  constexpr size_t kBytes = 64 << 10;
  char* log = reinterpret_cast<char*>(Zeroed(kBytes / sizeof(int)));
  char* snapshot = reinterpret_cast<char*>(Zeroed(kBytes / sizeof(int)));
  cudaStream_t stream = NewStream();
  for (int i = 0; i < count / 2; ++i) {
    cudaMemsetAsync(log + i % kBytes, 1, 1, stream);
    cudaMemcpyAsync(snapshot, log, kBytes, cudaMemcpyDefault, stream);
  }
  cudaDeviceSynchronize();
  std::printf("%d\n", (Read(reinterpret_cast<int*>(snapshot)) & 1) * count);
}

}  // namespace

int main(int argc, char** argv) {
  const auto is = [&](const char* name) { return argc > 1 && std::strcmp(argv[1], name) == 0; };
  const int count = argc > 2 ? static_cast<int>(std::strtol(argv[2], nullptr, 10)) : 1;
  if (is("sum")) Sum();
  if (is("peers")) Describe();
  if (is("race")) Race();
  if (is("default-stream")) MixDefaultAndBlocking();
  if (is("endless")) Spin<<<1, 1>>>(Zeroed());
  if (is("threads") || is("racy-threads")) Threads(is("racy-threads"));
  if (is("strided")) Strided();
  if (is("allocations") || is("overrun")) ManyAllocations(count, is("overrun"));
  if (is("waits") || is("threaded-waits")) Waits(count, is("threaded-waits"));
  if (is("disjoint")) Disjoint(count);
  if (is("ping-pong")) Chain(count, false);
  if (is("new-streams")) Chain(count, true);
  if (is("readers")) Readers(count);
  if (is("snapshots")) Snapshots(count);
  if (is("print")) {
    Greet<<<1, 1>>>();
    std::puts("host");
    cudaDeviceSynchronize();
    std::puts("after");
  }
}
