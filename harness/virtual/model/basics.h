// Small types that all parts of the model share.
#pragma once

#include <cstdint>
#include <memory>

namespace gpurig::virt {

// Bit d stands for device d.
using DeviceSet = std::uint32_t;

constexpr DeviceSet DeviceBit(int device) { return DeviceSet{1} << device; }
inline constexpr DeviceSet kEveryDevice = ~DeviceSet{0};

// What the observer keeps on one of the model's objects, for as long as that object lives.
struct Notes {
  virtual ~Notes() = default;
};

class Machine;
struct Allocation;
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
