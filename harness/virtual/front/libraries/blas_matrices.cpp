// Products and sums of matrices. gemv and ger are products in which a matrix has one row.
#include <algorithm>
#include <array>

#include "virtual/front/libraries/blas.h"

namespace gpurig::virt::blas {
namespace {

// The values of cublasOperation_t.
enum Form : int { kPlain, kTransposed, kAdjoint, kConjugate };

bool IsForm(Form form) { return form >= kPlain && form <= kAdjoint; }
bool Transposes(Form form) { return form == kTransposed || form == kAdjoint; }

struct Factor {
  Operand operand;
  Form form = kPlain;
  long long batch_stride = 0;

  bool IsValid() const {
    return operand.rows >= 0 && operand.columns >= 0 &&
           operand.stride >= std::max<Count>(1, operand.rows);
  }

  template <typename Number>
  Matrix<Number> Load(Workspace& space) const {
    Matrix<Number> values = space.Load<Number>(operand);
    if (form >= kAdjoint) values = values.conjugate();
    if (Transposes(form)) values.transposeInPlace();
    return values;
  }
};

// It has `rows` and `columns` once `form` has been applied.
Factor MatrixIn(Form form, const char* role, const void* data, Type type, Count rows, Count columns,
                Count stride, long long batch_stride = 0) {
  if (Transposes(form)) std::swap(rows, columns);
  return {{role, data, type, rows, columns, stride}, form, batch_stride};
}

// c = alpha a b + beta c, for each of a batch. What a zero multiplies is not read.
struct Product {
  Operand alpha;
  std::optional<Operand> beta;  // 1 if there is none.
  std::array<Factor, 3> factors;
  Count batch = 1;
  bool by_pointers = false;  // The factors' data are arrays of pointers.

  template <typename Number>
  void Compute(Workspace& space) const {
    const Number scale = space.Load<Number>(alpha)(0);
    const Number kept = beta ? space.Load<Number>(*beta)(0) : 1;
    for (Count index = 0; index < batch; ++index) {
      const auto of_batch = [&](Factor factor) {
        Operand& operand = factor.operand;
        operand.data = by_pointers ? space.Pointer(operand.role, operand.data, index)
                                   : static_cast<const std::byte*>(operand.data) +
                                         index * factor.batch_stride *
                                             static_cast<Count>(SizeOf(operand.type));
        return factor;
      };
      const Operand c = of_batch(factors[2]).operand;
      Matrix<Number> sum = Matrix<Number>::Zero(c.rows, c.columns);
      if (kept != 0.0) sum = kept * space.Load<Number>(c);
      if (scale != 0.0) {
        const Matrix<Number> a = of_batch(factors[0]).template Load<Number>(space);
        const Matrix<Number> b = of_batch(factors[1]).template Load<Number>(space);
        sum.noalias() += scale * a * b;
      }
      space.Store(c, sum);
    }
  }

