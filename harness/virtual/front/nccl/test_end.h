// What the stand-in checks when a test ends. Free of NCCL's header, for the hooks' sake.
#pragma once

namespace gpurig::virt::nccl {

// Reports and drops the calling thread's open group, if it holds calls. It would otherwise swallow
// the calls of every later test.
void AbandonOpenGroup();

}  // namespace gpurig::virt::nccl
