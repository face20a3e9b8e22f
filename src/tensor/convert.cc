#include "tensor/convert.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/format.h"
#include "base/memory_account.h"
#include "sard/cancel.h"
#include "tensor/index.h"
#include "tensor/small_float.h"

namespace sard {
namespace {

// A conversion goes through double, int64_t or uint64_t, whichever holds the source exactly. That
// takes a few loops for each type, where direct ones would take one for each pair.
constexpr int64_t kChunk = 256;

template <class Stored, class Wide, class Decode>
void Load(const std::byte* source, Wide* wide, int64_t count, const Decode& decode) {
  for (int64_t i = 0; i < count; ++i) {
    Stored stored;
    std::memcpy(&stored, source + i * sizeof(Stored), sizeof(Stored));
    wide[i] = decode(stored);
  }
}

void LoadFloats(ElementType type, const std::byte* source, double* wide, int64_t count) {
  const auto same = [](double value) { return value; };
  const auto decode = [type](uint32_t bits) { return DecodeSmallFloat(type, bits); };
  if (type == kFloat64) return Load<double>(source, wide, count, same);
  if (type == kFloat32) return Load<float>(source, wide, count, same);
  if (BitWidth(type) == 16) return Load<uint16_t>(source, wide, count, decode);
  Load<uint8_t>(source, wide, count, decode);
}

void LoadIntegers(ElementType type, const std::byte* source, int64_t* wide, int64_t count) {
  const auto same = [](int64_t value) { return value; };
  const int unused = 64 - BitWidth(type);
  const auto extend = [unused](int64_t bits) { return bits << unused >> unused; };
  const auto mask = [unused](uint64_t bits) {
    return static_cast<int64_t>(bits << unused >> unused);
  };
  switch (type) {
    case kBool: return Load<uint8_t>(source, wide, count, [](uint8_t b) { return b != 0; });
    case kInt16: return Load<int16_t>(source, wide, count, same);
    case kUInt16: return Load<uint16_t>(source, wide, count, same);
    case kInt32: return Load<int32_t>(source, wide, count, same);
    case kUInt32: return Load<uint32_t>(source, wide, count, same);
    case kInt64: return Load<int64_t>(source, wide, count, same);
    default:
      if (IsSignedInteger(type)) return Load<uint8_t>(source, wide, count, extend);
      return Load<uint8_t>(source, wide, count, mask);
  }
}

uint64_t IntegerBits(double value, bool to_unsigned) {
  constexpr double kTwoTo63 = 0x1p63;
  if (std::isnan(value)) return 0;
  if (value < kTwoTo63) return static_cast<int64_t>(std::max(value, -kTwoTo63));
  if (!to_unsigned) return INT64_MAX;
  return value < 2 * kTwoTo63 ? static_cast<uint64_t>(value) : UINT64_MAX;
}

template <class Wide>
void Store(const Wide* wide, ElementType type, std::byte* target, int64_t count,
           CastOptions options) {
  const auto store = [&]<class Stored>(Stored, const auto& encode) {
    for (int64_t i = 0; i < count; ++i) {
      const auto stored = static_cast<Stored>(encode(wide[i]));
      std::memcpy(target + i * sizeof(Stored), &stored, sizeof(Stored));
    }
  };
  if (type == kBool) return store(uint8_t{}, [](Wide value) { return value != 0; });
  if (type == kFloat64) return store(double{}, [](Wide value) { return value; });
  if (type == kFloat32) return store(float{}, [](Wide value) { return value; });
  if (IsFloat(type)) {
    const auto encode = [&](Wide value) {
      return EncodeSmallFloat(type, static_cast<double>(value), options);
    };
    return BitWidth(type) == 16 ? store(uint16_t{}, encode) : store(uint8_t{}, encode);
  }
  const uint64_t mask = UINT64_MAX >> (64 - BitWidth(type));
  const auto wrap = [&](Wide value) {
    if constexpr (std::is_integral_v<Wide>) {
      return static_cast<uint64_t>(value) & mask;
    } else {
      return IntegerBits(value, type == kUInt64) & mask;
    }
  };
  switch (ElementSize(type)) {
    case 1: return store(uint8_t{}, wrap);
    case 2: return store(uint16_t{}, wrap);
    case 4: return store(uint32_t{}, wrap);
    default: return store(uint64_t{}, wrap);
  }
}

bool IsNumber(ElementType type) { return IsFloat(type) || IsInteger(type) || type == kBool; }

template <class Element>
void CopyEvery(const std::byte* source, int64_t stride, std::byte* target, int64_t count) {
  const auto* from = reinterpret_cast<const Element*>(source);
  auto* to = reinterpret_cast<Element*>(target);
  for (int64_t i = 0; i < count; ++i) CopyElement(from[i * stride], to[i]);
}

void CopyRow(ElementType type, const std::byte* source, int64_t stride, std::byte* target,
             int64_t count) {
  if (stride == 1) return ConvertElements(type, source, type, target, count);
  if (type == kString) return CopyEvery<std::string>(source, stride, target, count);
  switch (ElementSize(type)) {
    case 1: return CopyEvery<std::array<char, 1>>(source, stride, target, count);
    case 2: return CopyEvery<std::array<char, 2>>(source, stride, target, count);
    case 4: return CopyEvery<std::array<char, 4>>(source, stride, target, count);
    case 8: return CopyEvery<std::array<char, 8>>(source, stride, target, count);
    default: return CopyEvery<std::array<char, 16>>(source, stride, target, count);
  }
}

}  // namespace

void ConvertElements(ElementType from, const void* source, ElementType to, void* target,
                     int64_t count, CastOptions options) {
  if (count == 0) return;
  if (from == to && from == kString) {
    return CopyEvery<std::string>(static_cast<const std::byte*>(source), 1,
                                  static_cast<std::byte*>(target), count);
  }
  if (from == to) {
    std::memmove(target, source, count * ElementSize(from));
    return;
  }
  if (!IsNumber(from) || !IsNumber(to)) {
    Fail<UnsupportedError>("elements of type {} do not convert to {}.", from, to);
  }
  for (int64_t done = 0; done < count; done += kChunk) {
    if (done > 0) CheckCancelled();
    const int64_t size = std::min(kChunk, count - done);
    const std::byte* in = static_cast<const std::byte*>(source) + done * ElementSize(from);
    std::byte* out = static_cast<std::byte*>(target) + done * ElementSize(to);
    if (IsFloat(from)) {
      double wide[kChunk];
      LoadFloats(from, in, wide, size);
      Store(wide, to, out, size, options);
    } else if (from == kUInt64) {
      uint64_t wide[kChunk];
      std::memcpy(wide, in, size * sizeof(uint64_t));
      Store(wide, to, out, size, options);
    } else {
      int64_t wide[kChunk];
      LoadIntegers(from, in, wide, size);
      Store(wide, to, out, size, options);
    }
  }
}

void CopyElements(const Tensor& source, int64_t source_index, Tensor& target, int64_t target_index,
                  int64_t count) {
  ConvertElements(source.type(), source.bytes() + source_index * ElementSize(source.type()),
                  target.type(), target.bytes() + target_index * ElementSize(target.type()), count);
}

void CopyStrided(const Tensor& source, int64_t offset, const Shape& extent, const Shape& strides,
                 Tensor& target) {
  if (extent.NumElements() == 0) return;
  // The trailing axes that step evenly form one row.
  int outer = extent.rank();
  int64_t length = 1, stride = 1;
  for (; outer > 0; --outer) {
    if (length == 1) stride = strides[outer - 1];
    if (extent[outer - 1] != 1 && strides[outer - 1] != stride * length) break;
    length *= extent[outer - 1];
  }
  const Shape rows = extent.Slice(0, outer);
  const auto width = static_cast<int64_t>(ElementSize(source.type()));
  std::byte* out = target.bytes();
  Shape index = Shape::Filled(outer, 0);
  do {
    CopyRow(source.type(), source.bytes() + (offset + Offset(index, strides)) * width, stride, out,
            length);
    out += length * width;
  } while (NextIndex(index, rows));
}

}  // namespace sard
