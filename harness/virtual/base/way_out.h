// The advice for what emulated devices cannot do.
#pragma once

#include <unistd.h>

#include <string_view>

namespace gpurig::virt {

// Ends a sentence. The second device file is the driver's under WSL.
inline std::string_view RunItOnAGpu() {
  const bool has_gpu = access("/dev/nvidiactl", F_OK) == 0 || access("/dev/dxg", F_OK) == 0;
  return has_gpu ? "run it on this machine's GPU, with --virtual in place of --virtual=emulated"
                 : "run it on a machine with a GPU";
}

}  // namespace gpurig::virt
