// The verdicts that a GoogleTest process's output changes: a sanitizer's report, and the patterns
// and the skip code of its CTest entry.
#pragma once

#include <string>

#include "launcher/execute/ending.h"
#include "launcher/model/attempt.h"
#include "launcher/model/catalog.h"

namespace gpurig {

// A report goes to the test during which it was printed. It fails that test if the sanitizer went
// on to fail the process.
void BlameSanitizerReports(const Binary& binary, const std::string& output_path,
                           const Ending& ending, Verdicts& verdicts);

// A pattern acts on the test whose output it matches, or else on the process.
void ApplyEntryTerms(const Binary& binary, const EntryTerms& terms, const std::string& output_path,
                     const Ending& ending, Verdicts& verdicts);

}  // namespace gpurig
