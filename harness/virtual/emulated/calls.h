// What the files of emulated/ that serve runtime calls share among themselves.
#pragma once

#include <atomic>
#include <cstddef>
#include <string_view>

#include "virtual/api/handler.h"
#include "virtual/emulated/heap.h"
#include "virtual/emulated/scheduler.h"
#include "virtual/ptx/launch.h"

namespace gpurig::virt {

Handlers DeviceCalls();
Handlers StreamCalls();
Handlers MemoryCalls();
Handlers PoolCalls();
Handlers CopyCalls();
Handlers ModuleCalls();
Handlers KernelCalls();

// An H100's limits, but for the count of multiprocessors, from which libraries size their grids.
inline constexpr int kMultiprocessors = 4;
inline constexpr int kMostThreadsPerBlock = 1024;
using ptx::kMostBlocksPerMultiprocessor;
using ptx::kMostThreadsPerMultiprocessor;
inline constexpr int kSharedBytesPerMultiprocessor = 228 << 10;
inline constexpr int kReservedSharedBytes = 1 << 10;
inline constexpr int kMostSharedBytes = kSharedBytesPerMultiprocessor - kReservedSharedBytes;
inline constexpr dim3 kLargestBlockShape{1024, 1024, 64};
inline constexpr dim3 kLargestGridShape{0x7FFFFFFF, 65535, 65535};

// Null for an unknown handle. A null handle is the default stream of the current call.
StreamPtr FindStream(cudaStream_t handle);

// A request named after the current call.
Request CallRequest(Body body);

// Waits, and gives the error of a kernel that has failed.
cudaError_t Synchronise(const Positions& operations);

// Gives that error, which is sticky from then on. Also prints what kernels have printed.
cudaError_t CollectFault();

// A kernel's failure. Other work is abandoned, and the next wait or query returns the error.
// `unreported` describes a failure that has had no finding, in case nobody receives the error.
void RaiseFault(cudaError_t error, std::string unreported);
const std::atomic<bool>& Faulted();

// Holds a kernel's printf output until the host next waits, as a GPU does.
void QueueOutput(std::string_view text);

// Records a copy's or a set's access, or reports that its memory was freed before it.
void TouchUnlessFreed(Block& block, const Operation& operation, AccessKind kind,
                      std::vector<ByteRange> ranges);

// The name or the text of an error, as the current call asks. The real runtime needs no driver for
// it.
const char* RealErrorText(cudaError_t error);

// Counts a released block out of its pool.
void ReturnToPool(const Allocation& allocation);

std::size_t DeviceLimit(int device, cudaLimit limit);

// What cudaDeviceReset destroys.
void DestroyStreamsAndEvents(int device);
void DestroyInstances(int device);

}  // namespace gpurig::virt
