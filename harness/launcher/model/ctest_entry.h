// One of CTest's tests, with the properties that bear on its verdict.
#pragma once

#include <cstddef>
#include <deque>
#include <set>
#include <string>
#include <vector>

#include "launcher/model/command.h"

namespace gpurig {

struct Resource {
  std::string type;
  int slots = 1;

  // Projects name their own types: "gpus", "gpu", "cudagpu".
  bool is_gpu() const { return type.find("gpu") != std::string::npos; }
  auto operator<=>(const Resource&) const = default;
};

// How an entry shares the machine, and how its process is judged. Only entries with the same terms
// can share a process.
struct EntryTerms {
  std::vector<std::string> locks;
  bool run_serial = false;
  int processors = 0;  // 0 when it does not say.
  std::vector<std::vector<Resource>> resource_groups;

  double timeout_seconds = 0;  // 0 when it does not say.
  // Once the output matches one of these, the entry has `timeout_after_match` seconds left.
  std::vector<std::string> timeout_patterns;
  double timeout_after_match = 0;

  bool will_fail = false;
  int skip_code = -1;
  std::vector<std::string> pass_patterns;
  std::vector<std::string> fail_patterns;
  std::vector<std::string> skip_patterns;

  auto operator<=>(const EntryTerms&) const = default;
};

inline const EntryTerms kNoTerms;

// gtest_discover_tests gives this to each test, to tell CTest what gpurig learns from GoogleTest.
inline constexpr std::string_view kGoogleTestSkipPattern = R"(\[  SKIPPED \])";

// Where entries come from: one configuration of one build folder.
struct CtestSource {
  std::string folder;       // Absolute.
  std::string user_folder;  // The path on the command line that led to it.
  std::string configuration;
};

struct CtestEntry {
  const CtestSource* source = nullptr;
  std::size_t number = 0;  // In CTest's order.
  std::string name;
  std::vector<std::string> argv;  // Empty when CTest cannot find the program.
  std::string directory;
  std::vector<std::string> environment;  // Changes in order, each NAME=OPERATION:VALUE.
  std::vector<std::string> labels;
  std::vector<std::string> required_files;
  const EntryTerms* terms = &kNoTerms;
  bool disabled = false;
  std::string mistake;  // Why CTest would refuse to start it.

  // Each of these comes first, if it is part of the run.
  std::vector<const CtestEntry*> depends;
  std::vector<const CtestEntry*> setups;  // Of the fixtures that it requires. They must pass.
  std::vector<const CtestEntry*> users;   // Of the fixtures that it cleans up.

  std::vector<const CtestEntry*> cleanups;  // Of the fixtures that it requires.
  bool has_dependents = false;              // Another entry comes after it.

  bool has_prerequisites() const { return !depends.empty() || !setups.empty() || !users.empty(); }
  // It has no property but its command's.
  bool plain() const;
};

// Owns a run's entries, and what they point to.
struct CtestEntries {
  std::deque<CtestSource> sources;
  std::set<EntryTerms> terms;
  std::deque<CtestEntry> all;
};

// With the operations of CTest's ENVIRONMENT_MODIFICATION.
Environment ChangeEnvironment(const Environment& base, const std::vector<std::string>& changes);

// Puts its ENVIRONMENT_MODIFICATION after its ENVIRONMENT, which it must already have.
void AddModifications(const std::vector<std::string>& modifications, CtestEntry& entry);

// NAME=VALUE as such a change. A bare NAME unsets it.
std::string AssignmentAsChange(std::string assignment);

}  // namespace gpurig
