#include "launcher/cli/command_line.h"

#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <array>

#include "launcher/config/values.h"
#include "launcher/model/error.h"

namespace gpurig {
namespace {

constexpr std::array kGroupTitles = {"Selection", "Running", "Virtual devices",
                                     "Reports",   "Slurm",   "Options"};

constexpr const char* kExitCodes =
    "Exit codes: 0 passed, 1 failed, 2 bad usage or configuration, 3 the machine is at fault,\n"
    "4 nothing ran, 128+n interrupted by signal n.";

void Declare(CLI::App& app, const CommandSpec& spec) {
  CLI::App* command = app.add_subcommand(spec.name, spec.help);
  command->allow_extras();
  command->footer(spec.trailing == nullptr ? "" : fmt::format("After --: {}", spec.trailing));
  if (spec.operands != nullptr) {
    command->add_option("operands", CLI::callback_t(), spec.operands)
        ->expected(0, -1)
        ->allow_extra_args();
  }
  for (const OptionSpec& option : spec.options) {
    std::string names = fmt::format("--{}", option.name);
    if (names == "--filter") names += ",--gtest_filter";
    const std::string help = option.help;
    CLI::Option* declared = option.kind == OptionKind::kSwitch
                                ? command->add_flag(names, help)
                                : command->add_option(names, CLI::callback_t(), help);
    declared->type_name(option.placeholder)
        ->group(kGroupTitles.at(static_cast<std::size_t>(option.group)))
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }
}

const CommandSpec& FindCommand(const std::string& word, const std::vector<CommandSpec>& commands) {
  std::vector<std::string_view> names;
  for (const CommandSpec& command : commands) {
    if (word == command.name) return command;
    names.emplace_back(command.name);
  }
  throw UsageError(fmt::format("unknown command '{}'; {}", word, SuggestSpelling(word, names)));
}

[[noreturn]] void RefuseExtra(const std::string& word, const CommandSpec& spec) {
  if (!word.starts_with('-')) {
    throw UsageError(fmt::format("{0}: unexpected '{1}'; see gpurig {0} --help", spec.name, word));
  }
  std::vector<std::string> names = {"--help"};
  for (const OptionSpec& option : spec.options) names.push_back(fmt::format("--{}", option.name));
  const std::string name = word.substr(0, word.find('='));
  const std::string advice = name.starts_with("--gtest") && spec.trailing != nullptr
                                 ? "put GoogleTest's flags after --"
                                 : SuggestSpelling(name, {names.begin(), names.end()});
  throw UsageError(fmt::format("{}: unknown option '{}'; {}", spec.name, name, advice));
}

// In CLI11's reversed order. It would take the word after "--name=" as the value.
std::vector<std::string> WordsForParser(const std::vector<std::string>& words) {
  std::vector<std::string> result;
  for (const std::string& word : words) {
    const bool empty_value = word.starts_with("--") && word.find('=') == word.size() - 1;
    result.push_back(empty_value ? word.substr(0, word.size() - 1) : word);
    if (empty_value) result.emplace_back();
  }
  std::reverse(result.begin(), result.end());
  return result;
}

}  // namespace

std::optional<CommandLine> ParseCommandLine(const std::vector<std::string>& arguments,
                                            const std::vector<CommandSpec>& commands) {
  CLI::App app("Runs a CUDA project's GoogleTest suite on eight GPUs, one, or none.", "gpurig");
  app.set_version_flag("--version", "gpurig " GPURIG_VERSION);
  app.require_subcommand(0, 1);
  app.footer(kExitCodes);
  for (const CommandSpec& spec : commands) Declare(app, spec);
  if (arguments.empty()) throw UsageError("a command is needed\n" + app.help());

  const auto separator = std::find(arguments.begin() + 1, arguments.end(), "--");
  std::vector<std::string> words(arguments.begin(), separator);
  if (words[0] == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  const bool general = words[0] == "--help" || words[0] == "-h" || words[0] == "--version";
  if (!general) FindCommand(words[0], commands);
  try {
    app.parse(WordsForParser(words));
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw UsageError(fmt::format("{}; see gpurig {} --help", error.what(), words[0]));
  }

  const CommandSpec& spec = FindCommand(words[0], commands);
  const CLI::App* parsed = app.get_subcommand(spec.name);
  for (const std::string& word : parsed->remaining()) RefuseExtra(word, spec);
  CommandLine line{spec.name};
  if (spec.operands != nullptr) line.operands = parsed->get_option("operands")->results();
  for (const OptionSpec& option : spec.options) {
    const CLI::results_t& values = parsed->get_option(fmt::format("--{}", option.name))->results();
    if (!values.empty()) line.options[option.name] = values;
  }
  if (separator != arguments.end()) line.trailing.assign(separator + 1, arguments.end());
  if (!line.trailing.empty() && spec.trailing == nullptr) RefuseExtra("--", spec);
  return line;
}

}  // namespace gpurig
