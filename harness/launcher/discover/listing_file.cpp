// No JSON library reads this file faithfully: GoogleTest writes a byte above 127 as \u00XX where
// char is signed and raw elsewhere, valid UTF-8 or not. It does write one key to a line.
#include "launcher/discover/listing_file.h"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <map>
#include <utility>

#include "core/needs.h"
#include "core/text.h"
#include "launcher/discover/stable_hash.h"

namespace gpurig {
namespace {

class TagIndex {
 public:
  TagIndex(const std::string& path, std::vector<Needs>& tags) {
    std::map<std::string, int> distinct;
    std::ifstream file(path);
    for (std::string text; std::getline(file, text);) {
      const std::vector<std::string_view> fields = Split(text, '\t');
      if (fields.size() < 4) continue;
      const std::optional<std::uint64_t> line = ParseUnsigned(fields[1]);
      const std::optional<Needs> needs = DecodeNeeds(fields[2]);
      if (!line || !needs) continue;
      const auto [entry, is_new] = distinct.emplace(fields[2], tags.size());
      if (is_new) tags.push_back(*needs);
      const std::string source = text.substr(fields[3].data() - text.data());
      places_.emplace(fields[0], Place{source, static_cast<int>(*line), entry->second});
    }
  }

  bool empty() const { return places_.empty(); }

  // A parameterised test is "Name/3". A type-parameterised one is listed at the line that
  // registers its suite, so the nearest tag of its name above that line serves.
  int Find(std::string_view name, std::string_view file, int line) const {
    const auto [first, last] = places_.equal_range(name.substr(0, name.find('/')));
    const Place* nearest = nullptr;
    for (auto entry = first; entry != last; ++entry) {
      const Place& place = entry->second;
      if (place.file != file || place.line > line) continue;
      if (nearest == nullptr || place.line > nearest->line) nearest = &place;
    }
    return nearest == nullptr ? -1 : nearest->tag;
  }

 private:
  struct Place {
    std::string file;
    int line;
    int tag;
  };
  std::multimap<std::string, Place, std::less<>> places_;
};

// `text` starts after the opening quote, and ends with the closing one and perhaps a comma.
void Unescape(std::string_view text, std::string& plain) {
  constexpr std::string_view kLetters = "btnfr";
  constexpr std::string_view kControls = "\b\t\n\f\r";
  text = text.substr(0, text.rfind('"'));
  plain.clear();
  while (true) {
    const std::size_t slash = text.find('\\');
    plain += text.substr(0, slash);
    if (slash == std::string_view::npos || slash + 1 == text.size()) return;
    const char letter = text[slash + 1];
    text.remove_prefix(slash + 2);
    if (letter == 'u' && text.size() >= 4) {
      unsigned char byte = 0;
      std::from_chars(text.data() + 2, text.data() + 4, byte, 16);
      plain += static_cast<char>(byte);
      text.remove_prefix(4);
    } else {
      const std::size_t control = kLetters.find(letter);
      plain += control == std::string_view::npos ? letter : kControls[control];
    }
  }
}

bool Consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

template <class Number>
void ReadNumber(std::string_view text, Number& number) {
  std::from_chars(text.data(), text.data() + text.size(), number);
}

bool IsDisabledName(std::string_view name) {
  return name.starts_with("DISABLED_") || name.find("/DISABLED_") != std::string_view::npos;
}

}  // namespace

std::optional<std::size_t> ReadListing(const std::string& json_path, const std::string& needs_path,
                                       std::size_t limit, Listing& listing) {
  enum Depth { kOutside, kInProgram, kInSuite, kInTest };
  const TagIndex tags(needs_path, listing.tags);
  std::ifstream json(json_path, std::ios::binary);
  std::size_t total = 0;
  int depth = kOutside;
  int line = 0;
  std::uint64_t parameter = 0;
  std::string suite;
  std::string name;
  std::string file;
  for (std::string row; std::getline(json, row);) {
    std::string_view text = row;
    text.remove_prefix(std::min(text.size(), text.find_first_not_of(' ')));
    if (text == "{") {
      ++depth;
    } else if (text.starts_with('}')) {
      if (--depth == kOutside) return total;
      if (depth != kInSuite) continue;
      ListedTest& test = listing.tests.emplace_back();
      test.name.reserve(suite.size() + 1 + name.size());
      test.name.append(suite).append(".").append(name);
      test.line = line;
      test.parameter = std::exchange(parameter, 0);
      test.tag = tags.empty() ? -1 : tags.Find(name, file, line);
      test.disabled = IsDisabledName(suite) || IsDisabledName(name);
    } else if (Consume(text, R"("name": ")")) {
      Unescape(text, depth == kInTest ? name : suite);
    } else if (Consume(text, R"("value_param": )")) {
      parameter = StableHash(text);
    } else if (Consume(text, R"("line": )")) {
      ReadNumber(text, line);
    } else if (!tags.empty() && Consume(text, R"("file": ")")) {
      Unescape(text, file);
    } else if (depth == kInProgram && Consume(text, R"("tests": )")) {
      ReadNumber(text, total);
      if (total > limit) return total;
      listing.tests.reserve(total);
    }
  }
  return std::nullopt;
}

}  // namespace gpurig
