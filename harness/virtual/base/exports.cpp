#include "virtual/base/exports.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstring>
#include <iterator>
#include <string>
#include <vector>

#include "virtual/base/export_list.h"

namespace gpurig::virt {
namespace {

#define GPURIG_DESCRIBE(index, name, family) {#name, Export::Family::family, index},
constexpr Export kExports[] = {GPURIG_EXPORTS(GPURIG_DESCRIBE)};

bool IsOurs(void* symbol) {
  Dl_info theirs{};
  Dl_info ours{};
  return dladdr(symbol, &theirs) != 0 && dladdr(kExports, &ours) != 0 &&
         theirs.dli_fbase == ours.dli_fbase;
}

// RTLD_NEXT misses the dependencies of a plug-in that was opened with RTLD_LOCAL.
void* SearchLoadedLibraries(const char* name) {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* list) {
        if (*info->dlpi_name != '\0') {
          static_cast<std::vector<std::string>*>(list)->emplace_back(info->dlpi_name);
        }
        return 0;
      },
      &paths);
  for (const std::string& path : paths) {
    void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) continue;
    // The library stays open if it has the symbol, because callers keep the address.
    void* symbol = dlsym(library, name);
    if (symbol != nullptr && !IsOurs(symbol)) return symbol;
    dlclose(library);
  }
  return nullptr;
}

}  // namespace

std::size_t ExportCount() { return std::size(kExports); }

const Export& ExportAt(std::size_t index) { return kExports[index]; }

const Export* FindExport(const char* name) {
  const Export* found = std::partition_point(
      std::begin(kExports), std::end(kExports),
      [name](const Export& entry) { return std::strcmp(entry.name, name) < 0; });
  return found != std::end(kExports) && std::strcmp(found->name, name) == 0 ? found : nullptr;
}

std::string_view BaseName(const Export& call) {
  std::string_view name = call.name;
  if (name.ends_with("_ptsz") || name.ends_with("_ptds")) name.remove_suffix(5);
  return name;
}

std::string_view PlainName(const Export& call) {
  const std::string_view name = BaseName(call);
  return name.substr(0, name.rfind("_v"));
}

void* HiddenSymbol(const char* name) {
  void* symbol = dlsym(RTLD_NEXT, name);
  return symbol != nullptr ? symbol : SearchLoadedLibraries(name);
}

}  // namespace gpurig::virt
