// Redirects calls to a shared library's function while the program runs.
#pragma once

#include <link.h>

#include <functional>

namespace gpurig {

// The function that a call to `name` reaches; null when no loaded library defines it.
void* FindImport(const char* name);

// Sends calls to `name`, from the program and each library now loaded, to `replacement`. The
// library that defines `name` is left alone. Throws std::system_error.
void RedirectImport(const char* name, void* replacement);

// The same for one loaded file. `choose` gives the replacement for an import, or null to leave it.
// Weak imports are left, since the file may test them for null.
using ImportChooser = std::function<void*(const char* name)>;
void RedirectImports(const dl_phdr_info& file, const ImportChooser& choose);

// Whether a loaded file imports, exports or needs something whose name ends so.
bool HasDynamicName(const dl_phdr_info& file, const char* name);

}  // namespace gpurig
