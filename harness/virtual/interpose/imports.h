// Calls that the preload's exports cannot catch: those of NVIDIA's libraries, whose names are not
// known when it is built, and functions that a file looks up in a library of its choice.
#pragma once

#include <link.h>

namespace gpurig::virt {

// Changes the file's own table of imports, in memory. It must not be one of NVIDIA's libraries.
void RedirectLibraryCalls(const dl_phdr_info& file);

// True if the code at `address` is in one of NVIDIA's libraries.
bool IsNvidiaCode(const void* address);

}  // namespace gpurig::virt
