// One file for each binary: a header, entries sorted by key, and a hash of both.
#include "launcher/discover/history.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>

#include "launcher/discover/listing.h"
#include "launcher/discover/stable_hash.h"
#include "launcher/process/files.h"

namespace gpurig {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kHistoryHeader = "gpurig history 1\n";

struct HistoryEntry {
  std::uint64_t key = 0;  // The hash of the test's name.
  float seconds = -1;
  std::uint32_t failed = 0;

  bool operator<(const HistoryEntry& other) const { return key < other.key; }
};

using History = std::vector<HistoryEntry>;

// Calls `visit` with the key and the value of each start time. They are stored as entries whose
// names no test can have.
template <class Visit>
void ForEachStartTime(StartTimes& times, Visit visit) {
  for (std::size_t tier = 0; tier < times.size(); ++tier) {
    visit(StableHash("start in tests", tier), times.at(tier).in_tests);
    visit(StableHash("start outside tests", tier), times.at(tier).outside_tests);
  }
}

fs::path StateFolder() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return fs::path(value == nullptr ? "" : value);
  };
  if (!variable("GPURIG_STATE_DIR").empty()) return variable("GPURIG_STATE_DIR");
  if (variable("XDG_CACHE_HOME").is_absolute()) return variable("XDG_CACHE_HOME") / "gpurig";
  return variable("HOME").empty() ? fs::path() : variable("HOME") / ".cache/gpurig";
}

// Empty when there is nowhere to keep it.
fs::path HistoryPath(const Binary& binary) {
  const fs::path folder = StateFolder();
  if (folder.empty()) return {};
  std::error_code ignored;
  const fs::path program = binary.command.argv[0];
  // CTest may start one program in several ways, which the end of its name tells apart.
  const std::string variant =
      fs::path(binary.name).filename().string().substr(program.filename().string().size());
  std::string real_path = fs::weakly_canonical(program, ignored);
  // Every project has entries that run the same shell.
  if (binary.runs_commands()) real_path += binary.tests.front().entry->source->folder;
  return folder / fmt::format("{:016x}.history", StableHash(variant, StableHash(real_path)));
}

std::string Seal(std::string_view bytes) { return fmt::format("{:016x}", StableHash(bytes)); }

History LoadHistory(const fs::path& path) {
  const std::size_t overhead = kHistoryHeader.size() + Seal("").size();
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  if (error || size <= overhead || size > overhead + 2 * kMaxTests * sizeof(HistoryEntry))
    return {};
  const std::string bytes = ReadExcerpt(path, size);
  if (bytes.size() != size || !bytes.starts_with(kHistoryHeader) ||
      !bytes.ends_with(Seal(std::string_view(bytes).substr(0, size - Seal("").size())))) {
    return {};
  }
  History history((size - overhead) / sizeof(HistoryEntry));
  std::memcpy(history.data(), bytes.data() + kHistoryHeader.size(),
              history.size() * sizeof(HistoryEntry));
  return history;
}

void SaveHistory(const fs::path& path, const History& history) {
  std::string bytes(kHistoryHeader);
  bytes.append(reinterpret_cast<const char*>(history.data()),
               history.size() * sizeof(HistoryEntry));
  bytes += Seal(bytes);
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  const fs::path draft = fmt::format("{}.{}", path.string(), getpid());
  std::ofstream file(draft, std::ios::binary);
  file << bytes;
  file.close();
  if (file) fs::rename(draft, path, error);
  if (!file || error) fs::remove(draft, error);
}

const HistoryEntry* FindEntry(const History& history, std::uint64_t key) {
  const auto entry = std::lower_bound(history.begin(), history.end(), HistoryEntry{key});
  return entry != history.end() && entry->key == key ? &*entry : nullptr;
}

class HistoryRecorder : public Reporter {
 public:
  HistoryRecorder(const Catalog& catalog, const std::vector<LearntTimes>& learnt)
      : catalog_(catalog), learnt_(learnt) {}

  void OnTest(const TestRecord& test) override {
    if (test.status == Status::kDisabled) return;
    Outcome& outcome = outcomes_[test.binary];
    if (test.status == Status::kNotRun) {
      // See UnmetNeeds: running such a test again here would change nothing.
      if (!test.message.starts_with("needs ")) outcome.cut_off.insert(StableHash(test.name));
      return;
    }
    const bool failed = IsFailure(test.status);
    outcome.has_failed_test |= failed;
    outcome.tests.push_back({StableHash(test.name), static_cast<float>(test.seconds), failed});
  }

  void OnError(const RunError& error) override { outcomes_[error.binary].has_error = true; }

  void OnFinish(const RunFinished& /*run*/) override {
    for (std::size_t number = 0; number < catalog_.binaries.size(); ++number) {
      const Binary& binary = catalog_.binaries[number];
      const auto outcome = outcomes_.find(binary.name);
      const fs::path path = HistoryPath(binary);
      if (outcome == outcomes_.end() || path.empty()) continue;
      Update(binary, outcome->second,
             learnt_.empty() ? LearntTimes{binary.start_times} : learnt_[number], path);
    }
  }

 private:
  struct Outcome {
    History tests;
    std::set<std::uint64_t> cut_off;  // Not run, though this machine could have.
    bool has_failed_test = false;
    bool has_error = false;
  };

  // Tests that did not run keep their entries, and tests that no longer exist lose them.
  static void Update(const Binary& binary, Outcome& outcome, LearntTimes learnt,
                     const fs::path& path) {
    // When a binary fails outside its tests, only running some shows whether it still does: those
    // that the failure cut off, or else all that ran.
    const bool blame_all = !outcome.has_failed_test && outcome.cut_off.empty();
    std::sort(outcome.tests.begin(), outcome.tests.end());
    const History earlier = LoadHistory(path);
    History updated;
    for (const Test& test : binary.tests) {
      const std::uint64_t key = StableHash(test.name);
      const HistoryEntry* entry = FindEntry(outcome.tests, key);
      const bool blamed = entry == nullptr ? outcome.cut_off.contains(key) : blame_all;
      if (entry == nullptr) entry = FindEntry(earlier, key);
      updated.push_back(entry == nullptr ? HistoryEntry{key} : *entry);
      if (outcome.has_error && blamed) updated.back().failed = 1;
    }
    for (const auto& [test, seconds] : learnt.own_seconds) updated[test].seconds = seconds;
    ForEachStartTime(learnt.starts, [&](std::uint64_t key, float seconds) {
      if (seconds >= 0) updated.push_back({key, seconds});
    });
    std::sort(updated.begin(), updated.end());
    SaveHistory(path, updated);
  }

  const Catalog& catalog_;
  const std::vector<LearntTimes>& learnt_;
  std::map<std::string, Outcome> outcomes_;
};

}  // namespace

void ApplyHistory(bool only_failed, Binary& binary) {
  const History history = LoadHistory(HistoryPath(binary));
  ForEachStartTime(binary.start_times, [&](std::uint64_t key, float& seconds) {
    if (const HistoryEntry* entry = FindEntry(history, key)) seconds = entry->seconds;
  });
  for (Test& test : binary.tests) {
    const HistoryEntry* entry =
        history.empty() ? nullptr : FindEntry(history, StableHash(test.name));
    if (entry != nullptr) test.expected_seconds = entry->seconds;
    if (only_failed && (entry == nullptr || entry->failed == 0)) test.selected = false;
  }
}

std::unique_ptr<Reporter> MakeHistoryRecorder(const Catalog& catalog,
                                              const std::vector<LearntTimes>& learnt) {
  return std::make_unique<HistoryRecorder>(catalog, learnt);
}

}  // namespace gpurig
