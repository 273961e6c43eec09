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

TEST(Limits, PassesWithAStickyError) {
  Trap<<<1, 1>>>();
  EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorLaunchFailure);
  EXPECT_STREQ(cudaGetErrorName(cudaFree(nullptr)), "cudaErrorLaunchFailure");
}

TEST(Limits, PassesAfter) { EXPECT_EQ(cudaFree(nullptr), cudaSuccess); }

}  // namespace
