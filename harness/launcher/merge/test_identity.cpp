#include "launcher/merge/test_identity.h"

#include <algorithm>
#include <climits>
#include <map>
#include <numeric>
#include <utility>

#include "core/text.h"

namespace gpurig {
namespace {

constexpr int kSamePath = INT_MAX;

// How many folders and file names the two paths have in common at their ends.
int Likeness(std::string_view a, std::string_view b) {
  if (a == b) return kSamePath;
  const auto parts_a = Split(a, '/');
  const auto parts_b = Split(b, '/');
  return std::mismatch(parts_a.rbegin(), parts_a.rend(), parts_b.rbegin(), parts_b.rend()).first -
         parts_a.rbegin();
}

bool KnownToDiffer(const Sighting& a, const Sighting& b) {
  return a.file == b.file || (a.job == b.job && a.test->binary != b.test->binary);
}

bool CanJoin(const std::vector<Sighting>& a, const std::vector<Sighting>& b) {
  return std::ranges::none_of(a, [&](const Sighting& one) {
    return std::ranges::any_of(b, [&](const Sighting& other) { return KnownToDiffer(one, other); });
  });
}

// Joins sightings that have the same name and file name, the most alike first.
void AppendGroups(const std::vector<Sighting>& namesakes,
                  std::vector<std::vector<Sighting>>& result) {
  struct Pair {
    int likeness;
    std::size_t a, b;
  };
  std::vector<Pair> pairs;
  std::vector<std::vector<Sighting>> groups;
  for (std::size_t b = 0; b < namesakes.size(); ++b) {
    groups.push_back({namesakes[b]});
    for (std::size_t a = 0; namesakes[a].file != namesakes[b].file; ++a) {
      pairs.push_back({Likeness(namesakes[a].test->binary, namesakes[b].test->binary), a, b});
    }
  }
  std::ranges::stable_sort(pairs, std::greater(), &Pair::likeness);

  std::vector<std::size_t> group_of(namesakes.size());
  std::iota(group_of.begin(), group_of.end(), 0);
  for (const Pair& pair : pairs) {
    const std::size_t kept = std::min(group_of[pair.a], group_of[pair.b]);
    const std::size_t gone = std::max(group_of[pair.a], group_of[pair.b]);
    if (kept == gone || !CanJoin(groups[kept], groups[gone])) continue;
    groups[kept].insert(groups[kept].end(), groups[gone].begin(), groups[gone].end());
    groups[gone].clear();
    std::ranges::replace(group_of, gone, kept);
  }
  for (std::vector<Sighting>& group : groups) {
    if (!group.empty()) result.push_back(std::move(group));
  }
}

}  // namespace

std::vector<std::vector<Sighting>> GroupByTest(const std::vector<Sighting>& sightings) {
  std::map<std::pair<std::string_view, std::string_view>, std::size_t> positions;
  std::vector<std::vector<Sighting>> namesakes;
  for (const Sighting& sighting : sightings) {
    const std::string_view binary = sighting.test->binary;
    const auto [position, added] = positions.try_emplace(
        {binary.substr(binary.rfind('/') + 1), sighting.test->name}, namesakes.size());
    if (added) namesakes.emplace_back();
    namesakes[position->second].push_back(sighting);
  }
  std::vector<std::vector<Sighting>> groups;
  for (const std::vector<Sighting>& candidates : namesakes) AppendGroups(candidates, groups);
  return groups;
}

}  // namespace gpurig
