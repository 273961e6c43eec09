// Everywhere that a finished report goes: the files, the console and GitHub Actions.
#pragma once

#include <string>
#include <vector>

#include "launcher/model/options.h"
#include "launcher/report/console.h"
#include "launcher/report/output_file.h"

namespace gpurig {

class Publisher {
 public:
  // Throws UsageError for a path that cannot be written.
  Publisher(const ReportPaths& paths, bool verbose);

  // On stderr when a report goes to stdout.
  Console& console() { return console_; }

  // Returns the exit code. Throws UsageError for files that could not be written, after writing
  // the others.
  int Publish(const RunReport& report);

  // The same, for a report whose errors and failures the console has not shown yet.
  int ShowAndPublish(const RunReport& report);

 private:
  struct File {
    std::string path;
    void (*write)(const RunReport&, const Summary&, OutputFile&);
  };
  static std::vector<File> CheckedFiles(const ReportPaths& paths);

  std::vector<File> files_;
  Console console_;
};

}  // namespace gpurig
