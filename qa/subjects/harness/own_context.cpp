// Suites that make their own context, as with cuCtxCreate. It runs over context_driver.cpp, and
// brings the few runtime calls that the checks after a test make.
#include "gpurig/gpurig.h"

extern "C" {
int cuCtxGetCurrent(int** context);
int cuCtxSetCurrent(int* context);
int cuDevicePrimaryCtxRetain(int** context, int device);
}

namespace {

int suites_context = 1;
int tests_context = 1;
int* context_with_error = nullptr;

int* Current() {
  int* context = nullptr;
  cuCtxGetCurrent(&context);
  return context;
}

int* Primary() {
  int* context = nullptr;
  cuDevicePrimaryCtxRetain(&context, 1);
  return context;
}

struct FromSetUp : testing::Test {
  static void SetUpTestSuite() { cuCtxSetCurrent(&suites_context); }
  static void TearDownTestSuite() { suites_context = 0; }
};

GPU_TEST_F(FromSetUp, First) { EXPECT_EQ(Current(), &suites_context); }

GPU_TEST_F(FromSetUp, SelectsADevice) {
  EXPECT_EQ(Current(), &suites_context);
  cudaSetDevice(1);
}

GPU_TEST_F(FromSetUp, Last) { EXPECT_EQ(Current(), &suites_context); }

GPU_TEST(FromATest, Makes) { cuCtxSetCurrent(&tests_context); }

GPU_TEST(FromATest, LeavesAnErrorInIt) {
  EXPECT_EQ(Current(), &tests_context);
  context_with_error = &tests_context;
}

GPU_TEST(FromATest, Destroys) {
  EXPECT_EQ(Current(), &tests_context);
  tests_context = 0;
}

GPU_TEST(FromATest, FindsThePrimaryOne) { EXPECT_EQ(Current(), Primary()); }

}  // namespace

cudaError_t cudaGetLastError() { return cudaSuccess; }

cudaError_t cudaGetDevice(int* device) {
  *device = 1;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int /*device*/) {
  cuCtxSetCurrent(Primary());
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
  if (Current() != context_with_error) return cudaSuccess;
  context_with_error = nullptr;
  return cudaErrorInvalidValue;
}
