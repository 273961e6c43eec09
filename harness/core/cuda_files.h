// How the launcher and virtual devices both recognise the files that carry a CUDA runtime.
#pragma once

#include <string>
#include <string_view>

namespace gpurig {

// By its file name. Its own copy of the runtime is not the user's, and is left as it is.
bool IsNvidiaLibrary(std::string_view name);

// A text that is among the constants of every file with a copy of the runtime.
std::string RuntimeSignature();

// A function that every copy has. A file's symbols name it unless the file was stripped.
inline constexpr const char* kRuntimeLandmark = "cudaDeviceGetByPCIBusId";

// Why `file` cannot use virtual devices, and the way out. `library` is libgpurig_virtual.so.
std::string DescribeStrippedRuntime(std::string_view file, std::string_view library);

}  // namespace gpurig
