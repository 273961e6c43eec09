#include "virtual/front/nccl/work.h"

#include <mutex>
#include <set>
#include <utility>

#include "virtual/base/immortal.h"
#include "virtual/front/handler.h"

namespace gpurig::virt::nccl {
namespace {

// A finding may name the work long after it has ended.
std::string_view KeepName(std::string name) {
  struct Names {
    std::mutex mutex;
    std::set<std::string> all;
  };
  auto& names = Immortal<Names>();
  const std::lock_guard lock(names.mutex);
  return *names.all.insert(std::move(name)).first;
}

void AddOperands(const std::vector<Span>& spans, bool written, LibraryCommand& command) {
  for (const Span& span : spans) {
    const auto begin = reinterpret_cast<std::uintptr_t>(span.data);
    if (AllocationPtr allocation = TheMachine().memory.FindNear(begin);
        allocation && span.size != 0) {
      command.operands.push_back({std::move(allocation), {begin, begin + span.size}, written});
    }
  }
}

void MakeWait(const StreamPtr& later, const StreamPtr& earlier) {
  const auto event =
      std::make_shared<Event>(Event{.device = earlier->device(), .context = earlier->context()});
  TheMachine().Submit(ThisCaller(), earlier, {RecordCommand{event}});
  TheMachine().Submit(ThisCaller(), later, {WaitCommand{event}});
}

}  // namespace

// It runs in the first stream. The others come to a halt before it and go on after it.
cudaError_t EnqueueWork(const std::vector<cudaStream_t>& handles, Work work) {
  std::vector<StreamPtr> streams;
  for (cudaStream_t handle : handles) {
    // NCCL is built for the legacy stream, whatever the program is.
    streams.push_back(
        TheMachine().streams.Find(ThisCaller(), handle != nullptr ? handle : cudaStreamLegacy));
    if (!streams.back()) return cudaErrorInvalidResourceHandle;
  }
  if (streams.empty()) return cudaSuccess;
  LibraryCommand command{.routine = std::move(work.body)};
  for (cudaStream_t handle : work.own_streams) {
    command.own_streams.push_back(TheMachine().streams.Find(ThisCaller(), handle));
    if (!command.own_streams.back()) return cudaErrorInvalidResourceHandle;
  }
  AddOperands(work.reads, false, command);
  AddOperands(work.writes, true, command);
  for (std::size_t i = 1; i < streams.size(); ++i) MakeWait(streams.front(), streams[i]);
  const cudaError_t error = TheMachine().Submit(ThisCaller(), streams.front(),
                                                {.action = std::move(command),
                                                 .name = KeepName(std::move(work.name)),
                                                 .site = Site::Capture()});
  for (std::size_t i = 1; i < streams.size(); ++i) MakeWait(streams[i], streams.front());
  return error;
}

}  // namespace gpurig::virt::nccl
