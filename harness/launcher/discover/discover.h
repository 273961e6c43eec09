// From the user's paths to the selected tests.
#pragma once

#include <functional>

#include "launcher/model/catalog.h"
#include "launcher/model/options.h"

namespace gpurig {

// Lets a run list a binary under the same virtual devices that its workers will have. Its
// catalog is otherwise the same.
using ListingHook = std::function<void(const Binary&, Environment&)>;

// Finds, lists, classifies and selects. Throws UsageError and Interrupted.
Catalog Discover(const Options& options, const ListingHook& hook = {});

// A test that the binary lists now, and did not list when it was discovered; else empty.
std::string FindNewlyListedTest(const Binary& binary, double timeout_seconds);

// Tells the user at once of something that had to be left aside.
void Warn(const std::string& text);

}  // namespace gpurig
