// The binaries and tests that a run's paths hold.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "gpurig/needs.h"
#include "launcher/model/command.h"
#include "launcher/model/events.h"
#include "launcher/model/options.h"

namespace gpurig {

// What a program's ELF files tell, without running it. Libraries that it loads count too.
struct BinaryTraits {
  bool uses_cuda = false;
  bool static_runtime = false;    // Its own CUDA calls bypass a preloaded library.
  std::string sanitizer_runtime;  // A shared sanitizer runtime that must be preloaded first.
};

// Everything about how a test runs that comes from its tag, its name and gpurig.toml.
struct TestSettings {
  Needs needs;
  bool hide_gpus = false;                      // It is explicitly a CPU test.
  std::vector<std::string> expected_findings;  // Kinds that do not fail it.
  Environment environment;                     // Set on top of its binary's.
};

struct Test {
  std::string name;            // "Suite.Test", byte for byte as GoogleTest has it.
  int line = 0;                // As GoogleTest lists it.
  std::uint32_t settings = 0;  // Index into Binary::settings.
  bool disabled = false;       // Named DISABLED_, and the run does not ask for those.
  bool selected = false;
  float expected_seconds = -1;  // From earlier runs; negative when unknown.
};

struct Binary {
  std::string name;  // Its path as reports show it; distinct within a catalog.
  // Starts it: an absolute path, then CTest's and the user's arguments. The environment is whole,
  // and free of GoogleTest variables that would change what runs or where results go.
  Command command;
  // The user's path from which CTest's settings for it came; empty when it has none. To get them
  // again, pass this folder and `--binary name`, since `name` alone starts the program plainly.
  std::string ctest_folder;
  BinaryTraits traits;
  double listing_seconds = 0;
  std::vector<TestSettings> settings;  // Distinct.
  std::vector<Test> tests;             // All that it has, in GoogleTest's order.
};

struct Catalog {
  std::vector<Binary> binaries;
  std::vector<RunError> errors;  // Binaries that could not be listed.
  std::string selection_id;      // See RunStarted.
};

}  // namespace gpurig
