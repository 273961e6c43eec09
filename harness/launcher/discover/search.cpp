#include "launcher/discover/search.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <deque>
#include <filesystem>
#include <set>

#include "launcher/discover/inspect.h"
#include "launcher/model/error.h"

namespace gpurig {
namespace {

namespace fs = std::filesystem;

class ProgramSearch {
 public:
  void AddPath(const std::string& path) {
    struct stat status {};
    if (stat(path.c_str(), &status) != 0) {
      throw UsageError(fmt::format("{}: {}; give a GoogleTest binary, or a folder that holds some",
                                   path.empty() ? "''" : path, std::strerror(errno)));
    }
    if (S_ISDIR(status.st_mode)) {
      SearchFolder(path);
    } else if (!S_ISREG(status.st_mode) || access(path.c_str(), X_OK) != 0) {
      throw UsageError(path + " is not executable; give a GoogleTest binary, or chmod +x it");
    } else if (IsNew(status)) {
      Add(path, "");
    }
  }

  SearchResult Take() { return {std::move(programs_), std::move(folders_), std::move(warnings_)}; }

 private:
  bool IsNew(const struct stat& status) {
    return seen_.emplace(status.st_dev, status.st_ino).second;
  }

  void Add(const fs::path& path, const std::string& folder) {
    programs_.push_back({TidyPath(path), TidyPath(fs::absolute(path)), folder});
  }

  // Links come last, so that a program goes by its own name where it has one.
  void SearchFolder(const std::string& root) {
    const std::size_t before = programs_.size();
    AddFolder(root, root);
    std::deque<fs::path> links = {root};
    for (; !links.empty(); links.pop_front()) Visit(links.front(), root, links);
    std::sort(programs_.begin() + before, programs_.end(),
              [](const Program& a, const Program& b) { return a.name < b.name; });
  }

  // A folder with CTest's file is a build, unless a build above it leads there.
  void AddFolder(const fs::path& path, const std::string& root, bool has_cache = false) {
    std::error_code ignored;
    const bool in_build = std::ranges::any_of(
        builds_, [&](const std::string& build) { return path.native().starts_with(build); });
    const bool nested = in_build && path != root;
    if (nested && !has_cache) return;
    if (fs::exists(path / "CTestTestfile.cmake", ignored)) builds_.push_back(path / "");
    folders_.push_back({fs::canonical(path), path, root, nested});
  }

  void Visit(const fs::path& path, const std::string& root, std::deque<fs::path>& links) {
    struct stat status {};
    if (stat(path.c_str(), &status) != 0) return;
    // One that has lost its permission to run, as CI artifacts do, is an error later, not a gap.
    if (S_ISREG(status.st_mode) && IsGoogleTestProgram(path) && IsNew(status)) Add(path, root);
    if (!S_ISDIR(status.st_mode) || !IsNew(status)) return;

    std::error_code error;
    std::set<std::string> names;
    for (fs::directory_iterator entry(path, error); !error && entry != fs::directory_iterator();
         entry.increment(error)) {
      names.insert(entry->path().filename());
    }
    if (error)
      warnings_.push_back(fmt::format("cannot search {}: {}", path.string(), error.message()));
    if (path != root && names.contains("CTestTestfile.cmake"))
      AddFolder(path, root, names.contains("CMakeCache.txt"));
    for (const std::string& name : names) {
      if (name == "CMakeFiles" || name == ".git") continue;
      if (fs::is_symlink(path / name, error)) {
        links.push_back(path / name);
      } else {
        Visit(path / name, root, links);
      }
    }
  }

  std::set<std::pair<dev_t, ino_t>> seen_;
  std::vector<Program> programs_;
  std::vector<CtestFolder> folders_;
  std::vector<std::string> builds_;  // As the search spells them, with a closing slash.
  std::vector<std::string> warnings_;
};

}  // namespace

SearchResult FindPrograms(const std::vector<std::string>& paths) {
  ProgramSearch search;
  for (const std::string& path : paths) search.AddPath(path);
  return search.Take();
}

std::string TidyPath(const std::string& path) {
  fs::path tidy;
  for (const fs::path& part : fs::path(path)) {
    if (part != "." && !part.empty()) tidy /= part;
  }
  return tidy;
}

}  // namespace gpurig
