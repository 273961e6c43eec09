// What the copies of the runtime, of the driver and of graphs share.
#pragma once

#include <optional>

#include "virtual/front/calls.h"
#include "virtual/model/transfer.h"

namespace gpurig::virt {

inline cudaError_t Copy(const Transfer& transfer) {
  return SubmitCopy(TheMachine(), ThisCaller(), transfer);
}

inline cudaError_t Set(const Transfer& transfer, std::uint32_t value) {
  return SubmitSet(TheMachine(), ThisCaller(), transfer, value);
}

inline std::optional<cudaStream_t> GivenStream() { return std::nullopt; }
inline std::optional<cudaStream_t> GivenStream(cudaStream_t stream) { return stream; }

// Empty if the box does not fit in the rows and slices of `volume`.
inline std::optional<Strided> BoxIn(const cudaPitchedPtr& volume, cudaPos at, cudaExtent box) {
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

// `wrong_way` is the direction that would put the variable on the host.
inline cudaError_t LocateInSymbol(void*& address, const void* symbol, std::size_t size,
                                  std::size_t offset, cudaMemcpyKind kind,
                                  cudaMemcpyKind wrong_way) {
  const AllocationPtr variable = TheMachine().modules.FindVariable(ThisCaller(), symbol);
  if (!variable) return cudaErrorInvalidSymbol;
  if (offset > variable->size || size > variable->size - offset) {
    return cudaErrorInvalidValue;
  }
  if (kind == wrong_way || kind == cudaMemcpyHostToHost) return cudaErrorInvalidMemcpyDirection;
  address = static_cast<std::byte*>(variable->data()) + offset;
  return cudaSuccess;
}

// The driver's descriptions of a copy, as the runtime's. An array gives a null pointer.
template <typename Box>
cudaMemcpy3DParms RuntimeBox(const Box& box) {
  const auto start = [](CUmemorytype type, const void* host, CUdeviceptr device) -> void* {
    if (type == CU_MEMORYTYPE_HOST) return const_cast<void*>(host);
    return type == CU_MEMORYTYPE_ARRAY ? nullptr : AsPointer(device);
  };
  // A single row needs no pitch.
  const auto pitch = [&](std::size_t given, std::size_t x) {
    return given == 0 && box.Height <= 1 ? x + box.WidthInBytes : given;
  };
  cudaMemcpy3DParms made{.srcPos = {box.srcXInBytes, box.srcY, 0},
                         .srcPtr = {start(box.srcMemoryType, box.srcHost, box.srcDevice),
                                    pitch(box.srcPitch, box.srcXInBytes)},
                         .dstPos = {box.dstXInBytes, box.dstY, 0},
                         .dstPtr = {start(box.dstMemoryType, box.dstHost, box.dstDevice),
                                    pitch(box.dstPitch, box.dstXInBytes)},
                         .extent = {box.WidthInBytes, box.Height, 1},
                         .kind = cudaMemcpyDefault};
  if constexpr (requires { box.Depth; }) {
    made.srcPos.z = box.srcZ;
    made.dstPos.z = box.dstZ;
    made.srcPtr.ysize = box.srcHeight;
    made.dstPtr.ysize = box.dstHeight;
    made.extent.depth = box.Depth;
  }
  if (box.srcMemoryType == CU_MEMORYTYPE_DEVICE) made.kind = cudaMemcpyDeviceToHost;
  if (box.dstMemoryType == CU_MEMORYTYPE_DEVICE) {
    made.kind = made.kind == cudaMemcpyDefault ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToDevice;
  }
  return made;
}

}  // namespace gpurig::virt
