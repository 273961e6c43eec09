// A driver with one GPU: contexts, and each thread's stack of them.
#include <map>
#include <mutex>
#include <string>

#include "stand_in.h"

struct CUctx_st {
  bool alive = true;
  unsigned flags = 0;
};

namespace {

CUctx_st primary;
int created = 0;
thread_local CUcontext stack[8];
thread_local int top = 0;

}  // namespace

namespace stand_in {

CUresult creation_result = CUDA_SUCCESS;
CUresult synchronize_result = CUDA_SUCCESS;

Call& Latest(const char* name) {
  static auto* calls = new std::map<std::string, Call>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  return (*calls)[name];
}

void Record(const char* name, const void* first, const void* second) {
  if (stack[top] == nullptr) stack[top] = &primary;
  Call& call = Latest(name);
  call = {stack[top], first, second, call.times + 1};
}

void MakeCurrent(CUcontext context) { stack[top] = context; }

CUcontext Primary() { return &primary; }

int LiveContexts() { return created; }

}  // namespace stand_in

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = 0;
  return ordinal == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  *context = &primary;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = 1;
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  *bytes = 1 << 30;
  return device == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned* flags, int* active) {
  *flags = primary.flags;
  *active = 1;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  *device = 0;
  return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char* name, void** function, int, cuuint64_t,
                          CUdriverProcAddressQueryResult*) {
  *function = const_cast<char*>(name);  // It is never called.
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  *module = static_cast<CUmodule>(const_cast<void*>(image));
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char* name) {
  *function = reinterpret_cast<CUfunction>(const_cast<char*>(name));
  return CUDA_SUCCESS;
}

CUresult cuFuncGetParamInfo(CUfunction, size_t, size_t*, size_t*) {
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuLaunchKernel(CUfunction function, unsigned, unsigned, unsigned, unsigned, unsigned,
                        unsigned, unsigned, CUstream, void**, void**) {
  stand_in::Record("cuLaunchKernel", function);
  return CUDA_SUCCESS;
}

CUresult cuCtxCreate(CUcontext* context, CUctxCreateParams*, unsigned, CUdevice device) {
  if (device != 0) return CUDA_ERROR_INVALID_DEVICE;
  if (stand_in::creation_result != CUDA_SUCCESS) return stand_in::creation_result;
  ++created;
  stack[++top] = *context = new CUctx_st;
  return CUDA_SUCCESS;
}

// The memory stays, so that no later context has the same address.
CUresult cuCtxDestroy(CUcontext context) {
  if (context == &primary || !context->alive) return CUDA_ERROR_INVALID_CONTEXT;
  --created;
  context->alive = false;
  if (stack[top] == context) stack[top > 0 ? top-- : 0] = nullptr;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = stack[top];
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  if (!context->alive) return CUDA_ERROR_CONTEXT_IS_DESTROYED;
  stack[top] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  ++top;
  return cuCtxSetCurrent(context);
}

CUresult cuCtxPopCurrent(CUcontext*) {
  --top;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetFlags(unsigned flags) {
  stack[top]->flags = flags;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetFlags(unsigned* flags) {
  *flags = stack[top]->flags;
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  stand_in::Record("cuCtxSynchronize");
  return stand_in::synchronize_result;
}

// A stream's handle points to its context.
CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  *context = *reinterpret_cast<CUcontext*>(stream);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyPeer(CUdeviceptr, CUcontext to, CUdeviceptr, CUcontext from, size_t) {
  stand_in::Record("cuMemcpyPeer", to, from);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyPeerAsync(CUdeviceptr, CUcontext to, CUdeviceptr, CUcontext from, size_t,
                           CUstream) {
  stand_in::Record("cuMemcpyPeerAsync", to, from);
  return CUDA_SUCCESS;
}

CUresult cuKernelGetParamInfo(CUkernel handle, size_t index, size_t* offset, size_t* size) {
  const auto* kernel = reinterpret_cast<const stand_in::Kernel*>(handle);
  if (index >= kernel->argument_count) return CUDA_ERROR_INVALID_VALUE;
  *offset = 0;
  *size = kernel->argument_sizes[index];
  return CUDA_SUCCESS;
}
