#include "launcher/execute/output_slice.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <string_view>
#include <vector>

#include "launcher/model/events.h"
#include "launcher/process/files.h"

namespace gpurig {
namespace {

// Of a flood, only this much at each end is searched.
constexpr std::uint64_t kScannedBytes = std::uint64_t{128} << 20;
constexpr std::string_view kRunMark = "[ RUN      ] ";
constexpr std::array<std::string_view, 3> kEndMarks = {"[  FAILED  ] ", "[       OK ] ",
                                                       "[  SKIPPED ] "};

// Calls `visit(line, offset)` from byte `from` on while it returns true. A long line comes in
// parts.
template <class Visit>
void ForEachLine(const std::string& path, std::uint64_t from, const Visit& visit) {
  std::ifstream file(path, std::ios::binary);
  file.seekg(static_cast<std::streamoff>(from));
  std::vector<char> buffer(std::size_t{1} << 20);
  std::error_code ignored;
  const std::uint64_t size = std::filesystem::file_size(path, ignored);
  const std::uint64_t first = from;
  while (file) {
    if (from - first > kScannedBytes && size > from + kScannedBytes) {
      file.seekg(static_cast<std::streamoff>(from = size - kScannedBytes));
    }
    file.getline(buffer.data(), static_cast<std::streamsize>(buffer.size()));
    const auto count = static_cast<std::size_t>(file.gcount());
    const bool whole = file.good();
    if (count == 0 || !visit(std::string_view(buffer.data(), count - whole), from)) return;
    from += count;
    if (!file.eof()) file.clear();
  }
}

// Where `line` has one of GoogleTest's marks for the end of the test `name`.
std::size_t FindEndMark(std::string_view line, std::string_view name) {
  for (const std::string_view mark : kEndMarks) {
    const std::size_t at = line.rfind(mark);
    if (at == line.npos || !line.substr(at + mark.size()).starts_with(name)) continue;
    return at;
  }
  return line.npos;
}

}  // namespace

std::string SliceOutput(const std::string& path, const std::string& name, std::uint64_t from) {
  const std::string start_mark = std::string(kRunMark) + name;
  std::uint64_t begin = from;
  std::uint64_t end = UINT64_MAX;
  bool started = false;
  // GoogleTest prints the mark before it streams the test's start, which is what `from` precedes.
  from -= std::min<std::uint64_t>(from, start_mark.size() + 4096);
  ForEachLine(path, from, [&](std::string_view line, std::uint64_t offset) {
    if (!started) {
      started = line.ends_with(start_mark);
      if (started) begin = offset + line.size() + 1;
      return true;
    }
    // A test that passed has no output to show, so an "OK" here is the test's own text.
    const std::size_t at = FindEndMark(line, name);
    if (at != line.npos) end = offset + at;
    return at == line.npos || line.substr(at).starts_with(kEndMarks[1]);
  });
  return ReadExcerpt(path, kMaxEmbeddedText, begin, end);
}

std::string SliceOutsideTests(const std::string& path) {
  std::string text;
  std::string running;
  ForEachLine(path, 0, [&](std::string_view line, std::uint64_t /*offset*/) {
    if (!running.empty()) {
      if (FindEndMark(line, running) != line.npos) running.clear();
    } else if (line.starts_with(kRunMark)) {
      running = line.substr(kRunMark.size());
    } else if (!line.empty() && !line.starts_with("[----------] ") &&
               !line.starts_with(kEndMarks[2]) && !line.starts_with("Note: Google Test filter")) {
      text.append(line).append("\n");
      // Shortens the middle only now and then, and once more below.
      if (text.size() > 64 * kMaxEmbeddedText) text = Excerpt(text, 8 * kMaxEmbeddedText);
    }
    return true;
  });
  return Excerpt(text, kMaxEmbeddedText);
}

}  // namespace gpurig
