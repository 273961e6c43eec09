// What earlier runs on this machine left for later ones: timings and failures.
#pragma once

#include <memory>

#include "launcher/model/catalog.h"
#include "launcher/model/events.h"

namespace gpurig {

// Sets the expected time of each test and of a start. With `only_failed`, deselects those that did
// not fail when they last ran. A history that is damaged, or of another version, counts as none.
void ApplyHistory(bool only_failed, Binary& binary);

// Stores the run's timings and failures when it finishes. It never fails the run. `learnt` has an
// element for each binary by then, or none. Both arguments must outlive it.
std::unique_ptr<Reporter> MakeHistoryRecorder(const Catalog& catalog,
                                              const std::vector<LearntTimes>& learnt);

}  // namespace gpurig
