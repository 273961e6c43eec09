#include "virtual/emulated/modules.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/topology.h"
#include "virtual/emulated/calls.h"
#include "virtual/immortal.h"
#include "virtual/rules/findings.h"

namespace gpurig::virt {
namespace {

struct Placement {
  std::shared_ptr<const ptx::Instance> instance;
  std::vector<BlockPtr> variables;  // As in Module::variables().
};

struct FatBinary {
  const void* wrapper = nullptr;
  std::unique_ptr<ptx::Module> module;
  std::array<Placement, kMaxVirtualDevices> placements;
  std::map<std::string, BlockPtr> managed;  // Shared by the devices.
  bool managed_initialised = false;
  bool unregistered = false;  // By dlclose, or at exit.
};

struct Symbol {
  FatBinary* binary = nullptr;
  const char* name = nullptr;  // In the registering file's image.
  const ptx::Kernel* kernel = nullptr;
};

// Several fat binaries register one host symbol if they share a template or an inline variable.
class Symbols {
 public:
  void Add(const void* host, const Symbol& symbol) {
    std::vector<Symbol>& all = by_host_[host];
    std::erase_if(all, [](const Symbol& old) { return old.binary->unregistered; });
    all.push_back(symbol);
  }

  // Null if there is none. Static destructors may still use a symbol after its last binary has been
  // unregistered. The first one outlives the others, since the loader bound them to it.
  Symbol* Find(const void* host) {
    const auto found = by_host_.find(host);
    if (found == by_host_.end()) return nullptr;
    std::vector<Symbol>& all = found->second;
    const auto live =
        std::ranges::find_if(all, [](const Symbol& one) { return !one.binary->unregistered; });
    return live != all.end() ? &*live : &all.front();
  }

