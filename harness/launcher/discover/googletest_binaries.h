// From a GoogleTest program's listing to the binaries of the catalog.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "launcher/config/config.h"
#include "launcher/discover/invocation.h"
#include "launcher/discover/listing.h"
#include "launcher/discover/selection.h"

namespace gpurig {

// What a listing has told about an entry that runs as written.
struct EntryCases {
  Needs needs;  // Of the most demanding.
  DeviceCount count = DeviceCount::kExact;
  bool any_selected = false;  // By its name.
};

// Entries whose tests gpurig follows one by one are mapped to nothing.
using CasesByEntry = std::map<const CtestEntry*, std::optional<EntryCases>>;

// With no tests yet, and named after its program.
Binary DescribeBinary(const Invocation& invocation, const Config& config, const Options& options);

// One binary, and more where CTest has several entries for one test that differ in their
// properties. None if all of the invocation's entries run as written.
std::vector<Binary> AddListedTests(const Binary& described, const Invocation& invocation,
                                   Listing listing, const Config& config,
                                   const Selection& selection, CasesByEntry& cases);

}  // namespace gpurig
