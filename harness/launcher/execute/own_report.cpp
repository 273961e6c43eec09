#include "launcher/execute/own_report.h"

#include <pugixml.hpp>

#include <filesystem>

#include "launcher/process/files.h"

namespace gpurig {
namespace {

ReportedEnd EndOf(const pugi::xml_node& test) {
  const pugi::xml_node failure = test.child("failure");
  const pugi::xml_node remark = failure ? failure : test.child("skipped");
  if (!remark) return {};
  return {failure ? Status::kFailed : Status::kSkipped,
          Excerpt(remark.attribute("message").value(), kMaxEmbeddedText)};
}

}  // namespace

OwnReport ReadOwnReport(const std::string& path) {
  constexpr std::uintmax_t kMaxBytes = std::uintmax_t{64} << 20;
  std::error_code error;
  if (std::filesystem::file_size(path, error) > kMaxBytes) return {};  // As it is on any error.
  pugi::xml_document document;
  const bool whole = document.load_file(path.c_str());
  OwnReport report;
  for (const pugi::xml_node suite : document.child("testsuites").children("testsuite")) {
    for (const pugi::xml_node test : suite.children("testcase")) {
      const std::string name =
          std::string(suite.attribute("name").value()) + "." + test.attribute("name").value();
      ReportedEnd end = EndOf(test);
      if (end.status == Status::kFailed) {
        report[name] = std::move(end);
      } else if (whole && std::string_view(test.attribute("status").value()) == "run") {
        report.emplace(name, std::move(end));
      }
    }
  }
  return report;
}

}  // namespace gpurig
