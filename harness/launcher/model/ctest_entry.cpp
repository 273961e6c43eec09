#include "launcher/model/ctest_entry.h"

#include "core/filter.h"

namespace gpurig {

bool CtestEntry::plain() const {
  static const EntryTerms kDiscovered{.skip_patterns = {std::string(kGoogleTestSkipPattern)}};
  return (*terms == kNoTerms || *terms == kDiscovered) && labels.empty() && mistake.empty() &&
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

void AddModifications(const std::vector<std::string>& modifications, CtestEntry& entry) {
  static const ParsedFilter kOperations(
      "reset:set:unset:string_append:string_prepend:path_list_append:path_list_prepend:"
      "cmake_list_append:cmake_list_prepend");
  if (modifications.empty()) return;
  const Environment own = ChangeEnvironment({}, entry.environment);
  for (const std::string& change : modifications) {
    const std::size_t equals = change.find('=');
    const std::size_t colon = change.find(':', equals);
    const std::string name = change.substr(0, equals);
    const std::string operation =
        colon == std::string::npos ? "" : change.substr(equals + 1, colon - equals - 1);
    if (!kOperations.Matches(operation)) {
      entry.mistake =
          "its ENVIRONMENT_MODIFICATION '" + change + "' has no operation that CTest knows";
    } else if (operation == "reset" && own.contains(name)) {
      entry.environment.push_back(name + "=set:" + own.at(name));
    } else {
      entry.environment.push_back(change);
    }
  }
}

std::string AssignmentAsChange(std::string assignment) {
  const std::size_t equals = assignment.find('=');
  return equals == std::string::npos ? assignment + "=unset:"
                                     : assignment.insert(equals + 1, "set:");
}

}  // namespace gpurig
