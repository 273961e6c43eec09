// The sections of a file that the loader has loaded. It maps none of them but the code and the
// data.
#pragma once

#include <link.h>

#include <span>
#include <string_view>

namespace gpurig::virt {

class MappedElf {
 public:
  // It has no sections if the file on disk cannot be read, or is no longer the one that was loaded.
  explicit MappedElf(const dl_phdr_info& loaded);
  ~MappedElf();
  MappedElf(const MappedElf&) = delete;
  MappedElf& operator=(const MappedElf&) = delete;

  // Empty if there is no such section.
  std::string_view Section(std::string_view name) const;

  // The full symbol table. Its names are in ".strtab".
  std::span<const Elf64_Sym> Symbols() const;

 private:
  // Empty unless all of it is in the file.
  std::string_view Bytes(std::uint64_t offset, std::uint64_t size) const;

  std::string_view file_;
  std::span<const Elf64_Shdr> sections_;
  std::string_view section_names_;
};

// The text at `offset` of a table of names; empty if that lies outside it.
std::string_view NameAt(std::string_view table, std::size_t offset);

}  // namespace gpurig::virt
