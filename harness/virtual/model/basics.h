// Small types that all parts of the model share.
#pragma once

#include <cstdint>
#include <memory>

#include "core/topology.h"

namespace gpurig::virt {

// Bit d stands for device d.
using DeviceSet = std::uint32_t;

constexpr DeviceSet DeviceBit(int device) { return DeviceSet{1} << device; }
inline constexpr DeviceSet kEveryDevice = ~DeviceSet{0};

// A device's primary context has the device's ordinal. Those that the program creates have greater
// numbers, which are never given twice.
using ContextId = int;
inline constexpr ContextId kNoContext = -1;

constexpr int DeviceOf(ContextId context) { return context % kMaxVirtualDevices; }
constexpr bool IsPrimary(ContextId context) { return context < kMaxVirtualDevices; }

// What the observer keeps on one of the model's objects, for as long as that object lives.
struct Notes {
  virtual ~Notes() = default;
};

class Machine;
class SharedEvent;
struct Allocation;
struct CapturedRecord;
struct Event;
struct Operation;
struct Pool;
struct Stream;

using AllocationPtr = std::shared_ptr<Allocation>;
using EventPtr = std::shared_ptr<Event>;
using OperationPtr = std::shared_ptr<Operation>;
using PoolPtr = std::shared_ptr<Pool>;
using StreamPtr = std::shared_ptr<Stream>;

}  // namespace gpurig::virt
