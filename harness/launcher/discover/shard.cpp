#include "launcher/discover/shard.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <queue>
#include <set>
#include <tuple>
#include <unordered_map>

#include "launcher/discover/json_walk.h"
#include "launcher/discover/selection.h"
#include "launcher/discover/shard_units.h"
#include "launcher/discover/stable_hash.h"
#include "launcher/model/error.h"

namespace gpurig {
namespace {

// Each shard is dealt about this many runs of neighbouring names: enough to spread slow suites,
// and few enough for short filters.
constexpr std::size_t kRunsPerShard = 64;

std::string_view FileNameOf(std::string_view binary) {
  return binary.substr(binary.rfind('/') + 1);
}

std::uint64_t TestKey(std::string_view binary, std::string_view test) {
  return StableHash(test, StableHash(FileNameOf(binary)));
}

// Whole microseconds, so that every machine adds them up alike.
using Timings = std::unordered_map<std::uint64_t, std::uint64_t>;

struct TimingCollector : JsonVisitor {
  void OnValue(std::string_view path, std::string text) override {
    if (path == "/format") format = text;
    if (path == "/tests/binary") binary = text;
    if (path == "/tests/name") name = text;
    if (path == "/tests/status") ran = text != "not_run" && text != "disabled";
    if (path == "/tests/seconds") seconds = std::strtod(text.c_str(), nullptr);
  }

  void OnObjectEnd(std::string_view path) override {
    if (path != "/tests") return;
    if (ran && seconds >= 0 && seconds < 1e7) {
      std::uint64_t& known = timings[TestKey(binary, name)];
      known = std::max<std::uint64_t>(known, std::llround(seconds * 1e6) + 1);
    }
    seconds = -1;
    ran = true;
  }

