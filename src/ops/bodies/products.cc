// Bodies of the matrix products that MatMul can stand in for.
#include <cmath>

#include "ops/bodies/numerics.h"

namespace sard::ops {
namespace {

Term Turned(Emitter& e, const Term& x) {
  if (x.rank() == 1) return x;
  IntList swap = Sequence(0, x.rank());
  std::swap(swap.back(), swap.end()[-2]);
  return e.Transpose(x, swap);
}

Term Gemm(Emitter& e) {
  const double alpha = e.node().Float("alpha"), beta = e.node().Float("beta");
  const bool has_fractions = alpha != std::trunc(alpha) || beta != std::trunc(beta);
  const auto operand = [&](size_t index, bool turns) {
    const Term x = turns ? Turned(e, e.Input(index)) : e.Input(index);
    return IsInteger(x.element_type()) && has_fractions ? e.Cast(x, kFloat64) : Widened(e, x);
  };
  const auto scaled = [](const Term& x, double factor) { return factor == 1 ? x : x * factor; };
  const Terms factors = {operand(0, e.node().Int("transA") != 0),
                         operand(1, e.node().Int("transB") != 0)};
  Term y = scaled(e.Op("MatMul", factors), alpha);
  if (e.Input(2) && beta != 0) y = y + scaled(operand(2, false), beta);
  return e.CastLike(y, e.Input(0));
}

// It multiplies by every group and then picks, as gathering a matrix for each row would take far
// more memory.
Term GroupedMatMul(Emitter& e) {
  const Term x = Widened(e, e.Input(0));
  Term weights = Widened(e, e.Input(1));
  if (e.node().Int("transB") != 0) weights = e.Transpose(weights, {0, 2, 1});
  Term all = e.Transpose(e.Op("MatMul", {x, weights}), {1, 0, 2});
  if (e.Input(3)) all = all + Widened(e, e.Input(3));
  const Term firsts = e.Unsqueeze(e.Iota(e.Size(x, 0)) * e.Size(e.Input(1), 0), {1});
  const Term places = firsts + e.Cast(e.Input(2), kInt64);
  return e.CastLike(e.Gather(e.Op("Flatten", {all}, {{"axis", 2}}), places), e.Input(0));
}

[[maybe_unused]] const bool kAdded = AddBodies({
    {"Gemm", 29, Gemm},
    {"GroupedMatMul", 29, GroupedMatMul},
});

}  // namespace
}  // namespace sard::ops
