// Formulas that keep the range and the digits which the obvious ones lose.
#pragma once

#include "ops/bodies/emitter.h"

namespace sard::ops {

// A 16-bit float as a float, in which its squares and sums do not overflow. Any other as it is.
Term Widened(Emitter& e, const Term& x);

// exp(x) - 1 and log(1 + x), in any opset from 9.
Term Expm1(Emitter& e, const Term& x);
Term Log1p(Emitter& e, const Term& x);

}  // namespace sard::ops
