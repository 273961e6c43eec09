#include "virtual/rules/devices.h"

#include <array>
#include <atomic>
#include <utility>

#include "virtual/rules/rules.h"
#include "virtual/settings.h"

namespace gpurig::virt {
namespace {

thread_local int current_device = 0;
thread_local cudaError_t last_error = cudaSuccess;
std::atomic<DeviceSet> used_devices;
std::array<std::atomic<DeviceSet>, kMaxVirtualDevices> enabled_peers;
std::atomic<cudaError_t> sticky_error = cudaSuccess;

std::array<std::atomic<bool>, cudaErrorUnknown + 1> received_errors;

// Only the real runtime keeps a last error of its own.
bool BackendKeepsErrors() { return GetSettings().kind == Kind::kSplit; }

cudaError_t PeekAtLastError() {
  const cudaError_t newer = BackendKeepsErrors() ? Pass() : cudaSuccess;
  NoteReceived(newer);
  return newer != cudaSuccess ? newer : last_error;
}

cudaError_t GetLastError() {
  const cudaError_t error = PeekAtLastError();
  last_error = cudaSuccess;
  return error;
}

cudaError_t GetDeviceCount(int* count) {
  const cudaError_t error = Pass(count);
  return error != cudaSuccess ? error : Answer(count, GetSettings().device_count);
}

cudaError_t GetDevice(int* device) { return Answer(device, current_device); }

cudaError_t InitDevice(int device, unsigned device_flags, unsigned flags) {
  if (!IsDevice(device)) return cudaErrorInvalidDevice;
  const cudaError_t error = Pass(device, device_flags, flags);
  if (error == cudaSuccess) MarkUsed(device);
  return error;
}

cudaError_t SetDevice(int device) {
  if (!IsDevice(device)) return cudaErrorInvalidDevice;
  if (const cudaError_t error = Pass(device)) return error;
  current_device = device;
  MarkUsed(device);
  return cudaSuccess;
}

cudaError_t ResetDevice() {
  if (const cudaError_t error = Pass()) return error;
  const int device = current_device;
  ForgetStreamsAndEvents(device);
  ForgetAllocations(device);
  ForgetAttributes(device);
  enabled_peers[device] = 0;
  for (auto& peers : enabled_peers) peers &= ~DeviceBit(device);
  used_devices &= ~DeviceBit(device);
  // A reset does not mend a sticky error: the new context cannot be made.
  if (sticky_error != cudaSuccess) sticky_error = cudaErrorDevicesUnavailable;
  return cudaSuccess;
}

cudaError_t CheckedProperties(cudaDeviceProp* properties, int device) {
  return IsDevice(device) ? Pass(properties, device) : cudaErrorInvalidDevice;
}

cudaError_t CheckedAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return IsDevice(device) ? Pass(value, attribute, device) : cudaErrorInvalidDevice;
}

cudaError_t CanAccessPeer(int* can, int device, int peer) {
  if (!IsDevice(device) || !IsDevice(peer)) return cudaErrorInvalidDevice;
  return Answer(can, GetSettings().topology.ArePeers(device, peer));
}

cudaError_t GetPeerAttribute(int* value, cudaDeviceP2PAttr attribute, int device, int peer) {
  if (!IsDevice(device) || !IsDevice(peer) || device == peer) return cudaErrorInvalidDevice;
  if (attribute < cudaDevP2PAttrPerformanceRank) return cudaErrorInvalidValue;
  const bool follows_topology = attribute == cudaDevP2PAttrAccessSupported ||
                                attribute == cudaDevP2PAttrNativeAtomicSupported;
  return Answer(value, follows_topology && GetSettings().topology.ArePeers(device, peer));
}

cudaError_t EnablePeerAccess(int peer, unsigned flags) {
  if (!IsDevice(peer)) return cudaErrorInvalidDevice;
  if (flags != 0) return cudaErrorInvalidValue;
  if (!GetSettings().topology.ArePeers(current_device, peer)) return cudaErrorPeerAccessUnsupported;
  const DeviceSet before = enabled_peers[current_device].fetch_or(DeviceBit(peer));
  return (before & DeviceBit(peer)) != 0 ? cudaErrorPeerAccessAlreadyEnabled : cudaSuccess;
}

cudaError_t DisablePeerAccess(int peer) {
  if (!IsDevice(peer)) return cudaErrorInvalidDevice;
  const DeviceSet before = enabled_peers[current_device].fetch_and(~DeviceBit(peer));
  return (before & DeviceBit(peer)) != 0 ? cudaSuccess : cudaErrorPeerAccessNotEnabled;
}

// The real runtime's answer would otherwise go to the program unseen.
template <typename... Args>
cudaError_t PassAndNoteError(Args... args) {
  return Pass(args...);
}

Handlers AllRules() {
  Handlers all = {
      BareHandler("cudaGetLastError", GetLastError),
      BareHandler("cudaPeekAtLastError", PeekAtLastError),
      GPURIG_HANDLER(cudaGetDeviceCount, GetDeviceCount),
      GPURIG_HANDLER(cudaGetDevice, GetDevice),
      GPURIG_HANDLER(cudaInitDevice, InitDevice),
      GPURIG_HANDLER(cudaSetDevice, SetDevice),
      GPURIG_HANDLER(cudaDeviceSynchronize, PassAndNoteError),
      GPURIG_HANDLER(cudaStreamSynchronize, PassAndNoteError),
      GPURIG_HANDLER(cudaEventSynchronize, PassAndNoteError),
      GPURIG_HANDLER(cudaStreamQuery, PassAndNoteError),
      GPURIG_HANDLER(cudaEventQuery, PassAndNoteError),
      GPURIG_HANDLER(cudaDeviceReset, ResetDevice),
      GPURIG_HANDLER(cudaGetDeviceProperties, CheckedProperties),
      GPURIG_HANDLER(cudaDeviceGetAttribute, CheckedAttribute),
      GPURIG_HANDLER(cudaDeviceCanAccessPeer, CanAccessPeer),
      GPURIG_HANDLER(cudaDeviceGetP2PAttribute, GetPeerAttribute),
      GPURIG_HANDLER(cudaDeviceEnablePeerAccess, EnablePeerAccess),
      GPURIG_HANDLER(cudaDeviceDisablePeerAccess, DisablePeerAccess),
  };
  for (const Handlers& more : {StreamRules(), MemoryRules(), KernelRules()}) {
    all.insert(all.end(), more.begin(), more.end());
  }
  return all;
}

}  // namespace

