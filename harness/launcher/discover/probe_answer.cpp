#include "launcher/discover/probe_answer.h"

#include <unistd.h>

#include <fstream>
#include <iomanip>

#include "core/driver.h"
#include "launcher/model/error.h"

namespace gpurig {

void AnswerProbe(const std::string& path) {
  const Inventory inventory = QueryDriver();
  std::ofstream file(path);
  file << static_cast<int>(inventory.state) << ' ' << std::quoted(inventory.reason) << ' '
       << inventory.devices.size() << '\n';
  for (const DeviceInfo& device : inventory.devices) {
    file << std::quoted(device.uuid) << ' ' << std::quoted(device.name) << ' '
         << device.memory_bytes << ' ' << device.compute_capability << ' '
         << device.exclusive_process << ' ' << device.peers.size();
    for (const int peer : device.peers) file << ' ' << peer;
    file << '\n';
  }
  file << "end\n";
  file.close();
  _exit(file ? kExitPassed : kExitUsage);  // A driver's exit handlers can hang.
}

std::optional<Inventory> ReadProbeAnswer(const std::string& path) {
  std::ifstream file(path);
  Inventory inventory;
  int state = 0;
  std::size_t count = 0;
  file >> state >> std::quoted(inventory.reason) >> count;
  inventory.state = static_cast<DriverState>(state);
  inventory.devices.resize(count);
  for (DeviceInfo& device : inventory.devices) {
    file >> std::quoted(device.uuid) >> std::quoted(device.name) >> device.memory_bytes >>
        device.compute_capability >> device.exclusive_process >> count;
    device.peers.resize(count);
    for (int& peer : device.peers) file >> peer;
  }
  std::string last;
  file >> last;
  if (last != "end") return std::nullopt;
  return inventory;
}

}  // namespace gpurig
