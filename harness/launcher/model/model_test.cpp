#include <gtest/gtest.h>

#include <tuple>

#include "core/text.h"
#include "launcher/model/cmake_regex.h"
#include "launcher/model/mpi_command.h"

namespace gpurig {
namespace {

TEST(CmakeRegex, MatchesAsCmakeDoes) {
  const std::vector<std::tuple<std::string, std::string, bool>> rows = {
      {"b+c", "abbc\n", true},
      {"a.b", "a\nb\n", true},
      {"^b", "a\nb\n", false},
      {"a$", "a\n", false},
      {"^a\n$", "a\n", true},
      {"x|^a", "a\n", true},
      {R"(\d)", "1\n", false},
      {R"(\d)", "d\n", true},
      {R"(\[  OK \])", "[  OK ]\n", true},
      {"a{2}", "aa\n", false},
      {"a{2}", "a{2}\n", true},
      {R"([\n])", "\\", true},
      {"[[:digit:]]", "1\n", false},
      {"[[:digit:]]", "d]\n", true},
      {"[^a-z]Error", "anError\n", false},
      {"[]]", "]", true},
      {"caf.. ", "caf\xc3\xa9 ", true},
      {"a.*z", "a\xff z", true},
      {"(a|)b", "b", true}};
  for (const auto& [pattern, text, found] : rows) {
    EXPECT_EQ(CmakeRegex(pattern).FoundIn(text), found) << pattern << " in " << text;
  }
}

TEST(CmakeRegex, ABadPatternMatchesNothing) {
  for (const char* pattern : {"(a", "a)", "*a", "a**", "[a", "a\\", "a)(b"}) {
    EXPECT_FALSE(CmakeRegex(pattern).valid()) << pattern;
    EXPECT_FALSE(CmakeRegex(pattern).FoundIn(pattern)) << pattern;
  }
}

TEST(MpiCommand, FindsTheRanksAndWhereTheirCommandBegins) {
  const std::vector<std::tuple<std::string, int, std::size_t>> rows = {
      {"mpiexec -n 2", 2, 3},
      {"/usr/bin/mpirun.mpich -np 4 valgrind -q", 4, 3},
      {"mpirun --oversubscribe --mca btl self -c 3 ./bind.sh", 3, 7},
      {"timeout 9 mpiexec -genv A true -l -n 2 tool", 2, 9},
      {"srun -p test -n2 -c 8 -l tool", 2, 7},
      {"srun --ntasks=6 --mpi=pmi2", 6, 3},
      {"srun", 0, 1}};
  for (const auto& [line, ranks, options_end] : rows) {
    const std::vector<std::string_view> words = Split(line, ' ');
    const std::optional<MpiCommand> command = FindMpiCommand({words.begin(), words.end()});
    ASSERT_TRUE(command) << line;
    EXPECT_EQ(std::pair(command->ranks, command->options_end), std::pair(ranks, options_end))
        << line;
  }
  EXPECT_FALSE(FindMpiCommand({"valgrind", "-q"}));
}

}  // namespace
}  // namespace gpurig
