#include "launcher/execute/output_slice.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <string_view>
#include <utility>
#include <vector>

#include "core/text.h"
#include "launcher/model/events.h"
#include "launcher/process/files.h"

namespace gpurig {
namespace {

// Of a flood, only this much at each end is searched.
constexpr std::uint64_t kScannedBytes = std::uint64_t{128} << 20;
constexpr std::string_view kRunMark = "[ RUN      ] ";
constexpr std::string_view kFilterNote = "Note: Google Test filter";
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

// Follows the lines of a process's output from test to test.
class TestTracker {
 public:
  // The test that this line belongs to, or "".
  const std::string& Follow(std::string_view line) {
    if (std::exchange(ended_, false)) name_.clear();
    // What came before may have left its line open.
    const std::size_t at = name_.empty() ? line.find(kRunMark) : line.npos;
    if (at != line.npos) name_ = line.substr(at + kRunMark.size());
    ended_ = !name_.empty() && FindEndMark(line, name_) != line.npos;
    return name_;
  }
  // That line is the test's last, and GoogleTest's own.
  bool ended() const { return ended_; }

 private:
  std::string name_;
  bool ended_ = false;
};

// Shortens the middle only now and then, so the caller does it once more at the end.
void AppendLine(std::string& text, std::string_view line) {
  text.append(line).append("\n");
  if (text.size() > 64 * kMaxEmbeddedText) text = Excerpt(text, 8 * kMaxEmbeddedText);
}

bool OpensSanitizerReport(std::string_view line) {
  if (line.starts_with('[')) return false;  // Most lines are GoogleTest's own.
  const auto has = [&](std::string_view text) { return line.find(text) != line.npos; };
  const bool from_compute_sanitizer =
      line.starts_with("========= ") && !has("COMPUTE-SANITIZER") && !has(" SUMMARY: ");
  return from_compute_sanitizer || has(": runtime error: ") ||
         (has("Sanitizer: ") && (has("ERROR: ") || has("WARNING: ")));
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
  TestTracker tracker;
  ForEachLine(path, 0, [&](std::string_view line, std::uint64_t /*offset*/) {
    if (tracker.Follow(line).empty() && !line.empty() && !line.starts_with("[----------] ") &&
        !line.starts_with(kEndMarks[2]) && !line.starts_with(kFilterNote)) {
      AppendLine(text, line);
    }
    return true;
  });
  return Excerpt(text, kMaxEmbeddedText);
}

std::map<std::string, std::string> FindSanitizerReports(const std::string& path) {
  std::map<std::string, std::string> reports;
  TestTracker tracker;
  std::optional<std::string> reporting_in;
  ForEachLine(path, 0, [&](std::string_view line, std::uint64_t /*offset*/) {
    const std::string& test = tracker.Follow(line);
    if (reporting_in != test || tracker.ended()) reporting_in.reset();
    if (OpensSanitizerReport(line)) reporting_in = test;
    if (reporting_in) AppendLine(reports[test], line);
    return true;
  });
  for (auto& [test, text] : reports) text = Excerpt(text, kMaxEmbeddedText);
  return reports;
}

std::optional<std::string> ReadOutputForPatterns(const std::string& path) {
  constexpr std::uint64_t kMaxBytes = std::uint64_t{256} << 20;
  if (FileSize(path) > kMaxBytes) return std::nullopt;
  std::string text = ReadExcerpt(path, kMaxBytes);
  if (!text.empty() && !text.ends_with('\n') && !text.ends_with('\0')) text += '\n';
  std::size_t kept = 0;
  for (const char c : text) {
    const bool ends_line = c == '\n' || c == '\0';
    while (ends_line && kept > 0 && text[kept - 1] == '\r') --kept;
    text[kept++] = ends_line ? '\n' : c;
  }
  text.resize(kept);
  return text;
}

std::map<std::string, std::string> SplitOutputByTest(std::string_view output) {
  std::map<std::string, std::string> parts;
  TestTracker tracker;
  for (const std::string_view line : Split(output, '\n')) {
    parts[tracker.Follow(line)].append(line).append("\n");
  }
  return parts;
}

std::string WithoutFilterNote(std::string output) {
  const std::size_t at = output.find(kFilterNote);
  if (at != std::string::npos) output.erase(at, output.find('\n', at) + 1 - at);
  return output;
}

}  // namespace gpurig
