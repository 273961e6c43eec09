// The part of an NCCL call on which its ranks must agree.
#pragma once

#include <nccl.h>

#include <cstddef>
#include <string>
#include <string_view>

namespace gpurig::virt::nccl {

enum class Function {
  kAllReduce,
  kReduce,
  kReduceScatter,
  kBroadcast,
  kAllGather,
  kAlltoAll,
  kGather,
  kScatter,
  kSend,
  kRecv,
  kInit,
  kSplit
};

// Stands for any result of ncclRedOpCreatePreMulSum, since handles and scalars are each rank's own.
inline constexpr ncclRedOp_t kPreMulSum = ncclNumOps;

// Lives in shared memory too, so it holds no pointer.
struct Signature {
  Function function = Function::kInit;
  std::size_t count = 0;
  ncclDataType_t type = ncclInt8;
  ncclRedOp_t reduction = ncclSum;
  int peer = 0;  // The root of a collective.

  bool reduces() const { return function <= Function::kReduceScatter; }
  bool point_to_point() const { return function == Function::kSend || function == Function::kRecv; }
  std::size_t bytes() const;  // Of `count` elements.
};

// 0 for a value that is no type.
std::size_t TypeSize(ncclDataType_t type);
const char* FunctionName(Function function);

// "ncclReduce(count 8, ncclFloat32, ncclSum, root 0)".
std::string Describe(const Signature& call);

// What keeps two collectives, or a send and a receive, from matching, such as "count"; else empty.
std::string_view Difference(const Signature& a, const Signature& b);

}  // namespace gpurig::virt::nccl
