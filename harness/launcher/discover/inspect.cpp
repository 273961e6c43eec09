#include "launcher/discover/inspect.h"

#include <algorithm>
#include <map>

#include "core/cuda_files.h"
#include "core/protocol.h"
#include "launcher/discover/elf_file.h"
#include "launcher/discover/libraries.h"
#include "launcher/process/run_command.h"

namespace gpurig {
namespace {

// One space is replaced here, or a search would find the text in the launcher itself.
bool EmbedsGoogleTest(ElfFile& file) {
  std::string text = "This program contains tests~written using";
  std::ranges::replace(text, '~', ' ');
  return file.HasConstant(text);
}

// What one file tells, apart from the libraries that it loads.
BinaryTraits InspectFile(ElfFile& file, const std::string& path) {
  const bool has_runtime = file.HasConstant(RuntimeSignature()) && file.HasConstant("libcuda.so");
  const bool stripped = has_runtime && !file.HasSymbol(kRuntimeLandmark) &&
                        !file.HasDynamicSymbol(protocol::kRuntimeNamesHook);
  return {.uses_cuda = has_runtime || file.HasDeviceCode(),
          .stripped_runtime = stripped ? path : ""};
}

bool IsSanitizerRuntime(std::string_view name) {
  return name.starts_with("libasan.so") || name.starts_with("libtsan.so") ||
         name.starts_with("libhwasan.so") || name.starts_with("libclang_rt.asan") ||
         name.starts_with("libclang_rt.tsan");
}

// Many binaries load the same libraries.
const BinaryTraits& InspectLibrary(const std::string& path) {
  static std::map<std::string, BinaryTraits> known;
  const auto [entry, is_new] = known.try_emplace(path);
  if (is_new) {
    ElfFile file(path);
    entry->second = InspectFile(file, path);
  }
  return entry->second;
}

}  // namespace

bool IsGoogleTestProgram(const std::string& path) {
  ElfFile file(path);
  if (!file.is_program()) return false;
  if (EmbedsGoogleTest(file) || file.HasDynamicSymbol("_ZN7testing8UnitTest3RunEv")) return true;
  const auto is_main = [](const std::string& name) {
    return name.starts_with("libgtest_main") || name.starts_with("libgmock_main");
  };
  if (std::any_of(file.needed().begin(), file.needed().end(), is_main)) return true;
  // A program that merely loads a library with GoogleTest in it is no test. One that has tests of
  // its own is, and so is one whose main() is in such a library.
  if (file.HasDynamicSymbol("_ZN7testing4TestC2Ev")) return true;
  if (!file.HasDynamicSymbol("main")) return false;
  const std::vector<SharedLibrary> libraries = LoadedLibraries(path, CurrentEnvironment());
  return std::any_of(libraries.begin(), libraries.end(), [](const SharedLibrary& library) {
    ElfFile loaded(library.path);
    return loaded.HasDynamicSymbol("main") &&
           (loaded.HasDynamicSymbol("_ZN7testing8UnitTest3RunEv") || EmbedsGoogleTest(loaded));
  });
}

BinaryTraits InspectBinary(const std::string& path, const Environment& environment) {
  ElfFile file(path);
  BinaryTraits traits = InspectFile(file, path);
  // The harness opens the driver too, but only for tests whose tags ask for a GPU.
  const bool opens_driver = file.HasConstant("libcuda.so") && file.HasConstant("cuInit") &&
                            !file.HasConstant(protocol::kNeedsFile);
  traits.uses_cuda |= opens_driver;
  for (const SharedLibrary& library : LoadedLibraries(path, environment)) {
    if (IsSanitizerRuntime(library.name)) {
      traits.sanitizer_runtime = library.path.empty() ? library.name : library.path;
    } else if (IsNvidiaLibrary(library.name)) {
      traits.uses_cuda = true;
    } else if (!library.path.empty()) {
      const BinaryTraits& loaded = InspectLibrary(library.path);
      traits.uses_cuda |= loaded.uses_cuda;
      if (traits.stripped_runtime.empty()) traits.stripped_runtime = loaded.stripped_runtime;
    }
  }
  return traits;
}

}  // namespace gpurig
