// What a CTest entry tells about the devices and the process that its tests need.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/discover/ctest_builds.h"
#include "launcher/model/catalog.h"

namespace gpurig {

struct EntryHints {
  std::optional<Tier> tier;    // That its name or a label claims.
  bool asks_for_gpu = false;   // By the label `gpu`, or by RESOURCE_GROUPS.
  std::optional<int> devices;  // By its own CUDA_VISIBLE_DEVICES, or by RESOURCE_GROUPS.
  int mpi_ranks = 0;
  const EntryTerms* terms = &kNoTerms;
  // Set when it limits the time of its whole process, which no other entry may then share.
  const CtestEntry* process_owner = nullptr;
  bool needs_one_process = false;  // A tool does that, and gpurig cannot add the times up for it.

  auto operator<=>(const EntryHints&) const = default;
};

// `known` is null for a test without an entry, which may still run under an MPI launcher.
EntryHints ReadHints(const KnownEntry* known, bool has_several_tests,
                     const std::vector<std::string>& launch_words);

// For a test without a tag. `named` is the tier that its own name claims.
int CountDevices(const EntryHints& hints, std::optional<Tier> named, bool uses_cuda);
DeviceCount KindOfCount(const EntryHints& hints, std::optional<Tier> named);

// The variables in which CTest hands out resources. GPUs go by their ordinals in the process.
Environment ResourceVariables(const EntryTerms& terms);

}  // namespace gpurig
