// Runs during the build. It writes the runtime's names and texts of its errors as a macro, because
// a process on emulated devices may have no real runtime to ask.
#include <cuda_runtime_api.h>

#include <fstream>
#include <iomanip>
#include <string_view>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  std::ofstream file(argv[1]);
  file << "#define GPURIG_ERRORS(X)";
  for (int code = 0; code <= cudaErrorApiFailureBase; ++code) {
    const auto error = static_cast<cudaError_t>(code);
    if (!std::string_view(cudaGetErrorName(error)).starts_with("cuda")) continue;
    file << " \\\n  X(" << code << ", " << std::quoted(cudaGetErrorName(error)) << ", "
         << std::quoted(cudaGetErrorString(error)) << ")";
  }
  file << '\n';
  return file.flush() ? 0 : 1;
}
