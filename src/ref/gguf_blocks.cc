// The block formats of DequantizePacked. Each is a function from a block and a place in it to the
// element there, in float as the standard asks.
#include <cmath>
#include <cstring>
#include <utility>

#include "base/thread_pool.h"
#include "ops/packing.h"
#include "ref/reference.h"
#include "tensor/small_float.h"

namespace sard::ref {
namespace {

class Block {
 public:
  explicit Block(const uint8_t* bytes) : bytes_(bytes) {}

  int Byte(int at) const { return bytes_[at]; }
  float Signed(int at) const { return static_cast<int8_t>(bytes_[at]); }
  float Half(int at) const {
    return static_cast<float>(DecodeSmallFloat(kFloat16, Byte(at) | Byte(at + 1) << 8));
  }
  float Float(int at) const {
    float value = 0;
    std::memcpy(&value, bytes_ + at, sizeof value);
    return value;
  }
  // Field `i` of those that start at `at`. A run of `run` bytes holds as many fields in its lowest
  // bits, then as many in the next bits, and so on until the next run begins.
  int Field(int at, int bits, int run, int i) const {
    const int per_run = run * 8 / bits;
    return Byte(at + i / per_run * run + i % run) >> (i % per_run / run * bits) & ((1 << bits) - 1);
  }

