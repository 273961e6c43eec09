// What lies under the rules: a CUDA runtime that shows several devices, reached by name.
//
//   export -> a handler in rules/, if there is one -> Backend::Forward -> the back end's function
//
// Arguments arrive as the program gave them, virtual ordinals included, and the program gets the
// back end's own handles and pointers. A rules handler checks ordinals and ownership, passes the
// call on, and notes what it made. These never reach a back end: cudaGetDevice, cudaStreamGetDevice
// of a known stream, cudaDeviceCanAccessPeer, cudaDeviceEnablePeerAccess,
// cudaDeviceDisablePeerAccess, cudaDeviceGetP2PAttribute, cudaMemPoolSetAccess and
// cudaMemPoolGetAccess of a known pool.
#pragma once

#include <driver_types.h>

#include <chrono>
#include <cstddef>

namespace gpurig::virt {

// One symbol that the library exports.
struct Export {
  enum class Family { kRuntime, kLibrary, kDriver };

  const char* name;  // With any _ptsz or _ptds suffix.
  Family family;
  std::size_t index;  // Below ExportCount(); a key for caches.
};

std::size_t ExportCount();

// Null if the library has no such export.
const Export* FindExport(const char* name);

// The definition of `name` that the preload hides, or null.
void* HiddenSymbol(const char* name);

// Work that has shown no progress for this long may be waiting for a later test.
inline constexpr std::chrono::seconds kPersistentWorkPatience{1};

// Made at the first call, which may come from a static initialiser, and never destroyed.
class Backend {
 public:
  virtual ~Backend() = default;

  // The function that serves `call`, with the same signature. Asked before every call, on the
  // calling thread, so it can make CurrentDevice()'s context current. During cudaSetDevice,
  // CurrentDevice() is still the old one. Never null: see Unsupported().
  virtual void* Forward(const Export& call) = 0;

  // Waits for the work on every device in UsedDevices(), except for what seems meant to outlive the
  // test, such as a persistent kernel. Returns the sticky error, if there is one.
  virtual cudaError_t Drain() = 0;

  // After Drain() has returned `sticky`: makes a finding if the program never learnt of it.
  virtual void ReportDroppedError(cudaError_t sticky) = 0;

  // The same when the process exits, where work that never ends must not hang it.
  virtual void DrainAtExit() {}

  // Forgets a sticky error whose finding a test asked for. False if the devices stay broken.
  virtual bool Recover() { return false; }
};

Backend& ActiveBackend();

}  // namespace gpurig::virt
