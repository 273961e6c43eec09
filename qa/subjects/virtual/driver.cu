// The driver API. The tests of DriverMultiDevice are legal. Those of MistakeMultiDevice are named
// as in mistakes.cu.
#include <cuda.h>
#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "two_devices.cuh"

#define DRIVER_OK(call) ASSERT_EQ(call, CUDA_SUCCESS)

namespace subject {
namespace {

using DriverMultiDevice = TwoDevices;
using MistakeMultiDevice = TwoDevices;

// add(out, n) adds n to a variable of the module, which starts at 5, and stores the sum.
constexpr const char* kPtx = R"(
.version 7.0
.target sm_75
.address_size 64
.visible .global .align 4 .u32 total = 5;
.visible .entry add(.param .u64 out, .param .u32 n) {
  .reg .b32 %r<3>;
  .reg .b64 %rd<2>;
  ld.param.u64 %rd1, [out];
  ld.param.u32 %r1, [n];
  ld.global.u32 %r2, [total];
  add.s32 %r2, %r2, %r1;
  st.global.u32 [total], %r2;
  st.u32 [%rd1], %r2;
  ret;
}
)";

CUresult Add(CUfunction function, int* out, int n) {
  void* arguments[] = {static_cast<void*>(&out), &n};
  return cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr);
}

CUfunction LoadAdd(CUmodule& module) {
  CUfunction function = nullptr;
  cuModuleLoadData(&module, kPtx);
  cuModuleGetFunction(&function, module, "add");
  return function;
}

template <typename Function>
Function* EntryPoint(const char* name, int version, cuuint64_t flags = 0) {
  void* found = nullptr;
  cuGetProcAddress(name, &found, version, flags, nullptr);
  return reinterpret_cast<Function*>(found);
}

CUcontext CreateContext(int device) {
  CUcontext context = nullptr;
  EntryPoint<CUresult(CUcontext*, unsigned, CUdevice)>("cuCtxCreate", 3020)(&context, 0, device);
  return context;
}

int CurrentDevice() {
  int device = -1;
  cudaGetDevice(&device);
  return device;
}

CUdeviceptr Address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

// Two places in a row for memory of device 0.
class Mappings {
 public:
  Mappings() {
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    cuMemGetAllocationGranularity(&size, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    cuMemAddressReserve(&base, 2 * size, 0, 0, 0);
    for (auto& handle : handles) cuMemCreate(&handle, size, &properties, 0);
  }

  ~Mappings() {
    cudaDeviceSynchronize();
    for (const size_t place : {0, 1}) cuMemUnmap(base + place * size, size);
    for (const auto handle : handles) cuMemRelease(handle);
    cuMemAddressFree(base, 2 * size);
  }

  int* Map(size_t place, CUmemGenericAllocationHandle handle) const {
    cuMemMap(base + place * size, size, 0, handle, 0);
    Open(place, 0, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    return reinterpret_cast<int*>(base + place * size);
  }

  void Open(size_t place, int device, CUmemAccess_flags flags) const {
    const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, device}, flags};
    cuMemSetAccess(base + place * size, size, &access, 1);
  }

  CUmemAllocationProp properties{};
  size_t size = 0;
  CUdeviceptr base = 0;
  std::array<CUmemGenericAllocationHandle, 2> handles{};
};

TEST_F(DriverMultiDevice, TheCurrentContextIsTheRuntimesDevice) {
  CUcontext first = nullptr;
  CUcontext second = nullptr;
  DRIVER_OK(cuCtxGetCurrent(&first));
  DRIVER_OK(cuStreamGetCtx(stream[1], &second));
  DRIVER_OK(cuCtxPushCurrent(second));
  EXPECT_EQ(CurrentDevice(), 1);
  CUcontext popped = nullptr;
  DRIVER_OK(cuCtxPopCurrent(&popped));
  EXPECT_EQ(popped, second);
  EXPECT_EQ(CurrentDevice(), 0);
  CUcontext primary = nullptr;
  DRIVER_OK(cuDevicePrimaryCtxRetain(&primary, 0));
  EXPECT_EQ(primary, first);
  DRIVER_OK(cuDevicePrimaryCtxRelease(0));
  EXPECT_EQ(Read(buffer[0]), 0);
}