const Handlers& RuleHandlers() {
  static const Handlers* const handlers = new Handlers(AllRules());
  return *handlers;
}

bool IsDevice(int ordinal) { return ordinal >= 0 && ordinal < GetSettings().device_count; }

int CurrentDevice() { return current_device; }

DeviceSet UsedDevices() { return used_devices; }

void MarkUsed(int device) {
  if ((used_devices & DeviceBit(device)) == 0) used_devices |= DeviceBit(device);
}

DeviceSet EnabledPeers(int device) { return enabled_peers[device]; }

cudaError_t Raise(cudaError_t error) {
  if (error == cudaSuccess || error == cudaErrorNotReady) return error;
  NoteReceived(error);
  // Emptying the back end's slot means that whatever is found there later is newer than ours.
  if (BackendKeepsErrors()) GPURIG_BACKEND(cudaGetLastError)();
  last_error = error;
  return error;
}

void NoteReceived(cudaError_t error) {
  if (error != cudaSuccess && error <= cudaErrorUnknown) received_errors[error] = true;
}

bool WasReceived(cudaError_t error) { return error <= cudaErrorUnknown && received_errors[error]; }

void SetStickyError(cudaError_t error) {
  cudaError_t none = cudaSuccess;
  sticky_error.compare_exchange_strong(none, error);
}

cudaError_t StickyError() { return sticky_error; }

void ClearStickyError() {
  if (sticky_error.exchange(cudaSuccess) == last_error) last_error = cudaSuccess;
  for (std::atomic<bool>& received : received_errors) received = false;
}

}  // namespace gpurig::virt
