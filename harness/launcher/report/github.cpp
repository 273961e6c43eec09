#include "launcher/report/github.h"

#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "core/needs.h"
#include "core/text.h"
#include "launcher/model/error.h"
#include "launcher/process/files.h"
#include "launcher/report/escape.h"

namespace gpurig {
namespace {

// GitHub keeps only the first few annotations, and drops a step summary of more than 1 MiB.
constexpr std::size_t kMaxAnnotations = 50;
constexpr std::size_t kMaxWarnings = 5;
constexpr std::size_t kMaxEntryText = 3000;
constexpr std::size_t kMaxSectionBytes = std::size_t{64} << 10;

std::string PercentEncoded(std::string_view text, std::string_view special) {
  std::string out;
  for (const char c : WithoutLegacyCommands(text)) {
    if (special.find(c) == std::string_view::npos) {
      out += c;
    } else {
      out += fmt::format("%{:02X}", static_cast<int>(c));
    }
  }
  return out;
}

std::string Property(std::string_view text) { return PercentEncoded(PrintableLine(text), "%:,"); }

// Meson and ccache give the compiler paths that climb out of the build folder, to the checkout or
// to a folder above it.
std::filesystem::path Locate(const std::filesystem::path& relative,
                             const std::filesystem::path& workspace) {
  std::string rest = relative;
  while (rest.starts_with("../")) rest.erase(0, 3);
  std::error_code ignored;
  for (auto top = workspace;; top = top.parent_path()) {
    if (std::filesystem::exists(top / rest, ignored)) return top / rest;
    if (!top.has_relative_path()) return relative;
  }
}

// An annotation attaches to a line only when its path is relative to the checkout.
std::string PathInWorkspace(std::string_view file) {
  const char* workspace = std::getenv("GITHUB_WORKSPACE");
  const std::filesystem::path path = std::filesystem::path(file).lexically_normal();
  if (workspace == nullptr) return path;
  const std::string relative =
      (path.is_absolute() ? path : Locate(path, workspace)).lexically_relative(workspace);
  return relative.empty() || relative.starts_with("../") ? path.string() : relative;
}

struct Annotation {
  std::string_view level;
  std::string title;
  std::string text;
  std::string_view file;
  int line = 0;
};

Annotation AnnotationOf(const TestResult& test) {
  std::string text = Excerpt(Trim(test.message), kMaxEntryText);
  if (!test.devices.empty()) text += "\ndevices: " + DescribeDevices(test);
  if (!test.reproduce.empty()) text += "\nreproduce: " + Excerpt(test.reproduce, kMaxEntryText);
  return {IsFailure(test.status) ? "error" : "warning",
          fmt::format("{} ({})", Excerpt(test.name, kMaxEntryText), NameOf(test.status)), text,
          test.file, test.line};
}

// The first of everything that needs attention, the worst first.
std::vector<Annotation> Annotations(const RunReport& report, const Summary& summary) {
  std::vector<Annotation> all;
  const auto full = [&] { return all.size() >= kMaxAnnotations; };
  for (const std::string& problem : summary.problems) all.push_back({"error", "gpurig", problem});
  if (summary.exit_code == kExitNothingRan) all.push_back({"error", "gpurig", summary.headline});
  for (const std::string& warning : summary.warnings) {
    if (all.size() < kMaxWarnings) all.push_back({"warning", "gpurig", warning});
  }
  for (const RunError& error : report.errors()) {
    if (full()) break;
    all.push_back({"error", error.binary.empty() ? "gpurig" : error.binary,
                   Excerpt(error.message, kMaxEntryText)});
  }
  for (const auto* tests : {&summary.failed, &summary.flaky}) {
    for (const TestResult* test : *tests) {
      if (!full()) all.push_back(AnnotationOf(*test));
    }
  }
  return all;
}

std::string WorkflowCommand(const Annotation& note) {
  std::string place;
  if (!note.file.empty()) place = fmt::format("file={},", Property(PathInWorkspace(note.file)));
  if (!note.file.empty() && note.line > 0) place += fmt::format("line={},", note.line);
  return fmt::format("::{} {}title={}::{}", note.level, place, Property(note.title),
                     PercentEncoded(PrintableText(note.text), "%\n"));
}

template <class Items, class Format>
std::string Section(std::string_view title, const Items& items, const Format& format) {
  if (items.empty()) return {};
  std::string text = fmt::format("\n### {}\n\n", title);
  for (const auto& item : items) {
    if (text.size() > kMaxSectionBytes) return text + "\nThe reports have the rest.\n";
    text += format(item);
  }
  return text;
}

std::string StepSummary(const RunReport& report, const Summary& summary,
                        const std::vector<Annotation>& annotations) {
  std::string text =
      fmt::format("## gpurig {}\n\n| Tier | Tests |\n| --- | --- |\n", summary.headline);
  for (const Tier tier : kAllTiers) {
    const StatusCounts& counts = summary.by_tier.at(static_cast<std::size_t>(tier));
    text += fmt::format("| {} | {} |\n", TierName(tier), counts.Describe());
  }
  text += Section("Devices", summary.device_notes,
                  [](const std::string& note) { return "- " + MarkupText(note) + "\n"; });
  text += Section("Failures and warnings", annotations, [](const Annotation& note) {
    return fmt::format("<details><summary>{}</summary><pre>{}</pre></details>\n\n",
                       MarkupText(note.title), MarkupText(note.text));
  });
  text += Section(
      report.merged ? "Ran nowhere" : "Did not run", summary.skips, [](const SkipGroup& group) {
        return fmt::format(
            "- {} {}, such as {}: {}\n", group.tests.size(), NameOf(group.status),
            MarkupText(FirstLine(group.tests.front()->name, 200)),
            MarkupText(
                Excerpt(group.reason.empty() ? "no reason given" : group.reason, kMaxEntryText)));
      });
  if (report.merged) {
    text +=
        Section("Ran only on virtual devices", summary.only_virtual, [](const TestResult* test) {
          return fmt::format("- <code>{}</code>\n", MarkupText(FirstLine(test->name, 200)));
        });
  }
  return text + "\n";
}

}  // namespace

bool OnGithubActions() {
  const char* value = std::getenv("GITHUB_ACTIONS");
  return value != nullptr && std::string_view(value) == "true";
}

std::string WithoutLegacyCommands(std::string_view text) {
  std::string out;
  for (const char c : text) {
    if (c == '[' && out.ends_with("##")) out += ' ';
    out += c;
  }
  return out;
}

void ReportToGithub(const RunReport& report, const Summary& summary, Terminal& terminal) {
  const std::vector<Annotation> annotations = Annotations(report, summary);
  for (const Annotation& note : annotations) terminal.Raw(WorkflowCommand(note));
  const char* path = std::getenv("GITHUB_STEP_SUMMARY");
  if (path == nullptr || *path == '\0') return;
  std::ofstream file(path, std::ios::app);
  if (!(file << StepSummary(report, summary, annotations) << std::flush)) {
    terminal.Line(Color::kYellow, "gpurig: cannot write the step summary ", path);
  }
}

}  // namespace gpurig
