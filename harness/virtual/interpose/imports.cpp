#include "virtual/interpose/imports.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <string>

#include "core/cuda_files.h"
#include "core/import_hooks.h"
#include "virtual/base/immortal.h"
#include "virtual/base/stub.h"
#include "virtual/findings/findings.h"
#include "virtual/front/libraries/libraries.h"
#include "virtual/interpose/loading.h"
#include "virtual/interpose/process.h"
#include "virtual/interpose/route.h"

// Stubs without names. Each is given to one function of a library, when a file asks for that.
asm(R"(
  .pushsection .text
  .balign 32
  .hidden gpurig_import_stubs
gpurig_import_stubs:
  .set .Lindex, 0
  .rept 4096
  .balign 32
  endbr64
  mov $.Lindex, %r11d
  lea gpurig_route_import(%rip), %r10
  jmp gpurig_enter
  .set .Lindex, .Lindex + 1
  .endr
  .popsection
)");
GPURIG_STUB("hidden", "gpurig_look_up", "", gpurig_route_look_up)

extern "C" {
[[gnu::visibility("hidden")]] extern char gpurig_import_stubs[4096][32];
[[gnu::visibility("hidden")]] void gpurig_look_up();
}

namespace gpurig::virt {
namespace {

struct Import {
  Export call{};
  std::atomic<void*> real = nullptr;
  std::atomic<bool> is_nvidias =
      false;  // The program may have a function of its own with that name.
};

struct Imports {
  std::mutex mutex;
  std::map<std::pair<std::string, void*>, std::size_t> indices;
  std::array<Import, std::size(gpurig_import_stubs)> all;
};

std::atomic<void*> real_look_up;

// `real` is null for an import, which is looked up when it is first called.
void* StubForImport(const char* name, void* real) {
  auto& imports = Immortal<Imports>();
  const std::lock_guard lock(imports.mutex);
  const auto [entry, is_new] = imports.indices.try_emplace({name, real}, imports.indices.size());
  if (entry->second == imports.all.size()) {
    NotEmulated(fmt::format("more than {} functions of NVIDIA's libraries", imports.all.size()));
  }
  if (is_new) {
    Import& import = imports.all[entry->second];
    import.call = {entry->first.first.c_str(), Export::Family::kLibrary};
    import.real = real;
    import.is_nvidias = real != nullptr;
  }
  return gpurig_import_stubs[entry->second];
}

// The stand-in for the driver leads a look-up to the preload by itself. A real driver does not.
bool IsWatched(const char* name) {
  if (GetSettings().kind == Kind::kEmulated) return IsLibraryFunction(name);
  const Export* call = FindExport(name);
  return call != nullptr && IsServedOnSplitDevices(*call);
}

void* LookUp(void* library, const char* name) {
  const LibraryScope scope;
  void* found = dlsym(library, name);
  if (found == nullptr) return nullptr;
  const Export* call = FindExport(name);
  if (GetSettings().kind == Kind::kSplit) return StubOf(*call);
  if (call != nullptr && found == StubOf(*call)) return StubForImport(name, nullptr);
  return IsNvidiaCode(found) ? StubForImport(name, found) : found;
}

}  // namespace

bool IsNvidiaCode(const void* address) {
  const std::optional<dl_phdr_info> file = FileHolding(address);
  const std::string_view path = file ? file->dlpi_name : "";
  return IsNvidiaLibrary(path.substr(path.rfind('/') + 1));
}

void RedirectLibraryCalls(const dl_phdr_info& file) {
  if (real_look_up == nullptr) real_look_up = dlsym(RTLD_NEXT, "dlsym");
  RedirectImports(file, [](const char* name) -> void* {
    if (std::string_view(name) == "dlsym") return reinterpret_cast<void*>(&gpurig_look_up);
    const bool served = IsLibraryFunction(name) && GetSettings().kind == Kind::kEmulated;
    return served ? StubForImport(name, nullptr) : nullptr;
  });
}

// What dlsym finds depends on who calls it, so other look-ups reach it straight from the program.
extern "C" [[gnu::used]] void* gpurig_route_look_up(std::uintptr_t /*unused*/, void* library,
                                                    const char* name) {
  if (library == RTLD_NEXT || name == nullptr || name[0] != 'c' || name[1] != 'u')
    return real_look_up;
  const LibraryScope scope;
  return IsWatched(name) ? reinterpret_cast<void*>(&LookUp) : real_look_up.load();
}

extern "C" [[gnu::used]] void* gpurig_route_import(unsigned index, std::uintptr_t first_argument) {
  const LibraryScope scope;
  Import& import = Immortal<Imports>().all[index];
  if (import.real == nullptr) {
    void* real = HiddenSymbol(import.call.name);
    if (real == nullptr) ExitForMissingFunction(import.call);
    import.is_nvidias = IsNvidiaCode(real);
    import.real = real;
  }
  void* served = import.is_nvidias ? RouteLibraryCall(import.call, first_argument) : nullptr;
  if (served == nullptr) return import.real;
  ThisCaller().Enter(import.call, Need::kContext);
  StartCuda();
  return served;
}

}  // namespace gpurig::virt
