#include "ops/murmur_hash.h"

#include <bit>
#include <cstring>
#include <span>

#include "ref/reference.h"

namespace sard::ref {
namespace {

// The variant named x86_32. It reads little-endian words, and pads the last with zeros.
uint32_t Hash(std::span<const std::byte> bytes, uint32_t seed) {
  uint32_t hash = seed;
  for (size_t first = 0; first < bytes.size(); first += 4) {
    uint32_t word = 0;
    for (size_t i = 0; i < 4 && first + i < bytes.size(); ++i) {
      word |= static_cast<uint32_t>(bytes[first + i]) << 8 * i;
    }
    hash ^= std::rotl(word * 0xCC9E2D51U, 15) * 0x1B873593U;
    if (first + 4 <= bytes.size()) hash = std::rotl(hash, 13) * 5 + 0xE6546B64U;
  }
  hash ^= static_cast<uint32_t>(bytes.size());
  hash = (hash ^ hash >> 16) * 0x85EBCA6BU;
  hash = (hash ^ hash >> 13) * 0xC2B2AE35U;
  return hash ^ hash >> 16;
}

void Run(const ops::MurmurHash3& op, StepContext& ctx) {
  const Tensor& x = ctx.Input(0);
  const size_t width = ElementSize(x.type());
  for (int64_t i = 0; i < x.size(); ++i) {
    const uint32_t hash =
        Hash(x.type() == kString ? std::as_bytes(std::span(x.data<std::string>()[i]))
                                 : std::span(x.bytes() + i * width, width),
             op.seed);
    std::memcpy(ctx.Output(0).bytes() + i * sizeof(hash), &hash, sizeof(hash));
  }
}
SARD_REFERENCE_KERNEL(MurmurHash3);

}  // namespace
}  // namespace sard::ref
