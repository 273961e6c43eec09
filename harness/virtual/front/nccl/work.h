// Puts NCCL's transfers into streams.
#pragma once

#include <driver_types.h>

#include <functional>
#include <string>
#include <vector>

#include "virtual/model/basics.h"

namespace gpurig::virt::nccl {

struct Span {
  const void* data = nullptr;  // A device pointer is a host address.
  std::size_t size = 0;
};

struct Work {
  std::string name;  // For findings, such as "ncclAllReduce".

  // Checked for races when the body returns. Pageable memory is ignored.
  std::vector<Span> reads;
  std::vector<Span> writes;

  std::vector<cudaStream_t> own_streams;  // The communicators'.

  // See LibraryCommand. The spans stay mapped until it returns. A graph calls it at each launch.
  std::function<void(const OperationPtr& self)> body;
};

// One operation that is ordered in all of `streams`; default streams are the current device's.
// Records the caller as its site. cudaErrorInvalidResourceHandle for an unknown stream.
cudaError_t EnqueueWork(const std::vector<cudaStream_t>& streams, Work work);

}  // namespace gpurig::virt::nccl
