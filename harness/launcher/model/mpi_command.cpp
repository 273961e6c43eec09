#include "launcher/model/mpi_command.h"

#include <algorithm>

#include "core/filter.h"
#include "core/text.h"

namespace gpurig {
namespace {

constexpr std::uint64_t kMostRanks = 1 << 20;

// How many words follow the option, which comes without its dashes. Most take one, so it is the
// others that are listed, from the manuals of MPICH, Open MPI and Slurm.
std::size_t ValueCount(std::string_view option, bool slurm) {
  static const ParsedFilter kMpiTwo("env:genv:mca:gmca:omca:pmixmca:prtemca:gpmixmca");
  static const ParsedFilter kMpiNone(
      "l:q:v:d:quiet:verbose:info:envall:genvall:envnone:genvnone:prepend?rank:print?*:enable?*:"
      "disable?*:oversubscribe:nooversubscribe:allow?run?as?root:use?hwthread?cpus:tag?output:"
      "timestamp?output:merge?stderr?to?stdout:report?bindings:display?*:nolocal:pernode:bynode:"
      "bycore:byslot:bind?to?core:bind?to?socket:xml:debug?*:ordered?output:noprefix:continuous");
  static const ParsedFilter kSlurmNone(
      "l:u:v:Q:O:s:E:K:k:H:I:X:Z:label:unbuffered:verbose:quiet:overcommit:oversubscribe:overlap:"
      "exact:exclusive:preserve?env:kill?on?bad?exit:no?kill:contiguous:immediate:pty:spread?job:"
      "disable?status:quit?on?interrupt:use?min?nodes:propagate");
  if (option.find('=') != std::string_view::npos) return 0;
  if (slurm) return kSlurmNone.Matches(option) ? 0 : 1;
  if (kMpiTwo.Matches(option)) return 2;
  return kMpiNone.Matches(option) ? 0 : 1;
}

int RankCount(std::string_view text) {
  return static_cast<int>(std::min(ParseUnsigned(text).value_or(0), kMostRanks));
}

MpiCommand ReadOptions(const std::vector<std::string>& words, std::size_t launcher_at, bool slurm) {
  MpiCommand command{.launcher_at = launcher_at};
  std::size_t at = launcher_at + 1;
  while (at < words.size() && words[at].starts_with('-')) {
    const std::string_view word = words[at++];
    if (word == "--") break;
    const std::string_view option = word.substr(word.starts_with("--") ? 2 : 1);
    // Slurm's one-letter options may have their value attached, as in -n2.
    const bool attached = slurm && !word.starts_with("--") && option.size() > 1;
    const std::string_view name = option.substr(0, attached ? 1 : option.find('='));
    if (name == "n" || name == "np" || name == "ntasks" || (name == "c" && !slurm)) {
      const std::string_view rest = option.substr(name.size());
      if (!rest.empty()) command.ranks = RankCount(rest.substr(attached ? 0 : 1));
      if (rest.empty() && at < words.size()) command.ranks = RankCount(words[at]);
    }
    if (!attached) at += ValueCount(option, slurm);
  }
  command.options_end = std::min(at, words.size());
  return command;
}

}  // namespace

std::optional<MpiCommand> FindMpiCommand(const std::vector<std::string>& words) {
  static const ParsedFilter kLaunchers("mpiexec:mpiexec.*:mpirun:mpirun.*:orterun:prterun:srun");
  for (std::size_t at = 0; at < words.size(); ++at) {
    const std::string_view name = std::string_view(words[at]).substr(words[at].rfind('/') + 1);
    if (kLaunchers.Matches(name)) return ReadOptions(words, at, name == "srun");
  }
  return std::nullopt;
}

}  // namespace gpurig
