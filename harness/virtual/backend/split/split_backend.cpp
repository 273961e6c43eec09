#include "virtual/backend/split/split_backend.h"

#include <fmt/core.h>

#include <future>
#include <thread>

#include "virtual/backend/split/contexts.h"
#include "virtual/base/library_scope.h"

namespace gpurig::virt {

namespace split {
namespace {

// A default stream goes as the program gave it, to the variant of the call that it used.
cudaStream_t RealHandle(const Stream& stream) {
  cudaStream_t unnamed = ThisCaller().per_thread() ? cudaStreamPerThread : cudaStreamLegacy;
  return stream.handle() == unnamed ? nullptr : stream.handle();
}

cudaError_t LaunchInDriver(const Caller& caller, const Stream& stream,
                           const LaunchCommand& launch) {
  void* real = RealFunction(*caller.call);
  auto* function = static_cast<CUfunction>(const_cast<void*>(launch.kernel));
  const auto& [kernel, grid, block, bytes, cooperative, arguments, attributes, bound] = launch;
  const auto shared_bytes = static_cast<unsigned>(bytes);
  if (caller.name() != "cuLaunchKernelEx") {
    // The cooperative call ignores the last argument.
    return FromDriver(reinterpret_cast<decltype(&cuLaunchKernel)>(real)(
        function, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared_bytes,
        RealHandle(stream), arguments, nullptr));
  }
  const CUlaunchConfig config{
      grid.x,
      grid.y,
      grid.z,
      block.x,
      block.y,
      block.z,
      shared_bytes,
      RealHandle(stream),
      reinterpret_cast<CUlaunchAttribute*>(const_cast<cudaLaunchAttribute*>(attributes.data())),
      static_cast<unsigned>(attributes.size())};
  return FromDriver(
      reinterpret_cast<decltype(&cuLaunchKernelEx)>(real)(&config, function, arguments, nullptr));
}

// Only the runtime's own spelling of a launch keeps all that it means, such as its attributes.
cudaError_t Launch(const Caller& caller, const Stream& stream, const LaunchCommand& launch) {
  if (caller.in_driver()) return LaunchInDriver(caller, stream, launch);
  void* real = RealFunction(*caller.call);
  if (caller.name() != "cudaLaunchKernelExC") {
    return reinterpret_cast<decltype(&cudaLaunchKernel)>(real)(
        launch.kernel, launch.grid, launch.block, launch.arguments, launch.shared_bytes,
        RealHandle(stream));
  }
  const cudaLaunchConfig_t config{launch.grid,
                                  launch.block,
                                  launch.shared_bytes,
                                  RealHandle(stream),
                                  const_cast<cudaLaunchAttribute*>(launch.attributes.data()),
                                  static_cast<unsigned>(launch.attributes.size())};
  return reinterpret_cast<decltype(&cudaLaunchKernelExC)>(real)(&config, launch.kernel,
                                                                launch.arguments);
}

class SplitBackend : public Backend {
 public:
  explicit SplitBackend(Machine& machine) : contexts(machine.contexts), machine_(machine) {}

  bool HasRealRuntime() const override { return true; }

  cudaError_t Start() override {
    int count = 0;
    return GPURIG_REAL(cudaGetDeviceCount)(&count);
  }

  cudaError_t Activate(ContextId context) override { return contexts.Bind(context); }

  cudaError_t Reset(const Caller& caller) override {
    if (IsPrimary(caller.context())) return contexts.Reset(caller.device);
    contexts.Forget(caller.context());
    return cudaSuccess;
  }

  cudaError_t LastError(bool clear) override {
    return clear ? GPURIG_REAL(cudaGetLastError)() : GPURIG_REAL(cudaPeekAtLastError)();
  }

  cudaError_t CreateStream(Stream& stream) override {
    cudaStream_t* handle = &stream.label->handle;
    if (stream.flags == 0 && stream.priority == 0) return GPURIG_REAL(cudaStreamCreate)(handle);
    return GPURIG_REAL(cudaStreamCreateWithPriority)(handle, stream.flags, stream.priority);
  }

  cudaError_t DestroyStream(const Stream& stream) override {
    return GPURIG_REAL(cudaStreamDestroy)(stream.handle());
  }

  cudaError_t CreateEvent(Event& event) override {
    if (event.flags == 0) return GPURIG_REAL(cudaEventCreate)(&event.handle);
    return GPURIG_REAL(cudaEventCreateWithFlags)(&event.handle, event.flags);
  }

