// The driver API on split devices.
#include <dlfcn.h>

#include "split_test.h"

namespace {

TEST(Driver, CountsTheRuntimesDevicesHoweverItIsReached) {
  void* looked_up = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuDeviceGetCount");
  void* asked_for = nullptr;
  cuGetProcAddress("cuDeviceGetCount", &asked_for, 12000, 0, nullptr);
  using Count = decltype(&cuDeviceGetCount);
  for (const Count call : {&cuDeviceGetCount, reinterpret_cast<Count>(looked_up),
                           reinterpret_cast<Count>(asked_for)}) {
    int count = 0;
    EXPECT_EQ(call(&count), CUDA_SUCCESS);
    EXPECT_EQ(count, kDevices);
  }
  size_t bytes = 0;
  EXPECT_EQ(cuDeviceTotalMem(&bytes, kDevices - 1), CUDA_SUCCESS);
  EXPECT_EQ(cuDeviceTotalMem(&bytes, kDevices), CUDA_ERROR_INVALID_DEVICE);
}

TEST(Driver, TheCurrentContextIsTheRuntimesDevice) {
  CUcontext second = nullptr;
  int device = -1;
  ASSERT_EQ(cuDevicePrimaryCtxRetain(&second, 1), CUDA_SUCCESS);
  EXPECT_EQ(second, ContextOf(1));
  cudaSetDevice(2);
  cuCtxPushCurrent(second);
  cudaGetDevice(&device);
  EXPECT_EQ(device, 1);
  cuCtxPopCurrent(nullptr);
  cuCtxGetDevice(&device);
  EXPECT_EQ(device, 2);
}

TEST(Driver, TheRuntimeWorksInAContextThatTheProgramCreates) {
  CUcontext before = ContextOf(1);
  CUcontext created = nullptr;
  int device = -1;
  ASSERT_EQ(cuCtxCreate(&created, nullptr, 0, 2), CUDA_SUCCESS);
  cudaGetDevice(&device);
  EXPECT_EQ(device, 2);
  EXPECT_EQ(ContextOfCalls(), created);
  EXPECT_EQ(cuCtxDestroy(created), CUDA_SUCCESS);
  EXPECT_EQ(ContextOfCalls(), before);
}

TEST(Driver, AFunctionIsLaunchedInItsModulesContext) {
  CUcontext context = ContextOf(1);
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  cuModuleLoadData(&module, "code");
  cuModuleGetFunction(&function, module, "work");
  EXPECT_EQ(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr), CUDA_SUCCESS);
  EXPECT_EQ(stand_in::Latest("cuLaunchKernel").context, context);
}

}  // namespace