TEST_F(DriverMultiDevice, ANewThreadHasNoContextAndTheDriverLeavesNoLastError) {
  std::thread([] {
    CUdeviceptr data = 0;
    EXPECT_EQ(cuMemAlloc(&data, 4), CUDA_ERROR_INVALID_CONTEXT);
    EXPECT_EQ(cudaPeekAtLastError(), cudaSuccess);
  }).join();
  const char* name = nullptr;
  DRIVER_OK(cuGetErrorName(CUDA_ERROR_INVALID_CONTEXT, &name));
  EXPECT_STREQ(name, "CUDA_ERROR_INVALID_CONTEXT");
}

TEST_F(DriverMultiDevice, ACreatedContextTakesItsMemoryWithIt) {
  CUcontext created = CreateContext(1);
  EXPECT_EQ(CurrentDevice(), 1);
  int* data = nullptr;
  OK(cudaMalloc(&data, kBytes));
  Fill<<<1, 32>>>(data, 3);
  EXPECT_EQ(Read(data), 3);
  CUcontext owner = nullptr;
  DRIVER_OK(cuPointerGetAttribute(static_cast<void*>(&owner), CU_POINTER_ATTRIBUTE_CONTEXT,
                                  Address(data)));
  EXPECT_EQ(owner, created);
  DRIVER_OK(cuCtxDestroy(created));
  EXPECT_EQ(CurrentDevice(), 0);
  int device = -1;
  EXPECT_NE(cuPointerGetAttribute(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, Address(data)),
            CUDA_SUCCESS);
  DRIVER_OK(
      cuPointerGetAttribute(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, Address(buffer[1])));
  EXPECT_EQ(device, 1);
}

TEST_F(DriverMultiDevice, FunctionsAreFoundByNameAndVersion) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  int count = 0;
  DRIVER_OK(
      reinterpret_cast<decltype(&cuDeviceGetCount)>(dlsym(driver, "cuDeviceGetCount"))(&count));
  EXPECT_GE(count, 2);
  EXPECT_EQ(EntryPoint<void()>("cuNoSuchCall", 12000), nullptr);
  EXPECT_EQ(EntryPoint<void()>("cuMemCreate", 9000), nullptr);
  using GetId = CUresult(CUstream, unsigned long long*);
  unsigned long long unnamed = 0;
  unsigned long long per_thread = 1;
  DRIVER_OK(EntryPoint<GetId>("cuStreamGetId", 12000,
                              CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM)(nullptr, &unnamed));
  DRIVER_OK(cuStreamGetId(CU_STREAM_PER_THREAD, &per_thread));
  EXPECT_EQ(unnamed, per_thread);
  dlclose(driver);
}

TEST_F(DriverMultiDevice, SetsOfWordsAndCopiesOfRectangles) {
  DRIVER_OK(cuMemsetD2D32(Address(buffer[0]), 16, 0x01020304, 2, 2));
  std::array<int, 6> seen{};
  CUDA_MEMCPY2D copy{};  // NOLINT(bugprone-invalid-enum-default-initialization): set below.
  copy.srcMemoryType = CU_MEMORYTYPE_DEVICE;
  copy.srcDevice = Address(buffer[0]);
  copy.srcPitch = 16;
  copy.dstMemoryType = CU_MEMORYTYPE_HOST;
  copy.dstHost = seen.data();
  copy.dstPitch = copy.WidthInBytes = 12;
  copy.Height = 2;
  DRIVER_OK(cuMemcpy2DUnaligned(&copy));
  EXPECT_EQ(seen, (std::array{0x01020304, 0x01020304, 0, 0x01020304, 0x01020304, 0}));
}

TEST_F(DriverMultiDevice, AModuleHasItsOwnVariablesAndTakesABufferOfArguments) {
  CUmodule module = nullptr;
  CUfunction add = LoadAdd(module);
  DRIVER_OK(Add(add, buffer[0], 2));
  struct {
    int* out;
    int n;
  } arguments{buffer[0], 10};
  size_t size = sizeof(int*) + sizeof(int);
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &arguments, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   CU_LAUNCH_PARAM_END};
  DRIVER_OK(cuLaunchKernel(add, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra));
  EXPECT_EQ(Read(buffer[0]), 17);
  CUdeviceptr total = 0;
  DRIVER_OK(cuModuleGetGlobal(&total, &size, module, "total"));
  EXPECT_EQ(Read(reinterpret_cast<int*>(total)), 17);
  EXPECT_EQ(cuModuleGetFunction(&add, module, "subtract"), CUDA_ERROR_NOT_FOUND);
  DRIVER_OK(cuModuleUnload(module));
}

