// NCCL's reductions, on the CPU.
#pragma once

#include <nccl.h>

#include <cstddef>
#include <span>

namespace gpurig::virt::nccl {

// Combines `count` elements of each input, in rank order, so that every rank and every run gets the
// same bits. Integers wrap, and their average is truncated. Types narrower than float are combined
// as floats and rounded once. No pointer needs to be aligned.
void Reduce(ncclDataType_t type, ncclRedOp_t reduction, std::span<const std::byte* const> inputs,
            std::byte* output, std::size_t count);

// Multiplies `count` elements by the one at `scalar`.
void Scale(ncclDataType_t type, const std::byte* scalar, std::byte* data, std::size_t count);

}  // namespace gpurig::virt::nccl
