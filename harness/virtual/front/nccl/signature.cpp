#include "virtual/front/nccl/signature.h"

#include <fmt/core.h>

#include <array>

namespace gpurig::virt::nccl {
namespace {

struct TypeFacts {
  const char* name;
  std::size_t size;
};

// Indexed by ncclDataType_t.
constexpr std::array<TypeFacts, 12> kTypes = {{{"ncclInt8", 1},
                                               {"ncclUint8", 1},
                                               {"ncclInt32", 4},
                                               {"ncclUint32", 4},
                                               {"ncclInt64", 8},
                                               {"ncclUint64", 8},
                                               {"ncclFloat16", 2},
                                               {"ncclFloat32", 4},
                                               {"ncclFloat64", 8},
                                               {"ncclBfloat16", 2},
                                               {"ncclFloat8e4m3", 1},
                                               {"ncclFloat8e5m2", 1}}};

constexpr std::array kReductions = {"ncclSum", "ncclProd", "ncclMax",
                                    "ncclMin", "ncclAvg",  "PreMulSum"};

bool HasRoot(Function function) {
  return function == Function::kReduce || function == Function::kBroadcast ||
         function == Function::kGather || function == Function::kScatter;
}

}  // namespace

std::size_t TypeSize(ncclDataType_t type) {
  const auto index = static_cast<std::size_t>(type);
  return index < kTypes.size() ? kTypes[index].size : 0;
}

std::size_t Signature::bytes() const { return count * TypeSize(type); }

const char* FunctionName(Function function) {
  static constexpr std::array kNames = {"ncclAllReduce", "ncclReduce",       "ncclReduceScatter",
                                        "ncclBroadcast", "ncclAllGather",    "ncclAlltoAll",
                                        "ncclGather",    "ncclScatter",      "ncclSend",
                                        "ncclRecv",      "ncclCommInitRank", "ncclCommSplit"};
  return kNames[static_cast<std::size_t>(function)];
}

std::string Describe(const Signature& call) {
  std::string text = FunctionName(call.function);
  if (call.function >= Function::kInit) return text;
  text += fmt::format("(count {}, {}", call.count, kTypes[call.type].name);
  if (call.reduces()) text += fmt::format(", {}", kReductions[call.reduction]);
  if (HasRoot(call.function)) text += fmt::format(", root {}", call.peer);
  if (call.point_to_point()) text += fmt::format(", peer {}", call.peer);
  return text + ")";
}

std::string_view Difference(const Signature& a, const Signature& b) {
  if (!a.point_to_point() && a.function != b.function) return "operation";
  if (a.type != b.type) return "type";
  if (a.count != b.count) return "count";
  if (a.reduction != b.reduction) return "reduction";
  if (HasRoot(a.function) && a.peer != b.peer) return "root";
  return {};
}

}  // namespace gpurig::virt::nccl
