#include "virtual/front/runtime/calls.h"

#include <algorithm>

namespace gpurig::virt {

const RuntimeCalls& AllRuntimeCalls() {
  static const RuntimeCalls* const all = [] {
    auto* calls = new RuntimeCalls;
    for (const auto add :
         {AddErrorCalls, AddDeviceCalls, AddPropertyCalls, AddStreamCalls, AddMemoryCalls,
          AddPoolCalls, AddCopyCalls, AddModuleCalls, AddKernelCalls}) {
      add(*calls);
    }
    return calls;
  }();
  return *all;
}

void* FindHandler(const Handlers& handlers, const Export& call) {
  const auto found = std::ranges::find(handlers, BaseName(call), &Handler::name);
  return found != handlers.end() ? found->function : nullptr;
}

}  // namespace gpurig::virt
