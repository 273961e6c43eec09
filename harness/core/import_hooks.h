// Redirects calls to a shared library's function while the program runs.
#pragma once

#include <link.h>

namespace gpurig {

// The function that a call to `name` reaches; null when no loaded library defines it.
void* FindImport(const char* name);

// Sends calls to `name`, from the program and each library now loaded, to `replacement`. The
// library that defines `name` is left alone. Throws std::system_error.
void RedirectImport(const char* name, void* replacement);

// The same for the calls of one loaded file.
void RedirectImport(const dl_phdr_info& file, const char* name, void* replacement);

// Whether a loaded file imports, exports or needs something whose name ends so.
bool HasDynamicName(const dl_phdr_info& file, const char* name);

}  // namespace gpurig
