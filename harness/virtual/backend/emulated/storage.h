// The memory of the emulated devices. A device pointer is a host address.
#pragma once

#include <cstdint>

#include "virtual/model/allocation.h"

namespace gpurig::virt {

// Fresh and freed memory holds this, repeated. It is a NaN as a half, a float and a double.
inline constexpr std::uint16_t kPoison = 0x7FFA;

// Sets the allocation's storage and, unless it is registered memory, its base. False if the host
// has no room.
bool ProvideStorage(Allocation& allocation);

}  // namespace gpurig::virt
