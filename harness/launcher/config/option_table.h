// The options of `gpurig run`. The command line and gpurig.toml both read them from this table.
#pragma once

#include <string>
#include <vector>

#include "launcher/model/options.h"

namespace gpurig {

enum class OptionGroup { kSelection, kRunning, kVirtual, kReports, kSlurm, kOther };

enum class OptionKind {
  kSwitch,  // Its value is optional, and comes only after '='.
  kValue,
  kFile,  // In gpurig.toml, relative to that file.
  kList,  // Repeatable; an array in gpurig.toml.
};

struct OptionSpec {
  const char* name;  // Without the dashes.
  OptionGroup group;
  OptionKind kind;
  const char* placeholder;
  const char* help;
  // Throws BadValue. Only a list gets more than one value, and replaces what it held.
  void (*apply)(Options& options, const std::vector<std::string>& values);
  bool in_config = true;  // False where a lasting default would make no sense.
};

const std::vector<OptionSpec>& OptionTable();

}  // namespace gpurig
