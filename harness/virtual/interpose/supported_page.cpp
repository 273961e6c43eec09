// Prints docs/supported.md from the tables that the library itself uses.
#include <fmt/core.h>

#include <set>
#include <string>
#include <string_view>

#include "virtual/front/calls.h"
#include "virtual/front/libraries/libraries.h"
#include "virtual/front/nccl/supported.h"
#include "virtual/ptx/module.h"

namespace gpurig::virt {
namespace {

constexpr std::size_t kPageWidth = 100;

template <typename Names>
void PrintSection(std::string_view title, std::string_view about, const Names& names) {
  fmt::print("\n## {}\n\n{}\n\n", title, about);
  std::string line;
  for (const auto& name : names) {
    if (line.size() + name.size() + 3 > kPageWidth) {
      fmt::print("{}\n", line);
      line.clear();
    }
    line += fmt::format("{}`{}`", line.empty() ? "" : " ", name);
  }
  fmt::print("{}\n", line);
}

void PrintPage() {
  const auto& [modelled, emulated] = AllCalls();
  std::set<std::string_view> served;
  std::set<std::string_view> refused;
  std::set<std::string_view> driver;
  for (std::size_t i = 0; i < ExportCount(); ++i) {
    const Export& call = ExportAt(i);
    const std::string_view name = BaseName(call);
    const bool handled =
        FindHandler(emulated, call) != nullptr || FindHandler(modelled, call) != nullptr;
    if (call.family == Export::Family::kDriver && handled) driver.insert(PlainName(call));
    if (call.family != Export::Family::kRuntime || name.starts_with("__")) continue;
    (handled ? served : refused).insert(name);
  }
  fmt::print(
      "# What emulated devices support\n\n"
      "Generated from the code for CUDA {}.{}, by `cmake --build build --target supported_page`.\n"
      "A test that needs anything else is `not_run`, with the cause.\n"
      "[Virtual devices](virtual-devices.md) has the other limits.\n",
      CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
  PrintSection("Runtime calls", "Also in programs built with `--default-stream per-thread`.",
               served);
  PrintSection("Driver calls",
               "In their per-thread forms too, and in each version that CUDA 12 or 13 uses.",
               driver);
  PrintSection("cuBLAS routines",
               "Also the forms that end in `_64`. The handles of the other libraries can be made, "
               "given a\nstream or a mode, and destroyed.",
               SupportedRoutines());
  PrintSection("PTX instructions",
               "By base opcode. An unsupported form matters only when a thread reaches it.",
               ptx::SupportedOpcodes());
  PrintSection("Calls from device code",
               "Besides the program's own functions:", ptx::SupportedDeviceCalls());
#if GPURIG_HAVE_NCCL
  PrintSection("NCCL calls", "Served by a stand-in for the library.", SupportedNcclCalls());
#endif
  PrintSection("Unsupported runtime calls", "Split devices pass these to the real runtime.",
               refused);
}

}  // namespace
}  // namespace gpurig::virt

int main() { gpurig::virt::PrintPage(); }