  std::string format;
  std::string binary;
  std::string name;
  bool ran = true;
  double seconds = -1;
  Timings timings;
};

Timings ReadTimings(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string cause = file ? "" : std::strerror(errno);
  if (cause.empty() && std::filesystem::is_directory(path)) cause = "it is a folder";
  TimingCollector collector;
  if (cause.empty()) cause = WalkJson(file, collector);
  if (cause.empty() && collector.format != "1") {
    cause = collector.format.empty() ? "it has no \"format\""
                                     : "it has format " + collector.format + ", not 1";
  }
  if (!cause.empty()) {
    throw UsageError(
        fmt::format("cannot take timings from {}: {}; give a report that `gpurig run` "
                    "or `gpurig merge` wrote with --json",
                    path, cause));
  }
  return std::move(collector.timings);
}

struct ShardItem {
  const Binary* binary;
  Test* test;
  Tier tier;
  std::uint64_t key;
  std::uint64_t weight = 0;
};

// In an order that paths and link order do not change. Tiers stay together, so that each is dealt
// out evenly.
void SortCanonically(std::vector<ShardItem>& items) {
  std::stable_sort(items.begin(), items.end(), [](const ShardItem& a, const ShardItem& b) {
    if (a.test->disabled != b.test->disabled) return b.test->disabled;
    if (a.tier != b.tier) return a.tier < b.tier;
    if (a.binary == b.binary) return a.test->name < b.test->name;
    const auto place = [](const ShardItem& item) {
      return std::pair<std::string_view, std::string_view>(FileNameOf(item.binary->name),
                                                           item.binary->name);
    };
    return place(a) < place(b);
  });
}

void DealEvenly(std::vector<ShardItem>& items, const Shard& shard) {
  const std::size_t count = shard.count;
  const std::size_t run = std::max<std::size_t>(1, items.size() / (count * kRunsPerShard));
  const std::size_t in_runs = items.size() - items.size() % (run * count);
  for (std::size_t i = 0; i < items.size(); ++i) {
    items[i].test->selected =
        (i < in_runs ? i / run : i) % count + 1 == static_cast<std::size_t>(shard.index);
  }
}

// A test that the file lacks counts as the median one.
void Weigh(std::vector<ShardItem>& items, const Timings& timings) {
  std::vector<std::uint64_t> known;
  for (ShardItem& item : items) {
    const auto timing = timings.find(item.key);
    if (timing != timings.end()) known.push_back(item.weight = timing->second);
  }
  if (known.empty()) return;
  std::nth_element(known.begin(), known.begin() + known.size() / 2, known.end());
  for (ShardItem& item : items) {
    if (item.weight == 0) item.weight = item.test->disabled ? 1 : known[known.size() / 2];
  }
}

// Longest first, each to the shard that has least so far.
void DealByWeight(std::vector<ShardItem>& items, const Shard& shard) {
  std::stable_sort(items.begin(), items.end(),
                   [](const ShardItem& a, const ShardItem& b) { return a.weight > b.weight; });
  using Load = std::pair<std::uint64_t, int>;
  std::priority_queue<Load, std::vector<Load>, std::greater<>> loads;
  for (int index = 1; index <= shard.count; ++index) loads.emplace(0, index);
  for (ShardItem& item : items) {
    const auto [load, index] = loads.top();
    loads.pop();
    loads.emplace(load + item.weight, index);
    item.test->selected = index == shard.index;
  }
}

// Deals out each unit as one item, and gives its other tests the same fate.
void DealUnits(const std::vector<ShardItem>& items, const Selection& selection) {
  ShardUnits units(selection.shards_share_files);
  for (const ShardItem& item : items) units.Add(*item.binary, *item.test);
  std::vector<ShardItem> leaders;
  std::vector<std::pair<Test*, const Test*>> followers;
  std::unordered_map<std::size_t, std::size_t> leader_of;
  for (std::size_t index = 0; index < items.size(); ++index) {
    const auto [leader, is_first] = leader_of.try_emplace(units.UnitOf(index), leaders.size());
    if (is_first) {
      leaders.push_back(items[index]);
    } else {
      leaders[leader->second].weight += items[index].weight;
      followers.emplace_back(items[index].test, leaders[leader->second].test);
    }
  }
  if (items[0].weight == 0) {
    DealEvenly(leaders, *selection.shard);
  } else {
    DealByWeight(leaders, *selection.shard);
  }
  for (const auto& [test, leader] : followers) test->selected = leader->selected;
}

// A fixture is not dealt out. It goes to every shard that needs it, and so do dependencies.
void DealWithCompanions(std::vector<ShardItem> items, const Selection& selection,
                        Catalog& catalog) {
  const EntrySet selected = SelectedEntries(catalog);
  EntrySet independent = selected;
  for (const CtestEntry* fixture : CompanionsOf(selected)) independent.erase(fixture);
  const EntrySet fixtures = CompanionsOf(independent);
  const std::vector<ShardItem> all = items;
  std::erase_if(items, [&](const ShardItem& item) { return fixtures.contains(item.test->entry); });
  for (const ShardItem& item : all) item.test->selected = false;
  DealUnits(items, selection);
  const EntrySet companions = CompanionsOf(SelectedEntries(catalog), selected);
  for (const ShardItem& item : all) item.test->selected |= companions.contains(item.test->entry);
}

// gpurig adds up the times of an entry's tests, but no shard knows those of another.
void WarnOfDividedTimeouts(const std::vector<ShardItem>& items, Catalog& catalog) {
  std::map<const CtestEntry*, std::set<bool>> fates;
  for (const ShardItem& item : items) {
    if (item.binary->settings[item.test->settings].entry_seconds > 0)
      fates[item.test->entry].insert(item.test->selected);
  }
  if (std::ranges::none_of(fates, [](const auto& entry) { return entry.second.size() > 1; }))
    return;
  catalog.warnings.emplace_back(
      "where shards divide the tests of a CTest entry, its TIMEOUT holds for each part; a `serial` "
      "rule keeps them together");
}

}  // namespace

void KeepShard(const Selection& selection, Catalog& catalog) {
  std::vector<ShardItem> items;
  for (Binary& binary : catalog.binaries) {
    for (Test& test : binary.tests) {
      if (!test.selected) continue;
      const Tier tier = binary.settings[test.settings].needs.tier();
      items.push_back({&binary, &test, tier, TestKey(binary.name, test.name)});
    }
  }
  // The file serves only to balance, so an unsharded run may be the one that first writes it.
  if (selection.shard && !selection.timings_file.empty()) {
    Weigh(items, ReadTimings(selection.timings_file));
  }

  std::uint64_t id = selection.failed ? 1 : 0;
  for (const ShardItem& item : items) {
    const int group = static_cast<int>(item.tier) * 2 + (item.test->disabled ? 1 : 0);
    id += StableHash({}, item.key + item.weight * 8 + group);
  }
  catalog.selection_id = fmt::format("{:016x}", id);

  if (!selection.shard || items.empty()) return;
  SortCanonically(items);
  if (selection.shards_share_files) {
    DealUnits(items, selection);
  } else {
    DealWithCompanions(items, selection, catalog);
  }
  WarnOfDividedTimeouts(items, catalog);
}

}  // namespace gpurig
