// From the user's paths to the selected tests.
#pragma once

#include <functional>

#include "launcher/model/catalog.h"
#include "launcher/model/options.h"

namespace gpurig {

// Lets a run list a binary under the same virtual devices that its workers will have.
using ListingHook = std::function<void(const BinaryTraits&, Command&)>;

// Finds, lists, classifies and selects. Throws UsageError and Interrupted.
Catalog Discover(const Options& options, const ListingHook& hook = {});

}  // namespace gpurig
