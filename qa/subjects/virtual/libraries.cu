// cuBLAS. The tests of BlasMultiDevice are legal, and their values are worked out by hand. Those of
// MistakeMultiDevice are named as in mistakes.cu.
#include <cublasLt.h>
#include <cublas_v2.h>
#include <dlfcn.h>

#include <cmath>
#include <cstdint>
#include <vector>

#include "two_devices.cuh"

#define BLAS_OK(call) ASSERT_EQ(call, CUBLAS_STATUS_SUCCESS)

namespace subject {
namespace {

using MistakeMultiDevice = TwoDevices;
using Floats = std::vector<float>;

constexpr float kOne = 1;
constexpr float kTwo = 2;
constexpr float kZero = 0;

struct Handle {
  Handle() { cublasCreate(&blas); }
  ~Handle() { cublasDestroy(blas); }
  cublasHandle_t blas = nullptr;
};

class BlasMultiDevice : public TwoDevices {
 protected:
  // In device 0's buffer.
  template <typename T = float>
  T* Put(const std::vector<T>& values) {
    auto* at = reinterpret_cast<T*>(buffer[0] + 64 * places_++);
    cublasSetVector(static_cast<int>(values.size()), sizeof(T),
                    static_cast<const void*>(values.data()), 1, static_cast<void*>(at), 1);
    return at;
  }

  static Floats Get(const void* at, int count) {
    Floats values(count);
    cublasGetVector(count, sizeof(float), at, 1, values.data(), 1);
    return values;
  }

  void SetUp() override {
    TwoDevices::SetUp();
    BLAS_OK(cublasCreate(&blas));
  }

  void TearDown() override {
    cublasDestroy(blas);
    TwoDevices::TearDown();
  }

  cublasHandle_t blas = nullptr;

