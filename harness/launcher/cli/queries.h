// The commands that only print: devices, list and filter. Each returns the exit code.
#pragma once

#include <string>
#include <string_view>

#include "launcher/model/options.h"

namespace gpurig {

enum class OutputFormat { kText, kJson, kCtest };

int DevicesCommand(OutputFormat format);
int ListCommand(const Options& options, OutputFormat format);

// `options.paths` holds one binary, or none for a filter by name patterns.
int FilterCommand(const Options& options);

}  // namespace gpurig
