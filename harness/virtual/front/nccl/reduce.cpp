#include "virtual/front/nccl/reduce.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "virtual/front/nccl/signature.h"

namespace gpurig::virt::nccl {
namespace {

template <typename Value>
Value Combine(ncclRedOp_t reduction, Value a, Value b) {
  if constexpr (std::is_integral_v<Value>) {
    if (reduction == ncclMax) return a < b ? b : a;
    if (reduction == ncclMin) return a < b ? a : b;
    // Unsigned, because signed overflow is undefined on the host and wraps on a GPU.
    const auto x = static_cast<std::uint64_t>(+a);
    const auto y = static_cast<std::uint64_t>(+b);
    return static_cast<Value>(reduction == ncclProd ? x * y : x + y);
  } else {
    if (reduction == ncclMax) return std::fmax(a, b);
    if (reduction == ncclMin) return std::fmin(a, b);
    return reduction == ncclProd ? a * b : a + b;
  }
}

template <typename Stored, typename Value = Stored>
void ReduceAs(ncclRedOp_t reduction, std::span<const std::byte* const> inputs, std::byte* output,
              std::size_t count) {
  for (std::size_t at = 0; at < count * sizeof(Stored); at += sizeof(Stored)) {
    const auto load = [at](const std::byte* input) {
      Stored stored;
      std::memcpy(static_cast<void*>(&stored), input + at, sizeof stored);
      return static_cast<Value>(stored);
    };
    Value value = load(inputs[0]);
    for (const std::byte* input : inputs.subspan(1)) value = Combine(reduction, value, load(input));
    if (reduction == ncclAvg) value /= static_cast<Value>(inputs.size());
    const auto result = static_cast<Stored>(value);
    std::memcpy(output + at, &result, sizeof result);
  }
}

}  // namespace

void Reduce(ncclDataType_t type, ncclRedOp_t reduction, std::span<const std::byte* const> inputs,
            std::byte* output, std::size_t count) {
  // Indexed by ncclDataType_t.
  static constexpr decltype(&ReduceAs<float>) kByType[] = {ReduceAs<std::int8_t>,
                                                           ReduceAs<std::uint8_t>,
                                                           ReduceAs<std::int32_t>,
                                                           ReduceAs<std::uint32_t>,
                                                           ReduceAs<std::int64_t>,
                                                           ReduceAs<std::uint64_t>,
                                                           ReduceAs<__half, float>,
                                                           ReduceAs<float>,
                                                           ReduceAs<double>,
                                                           ReduceAs<__nv_bfloat16, float>,
                                                           ReduceAs<__nv_fp8_e4m3, float>,
                                                           ReduceAs<__nv_fp8_e5m2, float>};
  kByType[type](reduction, inputs, output, count);
}

void Scale(ncclDataType_t type, const std::byte* scalar, std::byte* data, std::size_t count) {
  for (; count > 0; --count, data += TypeSize(type)) {
    const std::byte* const factors[] = {data, scalar};
    Reduce(type, ncclProd, factors, data, 1);
  }
}

}  // namespace gpurig::virt::nccl
