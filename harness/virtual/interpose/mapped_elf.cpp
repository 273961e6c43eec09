#include "virtual/interpose/mapped_elf.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <utility>

namespace gpurig::virt {
namespace {

template <typename Entry>
std::span<const Entry> AsTable(std::string_view bytes) {
  return {reinterpret_cast<const Entry*>(bytes.data()), bytes.size() / sizeof(Entry)};
}

std::string_view MapWhole(const char* path) {
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  struct stat status {};
  void* start = MAP_FAILED;
  if (fstat(file, &status) == 0 && std::cmp_greater(status.st_size, sizeof(Elf64_Ehdr))) {
    start = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
  }
  close(file);
  if (start == MAP_FAILED) return {};
  return {static_cast<const char*>(start), static_cast<std::size_t>(status.st_size)};
}

}  // namespace

MappedElf::MappedElf(const dl_phdr_info& loaded)
    : file_(MapWhole(*loaded.dlpi_name != '\0' ? loaded.dlpi_name : "/proc/self/exe")) {
  if (file_.empty()) return;
  const Elf64_Ehdr& header = AsTable<Elf64_Ehdr>(file_).front();
  const std::string_view segments(reinterpret_cast<const char*>(loaded.dlpi_phdr),
                                  loaded.dlpi_phnum * sizeof(Elf64_Phdr));
  if (Bytes(header.e_phoff, segments.size()) != segments) return;
  sections_ = AsTable<Elf64_Shdr>(Bytes(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr)));
  if (header.e_shstrndx >= sections_.size()) return;
  const Elf64_Shdr& names = sections_[header.e_shstrndx];
  section_names_ = Bytes(names.sh_offset, names.sh_size);
}

MappedElf::~MappedElf() {
  if (!file_.empty()) munmap(const_cast<char*>(file_.data()), file_.size());
}

std::string_view MappedElf::Bytes(std::uint64_t offset, std::uint64_t size) const {
  if (offset > file_.size() || size > file_.size() - offset) return {};
  return file_.substr(offset, size);
}

std::string_view MappedElf::Section(std::string_view name) const {
  for (const Elf64_Shdr& section : sections_) {
    if (NameAt(section_names_, section.sh_name) != name) continue;
    return Bytes(section.sh_offset, section.sh_size);
  }
  return {};
}

std::span<const Elf64_Sym> MappedElf::Symbols() const {
  return AsTable<Elf64_Sym>(Section(".symtab"));
}

std::string_view NameAt(std::string_view table, std::size_t offset) {
  return offset < table.size() ? table.substr(offset, table.find('\0', offset) - offset) : "";
}

}  // namespace gpurig::virt
