// A plain GoogleTest binary that does what the file named by $SCRIPT says, however ill-behaved.
//
// Each line is TARGET <tab> ACTION <tab> ACTION..., with %XX for awkward bytes. A target is a test
// ("Suite.Name"), "@set_up Suite", "@tear_down Suite", "@before_main", "@main", "@after_main",
// "@environment_set_up", "@environment_tear_down", or "@many PREFIX COUNT" for numbered tests.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <map>
#include <set>
#include <sstream>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace {

using Actions = std::vector<std::string>;
using Text = const std::string&;

std::map<std::string, Actions> hooks;
std::set<std::string> poisons;
std::vector<char*> arguments;

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "unset" : value;
}

void Sleep(Text seconds) {
  std::this_thread::sleep_for(std::chrono::duration<double>(std::stod(seconds)));
}

// Takes this long in the first test of a process that calls it, as CUDA's start does.
void StartLazily(Text seconds) {
  static bool started = false;
  if (!std::exchange(started, true)) Sleep(seconds);
}

// One line in $LOG: label, test, time, process, devices, seed.
void Log(Text label) {
  const testing::TestInfo* test = testing::UnitTest::GetInstance()->current_test_info();
  const std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
  std::ofstream(Variable("LOG"), std::ios::app)
      << label + '\t' + (test == nullptr ? "" : test->name()) + '\t' + std::to_string(now.count()) +
             '\t' + std::to_string(getpid()) + '\t' + Variable("CUDA_VISIBLE_DEVICES") + '\t' +
             Variable("GPURIG_SEED") + '\n';
}

// Counts calls across processes, in a file. True for the first `times` of them.
bool AmongTheFirst(Text times) {
  std::ofstream file("calls", std::ios::app);
  file << 'x' << std::flush;
  return file.tellp() <= std::stoi(times);
}

void Flood(Text megabytes) {
  const std::string block(1 << 20, 'x');
  for (int i = std::stoi(megabytes); i > 0; --i) std::fwrite(block.data(), 1, block.size(), stdout);
}

void LeaveChild(Text kind) {
  if (fork() != 0) return;
  if (kind == "daemon") setsid();
  Log("child");
  Sleep("60");
  _exit(0);
}

// Runs this program again with the same flags, and then exits. In that copy it does nothing.
void HandOverToCopy(Text /*unused*/) {
  if (Variable("COPY") != "unset") return;
  if (fork() == 0) {
    setenv("COPY", "1", 1);
    execv("/proc/self/exe", arguments.data());
  }
  wait(nullptr);
  _exit(0);
}

void Die(Text style) {
  GTEST_FLAG_SET(death_test_style, style);
  EXPECT_DEATH(std::abort(), "");
}

// Fails a test from outside, as leak checkers do.
struct Checker : testing::EmptyTestEventListener {
  void OnTestEnd(const testing::TestInfo& /*test*/) override {
    EXPECT_EQ(poisons.erase("leak"), 0);
  }
};

void Perform(Text action) {
  static const std::map<std::string, void (*)(Text)> verbs = {
      {"fail", [](Text text) { ADD_FAILURE() << text; }},
      {"fatal", [](Text text) { FAIL() << text; }},
      {"fail_unworded", [](Text text) { GTEST_NONFATAL_FAILURE_(text.c_str()); }},
      {"fail_at", [](Text file) { ADD_FAILURE_AT(file.c_str(), 7); }},
      {"fail_first", [](Text times) { EXPECT_FALSE(AmongTheFirst(times)); }},
      {"fail_on_input", [](Text) { EXPECT_EQ(std::getchar(), EOF); }},
      {"skip", [](Text text) { GTEST_SKIP() << text; }},
      {"succeed", [](Text text) { SUCCEED() << text; }},
      {"throw", [](Text text) { throw std::runtime_error(text); }},
      {"signal", [](Text number) { std::raise(std::stoi(number)); }},
      {"ignore_signal", [](Text number) { std::signal(std::stoi(number), SIG_IGN); }},
      {"exit", [](Text code) { std::exit(std::stoi(code)); }},
      {"_exit", [](Text code) { _exit(std::stoi(code)); }},
      {"say", [](Text text) { std::fwrite(text.data(), 1, text.size(), stdout); }},
      {"complain", [](Text text) { std::fwrite(text.data(), 1, text.size(), stderr); }},
      {"poison", [](Text name) { poisons.insert(name); }},
      {"fail_if_poisons", [](Text count) { EXPECT_LT(poisons.size(), std::stoul(count)); }},
      {"write_gpus", [](Text count) { std::ofstream(Variable("FAKE_GPUS_FILE")) << count; }},
      {"set_filter", [](Text filter) { GTEST_FLAG_SET(filter, filter); }},
      {"set_repeat", [](Text count) { GTEST_FLAG_SET(repeat, std::stoi(count)); }},
      {"no_fail_fast", [](Text) { GTEST_FLAG_SET(fail_fast, false); }},
      {"fork_and_return", [](Text) { Sleep(fork() == 0 ? "0" : "0.3"); }},
      {"wait_in",
       [](Text what) {
         std::ofstream(Variable("GPURIG_RANK_FOLDER") + "/waiting." + Variable("GPURIG_RANK"))
             << what;
         Sleep("60");
       }},
      {"listen", [](Text) { testing::UnitTest::GetInstance()->listeners().Append(new Checker); }},
      {"grow_output", [](Text gib) { ASSERT_EQ(ftruncate(1, std::stoll(gib) << 30), 0); }},
      {"close_descriptors", [](Text) { closefrom(STDERR_FILENO + 1); }},
      {"sleep", Sleep},
      {"log", Log},
      {"log_variable", [](Text name) { Log(name + "=" + Variable(name.c_str())); }},
      {"start_lazily", StartLazily},
      {"flood", Flood},
      {"leave_child", LeaveChild},
      {"hand_over_to_copy", HandOverToCopy},
      {"die", Die}};
  const std::size_t space = action.find(' ');
  const std::string verb = action.substr(0, space);
  const std::string rest = space == std::string::npos ? "" : action.substr(space + 1);
  if (verb == "running") {  // Not while listing.
    if (Variable("GPURIG_PLACED") != "unset") Perform(rest);
  } else if (verb.starts_with("rank")) {
    if (verb == "rank" + Variable("GPURIG_RANK")) Perform(rest);
  } else {
    verbs.at(verb)(rest);
  }
  std::fflush(stdout);
}

