// GPURIG_EXPORTS(X) calls X(index, name, family) for each export, sorted by name.
#pragma once

// The build generates the list. A tool that reads a file alone sees one entry.
#if __has_include("generated/exports.h")
#include "generated/exports.h"
#else
#define GPURIG_EXPORTS(X) X(0, cuInit, kDriver)
#endif
