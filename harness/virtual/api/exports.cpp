// The exported CUDA symbols. Each is a stub that asks gpurig_route() which function serves the
// call.
#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstring>
#include <iterator>
#include <string>
#include <vector>

#include "virtual/api/route.h"
#include "virtual/backend.h"

// What all stubs share: it saves the argument registers around the call of their routing function.
asm(R"(
  .pushsection .text
  .globl gpurig_enter
  .hidden gpurig_enter
  .type gpurig_enter, %function
gpurig_enter:
  .cfi_startproc
  .irp reg, rdi, rsi, rdx, rcx, r8, r9, rax
  push %\reg
  .cfi_adjust_cfa_offset 8
  .endr
  sub $128, %rsp
  .cfi_adjust_cfa_offset 128
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
  movups %xmm\n, 16*\n(%rsp)
  .endr
  mov %r11, %rdi
  call *%r10
  mov %rax, %r11
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
  movups 16*\n(%rsp), %xmm\n
  .endr
  add $128, %rsp
  .cfi_adjust_cfa_offset -128
  .irp reg, rax, r9, r8, rcx, rdx, rsi, rdi
  pop %\reg
  .cfi_adjust_cfa_offset -8
  .endr
  jmp *%r11
  .cfi_endproc
  .popsection
)");

// The build generates the list. A tool that reads this file alone sees one entry.
#if __has_include("generated/exports.h")
#include "generated/exports.h"
#include "virtual/api/stub.h"
#else
#define GPURIG_EXPORTS(X) X(0, cuInit, kDriver)
#endif

#define GPURIG_DEFINE(index, name, family) \
  GPURIG_STUB("globl", name, "mov $" #index ", %r11d", gpurig_route)
GPURIG_EXPORTS(GPURIG_DEFINE)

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

void* HiddenSymbol(const char* name) {
  void* symbol = dlsym(RTLD_NEXT, name);
  return symbol != nullptr ? symbol : SearchLoadedLibraries(name);
}

}  // namespace gpurig::virt
