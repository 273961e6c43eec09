// From the paths that the user gave to the programs that hold tests.
#pragma once

#include <string>
#include <vector>

namespace gpurig {

struct Program {
  std::string name;    // As the user would write it.
  std::string path;    // Absolute.
  std::string folder;  // The user's path under which it was found; empty when it was named itself.
};

// A folder that may be part of a CMake build: one of the user's, or a build below one.
struct CtestFolder {
  std::string path;  // Its real one.
  std::string shown;
  std::string user_folder;
  bool nested = false;  // It is a build inside another, such as an ExternalProject's.
};

struct SearchResult {
  std::vector<Program> programs;
  std::vector<CtestFolder> folders;
  std::vector<std::string> warnings;
};

// A file is taken on trust, so it may be a wrapper script; a folder is searched without running
// anything. Each program comes once, however many links lead to it. Throws UsageError.
SearchResult FindPrograms(const std::vector<std::string>& paths);

// Without "./" and doubled slashes. ".." stays, since it may follow a link.
std::string TidyPath(const std::string& path);

}  // namespace gpurig
