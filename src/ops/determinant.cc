#include "ops/determinant.h"

namespace sard::ops {

SARD_REGISTER_OPS(DeterminantOps);

}  // namespace sard::ops
