#include "core/driver.h"

#include <dlfcn.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>

namespace gpurig {
namespace {

// Values from cuda.h, which a build without the toolkit lacks.
constexpr int kErrorStubLibrary = 34;
constexpr int kErrorNoDevice = 100;
constexpr int kErrorInvalidDevice = 101;
constexpr int kErrorInvalidContext = 201;
constexpr int kErrorNotFound = 500;
constexpr int kErrorContextIsDestroyed = 709;
constexpr int kAttributeComputeMode = 20;
constexpr int kAttributeMajor = 75;
constexpr int kAttributeMinor = 76;
constexpr int kExclusiveProcessMode = 3;

constexpr int kMaxDevices = 1024;
constexpr const char* kDriverLibrary = "libcuda.so.1";

// The library is never unloaded: its threads and exit handlers may be live.
class Driver {
 public:
  explicit Driver(int flags) : library_(dlopen(kDriverLibrary, RTLD_LAZY | flags)) {}

  bool loaded() const { return library_ != nullptr; }

  template <typename... Args>
  int Call(const char* name, Args... args) const {
    void* function = loaded() ? dlsym(library_, name) : nullptr;
    if (function == nullptr) return kErrorNotFound;
    return reinterpret_cast<int (*)(Args...)>(function)(args...);
  }

  // False for a function that this driver lacks. Throws when the function fails.
  template <typename... Args>
  bool Ask(const char* name, Args... args) const {
    const int error = Call(name, args...);
    if (error != 0 && error != kErrorNotFound) throw std::runtime_error(Describe(name, error));
    return error == 0;
  }

  std::string Describe(const char* function, int error) const {
    const char* name = nullptr;
    Call("cuGetErrorName", error, &name);
    return std::string(function) + " returned error " + std::to_string(error) +
           (name != nullptr ? std::string(" (") + name + ")" : "");
  }

 private:
  void* library_;
};

// Empty when the driver cannot tell.
std::string DeviceUuid(const Driver& driver, int device, const std::string& name) {
  // For a MIG instance, the newer call gives its own UUID and the older one its card's.
  std::array<unsigned char, 16> own{};
  std::array<unsigned char, 16> card{};
  const bool has_own = driver.Ask("cuDeviceGetUuid_v2", own.data(), device);
  const bool has_card = driver.Call("cuDeviceGetUuid", card.data(), device) == 0;
  if (!has_own && !has_card) return {};
  const bool mig = has_own && (has_card ? own != card : name.find(" MIG ") != std::string::npos);
  const std::array<unsigned char, 16>& bytes = has_own ? own : card;
  std::string text = mig ? "MIG" : "GPU";
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    std::array<char, 3> digits{};
    std::snprintf(digits.data(), digits.size(), "%02x", bytes[i]);
    text += digits.data();
  }
  return text;
}

int DeviceHandle(const Driver& driver, int ordinal) {
  int device = ordinal;
  driver.Ask("cuDeviceGet", &device, ordinal);
  return device;
}

DeviceInfo DescribeDevice(const Driver& driver, int ordinal, int count) {
  const int device = DeviceHandle(driver, ordinal);
  const auto attribute = [&](int which) {
    int value = 0;
    return driver.Call("cuDeviceGetAttribute", &value, which, device) == 0 ? value : 0;
  };
  std::array<char, 256> name{};
  driver.Ask("cuDeviceGetName", name.data(), static_cast<int>(name.size() - 1), device);
  std::size_t bytes = 0;
  if (!driver.Ask("cuDeviceTotalMem_v2", &bytes, device)) {
    driver.Ask("cuDeviceTotalMem", &bytes, device);
  }

  DeviceInfo info;
  info.name = name.data();
  info.uuid = DeviceUuid(driver, device, info.name);
  info.memory_bytes = bytes;
  info.compute_capability = attribute(kAttributeMajor) * 10 + attribute(kAttributeMinor);
  info.exclusive_process = attribute(kAttributeComputeMode) == kExclusiveProcessMode;
  for (int peer = 0; peer < count; ++peer) {
    if (peer == ordinal) continue;
    int reaches = 0;
    const int error =
        driver.Call("cuDeviceCanAccessPeer", &reaches, device, DeviceHandle(driver, peer));
    if (error == 0 && reaches != 0) info.peers.push_back(peer);
  }
  return info;
}

bool IsAlive(const Driver& driver, void* context) {
  unsigned version = 0;
  const int error = driver.Call("cuCtxGetApiVersion", context, &version);
  return error != kErrorInvalidContext && error != kErrorContextIsDestroyed;
}

Inventory DescribeStartFailure(const Driver& driver, const char* function, int error) {
  const char* mask = std::getenv("CUDA_VISIBLE_DEVICES");
  const std::string masked =
      mask == nullptr ? "" : std::string("CUDA_VISIBLE_DEVICES='") + mask + "'";
  if (error == kErrorStubLibrary) {
    return {DriverState::kNoDriver, "libcuda.so.1 is the CUDA Toolkit's stub, not a driver"};
  }
  if (error == kErrorNoDevice) {
    return {DriverState::kNoDevices,
            "the driver finds no GPU" + (mask == nullptr ? "" : " under " + masked)};
  }
  if (error == kErrorInvalidDevice && mask != nullptr) {
    return {DriverState::kBroken, "the driver rejects " + masked + "; name each device once"};
  }
  return {DriverState::kBroken, driver.Describe(function, error) + "; check with nvidia-smi"};
}

}  // namespace

