#include "launcher/model/ctest_entry.h"

namespace gpurig {

bool CtestEntry::plain() const {
  static const EntryTerms kDiscovered{.skip_patterns = {std::string(kGoogleTestSkipPattern)}};
  return (*terms == kNoTerms || *terms == kDiscovered) && labels.empty() &&
         required_files.empty() && !has_prerequisites() && cleanups.empty() && !has_dependents;
}

Environment ChangeEnvironment(const Environment& base, const std::vector<std::string>& changes) {
  Environment result = base;
  for (const std::string& change : changes) {
    const std::size_t equals = change.find('=');
    const std::size_t colon = change.find(':', equals);
    if (colon == std::string::npos) continue;
    const std::string name = change.substr(0, equals);
    const std::string operation = change.substr(equals + 1, colon - equals - 1);
    const std::string operand = change.substr(colon + 1);
    std::string& value = result[name];
    std::string separator;
    if (!value.empty() && operation.starts_with("path_list")) separator = ":";
    if (!value.empty() && operation.starts_with("cmake_list")) separator = ";";
    if (operation.ends_with("_append")) {
      value += separator + operand;
    } else if (operation.ends_with("_prepend")) {
      value.insert(0, operand + separator);
    } else if (operation == "set") {
      value = operand;
    } else if (operation == "reset" && base.contains(name)) {
      value = base.at(name);
    } else {
      result.erase(name);
    }
  }
  return result;
}

std::string AssignmentAsChange(std::string assignment) {
  const std::size_t equals = assignment.find('=');
  return equals == std::string::npos ? assignment + "=unset:"
                                     : assignment.insert(equals + 1, "set:");
}

}  // namespace gpurig
