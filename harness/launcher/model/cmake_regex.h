// CMake's regular expressions, as CTest applies them to labels and to a test's output.
#pragma once

#include <regex.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace gpurig {

class CmakeRegex {
 public:
  explicit CmakeRegex(std::string_view pattern);

  // As in CTest, a pattern that is not valid matches nothing.
  bool valid() const { return compiled_ != nullptr; }

  // '.' matches a newline too, and '^' and '$' match only at the ends of the text.
  bool FoundIn(const std::string& text) const;

  const std::string& pattern() const { return pattern_; }

 private:
  std::string pattern_;
  std::shared_ptr<regex_t> compiled_;
};

class CmakeRegexList {
 public:
  explicit CmakeRegexList(const std::vector<std::string>& patterns)
      : all_(patterns.begin(), patterns.end()) {}

  bool empty() const { return all_.empty(); }
  // The first pattern that the text matches, or null.
  const std::string* FindIn(const std::string& text) const;

 private:
  std::vector<CmakeRegex> all_;
};

}  // namespace gpurig
