// Finds the suites whose cases depend on which GPUs a binary sees, such as one for each pair.
//
// GoogleTest makes the cases anew in every process. Under another mask, `Copy/1` can be another
// pair of GPUs, or be missing. So the binary is listed under two masks, and the listings compared.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "launcher/discover/listing.h"

namespace gpurig {

struct SuiteDigest {
  std::uint64_t names = 0;
  std::uint64_t parameters = 0;
};

// By suite. Empty for a listing that failed.
using ListingDigest = std::map<std::string, SuiteDigest, std::less<>>;

ListingDigest Digest(const Listing& listing);

// Marks the tests of each such suite with DeviceCount::kAsListed. A parameter may also print
// differently in every process, as a pointer does, so `list_again` repeats the usual listing.
void MarkGpuDependentSuites(Listing& usual, const ListingDigest& other,
                            const std::function<ListingDigest()>& list_again);

}  // namespace gpurig
