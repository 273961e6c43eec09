#include "launcher/config/toml_tree.h"

#include <fmt/core.h>

#define TOML_HEADER_ONLY 1
#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "core/text.h"
#include "launcher/model/error.h"
#include "launcher/process/files.h"

namespace gpurig {
namespace {

// toml++ bounds the nesting of values, but not of dotted keys, which it follows by recursion.
constexpr std::size_t kMaxDotsInKey = 64;

std::string ScalarText(const toml::node& node, const std::string& path) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* flag = node.as_boolean()) return flag->get() ? "true" : "false";
  if (const auto* whole = node.as_integer()) return std::to_string(whole->get());
  if (const auto* real = node.as_floating_point()) {
    std::array<char, 32> digits{};
    std::to_chars(digits.data(), digits.data() + digits.size() - 1, real->get());
    return digits.data();
  }
  throw UsageError(fmt::format("{}:{}: no setting is a date or a time; put the value in quotes",
                               path, node.source().begin.line));
}

TomlNode ToTree(const toml::node& node, const std::string& path) {
  TomlNode tree;
  tree.line = static_cast<int>(node.source().begin.line);
  if (const toml::table* table = node.as_table()) {
    tree.kind = TomlNode::Kind::kTable;
    for (const auto& [key, value] : *table) {
      tree.children.push_back(ToTree(value, path));
      tree.children.back().key = key.str();
    }
    std::stable_sort(tree.children.begin(), tree.children.end(),
                     [](const TomlNode& a, const TomlNode& b) { return a.line < b.line; });
  } else if (const toml::array* array = node.as_array()) {
    tree.kind = TomlNode::Kind::kArray;
    for (const toml::node& value : *array) tree.children.push_back(ToTree(value, path));
  } else {
    tree.text = ScalarText(node, path);
    if (tree.text.find('\0') != std::string::npos) {
      throw UsageError(fmt::format("{}:{}: a value cannot hold a NUL character", path, tree.line));
    }
  }
  return tree;
}

void RefuseDeepKeys(const std::vector<std::string_view>& lines, const std::string& path) {
  for (std::size_t i = 0; i < lines.size(); ++i) {
    std::size_t dots = 0;
    char quote = 0;
    for (const char c : lines[i]) {
      if (quote == 0 && c == '#') break;
      if (quote == 0 && (c == '"' || c == '\'')) {
        quote = c;
      } else if (c == quote) {
        quote = 0;
      } else if (quote == 0 && (c == '.' || c == '=' || c == ',' || c == ':')) {
        dots = c == '.' ? dots + 1 : 0;
      }
      if (dots > kMaxDotsInKey) {
        throw UsageError(
            fmt::format("{}:{}: a key has more than {} parts", path, i + 1, kMaxDotsInKey));
      }
    }
  }
}

}  // namespace

TomlNode ParseToml(std::string_view text, const std::string& path) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff") ||
      text.find('\0') != std::string_view::npos) {
    throw UsageError(path + ":1: this is UTF-16 or binary data; save the file as UTF-8");
  }
  const std::vector<std::string_view> lines = Split(text, '\n');
  RefuseDeepKeys(lines, path);
  try {
    return ToTree(toml::parse(text), path);
  } catch (const toml::parse_error& error) {
    const std::size_t line = std::clamp<std::size_t>(error.source().begin.line, 1, lines.size());
    throw UsageError(fmt::format(
        "{}:{}: {}\n  {}\nThe file must be TOML in UTF-8, with text in straight quotes: "
        "memory = \"2 GiB\"",
        path, line, error.description(), Excerpt(Trim(lines[line - 1]), 200)));
  }
}

}  // namespace gpurig
