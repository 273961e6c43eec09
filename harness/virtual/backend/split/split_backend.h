// Several devices on one real GPU: the real runtime, with a context for each virtual device.
#pragma once

#include <memory>

#include "virtual/model/machine.h"

namespace gpurig::virt {

namespace split {
class RealContexts;

// Of a back end that MakeSplitBackend() has made.
RealContexts& ContextsOf(Backend& backend);
}  // namespace split

std::unique_ptr<Backend> MakeSplitBackend(Machine& machine);

}  // namespace gpurig::virt
