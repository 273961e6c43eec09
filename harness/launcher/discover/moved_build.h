// A build folder that is no longer where CMake made it, as happens to a CI job's artifacts.
//
// CTest's files name everything by absolute paths. For a moved build, CTest is shown a mirror of
// links whose CMake files name the mirror, and its answer is translated back.
#pragma once

#include <string>

namespace gpurig {

class MovedBuild {
 public:
  // Makes the mirror at `mirror`, but only if `folder` has been moved or copied.
  MovedBuild(std::string folder, const std::string& mirror);

  const std::string& folder_for_ctest() const { return folder_for_ctest_; }
  std::string ToPresentPlace(std::string text) const;

 private:
  std::string folder_for_ctest_;
  std::string root_;    // Of the whole build, now.
  std::string mirror_;  // Empty when there is none.
};

}  // namespace gpurig
