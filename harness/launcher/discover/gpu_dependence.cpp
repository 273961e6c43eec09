#include "launcher/discover/gpu_dependence.h"

#include <optional>
#include <set>

#include "launcher/discover/stable_hash.h"

namespace gpurig {
namespace {

// With its dot.
std::string_view SuiteOf(const ListedTest& test) {
  return std::string_view(test.name).substr(0, test.name.find('.') + 1);
}

}  // namespace

ListingDigest Digest(const Listing& listing) {
  ListingDigest digest;
  auto suite = digest.end();
  for (const ListedTest& test : listing.tests) {
    if (suite == digest.end() || suite->first != SuiteOf(test))
      suite = digest.emplace(SuiteOf(test), SuiteDigest{}).first;
    suite->second.names = StableHash(test.name, suite->second.names);
    suite->second.parameters = suite->second.parameters * 31 + test.parameter;
  }
  return digest;
}

void MarkGpuDependentSuites(Listing& usual, const ListingDigest& other,
                            const std::function<ListingDigest()>& list_again) {
  std::optional<ListingDigest> again;
  std::set<std::string, std::less<>> dependent;
  for (const auto& [name, suite] : Digest(usual)) {
    const auto counterpart = other.find(name);
    if (counterpart == other.end() || counterpart->second.names != suite.names) {
      dependent.insert(name);
    } else if (counterpart->second.parameters != suite.parameters) {
      if (!again) again = list_again();
      if ((*again)[name].parameters == suite.parameters) dependent.insert(name);
    }
  }
  for (ListedTest& test : usual.tests) {
    // A program that refuses to start with one GPU has told nothing about its plain tests.
    if (other.empty() && test.name.find('/') == std::string::npos) continue;
    if (dependent.contains(SuiteOf(test))) test.count = DeviceCount::kAsListed;
  }
}

}  // namespace gpurig
