// File handling that the launcher's stages share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace gpurig {

// Bytes [begin, end) of a file, clipped to its size. Beyond `limit`, their start and their end
// around a line that says how much was left out. Empty when the file cannot be read.
std::string ReadExcerpt(const std::string& path, std::size_t limit, std::uint64_t begin = 0,
                        std::uint64_t end = UINT64_MAX);

// The same cut, for text in memory.
std::string Excerpt(std::string_view text, std::size_t limit);

// Adds a line to a message, unless that is as long as a report's may be.
void AppendCapped(std::string& text, std::string_view more);

// 0 for a file that is missing.
std::uint64_t FileSize(const std::string& path);

// Replaces a scratch file's contents. Throws UsageError.
void WriteFile(const std::string& path, std::string_view text);

// The running launcher's own path.
std::string LauncherPath();

// The cores that this process may use.
int CoreCount();

}  // namespace gpurig
