#include "ops/softmax.h"

namespace sard::ops {

SARD_REGISTER_OPS(SoftmaxOps);

}  // namespace sard::ops
