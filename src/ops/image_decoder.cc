#include "ops/image_decoder.h"

namespace sard::ops {

SARD_REGISTER_OPS(ImageDecoderOps);

}  // namespace sard::ops
