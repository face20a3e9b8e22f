#include "ops/inverse.h"

namespace sard::ops {

SARD_REGISTER_OPS(InverseOps);

}  // namespace sard::ops
