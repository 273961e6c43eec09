// A libcuda.so.1 with three devices, of which the middle one has its primary context. A context is
// an int that is 1 while it lives. With FAKE_OLD_DRIVER set, it supports only CUDA 10.
#include <cstdio>
#include <cstdlib>

namespace {

constexpr int kInvalidContext = 201;

int primary = 1;
int* current = nullptr;

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int cuInit(unsigned /*flags*/) {
  if (std::getenv("CUDA_LAUNCH_BLOCKING") != nullptr) std::puts("the driver will block launches");
  return 0;
}

int cuDriverGetVersion(int* version) {
  *version = std::getenv("FAKE_OLD_DRIVER") != nullptr ? 10020 : 99000;
  return 0;
}

int cuDeviceGetCount(int* count) {
  *count = 3;
  return 0;
}

int cuDevicePrimaryCtxGetState(int device, unsigned* /*flags*/, int* active) {
  *active = device == 1;
  return 0;
}

int cuDevicePrimaryCtxRetain(int** context, int /*device*/) {
  *context = &primary;
  return 0;
}

int cuCtxGetCurrent(int** context) {
  *context = current;
  return 0;
}

int cuCtxSetCurrent(int* context) {
  current = context;
  return 0;
}

int cuCtxGetApiVersion(const int* context, unsigned* /*version*/) {
  return *context == 1 ? 0 : kInvalidContext;
}

}  // extern "C"
#pragma GCC visibility pop
