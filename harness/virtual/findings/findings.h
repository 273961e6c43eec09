// Telling the launcher, and the person at the terminal, what went wrong. Callable from any thread.
#pragma once

#include <string_view>

namespace gpurig::virt {

// Fails the running test. `kind` is one of protocol::kFindingKinds. The test's name is added.
void ReportFinding(std::string_view kind, std::string_view text);

// Counts towards a finding that the test expects, if it expects this kind. False if it does not.
bool CountIfExpected(std::string_view kind);

// Ends the process; the running test is `not_run`. See protocol::kUnsupportedEvent for `text`.
[[noreturn]] void Unsupported(std::string_view text);

// The same for something that only emulated devices lack: "emulated devices do not support WHAT".
// `where` is a further line; without it, the calling thread's place is given.
[[noreturn]] void NotEmulated(std::string_view what, std::string_view where = {});

// See protocol::ExpectBeginHook. The caller drains the devices first.
void BeginExpecting(std::string_view kind);
int EndExpecting();

}  // namespace gpurig::virt
