// In place of split devices, for a toolkit whose calls name devices in ways that we do not know.
#include "virtual/backend/split/split_backend.h"
#include "virtual/findings/findings.h"
#include "virtual/front/split/real_runtime.h"

namespace gpurig::virt {
namespace {

constexpr const char* kNoSplitDevices =
    "split devices need gpurig to be built with CUDA 13; use --virtual=emulated";

}  // namespace

std::unique_ptr<Backend> MakeSplitBackend(Machine& /*machine*/) { Unsupported(kNoSplitDevices); }

void* split::Forward(const Export& /*call*/) { Unsupported(kNoSplitDevices); }

bool split::HasWrapper(const Export& /*call*/) { return false; }

void split::FollowFirstContext() {}

}  // namespace gpurig::virt
