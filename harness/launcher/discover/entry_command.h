// What a CTest entry's command really runs.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "launcher/model/ctest_entry.h"

namespace gpurig {

struct EntryCommand {
  // The program that the entry is about: the GoogleTest or CUDA program that it names, or else the
  // one that it starts. Absolute, and empty when CTest cannot find it.
  std::string program;
  bool is_googletest = false;
  // More arguments at the end of the command would reach that program.
  bool takes_arguments = false;
  std::vector<std::string> tool;       // The words before it, if it takes arguments.
  std::vector<std::string> arguments;  // Likewise, those after it.
  // With what a leading `env`, `cmake -E env` or `cmake -E chdir` adds.
  std::string directory;
  std::vector<std::string> environment;
  std::vector<std::string> files;  // The real paths of the programs and scripts that it names.
};

// Remembers what it has learnt of files, since thousands of entries name the same ones.
class EntryCommandReader {
 public:
  EntryCommand Read(const CtestEntry& entry);

 private:
  struct File {
    std::string path;       // Absolute.
    std::string real_path;  // Empty unless it is a file.
    bool is_program = false;
    bool is_googletest = false;
    bool uses_cuda = false;
  };

  const File& Look(const std::string& word, const EntryCommand& command);
  bool FindGoogleTestToRun(const std::vector<std::string>& argv, EntryCommand& command);
  void FindNamedPrograms(const std::vector<std::string>& argv, EntryCommand& command);

  std::map<std::string, File> files_;
};

// The word itself, and what could be paths in it if it is a shell command or a definition.
std::vector<std::string> PossiblePaths(const std::string& word);

}  // namespace gpurig
