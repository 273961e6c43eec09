// The reductions that ncclRedOpCreatePreMulSum makes.
#pragma once

#include <nccl.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <map>
#include <mutex>
#include <optional>

namespace gpurig::virt::nccl {

// What a rank multiplies its input by.
struct Scalar {
  ncclDataType_t type = ncclInt8;
  const void* on_device = nullptr;  // If set, it is read when the collective runs.
  std::array<std::byte, sizeof(double)> immediate{};

  const std::byte* value() const {
    return on_device != nullptr ? static_cast<const std::byte*>(on_device) : immediate.data();
  }
};

// A communicator's scalars. Handles are unique in the process, so another's is never accepted.
class Scalars {
 public:
  ncclRedOp_t Add(const Scalar& scalar) {
    static std::atomic<int> next = ncclNumOps;
    const auto handle = static_cast<ncclRedOp_t>(next++);
    const std::lock_guard lock(mutex_);
    by_handle_[handle] = scalar;
    return handle;
  }

  bool Remove(ncclRedOp_t handle) {
    const std::lock_guard lock(mutex_);
    return by_handle_.erase(handle) != 0;
  }

  std::optional<Scalar> Find(ncclRedOp_t handle) {
    const std::lock_guard lock(mutex_);
    const auto found = by_handle_.find(handle);
    return found != by_handle_.end() ? std::optional(found->second) : std::nullopt;
  }

 private:
  std::mutex mutex_;
  std::map<ncclRedOp_t, Scalar> by_handle_;
};

}  // namespace gpurig::virt::nccl
