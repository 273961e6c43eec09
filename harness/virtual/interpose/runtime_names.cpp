// Becomes runtime_names.o, which users link into a file that they will strip. It lists the static
// runtime's public functions, and gives the list to the preload if that is there. Otherwise, and in
// a file without that runtime, it does nothing.
#include "virtual/interpose/runtime_names.h"

#include <iterator>

#if __has_include("generated/static_runtime.h")
#include "generated/static_runtime.h"
#else
#define GPURIG_STATIC_RUNTIME(X) X(cudaMalloc)
#endif

using gpurig::virt::NamedFunction;

#pragma GCC visibility push(default)
extern "C" {
#define GPURIG_DECLARE(name) [[gnu::weak]] void name();
GPURIG_STATIC_RUNTIME(GPURIG_DECLARE)
[[gnu::weak]] void gpurig_virtual_redirect(const NamedFunction* table, std::size_t count);
}
#pragma GCC visibility pop

namespace {

// The earliest priority that programs may use, so that it comes before nvcc's constructors.
[[gnu::constructor(101)]] void OfferNames() {
#define GPURIG_LIST(name) {#name, reinterpret_cast<std::byte*>(&(name))},
  static const NamedFunction kTable[] = {GPURIG_STATIC_RUNTIME(GPURIG_LIST)};
  if (gpurig_virtual_redirect != nullptr) gpurig_virtual_redirect(kTable, std::size(kTable));
}

}  // namespace
