// The CUDA symbols that the library exports, and the definitions that it hides.
#pragma once

#include <cstddef>
#include <string_view>

namespace gpurig::virt {

struct Export {
  enum class Family { kRuntime, kLibrary, kDriver };

  const char* name;  // With any _ptsz or _ptds suffix.
  Family family = Family::kRuntime;
  std::size_t index = 0;  // Below ExportCount(); a key for caches.
};

std::size_t ExportCount();
const Export& ExportAt(std::size_t index);

// Null if the library has no such export.
const Export* FindExport(const char* name);

// Without the suffix of a per-thread-stream variant.
std::string_view BaseName(const Export& call);

// Also without a version, such as the _v2 of cuMemAlloc_v2.
std::string_view PlainName(const Export& call);

// The definition of `name` that the preload hides, or null.
void* HiddenSymbol(const char* name);

}  // namespace gpurig::virt

// Expands first, because some toolkits rename a call with a macro.
#define GPURIG_CALL_NAME(call) #call
