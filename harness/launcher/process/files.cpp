#include "launcher/process/files.h"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "launcher/model/error.h"
#include "launcher/model/events.h"

namespace gpurig {
namespace {

// `read(offset, count)` fetches part of a text of `size` bytes.
template <class Read>
std::string Shorten(std::uint64_t size, std::size_t limit, const Read& read) {
  if (size <= limit) return read(0, size);
  const std::size_t head = limit / 4;  // The end usually explains a failure.
  const std::size_t tail = limit - head;
  return fmt::format("{}\n[gpurig left out {} bytes here]\n{}", read(0, head), size - limit,
                     read(size - tail, tail));
}

}  // namespace

std::string ReadExcerpt(const std::string& path, std::size_t limit, std::uint64_t begin,
                        std::uint64_t end) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  if (!file || file.tellg() < 0) return {};
  end = std::min<std::uint64_t>(end, file.tellg());
  if (begin >= end) return {};
  return Shorten(end - begin, limit, [&](std::uint64_t offset, std::size_t count) {
    std::string bytes(count, '\0');
    file.seekg(static_cast<std::streamoff>(begin + offset));
    file.read(bytes.data(), static_cast<std::streamsize>(count));
    bytes.resize(file.gcount());
    return bytes;
  });
}

std::string Excerpt(std::string_view text, std::size_t limit) {
  return Shorten(text.size(), limit, [&](std::uint64_t offset, std::size_t count) {
    return std::string(text.substr(offset, count));
  });
}

void AppendCapped(std::string& text, std::string_view more) {
  if (text.size() >= kMaxEmbeddedText) return;
  if (!text.empty()) text += '\n';
  text += more.substr(0, kMaxEmbeddedText - text.size());
  if (text.size() >= kMaxEmbeddedText) text += "\n[gpurig left out the rest]";
}

std::uint64_t FileSize(const std::string& path) {
  std::error_code error;
  const std::uint64_t size = std::filesystem::file_size(path, error);
  return error ? 0 : size;
}

void WriteFile(const std::string& path, std::string_view text) {
  std::ofstream file(path, std::ios::binary);
  file << text;
  file.close();
  if (!file) throw UsageError(fmt::format("cannot write {}: {}", path, std::strerror(errno)));
}

std::string LauncherPath() { return std::filesystem::read_symlink("/proc/self/exe"); }

int CoreCount() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

}  // namespace gpurig