TEST_F(DriverMultiDevice, ALibrarysKernelRunsOnEveryDevice) {
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  DRIVER_OK(cuLibraryLoadData(&library, kPtx, nullptr, nullptr, 0, nullptr, nullptr, 0));
  DRIVER_OK(cuLibraryGetKernel(&kernel, library, "add"));
  for (const int device : {0, 1}) {
    cudaSetDevice(device);
    DRIVER_OK(Add(reinterpret_cast<CUfunction>(kernel), buffer[device], 1));
    EXPECT_EQ(Read(buffer[device]), 6);
  }
  DRIVER_OK(cuLibraryUnload(library));
}

TEST_F(DriverMultiDevice, WorkSpansMappingsThatLieSideBySide) {
  const Mappings mappings;
  int* second = mappings.Map(1, mappings.handles[1]);
  mappings.Map(0, mappings.handles[0]);
  Fill<<<1, 32>>>(second - 16, 4);
  OK(cudaMemcpy(pinned, second - 16, 32 * sizeof(int), cudaMemcpyDefault));
  EXPECT_EQ(pinned[0] + pinned[31], 8);
}

TEST_F(DriverMultiDevice, MemoryKeepsItsBytesUnderAnotherAddressOrHandle) {
  const Mappings mappings;
  Fill<<<1, 32>>>(mappings.Map(0, mappings.handles[0]), 9);
  OK(cudaDeviceSynchronize());
  DRIVER_OK(cuMemUnmap(mappings.base, mappings.size));
  size_t reserved = 0;
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_RANGE_SIZE;
  void* answer = &reserved;
  DRIVER_OK(cuPointerGetAttributes(1, &attribute, &answer, mappings.base + 100));
  EXPECT_EQ(reserved, 2 * mappings.size);
  EXPECT_EQ(Read(mappings.Map(1, mappings.handles[0])), 9);
  int file = -1;
  CUmemGenericAllocationHandle imported = 0;
  DRIVER_OK(cuMemExportToShareableHandle(&file, mappings.handles[0],
                                         CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
  DRIVER_OK(cuMemImportFromShareableHandle(&imported,
                                           reinterpret_cast<void*>(static_cast<intptr_t>(file)),
                                           CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
  close(file);
  EXPECT_EQ(Read(mappings.Map(0, imported)), 9);
  DRIVER_OK(cuMemRelease(imported));
}

TEST_F(MistakeMultiDevice, ForeignStream_FunctionOfAnotherDevice) {
  CUmodule module = nullptr;
  CUfunction add = LoadAdd(module);
  cudaSetDevice(1);
  Add(add, buffer[1], 1);
}

TEST_F(MistakeMultiDevice, ForeignStream_OfAnotherContext) {
  CUcontext created = CreateContext(0);
  Count<<<1, 1, 0, stream[0]>>>(buffer[0]);
  cuCtxDestroy(created);
}

TEST_F(MistakeMultiDevice, ForeignMemory_MappingIgnoresPeerAccess) {
  const Mappings mappings;
  int* data = mappings.Map(0, mappings.handles[0]);
  cudaSetDevice(1);
  cudaDeviceEnablePeerAccess(0, 0);
  Count<<<1, 1>>>(data);
}

TEST_F(MistakeMultiDevice, BadAccess_ReadOnlyMapping) {
  const Mappings mappings;
  int* data = mappings.Map(0, mappings.handles[0]);
  mappings.Open(0, 0, CU_MEM_ACCESS_FLAGS_PROT_READ);
  Fill<<<1, 1>>>(data, 1);
}

TEST_F(MistakeMultiDevice, BadAccess_AfterUnmapping) {
  const Mappings mappings;
  int* data = mappings.Map(0, mappings.handles[0]);
  cuMemUnmap(mappings.base, mappings.size);
  Count<<<1, 1>>>(data);
}

TEST_F(MistakeMultiDevice, Race_ThroughTwoMappings) {
  const Mappings mappings;
  Fill<<<1, 32, 0, stream[0]>>>(mappings.Map(0, mappings.handles[0]), 1);
  Fill<<<1, 32, 0, other>>>(mappings.Map(1, mappings.handles[0]), 2);
}

}  // namespace
}  // namespace subject
