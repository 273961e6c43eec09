#include "virtual/interpose/static_runtime.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "core/cuda_files.h"
#include "core/import_hooks.h"
#include "core/protocol.h"
#include "virtual/base/immortal.h"
#include "virtual/findings/channel.h"
#include "virtual/findings/findings.h"
#include "virtual/interpose/loading.h"
#include "virtual/interpose/mapped_elf.h"
#include "virtual/interpose/process.h"
#include "virtual/interpose/runtime_names.h"

namespace gpurig::virt {
namespace {

// A function's first two bytes hop to a long jump further in. The bytes between stay as they are,
// because a debugger may have put a breakpoint after the prologue, and will put the old byte back.
constexpr std::size_t kJumpOffset = 16;
constexpr std::size_t kPatchedBytes = kJumpOffset + 12;

struct Copies {
  std::mutex mutex;
  std::map<std::uintptr_t, std::string> unredirected;  // Causes, by the file's load address.
  std::string other_version;                           // A file, if there is one.
  int its_major = 0;
  std::atomic<bool> any_redirected = false;
};

std::string PathOf(const dl_phdr_info& file) {
  return *file.dlpi_name != '\0' ? file.dlpi_name : program_invocation_name;
}

// CUDA 13 dropped the cudaThread calls, and the versioned name that CUDA 12 had brought in.
int MajorVersionOf(std::span<const NamedFunction> functions) {
  const auto has = [&](std::string_view name) {
    return std::ranges::any_of(functions, [&](const auto& one) { return one.name == name; });
  };
  if (has("cudaGetDeviceProperties_v2")) return 12;
  return has("cudaThreadExit") ? 11 : 13;
}

void WriteJump(std::byte* entry, const void* target) {
  const unsigned char hop[] = {0xEB, kJumpOffset - 2};
  std::memcpy(entry + kJumpOffset, "\x48\xB8", 2);  // mov $target, %rax
  std::memcpy(entry + kJumpOffset + 2, static_cast<const void*>(&target), sizeof target);
  std::memcpy(entry + kJumpOffset + 10, "\xFF\xE0", 2);  // jmp *%rax
  std::memcpy(entry, hop, sizeof hop);
}

// Its calls would go to the driver. Emulated devices notice that, and split ones cannot.
void LeaveUnredirected(const dl_phdr_info& file, const std::string& cause) {
  if (GetSettings().kind == Kind::kSplit) Unsupported(cause);
  auto& copies = Immortal<Copies>();
  const std::lock_guard lock(copies.mutex);
  copies.unredirected[file.dlpi_addr] = cause;
}

void Redirect(const dl_phdr_info& file, const std::vector<NamedFunction>& functions) {
  const auto [lowest, highest] = std::ranges::minmax(functions, {}, &NamedFunction::address);
  std::byte* start =
      lowest.address - reinterpret_cast<std::uintptr_t>(lowest.address) % getpagesize();
  const std::size_t size = highest.address + kPatchedBytes - start;
  if (mprotect(start, size, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) {
    LeaveUnredirected(file, fmt::format("this system does not let gpurig redirect the static CUDA "
                                        "runtime of {} (mprotect: {}); link it with -cudart shared",
                                        PathOf(file), std::strerror(errno)));
    return;
  }
  for (const auto& [name, address] : functions) {
    if (const Export* call = FindExport(name)) WriteJump(address, StubOf(*call));
  }
  mprotect(start, size, PROT_READ | PROT_EXEC);

  auto& copies = Immortal<Copies>();
  copies.any_redirected = true;
  ConfirmServing();
  const int major = MajorVersionOf(functions);
  if (major == CUDART_VERSION / 1000) return;
  // Its constructors are about to call us, and split devices would pass them on.
  if (GetSettings().kind == Kind::kSplit || HasStartedCuda()) RefuseVersion(PathOf(file), major);
  const std::lock_guard lock(copies.mutex);
  copies.other_version = PathOf(file);
  copies.its_major = major;
}

// The few that are too short to patch only pass their call on to another public function.
std::vector<NamedFunction> RuntimeFunctionsOf(const dl_phdr_info& file, const MappedElf& image) {
  std::vector<NamedFunction> functions;
  const std::string_view names = image.Section(".strtab");
  bool is_runtime = false;
  for (const Elf64_Sym& symbol : image.Symbols()) {
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF ||
        symbol.st_size < kPatchedBytes) {
      continue;
    }
    const std::string_view name = NameAt(names, symbol.st_name);
    if (!name.starts_with("cuda") && !name.starts_with("__cuda")) continue;
    is_runtime |= name == kRuntimeLandmark;
    auto* address = reinterpret_cast<std::byte*>(file.dlpi_addr + symbol.st_value);
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the table ends each name.
    functions.push_back({name.data(), address});
  }
  if (!is_runtime) functions.clear();
  return functions;
}

}  // namespace

void RedirectStaticRuntime(const dl_phdr_info& file) {
  // Every copy imports dlvsym, which few other files do. That spares reading them.
  if (!HasDynamicName(file, "dlvsym")) return;
  const MappedElf image(file);
  const std::vector<NamedFunction> functions = RuntimeFunctionsOf(file, image);
  if (!functions.empty()) {
    Redirect(file, functions);
  } else if (!HasDynamicName(file, protocol::kRuntimeNamesHook) &&
             image.Section(".rodata").find(RuntimeSignature()) != std::string_view::npos) {
    LeaveUnredirected(file, DescribeStrippedRuntime(PathOf(file), OwnPath()));
  }
}

bool HasStaticRuntime() { return Immortal<Copies>().any_redirected; }

void CheckStaticRuntimeVersions() {
  auto& copies = Immortal<Copies>();
  const std::lock_guard lock(copies.mutex);
  if (copies.its_major != 0) RefuseVersion(copies.other_version, copies.its_major);
}

std::string DescribeUnredirected(const void* address) {
  const std::optional<dl_phdr_info> file = FileHolding(address);
  auto& copies = Immortal<Copies>();
  const std::lock_guard lock(copies.mutex);
  const auto found = file ? copies.unredirected.find(file->dlpi_addr) : copies.unredirected.end();
  return found != copies.unredirected.end() ? found->second : "";
}

// Called by runtime_names.o. Where the file has no copy, the names are null or the loader's.
extern "C" [[gnu::visibility("default")]] void gpurig_virtual_redirect(const NamedFunction* table,
                                                                       std::size_t count) {
  const LibraryScope scope;
  const std::optional<dl_phdr_info> file = FileHolding(table);
  if (!IsSwitchedOn() || !file || HasDynamicName(*file, kRuntimeLandmark)) return;
  std::vector<NamedFunction> functions(table, table + count);
  std::erase_if(functions, [](const NamedFunction& one) { return one.address == nullptr; });
  if (!functions.empty()) Redirect(*file, functions);
}

}  // namespace gpurig::virt
