// Cuts a worker's spooled output into what belongs to a test and what does not.
//
// The cuts follow GoogleTest's console lines. They choose what is shown and whom a text is put down
// to, but never whether a run is red: with a custom printer, all the text counts as outside tests.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace gpurig {

// The output of the test `name`, which began at or after byte `from`.
std::string SliceOutput(const std::string& path, const std::string& name, std::uint64_t from);

// What was printed before, between and after the tests.
std::string SliceOutsideTests(const std::string& path);

// By test, with "" for outside them: what was printed from a sanitizer's first words on.
std::map<std::string, std::string> FindSanitizerReports(const std::string& path);

// All of the output, with its lines ended as CTest ends them. Nothing if it is too long.
std::optional<std::string> ReadOutputForPatterns(const std::string& path);
inline constexpr const char* kTooLongForPatterns =
    "its output is over 256 MiB, which is too long to check against CTest's regular expressions";

// Such a text by test, with "" for outside them. GoogleTest's own lines about a test are the
// test's.
std::map<std::string, std::string> SplitOutputByTest(std::string_view output);

// Such a text without the line in which GoogleTest repeats gpurig's filter.
std::string WithoutFilterNote(std::string output);

}  // namespace gpurig
