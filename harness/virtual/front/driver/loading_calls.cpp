// Modules and libraries that the program loads itself, and linking them. Their handles, and those
// of their functions, are plain pointers here. Options only tune the compiler, which is not needed.
#include <cstring>
#include <fstream>
#include <iterator>
#include <map>
#include <mutex>
#include <string>

#include "virtual/base/immortal.h"
#include "virtual/findings/findings.h"
#include "virtual/front/calls.h"
#include "virtual/ptx/fat_binary.h"

namespace gpurig::virt {
namespace {

using Opaque = const void*;

std::optional<std::string> ReadImage(const char* path) {
  std::ifstream file(path != nullptr ? path : "", std::ios::binary);
  if (!file) return std::nullopt;
  return std::string(std::istreambuf_iterator<char>(file), {});
}

template <bool kLibrary>
cudaError_t LoadImage(Opaque* handle, const void* image) {
  if (handle == nullptr || image == nullptr) return cudaErrorInvalidValue;
  return TheMachine().loaded.Load(image, kLibrary ? kNoContext : CurrentContext(), *handle);
}

template <bool kLibrary>
cudaError_t LoadFile(Opaque* handle, const char* path) {
  const auto image = ReadImage(path);
  return image ? LoadImage<kLibrary>(handle, image->c_str()) : cudaErrorFileNotFound;
}

// The program prints its logs, so they must be empty strings.
void ClearLogs(unsigned count, const CUjit_option* options, void** values) {
  for (unsigned i = 0; i < count && options != nullptr && values != nullptr; ++i) {
    const bool is_log =
        options[i] == CU_JIT_INFO_LOG_BUFFER || options[i] == CU_JIT_ERROR_LOG_BUFFER;
    if (is_log && values[i] != nullptr) *static_cast<char*>(values[i]) = '\0';
  }
}

cudaError_t LoadWithOptions(Opaque* handle, const void* image, unsigned count,
                            const CUjit_option* options, void** values) {
  ClearLogs(count, options, values);
  return LoadImage<false>(handle, image);
}

cudaError_t UnloadUnit(Opaque handle) { return TheMachine().loaded.Unload(ThisCaller(), handle); }

template <typename Use>
cudaError_t WithUnit(Opaque handle, Use use) {
  const auto unit = TheMachine().loaded.Find(handle);
  return unit ? use(*unit) : cudaErrorInvalidResourceHandle;
}

// A module gives a CUfunction, and a library a CUkernel.
Opaque Exposed(const LoadedCode::Unit& unit, Opaque kernel) {
  if (unit.context == kNoContext) return kernel;
  return TheMachine().kernels.Bind(kernel, {unit.context, ThisCaller().site()});
}

cudaError_t GetNamedKernel(Opaque* out, Opaque handle, const char* name) {
  if (name == nullptr) return cudaErrorInvalidValue;
  return WithUnit(handle, [=](const LoadedCode::Unit& unit) {
    const Opaque kernel = TheMachine().modules.KernelNamed(*unit.binary, name);
    return kernel != nullptr ? Answer(out, Exposed(unit, kernel)) : cudaErrorSymbolNotFound;
  });
}

cudaError_t CountKernels(unsigned* count, Opaque handle) {
  return WithUnit(handle, [=](const LoadedCode::Unit& unit) {
    return Answer(count, unit.binary->kernel_names.size());
  });
}

cudaError_t ListKernels(Opaque* out, unsigned room, Opaque handle) {
  if (out == nullptr) return cudaErrorInvalidValue;
  return WithUnit(handle, [&](const LoadedCode::Unit& unit) {
    unsigned count = 0;
    for (const std::string& name : unit.binary->kernel_names) {
      if (count < room) out[count++] = Exposed(unit, &name);
    }
    return cudaSuccess;
  });
}

cudaError_t GetNamedVariable(void** address, std::size_t* size, Opaque handle, const char* name) {
  if (name == nullptr) return cudaErrorInvalidValue;
  return WithUnit(handle, [=](const LoadedCode::Unit& unit) {
    const InContext scope(ThisCaller(),
                          unit.context != kNoContext ? unit.context : CurrentContext());
    const AllocationPtr variable =
        TheMachine().modules.VariableNamed(ThisCaller(), *unit.binary, name);
    if (!variable) return cudaErrorSymbolNotFound;
    Answer(address, variable->data());
    Answer(size, variable->size);
    return cudaSuccess;
  });
}

cudaError_t GetLibraryModule(Opaque* module, Opaque library) {
  return WithUnit(library, [=](const LoadedCode::Unit& unit) {
    return Answer(module, TheMachine().loaded.ModuleOf(*unit.binary, CurrentContext()));
  });
}

cudaError_t GetKernelFunction(Opaque* function, Opaque kernel) {
  if (TheMachine().modules.FindKernel(kernel) == nullptr) return cudaErrorInvalidResourceHandle;
  return Answer(function,
                TheMachine().kernels.Bind(kernel, {CurrentContext(), ThisCaller().site()}));
}

cudaError_t GetUnitOf(Opaque* handle, Opaque function) {
  Kernels& kernels = TheMachine().kernels;
  if (TheMachine().modules.FindKernel(function) == nullptr) return cudaErrorInvalidResourceHandle;
  const auto binding = kernels.BindingOf(function);
  const Opaque unit = TheMachine().loaded.UnitOf(kernels.HostFunction(function),
                                                 binding ? binding->context : kNoContext);
  if (unit == nullptr) NotEmulated("asking for the module of a kernel that nvcc has registered");
  return Answer(handle, unit);
}

cudaError_t GetLoadingMode(CUmoduleLoadingMode* mode) {
  return Answer(mode, CU_MODULE_LAZY_LOADING);
}

// Linking only collects PTX. The interpreter resolves names between the units when they are loaded.
struct Links {
  std::mutex mutex;
  std::map<Opaque, std::unique_ptr<std::string>> texts;
};

template <typename Use>
cudaError_t WithLink(Opaque handle, Use use) {
  auto& links = Immortal<Links>();
  const std::lock_guard lock(links.mutex);
  const auto found = links.texts.find(handle);
  return found != links.texts.end() ? use(*found->second) : cudaErrorInvalidResourceHandle;
}

cudaError_t CreateLink(unsigned count, const CUjit_option* options, void** values, Opaque* handle) {
  if (handle == nullptr) return cudaErrorInvalidValue;
  ClearLogs(count, options, values);
  auto text = std::make_unique<std::string>();
  *handle = text.get();
  auto& links = Immortal<Links>();
  const std::lock_guard lock(links.mutex);
  links.texts[*handle] = std::move(text);
  return cudaSuccess;
}

cudaError_t LinkData(Opaque handle, CUjitInputType type, const char* data, std::size_t size) {
  if (data == nullptr) return cudaErrorInvalidValue;
  if (type != CU_JIT_INPUT_PTX && type != CU_JIT_INPUT_FATBINARY) {
    NotEmulated("linking anything but PTX and fat binaries");
  }
  std::vector<std::string> units;
  const cudaError_t error = ReadPtx(std::string(data, size).c_str(), units);
  return error != cudaSuccess ? error : WithLink(handle, [&](std::string& text) {
    for (const std::string& unit : units) {
      if (!text.empty()) text += ptx::kUnitSeparator;
      text += unit;
    }
    return cudaSuccess;
  });
}

cudaError_t LinkFile(Opaque handle, CUjitInputType type, const char* path) {
  const auto image = ReadImage(path);
  return image ? LinkData(handle, type, image->data(), image->size()) : cudaErrorFileNotFound;
}

cudaError_t CompleteLink(Opaque handle, const void** image, std::size_t* size) {
  return WithLink(handle, [=](const std::string& text) {
    Answer(size, text.size() + 1);
    return Answer(image, text.c_str());
  });
}

cudaError_t DestroyLink(Opaque handle) {
  auto& links = Immortal<Links>();
  const std::lock_guard lock(links.mutex);
  return links.texts.erase(handle) != 0 ? cudaSuccess : cudaErrorInvalidResourceHandle;
}

}  // namespace

void AddLoadingCalls(Calls& calls) {
  Add(calls.emulated, {
                          Serve<LoadFile<false>>("cuModuleLoad"),
                          Serve<LoadImage<false>>("cuModuleLoadData"),
                          Serve<LoadImage<false>>("cuModuleLoadFatBinary"),
                          Serve<LoadWithOptions>("cuModuleLoadDataEx"),
                          Serve<UnloadUnit>("cuModuleUnload"),
                          Serve<GetNamedKernel>("cuModuleGetFunction"),
                          Serve<CountKernels>("cuModuleGetFunctionCount"),
                          Serve<ListKernels>("cuModuleEnumerateFunctions"),
                          Serve<GetNamedVariable>("cuModuleGetGlobal_v2"),
                          GPURIG_HANDLER(cuModuleGetLoadingMode, GetLoadingMode),
                          Serve<LoadFile<true>>("cudaLibraryLoadFromFile"),
                          Serve<LoadImage<true>>("cudaLibraryLoadData"),
                          Serve<UnloadUnit>("cudaLibraryUnload"),
                          Serve<GetNamedKernel>("cudaLibraryGetKernel"),
                          Serve<CountKernels>("cudaLibraryGetKernelCount"),
                          Serve<ListKernels>("cudaLibraryEnumerateKernels"),
                          Serve<GetNamedVariable>("cudaLibraryGetGlobal"),
                          Serve<GetNamedVariable>("cudaLibraryGetManaged"),
                          Serve<GetLibraryModule>("cuLibraryGetModule"),
                          Serve<GetKernelFunction>("cuKernelGetFunction"),
                          Serve<GetUnitOf>("cuKernelGetLibrary"),
                          Serve<GetUnitOf>("cuFuncGetModule"),
                          Serve<CreateLink>("cuLinkCreate_v2"),
                          Serve<LinkData>("cuLinkAddData_v2"),
                          Serve<LinkFile>("cuLinkAddFile_v2"),
                          Serve<CompleteLink>("cuLinkComplete"),
                          Serve<DestroyLink>("cuLinkDestroy"),
                      });
}

}  // namespace gpurig::virt
