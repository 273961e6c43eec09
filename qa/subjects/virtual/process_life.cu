// Tests whose verdicts depend on how their process, its children and its kernels end.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#undef NDEBUG
#include <cassert>
#include <cstdlib>
#include <functional>

namespace {

__global__ void Trap() { __trap(); }
__global__ void AssertZero(int value) { assert(value == 0); }
__global__ void Fill(int* data) { *data = 1; }
__global__ void Serve(const volatile int* stop) {
  while (*stop == 0) {
  }
}

void UseTexture() { cudaDestroyTextureObject(0); }

void Race() {
  int* data = nullptr;
  cudaMalloc(&data, sizeof(int));
  for (int i = 0; i < 2; ++i) {
    cudaStream_t stream = nullptr;
    cudaStreamCreate(&stream);
    Fill<<<1, 1, 0, stream>>>(data);
  }
  cudaDeviceSynchronize();
}

int InChild(const std::function<void()>& work) {
  if (fork() == 0) {
    work();
    _exit(0);
  }
  int status = 0;
  wait(&status);
  return status;
}

struct Pool : testing::Test {
  static void TearDownTestSuite() { EXPECT_EQ(live, 0) << "a handle was leaked"; }
  static inline int live = 0;
};

TEST_F(Pool, Leaks) { ++live; }
TEST_F(Pool, Clean) { EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess); }
TEST_F(Pool, Texture) { UseTexture(); }
TEST_F(Pool, ProvokesATrap) {
  Trap<<<1, 1>>>();
  EXPECT_NE(cudaDeviceSynchronize(), cudaSuccess);
}
TEST_F(Pool, Last) { EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess); }

TEST(Dropped, Assert) { AssertZero<<<1, 1>>>(1); }
TEST(Dropped, Trap) { Trap<<<1, 1>>>(); }
TEST(Dropped, Next) { EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess); }

TEST(Child, Races) { InChild(Race); }
TEST(Child, RacesAfterExec) {
  InChild([] { execl("/proc/self/exe", "child", "--gtest_filter=Inner.Races", nullptr); });
}
TEST(Child, Texture) { EXPECT_EQ(InChild(UseTexture), 0); }
TEST(Child, FailsBeforeATexture) {
  ADD_FAILURE() << "its own fault";
  InChild(UseTexture);
}
TEST(Child, Innocent) {
  EXPECT_EQ(InChild([] {}), 0);
}
TEST(Inner, Races) { Race(); }

struct Server {
  void Start() {
    cudaMallocHost(&stop, sizeof(int));
    *stop = 0;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    Serve<<<1, 1, 0, stream>>>(stop);
  }
  void Stop() const {
    *static_cast<volatile int*>(stop) = 1;
    cudaStreamSynchronize(stream);
  }
  int* stop = nullptr;
  cudaStream_t stream = nullptr;
} server;

struct Served : testing::Test {
  static void SetUpTestSuite() { server.Start(); }
  static void TearDownTestSuite() { server.Stop(); }
};

TEST_F(Served, First) { EXPECT_EQ(cudaStreamQuery(server.stream), cudaErrorNotReady); }
TEST_F(Served, Traps) { Trap<<<1, 1>>>(); }
TEST(HandOver, Starts) { server.Start(); }
TEST(HandOver, Stops) {
  server.Stop();
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
}

// Passes in silence where it sees no device.
TEST(Seen, FailsOnADevice) {
  int count = 0;
  cudaGetDeviceCount(&count);
  EXPECT_EQ(count, 0);
}

}  // namespace
