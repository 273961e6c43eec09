// From the user's paths to the selected tests.
#pragma once

#include <string>

#include "launcher/discover/binary_listing.h"
#include "launcher/model/catalog.h"
#include "launcher/model/options.h"

namespace gpurig {

// Finds, lists, classifies and selects. Throws UsageError and Interrupted.
Catalog Discover(const Options& options, const ListingViews& views = {});

// Tells the user at once of something that had to be left aside.
void Warn(const std::string& text);

}  // namespace gpurig