 private:
  const uint8_t* bytes_;
};

float Times(float scale, int code) { return scale * static_cast<float>(code); }

int FiveBits(Block b, int at, int i) {
  return b.Field(at + 4, 4, 16, i) | b.Field(at, 1, 1, i) << 4;
}

float Q2K(Block b, int i) {
  const int pair = b.Byte(i / 16);
  return Times(Times(b.Half(80), pair & 15), b.Field(16, 2, 32, i)) - Times(b.Half(82), pair >> 4);
}

float Q3K(Block b, int i) {
  const int scale = b.Field(96, 4, 8, i / 16) | b.Field(104, 2, 4, i / 16) << 4;
  return Times(Times(b.Half(108), scale - 32),
               (b.Field(32, 2, 32, i) | b.Field(0, 1, 32, i) << 2) - 4);
}

// Q4_K and Q5_K have a scale and a minimum of 6 bits for each 32 elements. Those of the first half
// have bytes of their own, whose top bits complete those of the second.
float WithMinimum(Block b, int i, int code) {
  const int part = i / 32;
  const auto six_bits = [&](int which) {
    const int own = b.Byte(4 + 4 * which + part % 4);
    return part < 4 ? own & 63 : b.Field(12, 4, 4, 4 * which + part % 4) | own >> 6 << 4;
  };
  return Times(Times(b.Half(0), six_bits(0)), code) - Times(b.Half(2), six_bits(1));
}

float Q6K(Block b, int i) {
  return Times(b.Half(208) * b.Signed(192 + i / 16),
               (b.Field(0, 4, 64, i) | b.Field(128, 2, 32, i) << 4) - 32);
}

int UnevenLevel(int code) {
  constexpr int kLevels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                             1,    13,   25,  38,  53,  69,  89,  113};
  return kLevels[code];
}

float Iq4Xs(Block b, int i) {
  const int scale = b.Field(4, 4, 1, i / 32) | b.Field(2, 2, 1, i / 32) << 4;
  return Times(Times(b.Half(0), scale - 32), UnevenLevel(b.Field(8, 4, 16, i)));
}

// A byte is a fraction of 256, whose digits in base 3 are the codes. The runs have 32, 16 and 4
// bytes.
float Tq1(Block b, int i) {
  const auto [at, run] = i < 160   ? std::pair(0, 32)
                         : i < 240 ? std::pair(32, 16)
                                   : std::pair(48, 4);
  const int place = i - 5 * at;
  int fraction = b.Byte(at + place % run);
  for (int digit = 0; digit < place / run; ++digit) fraction = fraction * 3 % 256;
  return Times(b.Half(52), fraction * 3 / 256 - 1);
}

// Twice a float4e2m1, which is whole and has no -0.
int DoubledFloat4(int code) { return static_cast<int>(2 * DecodeSmallFloat(kFloat4E2M1, code)); }

// Its scales are float8e4m3fn with no sign, in which the one pattern of NaN stands for 0.
float Nvfp4(Block b, int i) {
  const int scale = b.Byte(i / 16), magnitude = scale & 127;
  const double value = scale == 127       ? 0
                       : magnitude == 127 ? 480
                                          : DecodeSmallFloat(kFloat8E4M3FN, magnitude);
  return Times(static_cast<float>(value / 2), DoubledFloat4(b.Field(4, 4, 8, i)));
}

using Decoder = float (*)(Block, int);

constexpr std::pair<std::string_view, Decoder> kDecoders[] = {
    {"gguf:q1_0", [](Block b, int i) { return Times(b.Half(0), 2 * b.Field(2, 1, 1, i) - 1); }},
    {"gguf:q2_0", [](Block b, int i) { return Times(b.Half(0), b.Field(2, 2, 1, i) - 1); }},
    {"gguf:q4_0", [](Block b, int i) { return Times(b.Half(0), b.Field(2, 4, 16, i) - 8); }},
    {"gguf:q4_1",
     [](Block b, int i) { return Times(b.Half(0), b.Field(4, 4, 16, i)) + b.Half(2); }},
    {"gguf:q5_0", [](Block b, int i) { return Times(b.Half(0), FiveBits(b, 2, i) - 16); }},
    {"gguf:q5_1", [](Block b, int i) { return Times(b.Half(0), FiveBits(b, 4, i)) + b.Half(2); }},
    {"gguf:q8_0", [](Block b, int i) { return b.Half(0) * b.Signed(2 + i); }},
    {"gguf:q8_1", [](Block b, int i) { return b.Half(0) * b.Signed(4 + i); }},
    {"gguf:q2_k", Q2K},
    {"gguf:q3_k", Q3K},
    {"gguf:q4_k", [](Block b, int i) { return WithMinimum(b, i, b.Field(16, 4, 32, i)); }},
    {"gguf:q5_k",
     [](Block b, int i) {
       return WithMinimum(b, i, b.Field(48, 4, 32, i) | b.Field(16, 1, 32, i) << 4);
     }},
    {"gguf:q6_k", Q6K},
    {"gguf:q8_k", [](Block b, int i) { return b.Float(0) * b.Signed(4 + i); }},
    {"gguf:iq4_nl",
     [](Block b, int i) { return Times(b.Half(0), UnevenLevel(b.Field(2, 4, 16, i))); }},
    {"gguf:iq4_xs", Iq4Xs},
    {"gguf:tq1_0", Tq1},
    {"gguf:tq2_0", [](Block b, int i) { return Times(b.Half(64), b.Field(0, 2, 32, i) - 1); }},
    {"gguf:mxfp4",
     [](Block b, int i) {
       return Times(std::ldexp(1.0F, b.Byte(0) - 128), DoubledFloat4(b.Field(1, 4, 16, i)));
     }},
    {"gguf:nvfp4", Nvfp4},
};

Decoder DecoderOf(std::string_view format) {
  for (const auto& [name, decoder] : kDecoders) {
    if (name == format) return decoder;
  }
  Fail<UnsupportedError>(
      "the format {} needs a codebook that sard does not have. Quantise the weights in another "
      "format, such as gguf:q2_k or gguf:iq4_xs.",
      format);
}

void Run(const ops::DequantizePacked& op, StepContext& ctx) {
  constexpr int kLargestBlock = 256;
  const Decoder decode = DecoderOf(op.format.name);
  const int size = op.format.elements;
  const uint8_t* bytes = ctx.Input(0).data<uint8_t>();
  Tensor& y = ctx.Output(0);
  ctx.pool().ForRanges(y.size() / size, 16 * size, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      float values[kLargestBlock];
      for (int i = 0; i < size; ++i) values[i] = decode(Block(bytes + block * op.format.bytes), i);
      ConvertElements(kFloat32, values, y.type(), y.bytes() + block * size * ElementSize(y.type()),
                      size);
    }
  });
}
SARD_REFERENCE_KERNEL(DequantizePacked);

}  // namespace
}  // namespace sard::ref
