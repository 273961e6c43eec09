// The driver's copies and sets. Each template serves a call and its Async form.
#include <cstdint>

#include "virtual/front/copies.h"

namespace gpurig::virt {
namespace {

template <cudaMemcpyKind kKind, typename To, typename From, typename... Stream>
cudaError_t CopyLinear(To to, From from, std::size_t size, Stream... stream) {
  return Copy({{reinterpret_cast<const void*>(to)},
               {reinterpret_cast<const void*>(from)},
               {size, 1, 1},
               kKind,
               GivenStream(stream...)});
}

cudaError_t CopyBetweenContexts(Transfer transfer, CUcontext to_handle, CUcontext from_handle) {
  const auto to = FindContext(to_handle);
  const auto from = FindContext(from_handle);
  if (!to || !from) return cudaErrorDeviceUninitialized;
  transfer.peers = DeviceBit(DeviceOf(*to)) | DeviceBit(DeviceOf(*from));
  return Copy(transfer);
}

template <typename... Stream>
cudaError_t CopyToPeer(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                       CUcontext from_context, std::size_t size, Stream... stream) {
  return CopyBetweenContexts({{AsPointer(to)},
                              {AsPointer(from)},
                              {size, 1, 1},
                              cudaMemcpyDeviceToDevice,
                              GivenStream(stream...)},
                             to_context, from_context);
}

template <typename Box, typename... Stream>
cudaError_t CopyDescribed(const Box* given, Stream... stream) {
  if (given == nullptr) return cudaErrorInvalidValue;
  const cudaMemcpy3DParms box = RuntimeBox(*given);
  auto transfer = BoxTransfer(&box, GivenStream(stream...));
  if (!transfer) return cudaErrorInvalidValue;
  transfer->kind = box.kind;
  if constexpr (requires { given->srcContext; }) {
    return CopyBetweenContexts(*transfer, given->dstContext, given->srcContext);
  } else {
    return Copy(*transfer);
  }
}

template <typename Element, typename... Stream>
cudaError_t SetRows(CUdeviceptr to, std::size_t pitch, Element value, std::size_t count,
                    std::size_t rows, Stream... stream) {
  const std::size_t width = count * sizeof value;
  if (count > SIZE_MAX / sizeof value ||
      (rows > 1 && (width > pitch || pitch % sizeof value != 0))) {
    return cudaErrorInvalidValue;
  }
  return Set({.to = {AsPointer(to), pitch},
              .extent = {width, rows, 1},
              .stream = GivenStream(stream...),
              .element_size = sizeof value},
             value);
}

template <typename Element, typename... Stream>
cudaError_t SetElements(CUdeviceptr to, Element value, std::size_t count, Stream... stream) {
  return SetRows(to, 0, value, count, 1, stream...);
}

}  // namespace

void AddDriverCopyCalls(Calls& calls) {
  Add(calls.emulated, {
                          GPURIG_HANDLER(cuMemcpy, CopyLinear<cudaMemcpyDefault>),
                          GPURIG_HANDLER(cuMemcpyAsync, CopyLinear<cudaMemcpyDefault>),
                          GPURIG_HANDLER(cuMemcpyHtoD, CopyLinear<cudaMemcpyHostToDevice>),
                          GPURIG_HANDLER(cuMemcpyHtoDAsync, CopyLinear<cudaMemcpyHostToDevice>),
                          GPURIG_HANDLER(cuMemcpyDtoH, CopyLinear<cudaMemcpyDeviceToHost>),
                          GPURIG_HANDLER(cuMemcpyDtoHAsync, CopyLinear<cudaMemcpyDeviceToHost>),
                          GPURIG_HANDLER(cuMemcpyDtoD, CopyLinear<cudaMemcpyDeviceToDevice>),
                          GPURIG_HANDLER(cuMemcpyDtoDAsync, CopyLinear<cudaMemcpyDeviceToDevice>),
                          GPURIG_HANDLER(cuMemcpyPeer, CopyToPeer),
                          GPURIG_HANDLER(cuMemcpyPeerAsync, CopyToPeer),
                          GPURIG_HANDLER(cuMemcpy2D, CopyDescribed),
                          GPURIG_HANDLER(cuMemcpy2DAsync, CopyDescribed),
                          GPURIG_HANDLER(cuMemcpy3D, CopyDescribed),
                          GPURIG_HANDLER(cuMemcpy3DAsync, CopyDescribed),
                          GPURIG_HANDLER(cuMemcpy3DPeer, CopyDescribed),
                          GPURIG_HANDLER(cuMemcpy3DPeerAsync, CopyDescribed),
                          GPURIG_HANDLER(cuMemsetD8, SetElements),
                          GPURIG_HANDLER(cuMemsetD8Async, SetElements),
                          GPURIG_HANDLER(cuMemsetD16, SetElements),
                          GPURIG_HANDLER(cuMemsetD16Async, SetElements),
                          GPURIG_HANDLER(cuMemsetD32, SetElements),
                          GPURIG_HANDLER(cuMemsetD32Async, SetElements),
                          GPURIG_HANDLER(cuMemsetD2D8, SetRows),
                          GPURIG_HANDLER(cuMemsetD2D8Async, SetRows),
                          GPURIG_HANDLER(cuMemsetD2D16, SetRows),
                          GPURIG_HANDLER(cuMemsetD2D16Async, SetRows),
                          GPURIG_HANDLER(cuMemsetD2D32, SetRows),
                          GPURIG_HANDLER(cuMemsetD2D32Async, SetRows),
                          GPURIG_HANDLER(cuMemcpy2DUnaligned, CopyDescribed),
                      });
}

}  // namespace gpurig::virt
