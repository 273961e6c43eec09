// A private folder under TMPDIR. It goes with its contents, even when the launcher is killed.
#pragma once

#include <string>

namespace gpurig {

class TemporaryFolder {
 public:
  TemporaryFolder();  // Throws UsageError.
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace gpurig
