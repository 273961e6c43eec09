// Each thread's current device, the peer state, and errors.
#pragma once

#include <driver_types.h>

#include <cstdint>

namespace gpurig::virt {

// Bit d stands for device d.
using DeviceSet = std::uint32_t;

constexpr DeviceSet DeviceBit(int device) { return DeviceSet{1} << device; }

bool IsDevice(int ordinal);
int CurrentDevice();

// The devices that have a context.
DeviceSet UsedDevices();
void MarkUsed(int device);

// The devices whose memory `device` was given access to.
DeviceSet EnabledPeers(int device);

// Leaves a failure in the calling thread's last-error slot. Returns `error`.
cudaError_t Raise(cudaError_t error);

// Whether the program has been given this error, by any call on any thread.
void NoteReceived(cudaError_t error);
bool WasReceived(cudaError_t error);

// From now on every call that needs a context fails with `error`; the first one stays.
void SetStickyError(cudaError_t error);
cudaError_t StickyError();
void ClearStickyError();

}  // namespace gpurig::virt
