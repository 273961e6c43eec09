// The part of cuBLAS that is served. A name is without "cublas", "_v2" and "_64".
#pragma once

#include <string_view>

namespace gpurig::virt {

// Null if it is not served. The function must be called next, on the same thread.
void* FindRoutine(std::string_view name);

// The copies, such as SetVector, take no handle.
void* FindBlasCopy(std::string_view name);

}  // namespace gpurig::virt