  cudaError_t DestroyEvent(const Event& event) override {
    return GPURIG_REAL(cudaEventDestroy)(event.handle);
  }

  // A GPU has one default pool for all its contexts, so the other devices' defaults are made here.
  cudaError_t CreatePool(Pool& pool, const cudaMemPoolProps* properties) override {
    if (properties == nullptr && pool.device == 0) {
      return GPURIG_REAL(cudaDeviceGetDefaultMemPool)(&pool.handle, kPhysicalDevice);
    }
    cudaMemPoolProps physical{cudaMemAllocationTypePinned, {}, {cudaMemLocationTypeDevice}};
    if (properties != nullptr) physical = *properties;
    if (physical.location.type == cudaMemLocationTypeDevice) physical.location.id = kPhysicalDevice;
    // The first cudaMallocAsync may come during a capture, which this call must not invalidate.
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    GPURIG_REAL(cudaThreadExchangeStreamCaptureMode)(&mode);
    const cudaError_t error = GPURIG_REAL(cudaMemPoolCreate)(&pool.handle, &physical);
    GPURIG_REAL(cudaThreadExchangeStreamCaptureMode)(&mode);
    return error;
  }

  cudaError_t DestroyPool(const Pool& pool) override {
    return GPURIG_REAL(cudaMemPoolDestroy)(pool.handle);
  }

  // Libraries with their own runtime allocate from the GPU's current pool.
  cudaError_t SelectPool(const Pool& pool) override {
    if (pool.device != 0) return cudaSuccess;
    return GPURIG_REAL(cudaDeviceSetMemPool)(kPhysicalDevice, pool.handle);
  }

  cudaError_t Allocate(Allocation& allocation, const Stream* stream) override {
    void* data = allocation.data();
    const std::size_t size = allocation.size;
    cudaError_t error = cudaSuccess;
    if (allocation.pool) {
      error = GPURIG_REAL_ALIKE(cudaMallocFromPoolAsync)(&data, size, allocation.pool->handle,
                                                         RealHandle(*stream));
    } else if (allocation.kind == MemoryKind::kManaged) {
      error = GPURIG_REAL(cudaMallocManaged)(&data, size, allocation.flags);
    } else if (allocation.kind == MemoryKind::kPinned) {
      error = GPURIG_REAL(cudaHostAlloc)(&data, size, allocation.flags);
    } else if (allocation.kind == MemoryKind::kRegistered) {
      error = GPURIG_REAL(cudaHostRegister)(data, size, allocation.flags);
    } else {
      error = GPURIG_REAL(cudaMalloc)(&data, size);
    }
    allocation.base = reinterpret_cast<std::uintptr_t>(data);
    return error;
  }

  cudaError_t Free(const Caller& caller, const AllocationPtr& allocation) override {
    const auto free = reinterpret_cast<decltype(&cudaFree)>(RealFunction(*caller.call));
    return RetireIfFreed(free(allocation->data()), allocation);
  }

  cudaError_t GetKernelAttributes(const void* kernel, cudaFuncAttributes& attributes) override {
    return GPURIG_REAL(cudaFuncGetAttributes)(&attributes, kernel);
  }

  cudaError_t SetKernelAttribute(const void* kernel, cudaFuncAttribute attribute, int value,
                                 bool by_handle) override {
    if (!by_handle) return GPURIG_REAL(cudaFuncSetAttribute)(kernel, attribute, value);
    return GPURIG_REAL(cudaKernelSetAttributeForDevice)(
        static_cast<cudaKernel_t>(const_cast<void*>(kernel)), attribute, value, kPhysicalDevice);
  }

  // Asks the driver, whose error for an index past the last stays out of the last-error slot.
  ArgumentSizes SizesOfArguments(const void* kernel) override {
    auto* handle = static_cast<cudaKernel_t>(const_cast<void*>(kernel));
    const bool is_function = machine_.kernels.BindingOf(kernel).has_value();
    if (!is_function && machine_.kernels.HostFunction(kernel) == kernel &&
        machine_.kernels.IsKernel(kernel)) {
      if (GPURIG_REAL(cudaGetKernel)(&handle, kernel) != cudaSuccess) return {};
    }
    ArgumentSizes sizes;
    std::size_t offset = 0;
    std::size_t size = 0;
    while ((is_function ? GPURIG_DRIVER(cuFuncGetParamInfo)(reinterpret_cast<CUfunction>(handle),
                                                            sizes.size(), &offset, &size)
                        : GPURIG_DRIVER(cuKernelGetParamInfo)(handle, sizes.size(), &offset,
                                                              &size)) == CUDA_SUCCESS) {
      sizes.push_back(size);
    }
    return sizes;
  }

