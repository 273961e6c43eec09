// The many spellings of a copy and a set. Each template serves a call and its Async form.
#include <algorithm>
#include <optional>

#include "virtual/front/runtime/calls.h"
#include "virtual/model/transfer.h"

namespace gpurig::virt {
namespace {

cudaError_t Copy(const Transfer& transfer) {
  return SubmitCopy(TheMachine(), ThisCaller(), transfer);
}

cudaError_t Set(const Transfer& transfer, int value) {
  return SubmitSet(TheMachine(), ThisCaller(), transfer, value);
}

std::optional<cudaStream_t> GivenStream() { return std::nullopt; }
std::optional<cudaStream_t> GivenStream(cudaStream_t stream) { return stream; }

template <typename... Stream>
cudaError_t CopyBytes(void* to, const void* from, std::size_t size, cudaMemcpyKind kind,
                      Stream... stream) {
  return Copy({{to}, {from}, {size, 1, 1}, kind, GivenStream(stream...)});
}

cudaError_t CopyBetween(Transfer transfer, int to_device, int from_device) {
  if (!IsDevice(to_device) || !IsDevice(from_device)) return cudaErrorInvalidDevice;
  transfer.kind = cudaMemcpyDeviceToDevice;
  transfer.peers = DeviceBit(to_device) | DeviceBit(from_device);
  return Copy(transfer);
}

template <typename... Stream>
cudaError_t CopyPeer(void* to, int to_device, const void* from, int from_device, std::size_t size,
                     Stream... stream) {
  return CopyBetween({{to}, {from}, {size, 1, 1}, {}, GivenStream(stream...)}, to_device,
                     from_device);
}

template <typename... Stream>
cudaError_t CopyRectangle(void* to, std::size_t to_pitch, const void* from, std::size_t from_pitch,
                          std::size_t width, std::size_t height, cudaMemcpyKind kind,
                          Stream... stream) {
  if (height > 1 && (width > to_pitch || width > from_pitch)) return cudaErrorInvalidPitchValue;
  return Copy(
      {{to, to_pitch}, {from, from_pitch}, {width, height, 1}, kind, GivenStream(stream...)});
}

// Empty if the box does not fit in the rows and slices of `volume`.
std::optional<Strided> BoxIn(const cudaPitchedPtr& volume, cudaPos at, cudaExtent box) {
  if (volume.ptr == nullptr || at.x + box.width > volume.pitch ||
      (box.depth > 1 && at.y + box.height > volume.ysize)) {
    return std::nullopt;
  }
  const std::size_t slice = volume.pitch * volume.ysize;
  return Strided{static_cast<std::byte*>(volume.ptr) + at.z * slice + at.y * volume.pitch + at.x,
                 volume.pitch, slice};
}

// Arrays cannot be created, so both ends must be pitched pointers.
template <typename Parameters>
std::optional<Transfer> BoxTransfer(const Parameters* box, std::optional<cudaStream_t> stream) {
  if (box == nullptr || box->srcArray != nullptr || box->dstArray != nullptr) return std::nullopt;
  const auto to = BoxIn(box->dstPtr, box->dstPos, box->extent);
  const auto from = BoxIn(box->srcPtr, box->srcPos, box->extent);
  if (!to || !from) return std::nullopt;
  return Transfer{*to, *from, box->extent, {}, stream};
}

template <typename... Stream>
cudaError_t CopyBox(const cudaMemcpy3DParms* box, Stream... stream) {
  auto transfer = BoxTransfer(box, GivenStream(stream...));
  if (!transfer) return cudaErrorInvalidValue;
  transfer->kind = box->kind;
  return Copy(*transfer);
}

template <typename... Stream>
cudaError_t CopyPeerBox(const cudaMemcpy3DPeerParms* box, Stream... stream) {
  const auto transfer = BoxTransfer(box, GivenStream(stream...));
  return transfer ? CopyBetween(*transfer, box->dstDevice, box->srcDevice) : cudaErrorInvalidValue;
}

#if CUDART_VERSION >= 13000
// The attributes only allow the sources to be read early, or give hints.
cudaError_t CopyBatch(void* const* to, const void* const* from, const std::size_t* sizes,
                      std::size_t count, cudaMemcpyAttributes* attributes,
                      std::size_t* /*first_copy_of_each*/, std::size_t attribute_count,
                      cudaStream_t stream) {
  if (to == nullptr || from == nullptr || sizes == nullptr || attributes == nullptr) {
    return cudaErrorInvalidValue;
  }
  // A source that is valid only during the call must have been read when it returns.
  const bool fleeting = std::any_of(attributes, attributes + attribute_count, [](const auto& one) {
    return one.srcAccessOrder == cudaMemcpySrcAccessOrderDuringApiCall;
  });
  for (std::size_t i = 0; i < count; ++i) {
    const cudaError_t error = CopyBytes(to[i], from[i], sizes[i], cudaMemcpyDefault, stream);
    if (error != cudaSuccess) return error;
    if (!fleeting || !TheMachine().memory.FindLive(from[i])) continue;
    TheMachine().backend().Wait(ThisCaller(), FindStream(stream), /*block=*/true);
  }
  return cudaSuccess;
}
#endif

#if CUDART_VERSION >= 13020
cudaError_t CopyWithAttributes(void* to, const void* from, std::size_t size,
                               cudaMemcpyAttributes* attributes, cudaStream_t stream) {
  return CopyBatch(&to, &from, &size, 1, attributes, nullptr, 1, stream);
}
#endif

// `wrong_way` is the direction that would put the variable on the host.
cudaError_t LocateInSymbol(void*& address, const void* symbol, std::size_t size, std::size_t offset,
                           cudaMemcpyKind kind, cudaMemcpyKind wrong_way) {
  const AllocationPtr variable = TheMachine().modules.FindVariable(ThisCaller(), symbol);
  if (!variable) return cudaErrorInvalidSymbol;
  if (offset > variable->size || size > variable->size - offset) {
    return cudaErrorInvalidValue;
  }
  if (kind == wrong_way || kind == cudaMemcpyHostToHost) return cudaErrorInvalidMemcpyDirection;
  address = static_cast<std::byte*>(variable->data()) + offset;
  return cudaSuccess;
}

template <typename... Stream>
cudaError_t CopyToSymbol(const void* symbol, const void* from, std::size_t size, std::size_t offset,
                         cudaMemcpyKind kind, Stream... stream) {
  void* to = nullptr;
  const cudaError_t error = LocateInSymbol(to, symbol, size, offset, kind, cudaMemcpyDeviceToHost);
  return error != cudaSuccess ? error : CopyBytes(to, from, size, kind, stream...);
}

template <typename... Stream>
cudaError_t CopyFromSymbol(void* to, const void* symbol, std::size_t size, std::size_t offset,
                           cudaMemcpyKind kind, Stream... stream) {
  void* from = nullptr;
  const cudaError_t error =
      LocateInSymbol(from, symbol, size, offset, kind, cudaMemcpyHostToDevice);
  return error != cudaSuccess ? error : CopyBytes(to, from, size, kind, stream...);
}

template <typename... Stream>
cudaError_t SetBytes(void* to, int value, std::size_t size, Stream... stream) {
  return Set({{to}, {}, {size, 1, 1}, {}, GivenStream(stream...)}, value);
}

template <typename... Stream>
cudaError_t SetRectangle(void* to, std::size_t pitch, int value, std::size_t width,
                         std::size_t height, Stream... stream) {
  if (height > 1 && width > pitch) return cudaErrorInvalidValue;
  return Set({{to, pitch}, {}, {width, height, 1}, {}, GivenStream(stream...)}, value);
}

template <typename... Stream>
cudaError_t SetBox(cudaPitchedPtr volume, int value, cudaExtent box, Stream... stream) {
  const auto to = BoxIn(volume, {}, box);
  return to ? Set({*to, {}, box, {}, GivenStream(stream...)}, value) : cudaErrorInvalidValue;
}

}  // namespace

void AddCopyCalls(RuntimeCalls& calls) {
  Add(calls.emulated, {
                          GPURIG_HANDLER(cudaMemcpy, CopyBytes),
                          GPURIG_HANDLER(cudaMemcpyAsync, CopyBytes),
                          GPURIG_HANDLER(cudaMemcpyPeer, CopyPeer),
                          GPURIG_HANDLER(cudaMemcpyPeerAsync, CopyPeer),
                          GPURIG_HANDLER(cudaMemcpy2D, CopyRectangle),
                          GPURIG_HANDLER(cudaMemcpy2DAsync, CopyRectangle),
                          GPURIG_HANDLER(cudaMemcpy3D, CopyBox),
                          GPURIG_HANDLER(cudaMemcpy3DAsync, CopyBox),
                          GPURIG_HANDLER(cudaMemcpy3DPeer, CopyPeerBox),
                          GPURIG_HANDLER(cudaMemcpy3DPeerAsync, CopyPeerBox),
                          GPURIG_HANDLER(cudaMemcpyToSymbol, CopyToSymbol),
                          GPURIG_HANDLER(cudaMemcpyToSymbolAsync, CopyToSymbol),
                          GPURIG_HANDLER(cudaMemcpyFromSymbol, CopyFromSymbol),
                          GPURIG_HANDLER(cudaMemcpyFromSymbolAsync, CopyFromSymbol),
                          GPURIG_HANDLER(cudaMemset, SetBytes),
                          GPURIG_HANDLER(cudaMemsetAsync, SetBytes),
                          GPURIG_HANDLER(cudaMemset2D, SetRectangle),
                          GPURIG_HANDLER(cudaMemset2DAsync, SetRectangle),
                          GPURIG_HANDLER(cudaMemset3D, SetBox),
                          GPURIG_HANDLER(cudaMemset3DAsync, SetBox),
                      });
#if CUDART_VERSION >= 13000
  calls.emulated.push_back(GPURIG_HANDLER(cudaMemcpyBatchAsync, CopyBatch));
#endif
#if CUDART_VERSION >= 13020
  calls.emulated.push_back(GPURIG_HANDLER(cudaMemcpyWithAttributesAsync, CopyWithAttributes));
#endif
}

}  // namespace gpurig::virt
