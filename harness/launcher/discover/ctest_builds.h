// The CTest entries that the user's folders stand for.
#pragma once

#include <string>
#include <vector>

#include "launcher/discover/entry_command.h"
#include "launcher/discover/search.h"
#include "launcher/model/catalog.h"

namespace gpurig {

struct KnownEntry {
  const CtestEntry* entry = nullptr;
  EntryCommand command;
  bool wanted = true;  // False for one outside the user's folders, which a fixture may yet need.
};

// In CTest's order. Sets the catalog's entries, and adds to its errors and warnings.
std::vector<KnownEntry> ReadCtestBuilds(const std::vector<CtestFolder>& folders,
                                        double timeout_seconds, Catalog& catalog);

}  // namespace gpurig
