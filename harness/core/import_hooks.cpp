#include "core/import_hooks.h"

#include <dlfcn.h>
#include <elf.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <system_error>
#include <vector>

namespace gpurig {
namespace {

#if defined(__aarch64__)
constexpr std::uint32_t kCallSlot = R_AARCH64_JUMP_SLOT;
constexpr std::uint32_t kAddressSlot = R_AARCH64_GLOB_DAT;
constexpr std::uint32_t kPointer = R_AARCH64_ABS64;
#else
constexpr std::uint32_t kCallSlot = R_X86_64_JUMP_SLOT;
constexpr std::uint32_t kAddressSlot = R_X86_64_GLOB_DAT;
constexpr std::uint32_t kPointer = R_X86_64_64;
#endif

// An entry of an object's global offset table.
struct Slot {
  std::uintptr_t address;
  bool read_only;
  const char* name;
  void* replacement;
};

struct Search {
  ImportChooser choose;
  bool whole_file = false;  // Pointers in data are changed too, and weak imports are not.
  std::vector<Slot> slots;
};

std::uintptr_t PageOf(std::uintptr_t address) {
  return address - address % static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
}

class LoadedObject {
 public:
  explicit LoadedObject(const dl_phdr_info& info) : base_(info.dlpi_addr) {
    for (const Elf64_Phdr& segment : std::span(info.dlpi_phdr, info.dlpi_phnum)) {
      const std::uintptr_t start = base_ + segment.p_vaddr;
      if (segment.p_type == PT_DYNAMIC) dynamic_ = reinterpret_cast<const Elf64_Dyn*>(start);
      if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0) {
        data_begin_ = std::min(data_begin_, start);
      }
      if (segment.p_type == PT_GNU_RELRO) {
        read_only_begin_ = PageOf(start);
        read_only_end_ = PageOf(start + segment.p_memsz);
      }
    }
  }

  void FindSlots(Search& search) const {
    FindSlots(DT_JMPREL, DT_PLTRELSZ, search);
    FindSlots(DT_RELA, DT_RELASZ, search);
  }

  bool HasName(const char* name) const {
    const std::size_t size = Value(DT_STRSZ);
    return size != 0 &&
           memmem(Table<char>(DT_STRTAB), size, name, std::strlen(name) + 1) != nullptr;
  }

 private:
  std::uintptr_t Value(Elf64_Sxword tag) const {
    for (const Elf64_Dyn* entry = dynamic_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
    return 0;
  }

  // The loader makes these addresses absolute in most objects, but not in all.
  template <typename T>
  const T* Table(Elf64_Sxword tag) const {
    const std::uintptr_t address = Value(tag);
    return reinterpret_cast<const T*>(address < base_ ? base_ + address : address);
  }

  void FindSlots(Elf64_Sxword table, Elf64_Sxword size, Search& search) const {
    const auto* symbols = Table<Elf64_Sym>(DT_SYMTAB);
    const auto* names = Table<char>(DT_STRTAB);
    for (const auto& entry :
         std::span(Table<Elf64_Rela>(table), Value(size) / sizeof(Elf64_Rela))) {
      const auto type = ELF64_R_TYPE(entry.r_info);
      const std::uintptr_t address = base_ + entry.r_offset;
      const bool in_data = type == kPointer && entry.r_addend == 0 && address >= data_begin_;
      if (type != kCallSlot && type != kAddressSlot && !(in_data && search.whole_file)) continue;
      const Elf64_Sym& symbol = symbols[ELF64_R_SYM(entry.r_info)];
      if (symbol.st_shndx != SHN_UNDEF) continue;
      if (search.whole_file && ELF64_ST_BIND(symbol.st_info) == STB_WEAK) continue;
      const char* name = names + symbol.st_name;
      if (void* replacement = search.choose(name)) {
        const bool read_only = address >= read_only_begin_ && address < read_only_end_;
        search.slots.push_back({address, read_only, name, replacement});
      }
    }
  }

  std::uintptr_t base_;
  const Elf64_Dyn* dynamic_ = nullptr;
  std::uintptr_t data_begin_ = UINTPTR_MAX;
  std::uintptr_t read_only_begin_ = 0;
  std::uintptr_t read_only_end_ = 0;
};

void Protect(const Slot& slot, int protection) {
  if (slot.read_only &&
      mprotect(reinterpret_cast<void*>(PageOf(slot.address)), 1, protection) != 0) {
    throw std::system_error(errno, std::generic_category(),
                            std::string("cannot watch ") + slot.name);
  }
}

void Replace(const Search& search) {
  for (const Slot& slot : search.slots) {
    Protect(slot, PROT_READ | PROT_WRITE);
    *reinterpret_cast<void**>(slot.address) = slot.replacement;
    Protect(slot, PROT_READ);
  }
}

}  // namespace

void* FindImport(const char* name) {
  void* function = dlsym(RTLD_DEFAULT, name);
  Dl_info found{};
  Dl_info here{};
  if (function == nullptr || dladdr(function, &found) == 0 ||
      dladdr(reinterpret_cast<void*>(&FindImport), &here) == 0) {
    return function;
  }
  // A program that is not position-independent offers its own stub as the function's address,
  // and that stub goes through the slot that we replace.
  return found.dli_fbase == here.dli_fbase ? dlsym(RTLD_NEXT, name) : function;
}

void RedirectImport(const char* name, void* replacement) {
  Search search{
      [=](const char* other) { return std::strcmp(name, other) == 0 ? replacement : nullptr; }};
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* state) {
        LoadedObject(*info).FindSlots(*static_cast<Search*>(state));
        return 0;
      },
      &search);
  Replace(search);
}

void RedirectImports(const dl_phdr_info& file, const ImportChooser& choose) {
  Search search{choose, /*whole_file=*/true};
  LoadedObject(file).FindSlots(search);
  Replace(search);
}

bool HasDynamicName(const dl_phdr_info& file, const char* name) {
  return LoadedObject(file).HasName(name);
}

}  // namespace gpurig