 private:
  ptrdiff_t places_ = 0;
};

TEST_F(BlasMultiDevice, VectorsWithSteps) {
  float* x = Put({3, 100, -4});
  float* y = Put({1, 2});
  float result = 0;
  int64_t index = -1;
  BLAS_OK(cublasSnrm2(blas, 2, x, 2, &result));
  EXPECT_EQ(result, 5);
  BLAS_OK(cublasSasum(blas, 2, x, 2, &result));
  EXPECT_EQ(result, 7);
  BLAS_OK(cublasSdot(blas, 2, x, 2, y, -1, &result));
  EXPECT_EQ(result, 2);
  BLAS_OK(cublasIsamax_64(blas, 2, x, 2, &index));
  EXPECT_EQ(index, 2);
  BLAS_OK(cublasSnrm2(blas, 0, x, 1, &result));
  EXPECT_EQ(result, 0);
  BLAS_OK(cublasSaxpy(blas, 2, &kTwo, x, 2, y, 1));
  BLAS_OK(cublasSswap(blas, 2, x, 2, y, 1));
  BLAS_OK(cublasSscal(blas, 1, &kTwo, x, 1));
  EXPECT_EQ(Get(x, 3), (Floats{14, 100, -6}));
}

TEST_F(BlasMultiDevice, ComplexNumbersAreConjugatedWhereAsked) {
  const auto* x = reinterpret_cast<cuComplex*>(Put({1, 2}));
  const auto* y = reinterpret_cast<cuComplex*>(Put({3, 4}));
  auto* out = reinterpret_cast<cuComplex*>(Put({0, 0}));
  const cuComplex one{1, 0};
  cuComplex result{};
  BLAS_OK(cublasCdotc(blas, 1, x, 1, y, 1, &result));
  EXPECT_EQ((Floats{result.x, result.y}), (Floats{11, -2}));
  BLAS_OK(cublasCgemv(blas, CUBLAS_OP_C, 1, 1, &one, x, 1, y, 1, &one, out, 1));
  EXPECT_EQ(Get(out, 2), (Floats{11, -2}));
  BLAS_OK(cublasCgeru(blas, 1, 1, &one, x, 1, y, 1, out, 1));
  EXPECT_EQ(Get(out, 2), (Floats{6, 8}));
}

TEST_F(BlasMultiDevice, ARotationZeroesTheSecondEntry) {
  float a = 3;
  float b = 4;
  float c = 0;
  float s = 0;
  float* pair = Put({3, 4, 3, 4});
  BLAS_OK(cublasSrotg(blas, &a, &b, &c, &s));
  BLAS_OK(cublasSrot(blas, 1, pair, 1, pair + 1, 1, &c, &s));
  float weights[] = {1, 1};
  float x = 3;
  const float y = 4;
  float modified[5] = {};
  BLAS_OK(cublasSrotmg(blas, &weights[0], &weights[1], &x, &y, modified));
  BLAS_OK(cublasSrotm(blas, 1, pair + 2, 1, pair + 3, 1, modified));
  const Floats expected = {5, 0, 6.25, 0};
  for (int i = 0; i < 4; ++i) EXPECT_NEAR(Get(pair, 4)[i], expected[i], 1e-5);
  EXPECT_FLOAT_EQ(weights[0] * x * x, 25);
}

TEST_F(BlasMultiDevice, MatricesWithPaddingAndTransposes) {
  const float* a = Put({1, 2, -1, 3, 4, -1});  // Its rows are (1, 3) and (2, 4).
  const float* b = Put({5, 6, 7, 8});
  float* c = Put({NAN, NAN, NAN, NAN});
  BLAS_OK(cublasSgemm(blas, CUBLAS_OP_T, CUBLAS_OP_N, 2, 2, 2, &kOne, a, 3, b, 2, &kZero, c, 2));
  EXPECT_EQ(Get(c, 4), (Floats{17, 39, 23, 53}));
  BLAS_OK(cublasSgemv(blas, CUBLAS_OP_N, 2, 2, &kOne, a, 3, b, 1, &kTwo, c, 2));
  EXPECT_EQ(Get(c, 4), (Floats{57, 39, 80, 53}));
  BLAS_OK(cublasSgeam(blas, CUBLAS_OP_T, CUBLAS_OP_N, 2, 2, &kTwo, a, 3, &kOne, b, 2, c, 2));
  EXPECT_EQ(Get(c, 4), (Floats{7, 12, 11, 16}));
  EXPECT_EQ(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &kOne, a, 1, b, 2, &kZero, c, 2),
            CUBLAS_STATUS_INVALID_VALUE);
}

TEST_F(BlasMultiDevice, BatchesOfHalvesAndBfloats) {
  const auto* halves = Put<uint16_t>({0x4000, 0x4200});   // 2 and 3.
  const auto* bfloats = Put<uint16_t>({0x4080, 0x40A0});  // 4 and 5.
  float* c = Put({0, 0});
  BLAS_OK(cublasGemmStridedBatchedEx(blas, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, &kOne, halves,
                                     CUDA_R_16F, 1, 1, halves, CUDA_R_16F, 1, 0, &kZero, c,
                                     CUDA_R_32F, 1, 1, 2, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  EXPECT_EQ(Get(c, 2), (Floats{4, 6}));
  const auto* inputs = Put<const void*>({bfloats + 1, bfloats});
  const auto* outputs = Put<void*>({c, c + 1});
  BLAS_OK(cublasGemmBatchedEx(blas, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, &kOne, inputs, CUDA_R_16BF,
                              1, inputs, CUDA_R_16BF, 1, &kOne, outputs, CUDA_R_32F, 1, 2,
                              CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  EXPECT_EQ(Get(c, 2), (Floats{29, 22}));
}

TEST_F(BlasMultiDevice, AGraphReadsAScalarOnTheDeviceAtEachLaunch) {
  float* x = Put({2, 3});
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  BLAS_OK(cublasSetStream(blas, other));
  BLAS_OK(cublasSetPointerMode(blas, CUBLAS_POINTER_MODE_DEVICE));
  OK(cudaStreamBeginCapture(other, cudaStreamCaptureModeGlobal));
  BLAS_OK(cublasSscal(blas, 1, x, x + 1, 1));
  BLAS_OK(cublasSasum(blas, 1, x + 1, 1, x));
  OK(cudaStreamEndCapture(other, &graph));
  OK(cudaGraphInstantiate(&executable, graph, 0));
  for (int i = 0; i < 2; ++i) OK(cudaGraphLaunch(executable, other));
  OK(cudaStreamSynchronize(other));
  EXPECT_EQ(Get(x, 2), (Floats{36, 36}));
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
}

TEST_F(BlasMultiDevice, FunctionsThatAreLookedUpAndOtherHandles) {
  const auto sum = reinterpret_cast<decltype(&cublasSasum)>(dlsym(RTLD_DEFAULT, "cublasSasum_v2"));
  float result = 0;
  BLAS_OK(sum(blas, 2, Put({1, -2}), 1, &result));
  EXPECT_EQ(result, 3);
  int version = 0;
  BLAS_OK(cublasGetVersion(blas, &version));
  EXPECT_EQ(version / 10000, CUBLAS_VER_MAJOR);
  cublasLtHandle_t light = nullptr;
  BLAS_OK(cublasLtCreate(&light));
  BLAS_OK(cublasLtDestroy(light));
}

cublasStatus_t Double(const Handle& handle, int* data, int count = kCount) {
  return cublasSscal(handle.blas, count, &kTwo, reinterpret_cast<float*>(data), 1);
}

TEST_F(MistakeMultiDevice, ForeignStream_BlasHandleOfAnotherDevice) {
  const Handle handle;
  cudaSetDevice(1);
  Double(handle, buffer[1]);
}

TEST_F(MistakeMultiDevice, ForeignMemory_BlasOperand) { Double(Handle(), buffer[1]); }

TEST_F(MistakeMultiDevice, BadAccess_BlasOperandIsTooShort) {
  Double(Handle(), buffer[0], kCount + 1);
}

TEST_F(MistakeMultiDevice, Race_BlasIsLeftInTheDefaultStream) {
  Fill<<<1, 32, 0, stream[0]>>>(buffer[0], 1);
  Double(Handle(), buffer[0]);
}

}  // namespace
}  // namespace subject
