// For unit tests: a back end that hands out handles and addresses, and runs nothing.
#pragma once

#include <gtest/gtest.h>

#include <vector>

#include "virtual/model/machine.h"

namespace gpurig::virt {

class FakeBackend : public Backend {
 public:
  explicit FakeBackend(Machine& machine) : machine_(machine) {}

  bool HasRealRuntime() const override { return has_real_runtime; }
  cudaError_t Reset(const Caller&) override { return next_error; }
  cudaError_t CreateStream(Stream& stream) override { return Fresh(stream.label->handle); }
  cudaError_t CreateEvent(Event& event) override { return Fresh(event.handle); }
  cudaError_t CreatePool(Pool& pool, const cudaMemPoolProps*) override {
    return Fresh(pool.handle);
  }

  cudaError_t Allocate(Allocation& allocation, const Stream*) override {
    allocation.base = std::exchange(next_address_, next_address_ + allocation.size);
    return next_error;
  }

  cudaError_t Free(const Caller&, const AllocationPtr& allocation) override {
    if (next_error == cudaSuccess) machine_.memory.Retire(allocation);
    return next_error;
  }

  cudaError_t GetKernelAttributes(const void*, cudaFuncAttributes& attributes) override {
    attributes.sharedSizeBytes = 1024;
    return cudaSuccess;
  }

  cudaError_t SetKernelAttribute(const void*, cudaFuncAttribute, int value, bool) override {
    last_attribute = value;
    return next_error;
  }

  ArgumentSizes SizesOfArguments(const void*) override { return {sizeof(void*)}; }

  cudaError_t Submit(const Caller&, const StreamPtr&, const Command& command) override {
    commands.push_back(command);
    return next_error;
  }

  cudaError_t Wait(const Caller&, const WaitTarget&, bool) override { return next_error; }
  cudaError_t ElapsedTime(const Caller&, const Event&, const Event&, float&) override {
    return next_error;
  }
  cudaError_t Drain(bool) override { return next_error; }
  std::optional<std::string> TakeDroppedError(cudaError_t) override { return std::nullopt; }

  bool has_real_runtime = false;
  cudaError_t next_error = cudaSuccess;  // What each request gets.
  std::vector<Command> commands;
  int last_attribute = 0;

 private:
  template <typename Handle>
  cudaError_t Fresh(Handle& handle) {
    handle = reinterpret_cast<Handle>(next_address_ += 16);
    return next_error;
  }

  Machine& machine_;
  std::uintptr_t next_address_ = 1 << 20;
};

// Three devices of 1 MiB, of which 0 and 1 can be peers.
class MachineTest : public testing::Test {
 protected:
  Caller On(int device) {
    return {.device = device, .own_thread = &thread, .call = &kCall, .need = Need::kContext};
  }

  // Null if it fails.
  AllocationPtr Allocate(int device, std::size_t size, MemoryKind kind = MemoryKind::kDevice) {
    AllocationPtr allocation = NewAllocation(size, kind, device, {});
    return machine.memory.Allocate(On(device), allocation) == cudaSuccess ? allocation : nullptr;
  }

  StreamPtr NewStream(int device) {
    StreamPtr stream;
    machine.streams.CreateStream(On(device), 0, 0, stream);
    return stream;
  }

  static constexpr Export kCall{"cudaCallUnderTest"};
  HostThread thread;
  Machine machine{{.device_count = 3, .topology = Topology::Parse("0-1"), .memory_bytes = 1 << 20},
                  [](Machine& made) { return std::make_unique<FakeBackend>(made); }};
  FakeBackend& backend = static_cast<FakeBackend&>(machine.backend());
};

}  // namespace gpurig::virt
