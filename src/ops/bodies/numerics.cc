#include "ops/bodies/numerics.h"

namespace sard::ops {
namespace {

constexpr int64_t kOperatorsSince = 29;

// Near 0, u = exp(x) is rounded. But u - 1 and log(u) share that error, so their ratio is right.
Term SpelledOutExpm1(Emitter& e, const Term& given) {
  const Term x = Widened(e, given);
  const Term u = e.Op("Exp", {x}), rough = u - 1;
  const Term fine = e.Where(e.Op("Abs", {rough}) > 0, rough * (x / e.Op("Log", {u})), x);
  return e.CastLike(e.Where(e.Op("Abs", {x}) < 0.5, fine, rough), given);
}

// The same holds for u = 1 + x.
Term SpelledOutLog1p(Emitter& e, const Term& given) {
  const Term x = Widened(e, given);
  const Term u = x + 1, rough = e.Op("Log", {u});
  const Term fine = e.Where(e.Op("Abs", {rough}) > 0, rough * (x / (u - 1)), x);
  return e.CastLike(e.Where(e.Op("Abs", {x}) < 0.5, fine, rough), given);
}

[[maybe_unused]] const bool kAdded = AddBodies({
    {"Expm1", kOperatorsSince, [](Emitter& e) { return SpelledOutExpm1(e, e.Input(0)); }},
    {"Log1p", kOperatorsSince, [](Emitter& e) { return SpelledOutLog1p(e, e.Input(0)); }},
});

}  // namespace

Term Widened(Emitter& e, const Term& x) {
  if (!x) return x;
  const ElementType type = x.element_type();
  if (type != kFloat16 && type != kBFloat16) return x;
  Term wide = e.Cast(x, kFloat32);
  if (x.type.has_rank()) wide.type.set_dims(x.type.dims());
  return wide;
}

Term Expm1(Emitter& e, const Term& x) {
  return e.opset() >= kOperatorsSince ? e.Op("Expm1", {x}) : SpelledOutExpm1(e, x);
}

Term Log1p(Emitter& e, const Term& x) {
  return e.opset() >= kOperatorsSince ? e.Op("Log1p", {x}) : SpelledOutLog1p(e, x);
}

}  // namespace sard::ops