 private:
  std::unordered_map<const void*, std::vector<Symbol>> by_host_;
};

struct Modules {
  std::mutex mutex;
  std::deque<FatBinary> binaries;  // Kept after dlclose, for the work that is still queued.
  Symbols kernels;
  Symbols variables;
};

[[noreturn]] void RefuseBinary(const FatBinary& binary, std::string_view cause) {
  Dl_info info{};
  const bool named = dladdr(binary.wrapper, &info) != 0 && info.dli_fname != nullptr;
  Unsupported(fmt::format("{}: {}", named ? info.dli_fname : "device code", cause));
}

// One of the objects of an -rdc build has only machine code.
[[noreturn]] void RefuseSymbol(const Symbol& symbol, std::string_view kind) {
  RefuseBinary(*symbol.binary,
               fmt::format("part of its device code has no PTX; compile it with "
                           "-gencode arch=compute_75,code=compute_75\n  such as {} {}",
                           kind, Demangle(symbol.name)));
}

const ptx::Module& Load(FatBinary& binary) {
  try {
    if (!binary.module) binary.module = ptx::Module::FromWrapper(binary.wrapper);
  } catch (const ptx::Error& error) {
    RefuseBinary(binary, error.what());
  }
  return *binary.module;
}

BlockPtr AllocateVariable(std::size_t size, MemoryKind kind, int device) {
  BlockPtr block = AllocateBlock(
      {.size = std::max<std::size_t>(size, 1), .kind = kind, .device = device, .site = CallSite()});
  if (block) block->of_module = true;
  return block;
}

void FreeVariables(Placement& placement) {
  const Position unload = HostOperation(CallName(), CallSite());
  for (const BlockPtr& block : placement.variables) {
    if (block->allocation.kind == MemoryKind::kVariable && ReleaseBlock(*block)) {
      RetireBlock(block, *unload);
    }
  }
  placement = {};
}

// The instance is null if there is no room.
const Placement& Place(FatBinary& binary, int device) {
  Placement& placement = binary.placements[device];
  if (placement.instance) return placement;
  const ptx::Module& module = Load(binary);
  std::vector<std::uint64_t> addresses;
  for (const ptx::Variable& variable : module.variables()) {
    const auto shared = binary.managed.find(variable.name);
    const BlockPtr block = shared != binary.managed.end()
                               ? shared->second
                               : AllocateVariable(variable.size, MemoryKind::kVariable, device);
    if (!block) {
      FreeVariables(placement);
      return placement;
    }
    block->constant = variable.constant;
    block->allocation.variable = variable.name.c_str();
    placement.variables.push_back(block);
    addresses.push_back(block->allocation.base);
  }
  placement.instance = std::make_shared<ptx::Instance>(module, std::move(addresses));
  for (std::size_t i = 0; i < placement.variables.size(); ++i) {
    const bool managed = placement.variables[i]->allocation.kind == MemoryKind::kManaged;
    if (!managed || !binary.managed_initialised) placement.instance->Initialise(i);
  }
  binary.managed_initialised = true;
  return placement;
}

// Runs one of the calls that nvcc's generated code makes. Its handle is our FatBinary.
template <typename Use>
void Registering(void** handle, Use use) {
  if (ForkedAfterStart()) return;
  auto& modules = Immortal<Modules>();
  const std::lock_guard lock(modules.mutex);
  use(modules, *reinterpret_cast<FatBinary*>(handle));
}

void** RegisterFatBinary(void* wrapper) {
  if (ForkedAfterStart()) return nullptr;
  auto& modules = Immortal<Modules>();
  const std::lock_guard lock(modules.mutex);
  return reinterpret_cast<void**>(&modules.binaries.emplace_back(FatBinary{wrapper}));
}

void NothingToRegister(void** /*handle*/) {}

void UnregisterFatBinary(void** handle) {
  Registering(handle, [](Modules&, FatBinary& binary) { binary.unregistered = true; });
}

// These take further arguments, which say nothing that the PTX does not.
void RegisterFunction(void** handle, const void* function, char* /*stub*/, const char* name) {
  Registering(handle, [&](Modules& all, FatBinary& binary) {
    all.kernels.Add(function, {&binary, name});
  });
}

void RegisterVariable(void** handle, const void* variable, char* /*stub*/, const char* name) {
  Registering(handle, [&](Modules& all, FatBinary& binary) {
    all.variables.Add(variable, {&binary, name});
  });
}

// Host code reaches a managed variable through `*pointer`.
void RegisterManaged(void** handle, void** pointer, char* /*stub*/, const char* name,
                     int /*external*/, std::size_t size) {
  Registering(handle, [&](Modules& all, FatBinary& binary) {
    BlockPtr& block = binary.managed[name];
    if (!block) block = AllocateVariable(size, MemoryKind::kManaged, 0);
    if (!block) RefuseBinary(binary, "the host has no memory for a __managed__ variable");
    *pointer = block->data();
    all.variables.Add(static_cast<void*>(pointer), {&binary, name});
    all.variables.Add(*pointer, {&binary, name});
  });
}

// Called before host code first touches a managed variable.
char InitModule(void** handle) {
  Registering(handle, [](Modules&, FatBinary& binary) {
    if (!binary.managed_initialised) Place(binary, CurrentDevice());
  });
  return 1;
}

cudaError_t GetSymbolAddress(void** address, const void* symbol) {
  const BlockPtr block = FindVariable(symbol);
  return block ? Answer(address, block->data()) : cudaErrorInvalidSymbol;
}

cudaError_t GetSymbolSize(std::size_t* size, const void* symbol) {
  const BlockPtr block = FindVariable(symbol);
  return block ? Answer(size, block->allocation.size) : cudaErrorInvalidSymbol;
}

}  // namespace

const ptx::Kernel* FindKernel(const void* function) {
  auto& modules = Immortal<Modules>();
  const std::lock_guard lock(modules.mutex);
  Symbol* found = modules.kernels.Find(function);
  if (found == nullptr) return nullptr;
  Symbol& symbol = *found;
  try {
    if (symbol.kernel == nullptr) symbol.kernel = Load(*symbol.binary).FindKernel(symbol.name);
  } catch (const ptx::Error& error) {
    RefuseBinary(*symbol.binary, error.what());
  }
  if (symbol.kernel == nullptr) RefuseSymbol(symbol, "kernel");
  return symbol.kernel;
}

std::shared_ptr<const ptx::Instance> FindInstance(const void* function, int device) {
  auto& modules = Immortal<Modules>();
  const std::lock_guard lock(modules.mutex);
  return Place(*modules.kernels.Find(function)->binary, device).instance;
}

BlockPtr FindVariable(const void* symbol) {
  auto& modules = Immortal<Modules>();
  const std::lock_guard lock(modules.mutex);
  const Symbol* found = modules.variables.Find(symbol);
  if (found == nullptr) return nullptr;
  FatBinary& binary = *found->binary;
  const Placement& placement = Place(binary, CurrentDevice());
  if (!placement.instance) return nullptr;
  for (std::size_t i = 0; i < placement.variables.size(); ++i) {
    if (binary.module->variables()[i].name == found->name) return placement.variables[i];
  }
  RefuseSymbol(*found, "variable");
}

void DestroyInstances(int device) {
  auto& modules = Immortal<Modules>();
  const std::lock_guard lock(modules.mutex);
  for (FatBinary& binary : modules.binaries) FreeVariables(binary.placements[device]);
}

Handlers ModuleCalls() {
  return {
      BareHandler("__cudaRegisterFatBinary", RegisterFatBinary),
      BareHandler("__cudaRegisterFatBinaryEnd", NothingToRegister),
      BareHandler("__cudaRegisterHostVar", NothingToRegister),
      BareHandler("__cudaRegisterUnifiedTable", NothingToRegister),
      BareHandler("__cudaUnregisterFatBinary", UnregisterFatBinary),
      BareHandler("__cudaRegisterFunction", RegisterFunction),
      BareHandler("__cudaRegisterVar", RegisterVariable),
      BareHandler("__cudaRegisterManagedVar", RegisterManaged),
      BareHandler("__cudaInitModule", InitModule),
      GPURIG_HANDLER(cudaGetSymbolAddress, GetSymbolAddress),
      GPURIG_HANDLER(cudaGetSymbolSize, GetSymbolSize),
  };
}

}  // namespace gpurig::virt
