// The launcher's side of gpurig_add_test. harness/cmake/GpurigDiscoverTests.cmake is the other.
#pragma once

#include <string>

#include "core/inventory.h"
#include "launcher/model/catalog.h"

namespace gpurig {

// A line of CMake for each selected test: gpurig_ctest_case("NAME" TIER GPUS DISABLED).
// GPUS is how many CTest should reserve for it.
std::string CtestCases(const Catalog& catalog, const Inventory& inventory);

// Where CTest has reserved GPUs for this process, narrows CUDA_VISIBLE_DEVICES to them. For a test
// that declares no needs, it only puts them first.
// Throws UsageError for a resource file that names a GPU which this machine lacks.
void KeepToCtestGpus();

}  // namespace gpurig
