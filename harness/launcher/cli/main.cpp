#include <cstdio>
#include <exception>

#include "launcher/cli/dispatch.h"
#include "launcher/model/error.h"

int main(int argc, char** argv) {
  const auto fail = [](const std::exception& error, int code) {
    std::fprintf(stderr, "gpurig: %s\n", error.what());
    return code;
  };
  try {
    return gpurig::Dispatch({argv + 1, argv + argc});
  } catch (const gpurig::Interrupted& interruption) {
    return fail(interruption, gpurig::kExitSignalBase + interruption.signal);
  } catch (const gpurig::UsageError& error) {
    return fail(error, gpurig::kExitUsage);
  } catch (const std::exception& error) {  // MachineFault, or no memory, processes or files left.
    return fail(error, gpurig::kExitMachineFault);
  }
}
