// A program, a linked library and a plug-in, each with its own copy of the static runtime.
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <gpurig/gpurig.h>

extern "C" int StoreWithCopy(int* to, int value, cudaStream_t stream);
extern "C" void* AllocateWithCopy(size_t bytes);

namespace {

void ExpectStoreOnDeviceOne(decltype(&StoreWithCopy) store) {
  ASSERT_EQ(cudaSetDevice(1), cudaSuccess);
  auto* word = static_cast<int*>(AllocateWithCopy(sizeof(int)));
  cudaStream_t stream = nullptr;
  ASSERT_EQ(cudaStreamCreate(&stream), cudaSuccess);
  EXPECT_EQ(store(word, 7, stream), cudaSuccess);
  int value = 0;
  EXPECT_EQ(cudaMemcpy(&value, word, sizeof value, cudaMemcpyDefault), cudaSuccess);
  EXPECT_EQ(value, 7);
  cudaStreamDestroy(stream);
  cudaFree(word);
  cudaSetDevice(0);
}

MULTI_DEVICE_TEST(Copies, ALinkedLibrarySharesTheDevices) { ExpectStoreOnDeviceOne(StoreWithCopy); }

MULTI_DEVICE_TEST(Copies, SoDoesAPlugInEachTimeItIsOpened) {
  for (const int flags : {RTLD_NOW, RTLD_LAZY | RTLD_DEEPBIND}) {
    void* library = dlopen("libvirtual_opened_copy.so", flags);
    ASSERT_NE(library, nullptr) << dlerror();
    ExpectStoreOnDeviceOne(
        reinterpret_cast<decltype(&StoreWithCopy)>(dlsym(library, "StoreWithCopy")));
    dlclose(library);
  }
}

MULTI_DEVICE_TEST(Copies, LeaksInTheProgramAndInALibrary) {
  void* block = nullptr;
  EXPECT_EQ(cudaMalloc(&block, 1024), cudaSuccess);
  EXPECT_NE(AllocateWithCopy(2048), nullptr);
}

}  // namespace