void PerformAll(const Actions& actions) {
  for (Text action : actions) Perform(action);
}

void RunHook(Text name) {
  if (const auto hook = hooks.find(name); hook != hooks.end()) PerformAll(hook->second);
}

class Scripted : public testing::Test {
 public:
  explicit Scripted(const Actions* actions) : actions_(actions) {}
  static void SetUpTestSuite() { RunHook("@set_up " + Suite()); }
  static void TearDownTestSuite() { RunHook("@tear_down " + Suite()); }
  void TestBody() override { PerformAll(*actions_); }

 private:
  static std::string Suite() {
    return testing::UnitTest::GetInstance()->current_test_suite()->name();
  }
  const Actions* actions_;
};

struct Environment : testing::Environment {
  void SetUp() override { RunHook("@environment_set_up"); }
  void TearDown() override { RunHook("@environment_tear_down"); }
};

void Register(Text name, const Actions* actions) {
  const std::size_t dot = name.find('.');
  testing::RegisterTest(name.substr(0, dot).c_str(), name.substr(dot + 1).c_str(), nullptr, nullptr,
                        __FILE__, __LINE__, [actions] { return new Scripted(actions); });
}

std::string Unescape(Text text) {
  std::string bytes;
  for (std::size_t i = 0; i < text.size(); i += text[i] == '%' ? 3 : 1) {
    bytes +=
        text[i] == '%' ? static_cast<char>(std::stoi(text.substr(i + 1, 2), nullptr, 16)) : text[i];
  }
  return bytes;
}

void Load() {
  std::ifstream script(Variable("SCRIPT"));
  for (std::string line; std::getline(script, line);) {
    std::istringstream fields(line);
    std::string target;
    std::getline(fields, target, '\t');
    target = Unescape(target);
    Actions& actions = hooks[target[0] == '@' ? target : std::to_string(hooks.size())];
    for (std::string action; std::getline(fields, action, '\t');) {
      actions.push_back(Unescape(action));
    }
    if (target.starts_with("@many ")) {
      const std::size_t space = target.rfind(' ');
      const std::string prefix = target.substr(6, space - 6);
      const int count = std::stoi(target.substr(space));
      for (int i = 0; i < count; ++i) Register(prefix + std::to_string(i), &actions);
    } else if (target == "@per_gpu") {
      std::istringstream mask(Variable("CUDA_VISIBLE_DEVICES"));
      int count = 0;
      for (std::string id; std::getline(mask, id, ',');) {
        Register("Each.SingleGpu/" + std::to_string(count++), &actions);
      }
    } else if (target == "@named_by_process") {
      Register("S.Process" + std::to_string(getpid()), &actions);
    } else if (target[0] != '@') {
      Register(target, &actions);
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  arguments.assign(argv, argv + argc + 1);
  Load();
  RunHook("@before_main");
  testing::InitGoogleTest(&argc, argv);
  testing::AddGlobalTestEnvironment(new Environment);
  RunHook("@main");
  const int code = RUN_ALL_TESTS();
  if (!GTEST_FLAG_GET(list_tests)) RunHook("@after_main");
  return code;
}
