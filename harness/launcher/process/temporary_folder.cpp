#include "launcher/process/temporary_folder.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "launcher/model/error.h"
#include "launcher/process/guardian.h"

namespace gpurig {

TemporaryFolder::TemporaryFolder() {
  const char* variable = std::getenv("TMPDIR");
  const std::string parent = variable != nullptr && *variable != '\0' ? variable : "/tmp";
  path_ = std::filesystem::absolute(parent + "/gpurig.XXXXXX");
  if (mkdtemp(path_.data()) == nullptr) {
    throw UsageError(fmt::format("cannot make a folder in {}: {}; set TMPDIR to a writable folder",
                                 parent, std::strerror(errno)));
  }
  Guardian::Get().Watch(path_);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
  Guardian::Get().Forget(path_);
}

}  // namespace gpurig
