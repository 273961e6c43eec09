// What the driver tells of an address.
#include <fmt/core.h>

#include "virtual/findings/findings.h"
#include "virtual/front/calls.h"

namespace gpurig::virt {
namespace {

template <typename T, typename Value>
cudaError_t AnswerAs(void* out, const Value& value) {
  return Answer(static_cast<T*>(out), value);
}

unsigned AccessFlagsOf(const Allocation& allocation) {
  const Reach reach = TheMachine().ReachOf(CurrentContext());
  if (reach.AllowsWrites(allocation)) return CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE;
  return reach.Allows(allocation) ? CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READ : 0;
}

// An unknown address has `known` unset and a blank allocation, and gets CUDA's null answers,
// but for the range of a reservation that holds it.
cudaError_t DescribePointer(void* out, CUpointer_attribute attribute, CUdeviceptr address,
                            const Allocation& allocation, bool known) {
  const bool mapped = allocation.kind == MemoryKind::kMapped;
  const ptx::ByteRange range =
      mapped || !known ? TheMachine().addresses.ReservationAt(address) : allocation.bytes();
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT: {
      const bool has_context = known && !mapped && !allocation.pool;
      return AnswerAs<CUcontext>(out, has_context ? HandleOfContext(allocation.context) : nullptr);
    }
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: {
      const unsigned type = allocation.on_host() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
      return AnswerAs<unsigned>(out, known ? type : 0);
    }
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return AnswerAs<CUdeviceptr>(out, known ? address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return AnswerAs<CUdeviceptr>(out, known && allocation.on_one_device() ? 0 : address);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
      return AnswerAs<unsigned long long>(out, allocation.id);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return AnswerAs<int>(out, known ? allocation.device : CU_DEVICE_INVALID);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return AnswerAs<CUdeviceptr>(out, range.begin);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return AnswerAs<std::size_t>(out, range.end - range.begin);
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
      return AnswerAs<CUdeviceptr>(out, allocation.base);
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
      return AnswerAs<std::size_t>(out, allocation.size);
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
      return AnswerAs<CUmemoryPool>(out, allocation.pool ? allocation.pool->handle : nullptr);
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
      return AnswerAs<unsigned>(out, known ? AccessFlagsOf(allocation) : 0);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return AnswerAs<unsigned>(out, allocation.kind == MemoryKind::kManaged);
    // The header calls these booleans, and programs give them one byte or four.
    case CU_POINTER_ATTRIBUTE_MAPPED:
      return AnswerAs<bool>(out, known);
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
      return AnswerAs<bool>(out, known && allocation.kind == MemoryKind::kDevice);
#if CUDA_VERSION >= 12080
    // It tells how the memory was allocated, and not whether the GPU can decompress.
    case CU_POINTER_ATTRIBUTE_IS_HW_DECOMPRESS_CAPABLE:
      return AnswerAs<bool>(out, allocation.pool ? allocation.pool->for_decompression
                                                 : known && allocation.kind == MemoryKind::kDevice);
#endif
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
      return AnswerAs<bool>(out, false);
    default:
      if (attribute < CU_POINTER_ATTRIBUTE_CONTEXT) return cudaErrorInvalidValue;
      NotEmulated(fmt::format("pointer attribute {}", static_cast<int>(attribute)));
  }
}

cudaError_t GetPointerAttribute(void* out, CUpointer_attribute attribute, CUdeviceptr address) {
  const AllocationPtr allocation = FindLive(AsPointer(address));
  const Allocation blank;
  if (!allocation && TheMachine().addresses.ReservationAt(address).end != 0 &&
      (attribute == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR ||
       attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE || attribute == CU_POINTER_ATTRIBUTE_MAPPED)) {
    return DescribePointer(out, attribute, address, blank, false);
  }
  if (!allocation ||
      (attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER && allocation->on_one_device())) {
    return cudaErrorInvalidValue;
  }
  return DescribePointer(out, attribute, address, *allocation, true);
}

cudaError_t GetManyAttributes(unsigned count, CUpointer_attribute* attributes, void** out,
                              CUdeviceptr address) {
  if (attributes == nullptr || out == nullptr) return cudaErrorInvalidValue;
  const AllocationPtr allocation = FindLive(AsPointer(address));
  const Allocation blank;
  for (unsigned i = 0; i < count; ++i) {
    const cudaError_t error = DescribePointer(
        out[i], attributes[i], address, allocation ? *allocation : blank, allocation != nullptr);
    if (error != cudaSuccess) return error;
  }
  return cudaSuccess;
}

cudaError_t GetAddressRange(CUdeviceptr* base, std::size_t* size, CUdeviceptr address) {
  const AllocationPtr allocation = FindLive(AsPointer(address));
  if (!allocation) return cudaErrorSymbolNotFound;
  Answer(base, allocation->base);
  Answer(size, allocation->size);
  return cudaSuccess;
}

}  // namespace

void AddPointerCalls(Calls& calls) {
  Add(calls.emulated, {
                          GPURIG_HANDLER(cuPointerGetAttribute, GetPointerAttribute),
                          GPURIG_HANDLER(cuPointerGetAttributes, GetManyAttributes),
                          GPURIG_HANDLER(cuMemGetAddressRange, GetAddressRange),
                      });
}

}  // namespace gpurig::virt
