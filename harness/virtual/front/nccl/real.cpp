#include "virtual/front/nccl/real.h"

#include <fmt/core.h>

#include <cstdlib>
#include <mutex>
#include <set>
#include <string>

#include "virtual/base/per_process.h"
#include "virtual/base/settings.h"
#include "virtual/findings/findings.h"
#include "virtual/front/handler.h"

namespace gpurig::virt::nccl {
namespace {

struct JoinedIds {
  std::mutex mutex;
  std::set<std::string> ids;
};

bool JoinedBefore(std::string_view id) {
  auto& joined = PerProcess<JoinedIds>();
  const std::lock_guard lock(joined.mutex);
  return !joined.ids.emplace(id).second;
}

}  // namespace

bool Emulated() { return GetSettings().kind == Kind::kEmulated; }

void* RealFunction(const char* name) {
  void* function = HiddenSymbol(name);
  if (function == nullptr) {
    Unsupported(fmt::format("{} was called, but no loaded library defines it; link NCCL", name));
  }
  if (GetSettings().kind == Kind::kSplit && !ForkedAfterStart() &&
      TheMachine().contexts.IsOpen(CurrentDevice())) {
    TheMachine().backend().Activate(CurrentDevice());
  }
  return function;
}

void CheckSplitCommunicator(int rank_count, int device, std::string_view id) {
  if (GetSettings().kind != Kind::kSplit) return;
  // NCCL takes processes with different host ids for different machines.
  if (rank_count > 1 && (id.empty() || JoinedBefore(id) || std::getenv("NCCL_HOSTID") == nullptr)) {
    Unsupported(
        fmt::format("NCCL refuses a communicator with several ranks on one GPU, and split devices "
                    "are one GPU (this one has {} ranks); use --virtual=emulated, or ask for ranks "
                    "so that each has its own process",
                    rank_count));
  }
  if (device > 0) {
    Unsupported(
        fmt::format("NCCL has its own CUDA runtime, which sees one GPU, so it cannot run on split "
                    "device {}; use device 0, or --virtual=emulated",
                    device));
  }
}

}  // namespace gpurig::virt::nccl
