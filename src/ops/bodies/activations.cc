// Bodies of the operators that work on each element alone.
#include <cmath>
#include <numbers>

#include "ops/bodies/numerics.h"

namespace sard::ops {
namespace {

Term Clamp(Emitter& e, Term x, const Term& low, const Term& high) {
  if (low) x = e.Op("Max", {x, low});
  return high ? e.Op("Min", {x, high}) : x;
}

Term Clip(Emitter& e) { return Clamp(e, e.Input(0), e.Input(1), e.Input(2)); }

Term Relu(Emitter& e) { return e.Op("Max", {e.Input(0), e.Like(0, e.Input(0))}); }

Term LeakyRelu(Emitter& e) {
  const Term x = e.Input(0);
  return e.Where(x < 0, x * e.node().Float("alpha"), x);
}

Term PRelu(Emitter& e) {
  const Term x = e.Input(0);
  return e.Where(x < 0, x * e.Input(1), x);
}

Term ThresholdedRelu(Emitter& e) {
  const Term x = e.Input(0);
  return e.Where(x > e.node().Float("alpha"), x, e.Like(0, x));
}

Term Elu(Emitter& e) {
  const Term x = e.Input(0);
  return e.Where(x < 0, Expm1(e, x) * e.node().Float("alpha"), x);
}

Term Selu(Emitter& e) { return Elu(e) * e.node().Float("gamma"); }

Term Celu(Emitter& e) {
  const Term x = e.Input(0);
  const double alpha = e.node().Float("alpha");
  return e.Where(x < 0, Expm1(e, x / alpha) * alpha, x);
}

Term HardSigmoid(Emitter& e) {
  const Term x = e.Input(0);
  return Clamp(e, x * e.node().Float("alpha") + e.node().Float("beta"), e.Like(0, x), e.Like(1, x));
}

Term HardSwish(Emitter& e) {
  return e.Input(0) * e.Op("HardSigmoid", {e.Input(0)}, {{"alpha", 1.0 / 6}, {"beta", 0.5}});
}

Term Swish(Emitter& e) {
  const Term x = e.Input(0);
  const double alpha = e.node().Float("alpha");
  return x * e.Op("Sigmoid", {alpha == 1 ? x : x * alpha});
}

// max(x, 0) + log(1 + exp(-|x|)), in which exp cannot overflow.
Term Softplus(Emitter& e) {
  const Term decay = e.Op("Exp", {e.Op("Neg", {e.Op("Abs", {e.Input(0)})})});
  const Term rest = Log1p(e, decay);
  return Relu(e) + rest;
}

Term Softsign(Emitter& e) { return e.Input(0) / (e.Op("Abs", {e.Input(0)}) + 1); }

Term Mish(Emitter& e) { return e.Input(0) * e.Op("Tanh", {e.Op("Softplus", {e.Input(0)})}); }

Term Gelu(Emitter& e) {
  const Term x = e.Input(0);
  const Term curve =
      e.node().Choice("approximate", {"none", "tanh"}) == 0
          ? e.Op("Erf", {x / std::numbers::sqrt2})
          : e.Op("Tanh", {(x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi)});
  const Term gate = curve + 1;
  return x * 0.5 * gate;
}

Term Shrink(Emitter& e) {
  // The attributes may be fractions.
  const Term x = IsInteger(e.Input(0).element_type()) ? e.Cast(e.Input(0), kFloat64) : e.Input(0);
  const double bias = e.node().Float("bias"), limit = e.node().Float("lambd");
  const Term upper = e.Where(x > limit, x - bias, e.Like(0, x));
  return e.CastLike(e.Where(x < -limit, x + bias, upper), e.Input(0));
}

Term GreaterOrEqual(Emitter& e) {
  return e.Test("Or", {e.Test("Greater", e.Inputs()), e.Test("Equal", e.Inputs())});
}

Term LessOrEqual(Emitter& e) {
  return e.Test("Or", {e.Test("Less", e.Inputs()), e.Test("Equal", e.Inputs())});
}

Term CastLike(Emitter& e) {
  std::vector<Attribute> attributes = e.node().node().attributes;
  attributes.emplace_back("to", static_cast<int>(e.Input(1).element_type()));
  return e.Op("Cast", {e.Input(0)}, std::move(attributes));
}

Term Bernoulli(Emitter& e) {
  const Term chance = e.Input(0);
  std::vector<Attribute> seed;
  if (e.node().Has("seed")) seed.push_back(*e.node().Find("seed"));
  const Term hit = e.Op("RandomUniformLike", {chance}, std::move(seed)) < chance;
  const ElementType type = e.node().Type("dtype");
  return type == kUndefined ? e.CastLike(hit, chance) : e.Cast(hit, type);
}

[[maybe_unused]] const bool kAdded = AddBodies({
    {"Bernoulli", 15, Bernoulli},
    {"CastLike", 15, CastLike},
    {"Celu", 12, Celu},
    {"Clip", 11, Clip},
    {"Elu", 9, Elu},
    {"Gelu", 20, Gelu},
    {"GreaterOrEqual", 12, GreaterOrEqual},
    {"HardSigmoid", 8, HardSigmoid},
    {"HardSwish", 14, HardSwish},
    {"LeakyRelu", 9, LeakyRelu},
    {"LessOrEqual", 12, LessOrEqual},
    {"Mish", 18, Mish},
    {"PRelu", 9, PRelu},
    {"Relu", 8, Relu},
    {"Selu", 9, Selu},
    {"Shrink", 9, Shrink},
    {"Softplus", 9, Softplus},
    {"Softsign", 7, Softsign},
    {"Swish", 24, Swish},
    {"ThresholdedRelu", 10, ThresholdedRelu},
});

}  // namespace
}  // namespace sard::ops
