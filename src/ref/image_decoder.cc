#include "ops/image_decoder.h"

#include "ref/reference.h"

namespace sard::ref {
namespace {

void Run(const ops::ImageDecoder& /*op*/, StepContext& /*ctx*/) {
  Fail<UnsupportedError>(
      "sard holds no image codecs. Cut the model after this node, and pass it decoded pixels.");
}
SARD_REFERENCE_KERNEL(ImageDecoder);

}  // namespace
}  // namespace sard::ref
