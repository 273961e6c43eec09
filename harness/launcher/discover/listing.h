// Asks test binaries for their tests.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "gpurig/needs.h"
#include "launcher/model/catalog.h"

namespace gpurig {

// In all the binaries of a run together.
inline constexpr std::size_t kMaxTests = 1000000;

inline constexpr std::string_view kVerificationSuite = "GoogleTestVerification.";

struct ListedTest {
  std::string name;
  int line = 0;
  int tag = -1;  // Index into Listing::tags; negative for a test without one.
  DeviceCount count = DeviceCount::kExact;  // That of its tag, or else kAsListed.
  std::uint64_t parameter = 0;              // The hash of its parameter as GoogleTest prints it.
  bool disabled = false;                    // By its name.
  bool opt_in = false;  // The program's main() has a default filter that leaves it out.
};

struct Listing {
  std::vector<ListedTest> tests;
  std::vector<Needs> tags;  // Distinct.
  double seconds = 0;
  std::string error;  // Why the binary could not be listed, to follow its name.
  std::string output;
  ExitStatus status;
};

// Calls `take` for each command in order. Throws UsageError beyond kMaxTests, and Interrupted.
void ListTests(const std::vector<Command>& commands, double timeout_seconds, int parallel,
               const std::function<void(std::size_t index, Listing listing)>& take);

}  // namespace gpurig
