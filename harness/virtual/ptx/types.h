// PTX's types and state spaces, and how the interpreter lays out addresses.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace gpurig::ptx {

// PTX's own names, so that an instruction's definition reads like its reference page.
using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using s8 = std::int8_t;
using s16 = std::int16_t;
using s32 = std::int32_t;
using s64 = std::int64_t;
using f32 = float;
using f64 = double;

struct Type {
  enum Kind : u8 {
    kBits,
    kUnsigned,
    kSigned,
    kFloat,
    kPred,
    kHalf,
    kBrain,
    kTf32,
    kE4m3,
    kE5m2,
    kE2m3,
    kE3m2,
    kE2m1,
    kUe8m0
  };

  Kind kind = kBits;
  u8 bytes = 4;  // Of the whole, for a packed type.
  u8 count = 1;  // 2 for f16x2.

  bool operator==(const Type&) const = default;
  bool integer() const { return kind <= kSigned; }
  bool is_signed() const { return kind == kSigned; }
  bool small_float() const { return kind == kHalf || kind == kBrain; }
  u32 rows() const { return (bytes + 3U) / 4; }
};

inline constexpr Type kB16{Type::kBits, 2};
inline constexpr Type kB32{Type::kBits, 4};
inline constexpr Type kB64{Type::kBits, 8};
inline constexpr Type kF32{Type::kFloat, 4};
inline constexpr Type kF64{Type::kFloat, 8};
inline constexpr Type kPredicate{Type::kPred, 4};

// Names have no leading dot.
std::optional<Type> ParseType(std::string_view name);

enum class Space : u8 { kGeneric, kGlobal, kConst, kShared, kLocal, kParam, kRegister };
std::optional<Space> ParseSpace(std::string_view name);

// The most that a function could do to order its accesses to global memory. It decides how closely
// a launch is followed. Order itself comes only from the instructions that are executed.
enum class Synchronisation : u8 { kNone, kFlags, kFences };

// The upper halves of generic addresses that are no host addresses: all lie above user space.
// Global and constant addresses are host addresses in any space.
inline constexpr u32 kSharedWindow = 0x8001;
inline constexpr u32 kLocalWindow = 0x8002;
inline constexpr u32 kParamWindow = 0x8003;
inline constexpr u32 kFirstFunctionWindow = 0x8004;  // Each module has its own.
inline constexpr u32 kFunctionWindows = 1 << 20;

// The first shared address. As on an H100, the kilobyte below it is not the kernel's.
inline constexpr u32 kSharedBase = 1024;

inline constexpr u32 kMaxSharedBytes = 256 << 10;
inline constexpr u32 kMaxLocalBytes = 512 << 10;
inline constexpr u32 kMaxParameterBytes = 32 << 10;

// `alignment` is a power of two.
constexpr u64 AlignUp(u64 value, u64 alignment) {
  return (value + alignment - 1) & ~(alignment - 1);
}

}  // namespace gpurig::ptx
