// Reading and writing operands of any type.
#include <fmt/core.h>

#include <cmath>
#include <cstdlib>

#include "virtual/findings/findings.h"
#include "virtual/front/libraries/blas.h"

namespace gpurig::virt::blas {
namespace {

// Calls `use` with a value of the C++ type.
template <typename Use>
void WithType(Type type, Use use) {
  switch (type) {
    case CUDA_R_16F:
      return use(Eigen::half());
    case CUDA_R_16BF:
      return use(Eigen::bfloat16());
    case CUDA_R_32F:
      return use(float{});
    case CUDA_R_64F:
      return use(double{});
    case CUDA_C_32F:
      return use(std::complex<float>());
    case CUDA_C_64F:
      return use(Complex());
    case CUDA_R_8I:
      return use(std::int8_t{});
    case CUDA_R_32I:
      return use(std::int32_t{});
    case CUDA_R_64I:
      return use(std::int64_t{});
    default:
      NotEmulated(fmt::format("cuBLAS on data of cudaDataType {}", static_cast<int>(type)));
  }
}

template <typename To, typename From>
To Convert(From value) {
  constexpr bool kFromComplex = Eigen::NumTraits<From>::IsComplex;
  if constexpr (kFromComplex && Eigen::NumTraits<To>::IsComplex) {
    return To(value);
  } else if constexpr (kFromComplex) {
    return Convert<To>(value.real());
  } else if constexpr (std::is_integral_v<To>) {
    return static_cast<To>(std::llrint(value));
  } else {
    return static_cast<To>(
        static_cast<typename Eigen::NumTraits<To>::Real>(static_cast<double>(value)));
  }
}

// Calls `use` with each element, and its row and column.
template <typename Use>
void ForEachElement(const Operand& operand, Use use) {
  WithType(operand.type, [&]<typename Element>(Element /*example*/) {
    auto* first = static_cast<Element*>(const_cast<void*>(operand.data));
    if (operand.stride < 0) first -= (operand.columns - 1) * operand.stride;
    for (Count column = 0; column < operand.columns; ++column) {
      for (Count row = 0; row < operand.rows; ++row) {
        use(first[column * operand.stride + row], row, column);
      }
    }
  });
}

}  // namespace

std::size_t SizeOf(Type type) {
  std::size_t size = 0;
  WithType(type, [&](auto example) { size = sizeof example; });
  return size;
}

bool Workspace::Use(const Operand& operand, bool write) {
  const std::size_t size = SizeOf(operand.type);
  failed_ = failed_ || (!operand.on_host &&
                        !memory_.Use(operand.role, {operand.data, std::abs(operand.stride) * size},
                                     operand.rows * size, operand.columns, write));
  return !failed_;
}

template <typename Number>
Matrix<Number> Workspace::Load(const Operand& operand) {
  const bool usable = Use(operand, false);
  Matrix<Number> values = Matrix<Number>::Zero(operand.rows, operand.columns);
  if (!usable) return values;
  ForEachElement(operand, [&](auto element, Count row, Count column) {
    values(row, column) = Convert<Number>(element);
  });
  return values;
}

template <typename Number>
void Workspace::Store(const Operand& operand, const Matrix<Number>& values) {
  if (!Use(operand, true)) return;
  ForEachElement(operand, [&]<typename Element>(Element& element, Count row, Count column) {
    element = Convert<Element>(values(row, column));
  });
}

void Workspace::Store(const Operand& operand, Complex value) {
  Store<Complex>(operand, Matrix<Complex>::Constant(1, 1, value));
}

const void* Workspace::Pointer(const char* role, const void* array, Count index) {
  const auto* entry = static_cast<const void* const*>(array) + index;
  return Use({role, static_cast<const void*>(entry), CUDA_R_64I}, false) ? *entry : nullptr;
}

template Matrix<double> Workspace::Load(const Operand&);
template Matrix<Complex> Workspace::Load(const Operand&);
template void Workspace::Store(const Operand&, const Matrix<double>&);
template void Workspace::Store(const Operand&, const Matrix<Complex>&);

}  // namespace gpurig::virt::blas
