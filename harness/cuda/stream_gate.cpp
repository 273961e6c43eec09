#include "gpurig/stream_gate.h"

#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string_view>

#include "gpurig/device_guard.h"
#include "gpurig/error.h"

namespace gpurig {
namespace {

// A launch that waits for its stream would wait for a closed gate. The driver reads the variable
// once, as it starts, and only programs that use a gate have this function.
[[gnu::constructor(101)]] void KeepLaunchesAsynchronous() {
  const char* blocking = std::getenv("CUDA_LAUNCH_BLOCKING");
  if (blocking == nullptr || blocking == std::string_view("0")) return;
  unsetenv("CUDA_LAUNCH_BLOCKING");
  std::fputs("gpurig: ignoring CUDA_LAUNCH_BLOCKING, since this program uses a StreamGate\n",
             stderr);
}

}  // namespace

struct StreamGate::State {
  // The host function. It owns a reference, since the stream may reach it after the gate is gone.
  static void CUDART_CB Hold(void* argument) {
    const std::unique_ptr<std::shared_ptr<State>> reference(
        static_cast<std::shared_ptr<State>*>(argument));
    State& state = **reference;
    std::unique_lock lock(state.mutex);
    state.expired = !state.opened.wait_for(lock, state.limit, [&] { return state.open; });
  }

  std::chrono::milliseconds limit{};
  std::mutex mutex;
  std::condition_variable opened;
  bool open = false;
  bool expired = false;
};

StreamGate::StreamGate(StreamView stream, std::chrono::milliseconds limit)
    : state_(std::make_shared<State>()) {
  state_->limit = limit;
  const DeviceGuard guard(stream.device());
  auto* reference = new std::shared_ptr<State>(state_);
  const cudaError_t result = cudaLaunchHostFunc(stream.get(), State::Hold, reference);
  if (result != cudaSuccess) delete reference;
  detail::ThrowIfFailed(result, "cudaLaunchHostFunc", __FILE__, __LINE__);
}

StreamGate::~StreamGate() { Open(); }

bool StreamGate::Open() {
  const std::lock_guard lock(state_->mutex);
  state_->open = true;
  state_->opened.notify_all();
  return !state_->expired;
}

}  // namespace gpurig
