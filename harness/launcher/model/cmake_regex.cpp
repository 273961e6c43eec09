#include "launcher/model/cmake_regex.h"

#include <optional>

namespace gpurig {
namespace {

// In CMake's brackets every character is literal, while POSIX gives "[.", "[:" and "[=" a meaning.
// `at` is on the opening bracket, and ends on the closing one.
std::optional<std::string> TranslateBrackets(std::string_view pattern, std::size_t& at) {
  const std::size_t first = at + (pattern.substr(at).starts_with("[^") ? 2 : 1);
  const std::size_t end = pattern.find(']', first + 1);
  if (end == std::string_view::npos) return std::nullopt;
  std::string posix(pattern.substr(at, first - at));
  for (at = first; at < end; ++at) {
    posix += pattern[at] == '[' ? "[.[.]" : std::string(1, pattern[at]);
  }
  return posix + "]";
}

// To a POSIX extended expression. CMake has no counted repeats and no classes such as \d: braces
// are literal, and a backslash makes any character literal.
std::optional<std::string> Translate(std::string_view pattern) {
  constexpr std::string_view kSpecial = R"(^$.[]()|*+?{}\)";
  std::string posix;
  int depth = 0;
  bool repeatable = false;
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    const char c = pattern[at];
    const bool repeats = c == '*' || c == '+' || c == '?';
    if (repeats && !repeatable) return std::nullopt;
    repeatable = !repeats && c != '(' && c != '|';
    if (c == '[') {
      const std::optional<std::string> brackets = TranslateBrackets(pattern, at);
      if (!brackets) return std::nullopt;
      posix += *brackets;
    } else if (c == '\\' || c == '{' || c == '}') {
      if (c == '\\' && ++at == pattern.size()) return std::nullopt;
      if (kSpecial.find(pattern[at]) != std::string_view::npos) posix += '\\';
      posix += pattern[at];
    } else if (c == '^' || c == '$') {
      posix += c == '^' ? R"(\`)" : R"(\')";  // The C library's own also match beside a newline.
    } else {
      depth += static_cast<int>(c == '(') - static_cast<int>(c == ')');
      if (depth < 0) return std::nullopt;
      posix += c;
    }
  }
  return depth == 0 ? std::optional(posix) : std::nullopt;
}

}  // namespace

CmakeRegex::CmakeRegex(std::string_view pattern) : pattern_(pattern) {
  const std::optional<std::string> posix = Translate(pattern);
  auto compiled = std::make_unique<regex_t>();
  // The anchor makes it one pass over the text, where a search would start again at every byte.
  if (!posix ||
      regcomp(compiled.get(), ("^.*(" + *posix + ")").c_str(), REG_EXTENDED | REG_NOSUB) != 0) {
    return;
  }
  compiled_.reset(compiled.release(), [](regex_t* regex) {
    regfree(regex);
    delete regex;
  });
}

bool CmakeRegex::FoundIn(const std::string& text) const {
  return valid() && regexec(compiled_.get(), text.c_str(), 0, nullptr, 0) == 0;
}

const std::string* CmakeRegexList::FindIn(const std::string& text) const {
  for (const CmakeRegex& regex : all_) {
    if (regex.FoundIn(text)) return &regex.pattern();
  }
  return nullptr;
}

}  // namespace gpurig
