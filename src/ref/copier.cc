#include "ref/copier.h"

#include "base/arithmetic.h"
#include "ops/padded_axis.h"

namespace sard::ref {
namespace {

using Mode = ops::Pad::Mode;
using ops::PaddedAxis;

}  // namespace

void Fill(const Tensor* value, Tensor& target, int64_t first, int64_t count) {
  if (count == 0) return;
  if (value) {
    Copier(*value, target).Copy(0, first);
    const Copier doubler(target, target);
    for (int64_t done = 1; done < count; done *= 2) {
      doubler.Copy(first, first + done, std::min(done, count - done));
    }
  } else if (target.type() == kString) {
    std::fill_n(target.data<std::string>() + first, count, std::string());
  } else {
    const size_t width = ElementSize(target.type());
    std::memset(target.bytes() + first * width, 0, count * width);
  }
}

void CopyAll(const Tensor& source, Tensor& target) {
  if (source.bytes() != target.bytes()) Copier(source, target).Copy(0, 0, target.size());
}

void CopyIntoAxis(const Tensor& part, int axis, int64_t start, Tensor& whole) {
  if (part.size() == 0) return;
  const AxisSplit split(whole.shape(), axis);
  const int64_t row = part.size() / split.outer;
  const Copier copier(part, whole);
  for (int64_t outer = 0; outer < split.outer; ++outer) {
    copier.Copy(outer * row, (outer * split.length + start) * split.inner, row);
  }
}

void CopyFromAxis(const Tensor& whole, int axis, int64_t start, int64_t length, Tensor& part) {
  const AxisSplit split(whole.shape(), axis);
  CopyStrided(whole, start * split.inner, {split.outer, length * split.inner},
              {split.length * split.inner, 1}, part);
}

Tensor SliceOf(const Tensor& whole, int axis, int64_t start, int64_t length) {
  Shape shape = whole.shape();
  shape[axis] = length;
  Tensor part(whole.type(), shape);
  CopyFromAxis(whole, axis, start, length, part);
  return part;
}

Tensor SliceAt(const Tensor& whole, int axis, int64_t position) {
  Shape shape = whole.shape().Slice(0, axis);
  for (int later = axis + 1; later < whole.rank(); ++later) shape.push_back(whole.shape()[later]);
  return SliceOf(whole, axis, position, 1).Reshaped(shape);
}

Tensor Concatenate(std::span<const Value> parts, int64_t axis, const StepContext& ctx) {
  const Tensor& first = parts[0].tensor();
  const int joined = CheckedAxis(axis, first.rank());
  Shape shape = first.shape();
  int64_t length = 0, bytes = 0;
  for (const Value& value : parts) {
    const Tensor& part = value.tensor();
    if (part.rank() == first.rank()) shape[joined] = part.shape()[joined];
    if (part.type() != first.type() || part.shape() != shape) {
      Fail<ShapeError>(
          "{}{} and {}{} cannot be joined. Make them differ only in the size of axis {}.",
          first.type(), first.shape(), part.type(), part.shape(), joined);
    }
    length = CheckedAdd(length, shape[joined]);
    bytes = CheckedAdd(bytes, static_cast<int64_t>(part.byte_size()));
  }
  ctx.CheckMemory(bytes);
  shape[joined] = length;
  Tensor whole(first.type(), shape);
  int64_t start = 0;
  for (const Value& part : parts) {
    CopyIntoAxis(part.tensor(), joined, start, whole);
    start += part.tensor().shape()[joined];
  }
  return whole;
}

Tensor Stack(std::span<const Value> parts, int64_t axis, const StepContext& ctx) {
  const Tensor& first = parts[0].tensor();
  const Shape shape = WithAxis(first.shape(), axis, std::ssize(parts));
  ctx.CheckMemory(CheckedMul(static_cast<int64_t>(first.byte_size()), std::ssize(parts)));
  Tensor whole(first.type(), shape);
  for (int64_t i = 0; i < std::ssize(parts); ++i) {
    const Tensor& part = parts[i].tensor();
    if (part.type() != first.type() || part.shape() != first.shape()) {
      Fail<ShapeError>("{}{} and {}{} cannot be stacked. Give them one type and shape.",
                       first.type(), first.shape(), part.type(), part.shape());
    }
    CopyIntoAxis(part, NormalizeAxis(axis, shape.rank()), i, whole);
  }
  return whole;
}

int64_t LengthOfSample(const Tensor& lengths, int64_t sample, int64_t steps) {
  const auto length = lengths.At<int64_t>(sample);
  if (length < 0 || length > steps) {
    Fail<RunError>("sequence_lens[{}] is {}. Use a length from 0 to {}.", sample, length, steps);
  }
  return length;
}

Shape WithAxis(const Shape& shape, int64_t axis, int64_t size) {
  Shape longer = shape;
  longer.push_back(size);
  std::rotate(longer.begin() + CheckedAxis(axis, longer.rank()), longer.end() - 1, longer.end());
  return longer;
}

int CheckedAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    Fail<ShapeError>("axis is {}, but the rank is {}. Use an axis from {} to {}.", axis, rank,
                     -rank, rank - 1);
  }
  return NormalizeAxis(axis, rank);
}

void CopyPadded(const Tensor& source, const ops::Pad::Amounts& amounts, Mode mode,
                const Tensor* value, Tensor& target) {
  // The axes after the last padded one form blocks, and a row is all the blocks along that axis.
  int last = source.rank() - 1;
  while (last >= 0 && amounts.before[last] == 0 && amounts.after[last] == 0) --last;
  if (last < 0) return CopyAll(source, target);
  const auto padded = [&](int axis) {
    return PaddedAxis(source.shape()[axis], amounts.before[axis], amounts.after[axis]);
  };
  const Shape strides = source.shape().Strides();
  const Shape rows = target.shape().Slice(0, last);
  const int64_t block = strides[last];
  const int64_t length = target.shape()[last];
  const PaddedAxis row = padded(last);
  const Copier copier(source, target);
  Shape index = Shape::Filled(last, 0);
  for (int64_t to = 0; to < target.size(); to += length * block, NextIndex(index, rows)) {
    int64_t from = row.kept > 0 ? 0 : -1;
    for (int axis = 0; axis < last && from >= 0; ++axis) {
      const int64_t position = padded(axis).Source(index[axis], mode);
      from = position < 0 ? -1 : from + position * strides[axis];
    }
    if (from < 0) {
      Fill(value, target, to, length * block);
      continue;
    }
    const auto border = [&](int64_t first, int64_t end) {
      if (mode == Mode::kConstant) {
        return Fill(value, target, to + first * block, (end - first) * block);
      }
      for (int64_t i = first; i < end; ++i) {
        copier.Copy(from + row.Source(i, mode) * block, to + i * block, block);
      }
    };
    border(0, row.border);
    copier.Copy(from + row.cropped * block, to + row.border * block, row.kept * block);
    border(row.border + row.kept, length);
  }
}

}  // namespace sard::ref