Inventory QueryDriver() {
  const Driver driver(0);
  if (!driver.loaded()) {
    const char* error = dlerror();
    const std::string cause = error != nullptr ? error : "";
    // A library that is there but cannot be loaded is a broken installation.
    if (cause.starts_with(std::string(kDriverLibrary) + ": ") &&
        cause.ends_with(std::strerror(ENOENT))) {
      return {DriverState::kNoDriver, "no NVIDIA driver is installed (libcuda.so.1 not found)"};
    }
    return {DriverState::kBroken, "libcuda.so.1 cannot be loaded: " + cause};
  }
  if (const int error = driver.Call("cuInit", 0U); error != 0) {
    return DescribeStartFailure(driver, "cuInit", error);
  }
  int count = 0;
  if (const int error = driver.Call("cuDeviceGetCount", &count); error != 0) {
    return DescribeStartFailure(driver, "cuDeviceGetCount", error);
  }
  if (count == 0) return DescribeStartFailure(driver, "cuDeviceGetCount", kErrorNoDevice);
  if (count < 0 || count > kMaxDevices) {
    return {DriverState::kBroken, "the driver claims " + std::to_string(count) +
                                      " devices; the limit is " + std::to_string(kMaxDevices)};
  }
  Inventory inventory{DriverState::kOk};
  try {
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      inventory.devices.push_back(DescribeDevice(driver, ordinal, count));
    }
  } catch (const std::runtime_error& error) {
    return {DriverState::kBroken, error.what()};
  }
  return inventory;
}

int DriverVersion() {
  int version = 0;
  Driver(RTLD_NOLOAD).Call("cuDriverGetVersion", &version);
  return version;
}

std::vector<int> DevicesWithContext() {
  const Driver driver(RTLD_NOLOAD);
  int count = 0;
  if (driver.Call("cuDeviceGetCount", &count) != 0) return {};
  std::vector<int> ordinals;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    int device = ordinal;
    unsigned flags = 0;
    int active = 0;
    driver.Call("cuDeviceGet", &device, ordinal);
    driver.Call("cuDevicePrimaryCtxGetState", device, &flags, &active);
    if (active != 0) ordinals.push_back(ordinal);
  }
  return ordinals;
}

void* CreatedContext() {
  const Driver driver(RTLD_NOLOAD);
  void* current = nullptr;
  driver.Call("cuCtxGetCurrent", &current);
  if (current == nullptr || !IsAlive(driver, current)) return nullptr;
  // Retaining a primary context would create it, so only the active ones are compared.
  for (const int ordinal : DevicesWithContext()) {
    int device = ordinal;
    void* primary = nullptr;
    driver.Call("cuDeviceGet", &device, ordinal);
    if (driver.Call("cuDevicePrimaryCtxRetain", &primary, device) != 0) continue;
    driver.Call("cuDevicePrimaryCtxRelease_v2", device);
    if (primary == current) return nullptr;
  }
  return current;
}

bool RestoreContext(void* context) {
  const Driver driver(RTLD_NOLOAD);
  return IsAlive(driver, context) && driver.Call("cuCtxSetCurrent", context) == 0;
}

}  // namespace gpurig
