// Every function of the NCCL that gpurig was built against, as a weak symbol. exports.cpp overrides
// those that emulated devices support, so no call reaches the real library with a stand-in's
// handle.
#include <fmt/core.h>

#include "virtual/base/stub.h"
#include "virtual/findings/findings.h"
#include "virtual/front/nccl/real.h"

// The build generates the list. A tool that reads this file alone sees one entry.
#if __has_include("generated/nccl_exports.h")
#include "generated/nccl_exports.h"
#else
#define GPURIG_NCCL_EXPORTS(X) X(ncclCommShrink)
#endif

namespace gpurig::virt::nccl {

extern "C" [[gnu::used]] void* gpurig_route_to_nccl(const char* name) {
  if (Emulated()) {
    NotEmulated(name);
  }
  return RealFunction(name);
}

}  // namespace gpurig::virt::nccl

#define GPURIG_OTHER_EXPORT(name)                                                     \
  asm(".pushsection .rodata\n .Lname_" #name ": .asciz \"" #name "\"\n .popsection"); \
  GPURIG_STUB("weak", #name, "lea .Lname_" #name "(%rip), %r11", gpurig_route_to_nccl)
GPURIG_NCCL_EXPORTS(GPURIG_OTHER_EXPORT)
