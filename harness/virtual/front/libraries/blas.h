// What cuBLAS's routines share. Each is written once: it reads its operands into double precision,
// whatever their type, and rounds only its results.
#pragma once

#include <library_types.h>

#include <Eigen/Core>
#include <array>
#include <complex>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "virtual/front/libraries/handles.h"

namespace gpurig::virt::blas {

// The values of cublasStatus_t.
enum Status : int {
  kSuccess = 0,
  kNotInitialised = 1,
  kInvalidValue = 7,
  kMappingError = 11,
  kExecutionFailed = 13,
  kNotSupported = 15,
};

// A parameter of this type is an int, but in the routines whose names end in _64.
using Count = std::int64_t;
using Type = cudaDataType;
using Complex = std::complex<double>;

template <typename Number>
using Matrix = Eigen::Matrix<Number, Eigen::Dynamic, Eigen::Dynamic>;

// Ends the test for a type that is not served.
std::size_t SizeOf(Type type);
inline bool IsComplex(Type type) { return type == CUDA_C_32F || type == CUDA_C_64F; }
inline Type RealPartOf(Type type) {
  if (!IsComplex(type)) return type;
  return type == CUDA_C_32F ? CUDA_R_32F : CUDA_R_64F;
}

// A matrix in column-major order. A vector is a matrix of one row.
struct Operand {
  const char* role = "";
  const void* data = nullptr;
  Type type = CUDA_R_32F;
  Count rows = 1;
  Count columns = 1;
  Count stride = 1;  // Between columns, in elements. A negative one takes them from the end.
  bool on_host = false;
  std::shared_ptr<std::array<std::byte, 64>> copy;  // Holds `data`, if the call has read it.
};

inline Operand Vector(const char* role, const void* data, Type type, Count count, Count step) {
  SizeOf(type);  // Stops at a type that is not served, while the caller is still known.
  return {role, data, type, 1, std::max<Count>(count, 0), step};
}

// After a fault, loads give zeros and stores do nothing.
class Workspace {
 public:
  explicit Workspace(RoutineMemory& memory) : memory_(memory) {}

  template <typename Number = Complex>
  Matrix<Number> Load(const Operand& operand);
  Complex Scalar(const Operand& operand) { return Load(operand)(0); }

  template <typename Number>
  void Store(const Operand& operand, const Matrix<Number>& values);
  void Store(const Operand& operand, Complex value);

  // Entry `index` of an array of pointers in device memory.
  const void* Pointer(const char* role, const void* array, Count index);

 private:
  bool Use(const Operand& operand, bool write);

  RoutineMemory& memory_;
  bool failed_ = false;
};

// What a routine's name says.
struct Routine {
  void* function = nullptr;
  Type type = CUDA_R_32F;    // Of its vectors and matrices.
  Type scalar = CUDA_R_32F;  // Of its alpha, or its sine.
  bool conjugates = false;
};
using Routines = std::map<std::string, Routine, std::less<>>;

class Call : public Routine {
 public:
  // The call that the thread has entered. Use it only if status() is kSuccess.
  explicit Call(std::uintptr_t handle);
  Status status() const { return status_; }

  static bool IsWide();
  template <typename T>
  static T Narrowed(T argument) {
    if constexpr (std::is_same_v<T, Count>) return IsWide() ? argument : static_cast<int>(argument);
    return argument;
  }

  // Scalars, which are where the pointer mode says. On the host, an input is read at once and a
  // result makes the call wait.
  Operand Input(const char* role, const void* data, Type of, Count count = 1);
  Operand Result(const char* role, void* data, Type of, Count count = 1);

  // Puts `run` into the handle's stream.
  Status Submit(std::function<void(Workspace&)> run);

 private:
  Operand CheckedScalar(const char* role, const void* data, Type of, Count count);

  std::shared_ptr<LibraryHandle> handle_;
  Status status_ = kSuccess;
  bool scalars_on_host_ = true;
  bool waits_ = false;
};

// The function that a program calls, for a routine that takes a Call in place of its handle.
template <auto kRoutine>
void* Entry() {
  const auto make = []<typename... Args>(Status (*)(Call&, Args...)) {
    return +[](std::uintptr_t handle, Args... args) {
      const LibraryScope scope;
      Call call(handle);
      return call.status() != kSuccess ? call.status() : kRoutine(call, Call::Narrowed(args)...);
    };
  };
  return reinterpret_cast<void*>(make(kRoutine));
}

// Adds `name` after each of `letters`, which are among S, D, C, Z and H.
void AddTyped(Routines& routines, std::string_view letters, std::string_view name, void* function,
              bool conjugates = false);
Type TypeOfLetter(char letter);

void AddVectorRoutines(Routines& routines);
void AddRotations(Routines& routines);
void AddMatrixRoutines(Routines& routines);

}  // namespace gpurig::virt::blas
