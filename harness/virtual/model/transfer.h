// Copies and sets of up to three dimensions.
#pragma once

#include <driver_types.h>

#include <optional>

#include "virtual/model/caller.h"
#include "virtual/model/command.h"

namespace gpurig::virt {

// What a call asks for. The ends have no allocations yet.
struct Transfer {
  Strided to;
  Strided from;  // Unused by a set.
  cudaExtent extent{};
  cudaMemcpyKind kind = cudaMemcpyDefault;
  std::optional<cudaStream_t> stream;  // Empty for the form that is not Async.
  DeviceSet peers = 0;                 // The devices that cudaMemcpyPeer names.
};

// Each blocks the host exactly when CUDA promises that it does.
cudaError_t SubmitCopy(Machine& machine, const Caller& caller, Transfer transfer);
cudaError_t SubmitSet(Machine& machine, const Caller& caller, Transfer transfer, int value);

template <typename Use>
void ForEachRow(const cudaExtent& extent, Use use) {
  for (std::size_t slice = 0; slice < extent.depth; ++slice) {
    for (std::size_t row = 0; row < extent.height; ++row) use(row, slice);
  }
}

void CopyRows(const Strided& to, const Strided& from, const cudaExtent& extent);

}  // namespace gpurig::virt
