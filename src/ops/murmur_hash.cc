#include "ops/murmur_hash.h"

namespace sard::ops {

SARD_REGISTER_OPS(MurmurHashOps);

}  // namespace sard::ops