  Status Submit(Call& call) const {
    const Operand& c = factors[2].operand;
    if (batch < 0) return kInvalidValue;
    if (c.rows == 0 || c.columns == 0) return call.status();
    return call.Submit([*this, complex = IsComplex(c.type)](Workspace& space) {
      complex ? Compute<Complex>(space) : Compute<double>(space);
    });
  }
};

// The type of alpha and beta, by the values of cublasComputeType_t. Older programs give a data
// type.
Type ScalarType(int compute, Type result) {
  if (compute < 64) return static_cast<Type>(compute);
  if (compute <= 65) return CUDA_R_16F;
  if (compute == 72 || compute == 73) return CUDA_R_32I;
  if (compute == 70 || compute == 71 || compute == 79)
    return IsComplex(result) ? CUDA_C_64F : CUDA_R_64F;
  return IsComplex(result) ? CUDA_C_32F : CUDA_R_32F;
}

// A 16-bit or 8-bit input may give a wider result. The scalars are as precise as the result, but
// that those of a 16-bit result may be floats.
bool IsCombination(Type a, Type b, Type c, Type scalar) {
  const bool is_16_bit = a == CUDA_R_16F || a == CUDA_R_16BF;
  const bool widens =
      (c == CUDA_R_32F && (is_16_bit || a == CUDA_R_8I)) || (c == CUDA_R_32I && a == CUDA_R_8I);
  return a == b && (c == a || widens) && SizeOf(c) > 1 &&
         (scalar == c ? c != CUDA_R_16BF : is_16_bit && scalar == CUDA_R_32F);
}

template <bool kByPointers>
Status GemmAny(Call& call, Form a_form, Form b_form, Count m, Count n, Count k, const void* alpha,
               const void* a, Type a_type, Count a_stride, long long a_batch, const void* b,
               Type b_type, Count b_stride, long long b_batch, const void* beta, void* c,
               Type c_type, Count c_stride, long long c_batch, Count batch, int compute) {
  const Type scalar = ScalarType(compute, c_type);
  for (const Type type : {a_type, b_type, c_type})
    SizeOf(type);  // Stops at one that is not served.
  if (!IsCombination(a_type, b_type, c_type, scalar)) return kNotSupported;
  const Product product{call.Input("alpha", alpha, scalar),
                        call.Input("beta", beta, scalar),
                        {MatrixIn(a_form, "A", a, a_type, m, k, a_stride, a_batch),
                         MatrixIn(b_form, "B", b, b_type, k, n, b_stride, b_batch),
                         MatrixIn(kPlain, "C", c, c_type, m, n, c_stride, c_batch)},
                        batch,
                        kByPointers};
  const bool valid =
      IsForm(a_form) && IsForm(b_form) && std::ranges::all_of(product.factors, &Factor::IsValid);
  return valid ? product.Submit(call) : kInvalidValue;
}

template <bool kByPointers>
Status GemmBatchedEx(Call& call, Form a_form, Form b_form, Count m, Count n, Count k,
                     const void* alpha, const void* a, Type a_type, Count a_stride, const void* b,
                     Type b_type, Count b_stride, const void* beta, void* c, Type c_type,
                     Count c_stride, Count batch, int compute) {
  return GemmAny<kByPointers>(call, a_form, b_form, m, n, k, alpha, a, a_type, a_stride, 0, b,
                              b_type, b_stride, 0, beta, c, c_type, c_stride, 0, batch, compute);
}

// SgemmEx and CgemmEx have no `compute`.
template <typename... Compute>
Status GemmEx(Call& call, Form a_form, Form b_form, Count m, Count n, Count k, const void* alpha,
              const void* a, Type a_type, Count a_stride, const void* b, Type b_type,
              Count b_stride, const void* beta, void* c, Type c_type, Count c_stride,
              Compute... compute) {
  int chosen = call.scalar;
  ((chosen = compute), ...);
  return GemmBatchedEx<false>(call, a_form, b_form, m, n, k, alpha, a, a_type, a_stride, b, b_type,
                              b_stride, beta, c, c_type, c_stride, 1, chosen);
}

// With a `batch`, the matrices are arrays of pointers.
template <typename... Batch>
Status Gemm(Call& call, Form a_form, Form b_form, Count m, Count n, Count k, const void* alpha,
            const void* a, Count a_stride, const void* b, Count b_stride, const void* beta, void* c,
            Count c_stride, Batch... batch) {
  const Type type = call.type;
  return GemmBatchedEx<sizeof...(batch) != 0>(call, a_form, b_form, m, n, k, alpha, a, type,
                                              a_stride, b, type, b_stride, beta, c, type, c_stride,
                                              (1 * ... * batch), type);
}

Status GemmStrided(Call& call, Form a_form, Form b_form, Count m, Count n, Count k,
                   const void* alpha, const void* a, Count a_stride, long long a_batch,
                   const void* b, Count b_stride, long long b_batch, const void* beta, void* c,
                   Count c_stride, long long c_batch, Count batch) {
  const Type type = call.type;
  return GemmAny<false>(call, a_form, b_form, m, n, k, alpha, a, type, a_stride, a_batch, b, type,
                        b_stride, b_batch, beta, c, type, c_stride, c_batch, batch, type);
}

// As rows, y = x times the transpose of the matrix.
template <bool kByPointers>
Status GemvAny(Call& call, Form form, Count m, Count n, const void* alpha, const void* a,
               Count a_stride, long long a_batch, const void* x, Count x_step, long long x_batch,
               const void* beta, void* y, Count y_step, long long y_batch, Count batch) {
  constexpr Form kTransposeOf[] = {kTransposed, kPlain, kConjugate};
  if (!IsForm(form) || x_step == 0 || y_step == 0) return kInvalidValue;
  const Factor matrix{{"A", a, call.type, m, n, a_stride}, kTransposeOf[form], a_batch};
  if (!matrix.IsValid()) return kInvalidValue;
  if (m == 0 || n == 0) return kSuccess;
  if (form != kPlain) std::swap(m, n);
  return Product{call.Input("alpha", alpha, call.type),
                 call.Input("beta", beta, call.type),
                 {Factor{Vector("x", x, call.type, n, x_step), kPlain, x_batch}, matrix,
                  Factor{Vector("y", y, call.type, m, y_step), kPlain, y_batch}},
                 batch,
                 kByPointers}
      .Submit(call);
}

template <typename... Batch>
Status Gemv(Call& call, Form form, Count m, Count n, const void* alpha, const void* a,
            Count a_stride, const void* x, Count x_step, const void* beta, void* y, Count y_step,
            Batch... batch) {
  return GemvAny<sizeof...(batch) != 0>(call, form, m, n, alpha, a, a_stride, 0, x, x_step, 0, beta,
                                        y, y_step, 0, (1 * ... * batch));
}

Status Ger(Call& call, Count m, Count n, const void* alpha, const void* x, Count x_step,
           const void* y, Count y_step, void* a, Count a_stride) {
  const Factor matrix = MatrixIn(kPlain, "A", a, call.type, m, n, a_stride);
  if (!matrix.IsValid() || x_step == 0 || y_step == 0) return kInvalidValue;
  return Product{
      call.Input("alpha", alpha, call.type),
      std::nullopt,
      {Factor{Vector("x", x, call.type, m, x_step), kTransposed},
       Factor{Vector("y", y, call.type, n, y_step), call.conjugates ? kConjugate : kPlain}, matrix}}
      .Submit(call);
}

Status Geam(Call& call, Form a_form, Form b_form, Count m, Count n, const void* alpha,
            const void* a, Count a_stride, const void* beta, const void* b, Count b_stride, void* c,
            Count c_stride) {
  const std::array terms = {std::pair(call.Input("alpha", alpha, call.type),
                                      MatrixIn(a_form, "A", a, call.type, m, n, a_stride)),
                            std::pair(call.Input("beta", beta, call.type),
                                      MatrixIn(b_form, "B", b, call.type, m, n, b_stride))};
  const Factor result = MatrixIn(kPlain, "C", c, call.type, m, n, c_stride);
  for (const auto& [scale, term] : terms) {
    const bool moves_in_place =
        term.operand.data == c && (term.form != kPlain || term.operand.stride != c_stride);
    if (!IsForm(term.form) || !term.IsValid() || !result.IsValid() || moves_in_place)
      return kInvalidValue;
  }
  return call.Submit([terms, c = result.operand](Workspace& space) {
    Matrix<Complex> sum = Matrix<Complex>::Zero(c.rows, c.columns);
    for (const auto& [scale, term] : terms) {
      const Complex factor = space.Scalar(scale);
      if (factor != 0.0) sum += factor * term.Load<Complex>(space);
    }
    space.Store(c, sum);
  });
}

}  // namespace

void AddMatrixRoutines(Routines& routines) {
  AddTyped(routines, "SDCZH", "gemm", Entry<Gemm<>>());
  AddTyped(routines, "SDCZH", "gemmBatched", Entry<Gemm<Count>>());
  AddTyped(routines, "SDCZH", "gemmStridedBatched", Entry<GemmStrided>());
  AddTyped(routines, "CZ", "gemm3m", Entry<Gemm<>>());
  AddTyped(routines, "SC", "gemmEx", Entry<GemmEx<>>());
  AddTyped(routines, "SDCZ", "gemv", Entry<Gemv<>>());
  AddTyped(routines, "SDCZ", "gemvBatched", Entry<Gemv<Count>>());
  AddTyped(routines, "SDCZ", "gemvStridedBatched", Entry<GemvAny<false>>());
  AddTyped(routines, "SD", "ger", Entry<Ger>());
  AddTyped(routines, "CZ", "geru", Entry<Ger>());
  AddTyped(routines, "CZ", "gerc", Entry<Ger>(), /*conjugates=*/true);
  AddTyped(routines, "SDCZ", "geam", Entry<Geam>());
  routines["GemmEx"] = {Entry<GemmEx<int>>()};
  routines["GemmBatchedEx"] = {Entry<GemmBatchedEx<true>>()};
  routines["GemmStridedBatchedEx"] = {Entry<GemmAny<false>>()};
}

}  // namespace gpurig::virt::blas
