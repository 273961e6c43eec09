// Lists GoogleTest binaries as their workers will start them: with their tools and their devices.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "launcher/discover/listing.h"
#include "launcher/model/catalog.h"
#include "launcher/model/options.h"

namespace gpurig {

// The devices that a binary sees while it lists its tests. Each function changes its environment.
struct ListingViews {
  using View = std::function<void(const Binary&, Environment&)>;

  View usual;  // Unset for the machine's own GPUs.
  View other;  // Unset when every worker will see the usual ones. See gpu_dependence.h.
};

// Calls `take` once for each binary. Throws as ListTests does.
void ListBinaries(const std::vector<Binary>& binaries, const ListingViews& views,
                  const Options& options,
                  const std::function<void(std::size_t index, Listing listing)>& take);

// A test that the binary lists now, and did not list when it was discovered; else empty.
std::string FindNewlyListedTest(const Binary& binary, double timeout_seconds);

void LetCpuTestsStartWithoutDriver(Binary& binary);

}  // namespace gpurig
