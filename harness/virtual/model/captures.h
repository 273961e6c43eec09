// Stream capture: streams that store their commands in a graph, and CUDA's rules for them. A call
// that breaks a rule fails, invalidates the capture and is a finding.
#pragma once

#include <driver_types.h>

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "virtual/model/backend.h"
#include "virtual/model/graph.h"

namespace gpurig::virt {

struct Capture {
  // What a stream's next node will depend on.
  struct Frontier {
    Nodes nodes;
    std::vector<cudaGraphNode_t> handles;  // For the program, when it asks.
    std::vector<std::uint64_t> edges;      // Likewise.
    std::string_view call;                 // The last one that added a node.
    Site site;
  };

  unsigned long long id = 0;
  cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  const HostThread* thread = nullptr;
  Site site;
  GraphPtr graph;  // Null once the capture has ended.
  StreamPtr origin;
  std::map<const Stream*, std::pair<StreamPtr, Frontier>> streams;
  bool invalidated = false;

  Frontier& FrontierOf(const Stream& stream) { return streams.at(&stream).second; }
};

using CapturePtr = std::shared_ptr<Capture>;

struct CapturedRecord {
  CapturePtr capture;
  Nodes nodes;
};

class Captures {
 public:
  explicit Captures(Machine& machine) : machine_(machine) {}

  cudaError_t Begin(const Caller& caller, const StreamPtr& stream, cudaStreamCaptureMode mode,
                    const GraphPtr& graph, const Nodes& after);
  // `graph` is null unless it succeeds.
  cudaError_t End(const Caller& caller, const StreamPtr& stream, GraphPtr& graph);

  // Null if the stream is not being captured. Hold the lock of the graphs while using it.
  CapturePtr Find(const Stream& stream);
  bool IsCapturing(const Stream& stream) { return open_count_ != 0 && Find(stream) != nullptr; }

  // The call's result, if the command is captured or forbidden. Empty if it is to run.
  std::optional<cudaError_t> Take(const Caller& caller, const StreamPtr& stream,
                                  const Command& command);

  // For a call that a capture would silently leave out, such as cudaMalloc. Whether that is allowed
  // depends on the modes of the captures and of the calling thread.
  cudaError_t CheckUnsafeCall(const Caller& caller);
  cudaError_t CheckWait(const Caller& caller, const WaitTarget& target);
  cudaError_t CheckEvent(const Caller& caller, const Event& event);
  // The legacy stream would have to wait for a blocking stream that is being captured.
  cudaError_t CheckLegacyUse(const Caller& caller, const Stream& stream);
  bool BlocksLegacyStream(ContextId context);

  void NoteDestroyed(const Caller& caller, const Stream& stream);

  // At the end of a test, so that its mistake does not spoil the next one.
  void AbandonAll();

 private:
  // `mistake` follows the call's name, and `remedy` is a sentence. Gives `error`.
  static cudaError_t Invalidate(const Caller& caller, Capture& capture, cudaError_t error,
                                std::string_view mistake, std::string_view remedy);
  static void ReportUnjoined(Capture& capture, const Caller& caller);
  void Close(const CapturePtr& capture);
  CapturePtr FindBlocking(ContextId context) const;
  cudaError_t Store(const Caller& caller, const CapturePtr& capture, const Stream& stream,
                    const Command& command);
  cudaError_t Follow(const Caller& caller, const StreamPtr& stream, const CapturedRecord& record);

  Machine& machine_;
  std::atomic<std::size_t> open_count_ = 0;
  std::atomic<unsigned long long> last_id_ = 0;
  std::vector<CapturePtr> open_;
};

}  // namespace gpurig::virt
