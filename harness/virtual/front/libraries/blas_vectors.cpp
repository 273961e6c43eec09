// Level 1, but for the rotations. A typed routine is its Ex form with the types of its name.
#include <cctype>
#include <cmath>

#include "virtual/front/libraries/blas.h"

namespace gpurig::virt::blas {
namespace {

using Values = Matrix<Complex>;

// What BLAS takes for the size of a complex number, where it sums or compares them.
Eigen::VectorXd Magnitudes(const Values& values) {
  return (values.real().cwiseAbs() + values.imag().cwiseAbs()).transpose();
}

// These routines treat a step that is not positive as an empty vector.
Operand Forward(const void* x, Type type, Count count, Count step) {
  return Vector("x", x, type, step > 0 ? count : 0, step);
}

template <bool kNorm>
Status SumEx(Call& call, Count count, const void* x, Type type, Count step, void* out,
             Type out_type) {
  return call.Submit([x = Forward(x, type, count, step),
                      out = call.Result("result", out, out_type)](Workspace& space) {
    const Values values = space.Load(x);
    space.Store(out,
                kNorm && values.size() > 0 ? values.row(0).hypotNorm() : Magnitudes(values).sum());
  });
}

template <bool kNorm>
Status Sum(Call& call, Count count, const void* x, Count step, void* out) {
  return SumEx<kNorm>(call, count, x, call.type, step, out, RealPartOf(call.type));
}

// The index counts from 1, and is the first of equal ones.
template <bool kGreatest>
Status FindExtremeEx(Call& call, Count count, const void* x, Type type, Count step, void* out) {
  const Operand index = call.Result("result", out, Call::IsWide() ? CUDA_R_64I : CUDA_R_32I);
  return call.Submit([x = Forward(x, type, count, step), index](Workspace& space) {
    const Eigen::VectorXd sizes = Magnitudes(space.Load(x));
    const double* first = sizes.data();
    const double* last = first + sizes.size();
    const double* found = kGreatest ? std::max_element(first, last) : std::min_element(first, last);
    space.Store(index, first == last ? 0 : static_cast<double>(found - first + 1));
  });
}

template <bool kGreatest>
Status FindExtreme(Call& call, Count count, const void* x, Count step, void* out) {
  return FindExtremeEx<kGreatest>(call, count, x, call.type, step, out);
}

Status DotEx(Call& call, Count count, const void* x, Type x_type, Count x_step, const void* y,
             Type y_type, Count y_step, void* out, Type out_type) {
  return call.Submit(
      [x = Vector("x", x, x_type, count, x_step), y = Vector("y", y, y_type, count, y_step),
       out = call.Result("result", out, out_type), conjugates = call.conjugates](Workspace& space) {
        Values first = space.Load(x);
        if (conjugates) first = first.conjugate();
        space.Store(out, first.cwiseProduct(space.Load(y)).sum());
      });
}

Status Dot(Call& call, Count count, const void* x, Count x_step, const void* y, Count y_step,
           void* out) {
  return DotEx(call, count, x, call.type, x_step, y, call.type, y_step, out, call.type);
}

Status ScaleEx(Call& call, Count count, const void* alpha, Type alpha_type, void* x, Type type,
               Count step) {
  return call.Submit([alpha = call.Input("alpha", alpha, alpha_type),
                      x = Forward(x, type, count, step)](Workspace& space) {
    space.Store<Complex>(x, space.Scalar(alpha) * space.Load(x));
  });
}

Status Scale(Call& call, Count count, const void* alpha, void* x, Count step) {
  return ScaleEx(call, count, alpha, call.scalar, x, call.type, step);
}

Status AddScaledEx(Call& call, Count count, const void* alpha, Type alpha_type, const void* x,
                   Type x_type, Count x_step, void* y, Type y_type, Count y_step) {
  return call.Submit([alpha = call.Input("alpha", alpha, alpha_type),
                      x = Vector("x", x, x_type, count, x_step),
                      y = Vector("y", y, y_type, count, y_step)](Workspace& space) {
    const Complex factor = space.Scalar(alpha);
    if (factor != 0.0) space.Store<Complex>(y, factor * space.Load(x) + space.Load(y));
  });
}

Status AddScaled(Call& call, Count count, const void* alpha, const void* x, Count x_step, void* y,
                 Count y_step) {
  return AddScaledEx(call, count, alpha, call.type, x, call.type, x_step, y, call.type, y_step);
}

template <bool kSwap>
Status MoveEx(Call& call, Count count, void* x, Type x_type, Count x_step, void* y, Type y_type,
              Count y_step) {
  return call.Submit([x = Vector("x", x, x_type, count, x_step),
                      y = Vector("y", y, y_type, count, y_step)](Workspace& space) {
    const Values moved = space.Load(x);
    if (kSwap) space.Store(x, space.Load(y));
    space.Store(y, moved);
  });
}

template <bool kSwap>
Status Move(Call& call, Count count, void* x, Count x_step, void* y, Count y_step) {
  return MoveEx<kSwap>(call, count, x, call.type, x_step, y, call.type, y_step);
}

}  // namespace

void AddVectorRoutines(Routines& routines) {
  AddTyped(routines, "SD", "nrm2", Entry<Sum<true>>());
  AddTyped(routines, "SD", "asum", Entry<Sum<false>>());
  AddTyped(routines, "SD", "dot", Entry<Dot>());
  AddTyped(routines, "CZ", "dotu", Entry<Dot>());
  AddTyped(routines, "CZ", "dotc", Entry<Dot>(), /*conjugates=*/true);
  AddTyped(routines, "SDCZ", "scal", Entry<Scale>());
  AddTyped(routines, "SDCZ", "axpy", Entry<AddScaled>());
  AddTyped(routines, "SDCZ", "copy", Entry<Move<false>>());
  AddTyped(routines, "SDCZ", "swap", Entry<Move<true>>());
  for (const char letter : std::string_view("SDCZ")) {
    const std::string start = {'I', static_cast<char>(std::tolower(letter))};
    routines[start + "amax"] = {Entry<FindExtreme<true>>(), TypeOfLetter(letter)};
    routines[start + "amin"] = {Entry<FindExtreme<false>>(), TypeOfLetter(letter)};
  }
  routines.insert({
      {"Scnrm2", {Entry<Sum<true>>(), CUDA_C_32F}},
      {"Dznrm2", {Entry<Sum<true>>(), CUDA_C_64F}},
      {"Scasum", {Entry<Sum<false>>(), CUDA_C_32F}},
      {"Dzasum", {Entry<Sum<false>>(), CUDA_C_64F}},
      {"Csscal", {Entry<Scale>(), CUDA_C_32F, CUDA_R_32F}},
      {"Zdscal", {Entry<Scale>(), CUDA_C_64F, CUDA_R_64F}},
      {"Nrm2Ex", {Entry<SumEx<true>>()}},
      {"AsumEx", {Entry<SumEx<false>>()}},
      {"IamaxEx", {Entry<FindExtremeEx<true>>()}},
      {"IaminEx", {Entry<FindExtremeEx<false>>()}},
      {"DotEx", {Entry<DotEx>()}},
      {"DotcEx", {.function = Entry<DotEx>(), .conjugates = true}},
      {"ScalEx", {Entry<ScaleEx>()}},
      {"AxpyEx", {Entry<AddScaledEx>()}},
      {"CopyEx", {Entry<MoveEx<false>>()}},
      {"SwapEx", {Entry<MoveEx<true>>()}},
  });
}

}  // namespace gpurig::virt::blas
