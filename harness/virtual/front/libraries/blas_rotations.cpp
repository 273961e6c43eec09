// Givens rotations: making and applying them, plain and modified.
#include <array>
#include <cmath>
#include <utility>

#include "virtual/front/libraries/blas.h"

namespace gpurig::virt::blas {
namespace {

// The entries of a 2 by 2 matrix, in column-major order.
using Rotation = std::array<Complex, 4>;

void Apply(Workspace& space, const Rotation& h, const Operand& x, const Operand& y) {
  const Matrix<Complex> first = space.Load(x);
  const Matrix<Complex> second = space.Load(y);
  space.Store<Complex>(x, h[0] * first + h[2] * second);
  space.Store<Complex>(y, h[1] * first + h[3] * second);
}

Status RotateEx(Call& call, Count count, void* x, Type x_type, Count x_step, void* y, Type y_type,
                Count y_step, const void* cosine, const void* sine, Type type) {
  return call.Submit([x = Vector("x", x, x_type, count, x_step),
                      y = Vector("y", y, y_type, count, y_step),
                      cosine = call.Input("c", cosine, RealPartOf(type)),
                      sine = call.Input("s", sine, type)](Workspace& space) {
    const Complex c = space.Scalar(cosine);
    const Complex s = space.Scalar(sine);
    Apply(space, {c, -std::conj(s), s, c}, x, y);
  });
}

Status Rotate(Call& call, Count count, void* x, Count x_step, void* y, Count y_step,
              const void* cosine, const void* sine) {
  return RotateEx(call, count, x, call.type, x_step, y, call.type, y_step, cosine, sine,
                  call.scalar);
}

Status MakeRotation(Call& call, void* first, void* second, void* cosine, void* sine) {
  const Type type = call.type;
  return call.Submit([first = call.Result("a", first, type),
                      second = call.Result("b", second, type),
                      cosine = call.Result("c", cosine, RealPartOf(type)),
                      sine = call.Result("s", sine, type)](Workspace& space) {
    const Complex a = space.Scalar(first);
    const Complex b = space.Scalar(second);
    const double length = std::hypot(std::abs(a), std::abs(b));
    // The result points the way of `a` or, for real numbers, of the larger one.
    const bool real = !IsComplex(first.type);
    const bool follows_a = real ? std::abs(a) > std::abs(b) : a != 0.0;
    const Complex lead = follows_a ? a : b;
    const Complex r = length != 0 ? lead / std::abs(lead) * length : 0;
    const Complex c = length != 0 ? a / r : 1;
    const Complex s = length != 0 ? std::conj(b / r) : 0;
    space.Store(first, r);
    space.Store(cosine, c);
    space.Store(sine, s);
    if (real) space.Store(second, follows_a || length == 0 ? s : (c != 0.0 ? 1.0 / c : 1));
  });
}

// A modified rotation's flag says which of its entries are stored, and which are 1 or -1.
Rotation Expanded(double flag, Rotation h) {
  if (flag == 0) h[0] = h[3] = 1;
  if (flag > 0) h = {h[0], -1, 1, h[3]};
  return h;
}

Status RotateModified(Call& call, Count count, void* x, Count x_step, void* y, Count y_step,
                      const void* parameters) {
  return call.Submit(
      [x = Vector("x", x, call.type, count, x_step), y = Vector("y", y, call.type, count, y_step),
       parameters = call.Input("param", parameters, call.type, 5)](Workspace& space) {
        const Matrix<Complex> p = space.Load(parameters);
        if (p(0) != -2.0) Apply(space, Expanded(p(0).real(), {p(1), p(2), p(3), p(4)}), x, y);
      });
}

struct Modified {
  double d1;
  double d2;
  double x;
  double flag = -2;
  Rotation h{};

  // Chooses `h` so that it takes (x, y), weighted by the roots of d1 and d2, to the first axis.
  void Solve(double y) {
    if (d1 >= 0 && d2 * y == 0) return;
    const bool keeps_order = std::abs(d1 * x * x) > std::abs(d2 * y * y);
    const double ratio = d2 * y * y / (d1 * x * x);
    const double growth = 1 + (keeps_order ? ratio : 1 / ratio);
    if (d1 < 0 || (keeps_order ? growth <= 0 : d2 < 0)) {
      *this = {0, 0, 0, -1};
      return;
    }
    flag = keeps_order ? 0 : 1;
    h = keeps_order ? Rotation{1, -y / x, d2 * y / (d1 * x), 1}
                    : Rotation{d1 * x / (d2 * y), -1, 1, x / y};
    if (!keeps_order) std::swap(d1, d2);
    d1 /= growth;
    d2 /= growth;
    x = (keeps_order ? x : y) * growth;
    x *= Rescale(d1, 0);
    Rescale(d2, 1);
  }

  // Brings a weight within BLAS's bounds, and gives the factor by which that row of `h` grew.
  double Rescale(double& weight, int row) {
    constexpr double kStep = 4096;
    double factor = 1;
    while (std::isnormal(weight) && std::abs(std::log2(std::abs(weight))) >= 24) {
      const double step = std::abs(weight) > 1 ? kStep : 1 / kStep;
      weight /= step * step;
      factor *= step;
      flag = -1;
    }
    h[row] *= factor;
    h[row + 2] *= factor;
    return factor;
  }
};

Status MakeModified(Call& call, void* d1, void* d2, void* x, const void* y, void* parameters) {
  const Type type = call.type;
  return call.Submit([d1 = call.Result("d1", d1, type), d2 = call.Result("d2", d2, type),
                      x = call.Result("x1", x, type), y = call.Input("y1", y, type),
                      out = call.Result("param", parameters, type, 5)](Workspace& space) {
    Modified made{space.Scalar(d1).real(), space.Scalar(d2).real(), space.Scalar(x).real()};
    made.Solve(space.Scalar(y).real());
    Matrix<Complex> p = space.Load(out);
    p(0) = made.flag;
    for (int i = 0; i < 4; ++i) {
      const bool on_diagonal = i % 3 == 0;
      if (made.flag == -1 || made.flag == (on_diagonal ? 1 : 0)) p(i + 1) = made.h[i];
    }
    space.Store(out, p);
    space.Store(d1, made.d1);
    space.Store(d2, made.d2);
    space.Store(x, made.x);
  });
}

}  // namespace

void AddRotations(Routines& routines) {
  AddTyped(routines, "SDCZ", "rot", Entry<Rotate>());
  AddTyped(routines, "SDCZ", "rotg", Entry<MakeRotation>());
  AddTyped(routines, "SD", "rotm", Entry<RotateModified>());
  AddTyped(routines, "SD", "rotmg", Entry<MakeModified>());
  routines["Csrot"] = {Entry<Rotate>(), CUDA_C_32F, CUDA_R_32F};
  routines["Zdrot"] = {Entry<Rotate>(), CUDA_C_64F, CUDA_R_64F};
  routines["RotEx"] = {Entry<RotateEx>()};
}

}  // namespace gpurig::virt::blas
