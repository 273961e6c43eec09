// Holds a stream back, so that a missing wait fails every time and not by luck.
#pragma once

#include <chrono>
#include <memory>

#include "gpurig/config.h"
#include "gpurig/stream.h"

#if GPURIG_HAVE_CUDA

namespace gpurig {

// Work queued in the stream after the gate waits until it is opened or destroyed.
//
// While it is closed, avoid calls that wait for the device: allocating, freeing, copying pageable
// memory, and a kernel's first launch, which loads its code. Should one block all the same, the
// gate opens by itself after `limit` and Open() says so. CUDA may run all host functions on one
// thread, so close one gate at a time.
//
// A program that uses a gate ignores CUDA_LAUNCH_BLOCKING, under which every launch would block.
class StreamGate {
 public:
  explicit StreamGate(StreamView stream,
                      std::chrono::milliseconds limit = std::chrono::seconds(30));
  ~StreamGate();
  StreamGate(const StreamGate&) = delete;
  StreamGate& operator=(const StreamGate&) = delete;

  // False when the gate had already opened by itself.
  bool Open();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace gpurig

#endif  // GPURIG_HAVE_CUDA
