// Splits a selection among machines that cannot talk to each other. The split depends on the tests'
// names and tiers, their binaries' file names, what ties them together, and the timings file.
#pragma once

#include "launcher/model/catalog.h"
#include "launcher/model/options.h"

namespace gpurig {

// Deselects the tests of other shards, and sets the catalog's selection id. Throws UsageError for
// a timings file that cannot be used.
void KeepShard(const Selection& selection, Catalog& catalog);

}  // namespace gpurig
