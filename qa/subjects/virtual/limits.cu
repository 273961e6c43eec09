// Tests that emulated devices cannot run, or that break them, between tests that must still pass.
#include <cuda.h>
#include <cuda_runtime.h>
#include <dlfcn.h>
#include <gtest/gtest.h>

#if HAVE_CUBLAS
#include <cublas_v2.h>
#endif

namespace {

__global__ void Trap() { __trap(); }

TEST(Limits, PassesBefore) { EXPECT_EQ(cudaFree(nullptr), cudaSuccess); }

TEST(Limits, Texture) { cudaDestroyTextureObject(0); }

#if HAVE_DRIVER
TEST(Limits, Driver) {
  const void* table = nullptr;
  cuGetExportTable(&table, nullptr);
}

TEST(Limits, MachineCode) {
  CUmodule module = nullptr;
  cudaFree(nullptr);
  cuModuleLoadData(&module, "\177ELF");
}
#endif

// A plug-in, which the launcher cannot inspect beforehand.
TEST(Limits, OwnRuntime) {
  void* library = dlopen("libvirtual_own_runtime.so", RTLD_NOW);
  ASSERT_NE(library, nullptr) << dlerror();
  reinterpret_cast<int (*)()>(dlsym(library, "CountWithOwnRuntime"))();
}

#if HAVE_CUBLAS
TEST(Limits, Cublas) {
  cublasHandle_t handle = nullptr;
  ASSERT_EQ(cublasCreate(&handle), CUBLAS_STATUS_SUCCESS);
  cublasSgetrfBatched(handle, 1, nullptr, 1, nullptr, nullptr, 1);
}
#endif

#if HAVE_OTHER_LIBRARIES
// Each is opened as a plug-in would open it. `shape` is what else its call to make a handle takes.
template <typename Handle, typename... Shape>
void MakeAndDestroy(const char* file, const char* create, const char* set_stream,
                    const char* destroy, Shape... shape) {
  void* library = dlopen(file, RTLD_LAZY);
  ASSERT_NE(library, nullptr) << dlerror();
  Handle handle{};
  ASSERT_EQ(reinterpret_cast<int (*)(Handle*, Shape...)>(dlsym(library, create))(&handle, shape...),
            0);
  EXPECT_EQ(reinterpret_cast<int (*)(Handle, cudaStream_t)>(dlsym(library, set_stream))(
                handle, cudaStreamPerThread),
            0);
  const auto release = reinterpret_cast<int (*)(Handle)>(dlsym(library, destroy));
  EXPECT_EQ(release(handle), 0);
  EXPECT_NE(release(handle), 0);
}

TEST(Limits, PassesWithHandlesThatAreNeverUsed) {
  MakeAndDestroy<void*>("libcusparse.so", "cusparseCreate", "cusparseSetStream", "cusparseDestroy");
  MakeAndDestroy<void*>("libcusolver.so", "cusolverDnCreate", "cusolverDnSetStream",
                        "cusolverDnDestroy");
  MakeAndDestroy<void*>("libcurand.so", "curandCreateGenerator", "curandSetStream",
                        "curandDestroyGenerator", 100);
  MakeAndDestroy<int>("libcufft.so", "cufftPlan1d", "cufftSetStream", "cufftDestroy", 64, 0x29, 1);
}
#endif

TEST(Limits, PassesWithAStickyError) {
  Trap<<<1, 1>>>();
  EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorLaunchFailure);
  EXPECT_STREQ(cudaGetErrorName(cudaFree(nullptr)), "cudaErrorLaunchFailure");
}

TEST(Limits, PassesAfter) { EXPECT_EQ(cudaFree(nullptr), cudaSuccess); }

}  // namespace