  // No rule looks at the other commands, so their calls go straight to the real runtime.
  cudaError_t Submit(const Caller& caller, const StreamPtr& stream,
                     const Command& command) override {
    if (const auto* launch = std::get_if<LaunchCommand>(&command.action)) {
      return Launch(caller, *stream, *launch);
    }
    if (const auto* record = std::get_if<RecordCommand>(&command.action)) {
      cudaEvent_t event = record->event->handle;
      if (record->flags == 0) return GPURIG_REAL_ALIKE(cudaEventRecord)(event, RealHandle(*stream));
      return GPURIG_REAL_ALIKE(cudaEventRecordWithFlags)(event, RealHandle(*stream), record->flags);
    }
    if (const auto* free = std::get_if<FreeCommand>(&command.action)) {
      return RetireIfFreed(
          GPURIG_REAL_ALIKE(cudaFreeAsync)(free->allocation->data(), RealHandle(*stream)),
          free->allocation);
    }
    // Allocate() has put it into its stream.
    return std::holds_alternative<AllocateCommand>(command.action) ? cudaSuccess
                                                                   : cudaErrorNotSupported;
  }

  cudaError_t Wait(const Caller& /*caller*/, const WaitTarget& target, bool block) override {
    if (const auto* stream = std::get_if<StreamPtr>(&target)) {
      return (block ? GPURIG_REAL_ALIKE(cudaStreamSynchronize)
                    : GPURIG_REAL_ALIKE(cudaStreamQuery))(RealHandle(**stream));
    }
    if (const auto* event = std::get_if<EventPtr>(&target)) {
      return (block ? GPURIG_REAL(cudaEventSynchronize)
                    : GPURIG_REAL(cudaEventQuery))((*event)->handle);
    }
    return GPURIG_REAL(cudaDeviceSynchronize)();
  }

  cudaError_t ElapsedTime(const Caller& /*caller*/, const Event& start, const Event& end,
                          float& milliseconds) override {
    return GPURIG_REAL(cudaEventElapsedTime)(&milliseconds, start.handle, end.handle);
  }

  cudaError_t Drain(bool at_exit) override {
    if (at_exit) return cudaSuccess;
    // A context that a sticky error keeps from being made is as broken as one that has the error.
    for (int device = 0; machine_.contexts.IsDevice(device); ++device) {
      CUcontext context = nullptr;
      if (!machine_.contexts.IsPrimaryOpen(device)) continue;
      if (const cudaError_t error = contexts.Get(device, &context)) return error;
    }
    // The driver cannot wait with a time limit. While a persistent kernel runs, one wait lasts
    // over several tests.
    if (drained_.valid() && !DrainedWithin({})) return cudaSuccess;
    std::packaged_task<cudaError_t()> wait([this, devices = machine_.contexts.open()] {
      const LibraryScope scope;
      return contexts.Synchronize(devices);
    });
    drained_ = wait.get_future();
    std::thread(std::move(wait)).detach();
    return DrainedWithin(kPersistentWorkPatience) ? drained_.get() : cudaSuccess;
  }

  // The wait above goes to the driver, so the runtime's last error is one that the program got.
  std::optional<std::string> TakeDroppedError(cudaError_t sticky) override {
    if (machine_.errors.WasReceived(sticky) || LastError(false) == sticky) return std::nullopt;
    return fmt::format("a kernel left the sticky CUDA error {}", static_cast<int>(sticky));
  }

  RealContexts contexts;

 private:
  cudaError_t RetireIfFreed(cudaError_t error, const AllocationPtr& allocation) {
    if (error == cudaSuccess) machine_.memory.Retire(allocation);
    return error;
  }

  bool DrainedWithin(std::chrono::seconds patience) const {
    return drained_.wait_for(patience) == std::future_status::ready;
  }

  Machine& machine_;
  std::future<cudaError_t> drained_;
};

}  // namespace

RealContexts& ContextsOf(Backend& backend) { return static_cast<SplitBackend&>(backend).contexts; }

}  // namespace split

std::unique_ptr<Backend> MakeSplitBackend(Machine& machine) {
  return std::make_unique<split::SplitBackend>(machine);
}

}  // namespace gpurig::virt
