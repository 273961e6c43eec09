#include "launcher/discover/moved_build.h"

#include <cctype>
#include <filesystem>
#include <fstream>

#include "core/text.h"
#include "launcher/process/files.h"

namespace gpurig {
namespace {

namespace fs = std::filesystem;

// From the comment that CMake puts at the top of the file; empty when there is none.
std::string FolderWhenMade(const fs::path& folder) {
  constexpr std::string_view kLead = "# Build directory: ";
  std::ifstream file(folder / "CTestTestfile.cmake");
  for (std::string line; std::getline(file, line) && line.starts_with('#');) {
    if (line.starts_with(kLead)) return std::string(Trim(line.substr(kLead.size())));
  }
  return {};
}

// "/a/build" is not part of "/a/build-2".
std::string ReplaceFolder(std::string text, const std::string& from, const std::string& to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos;) {
    const auto next = static_cast<unsigned char>(text[at + from.size()]);
    const bool whole = std::isalnum(next) == 0 && next != '-' && next != '_' && next != '.';
    if (whole) text.replace(at, from.size(), to);
    at += whole ? to.size() : from.size();
  }
  return text;
}

void Mirror(const fs::path& folder, const fs::path& copy, const std::string& old_root,
            const std::string& mirror) {
  fs::create_directory(copy);
  for (const fs::directory_entry& entry :
       fs::directory_iterator(folder, fs::directory_options::skip_permission_denied)) {
    const fs::path& path = entry.path();
    const bool holds_objects = folder.filename() == "CMakeFiles" && path.extension() == ".dir";
    if (entry.is_directory() && !entry.is_symlink() && !holds_objects) {
      Mirror(path, copy / path.filename(), old_root, mirror);
    } else if (path.extension() == ".cmake") {
      WriteFile(copy / path.filename(),
                ReplaceFolder(ReadExcerpt(path, SIZE_MAX), old_root, mirror));
    } else {
      fs::create_symlink(path, copy / path.filename());
    }
  }
}

}  // namespace

MovedBuild::MovedBuild(std::string folder, const std::string& mirror)
    : folder_for_ctest_(std::move(folder)) {
  fs::path root = folder_for_ctest_;
  fs::path old_root = FolderWhenMade(root);
  std::error_code ignored;
  if (old_root.empty() || fs::equivalent(old_root, root, ignored)) return;
  // An entry of a subfolder may name any file of the build.
  for (fs::path above = root, old_above = old_root; above.has_relative_path();
       above = above.parent_path(), old_above = old_above.parent_path()) {
    if (fs::exists(above / "CMakeCache.txt", ignored)) {
      root = above;
      old_root = old_above;
      break;
    }
    if (above.filename() != old_above.filename()) break;
  }
  Mirror(root, mirror, old_root, mirror);
  root_ = root;
  mirror_ = mirror;
  folder_for_ctest_.replace(0, root_.size(), mirror_);
}

std::string MovedBuild::ToPresentPlace(std::string text) const {
  return mirror_.empty() ? text : ReplaceFolder(std::move(text), mirror_, root_);
}

}  // namespace gpurig
