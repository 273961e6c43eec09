// Output of the commands that only print.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "launcher/model/events.h"

namespace gpurig {

// To stdout. Throws UsageError when that fails, since a script would trust half an answer.
void PrintAnswer(std::string_view text);

// To stderr, with what the binaries wrote.
void PrintErrors(const std::vector<RunError>& errors);

std::string JsonText(std::string_view text);

}  // namespace gpurig
