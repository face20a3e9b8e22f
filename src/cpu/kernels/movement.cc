// Copies, shared between threads. They take any element type but strings.
#include "ops/movement.h"

#include <cstring>

#include "cpu/kernels/copy_rows.h"
#include "cpu/kernels/tuned.h"
#include "cpu/operators/layout.h"
#include "ops/indexing.h"
#include "ops/padded_axis.h"
#include "ops/rearrange.h"
#include "simd/packing.h"
#include "tensor/convert.h"

namespace sard::cpu {
namespace {

// Drops axes of size 1, and joins neighbours that step evenly. At least one axis is left.
ops::StridedView Simplified(const ops::StridedView& view) {
  ops::StridedView simple = {view.offset, {1}, {1}};
  for (int axis = 0; axis < view.extent.rank(); ++axis) {
    const int64_t size = view.extent[axis], stride = view.strides[axis];
    if (size == 1) continue;
    if (simple.extent.back() != 1 && simple.strides.back() != size * stride) {
      simple.extent.push_back(1);
      simple.strides.push_back(0);
    }
    simple.extent.end()[-1] *= size;
    simple.strides.end()[-1] = stride;
  }
  return simple;
}

// `inner` is the axis of the view along which the source is contiguous, and is not the last.
void TransposeFloats(const Tensor& x, const ops::StridedView& view, int inner, Tensor& y,
                     ThreadPool& pool) {
  constexpr int64_t kTile = 64;
  const int last = view.extent.rank() - 1;
  const Shape steps = view.extent.Strides();
  const int64_t rows = view.extent[inner], columns = view.extent[last];
  // A thin side, such as the 3 colours of a photo, leaves room for a longer other side.
  const int64_t tile_rows = kTile * kTile / std::min(columns, kTile),
                tile_columns = kTile * kTile / std::min(rows, kTile);
  Shape tiles = view.extent;
  tiles[inner] = DivideUp(rows, tile_rows);
  tiles[last] = DivideUp(columns, tile_columns);
  pool.ForRanges(
      tiles.NumElements(), 2 * std::min(rows, tile_rows) * std::min(columns, tile_columns),
      [&](int64_t begin, int64_t end) {
        for (int64_t task = begin; task < end; ++task) {
          Shape index = IndexAt(task, tiles);
          const int64_t row = index[inner] *= tile_rows, column = index[last] *= tile_columns;
          simd::Transpose(
              x.bytes() + (view.offset + Offset(index, view.strides)) * sizeof(float),
              view.strides[last],
              {reinterpret_cast<float*>(y.bytes()) + Offset(index, steps), steps[inner],
               std::min(tile_rows, rows - row), std::min(tile_columns, columns - column)});
        }
      });
}

// Runs of bytes, which are copied one after another from places in a source.
struct Runs {
  const int64_t* offsets;  // In bytes.
  int64_t count;
  int64_t bytes;
};

template <int kBytes>
void CopyRunsOf(const Runs& runs, const std::byte* x, int64_t step, int64_t repeats, std::byte* y) {
  const int64_t* offsets = runs.offsets;
  const int64_t count = runs.count, bytes = kBytes > 0 ? kBytes : runs.bytes;
  for (int64_t i = 0; i < repeats; ++i, x += step) {
    for (int64_t k = 0; k < count; ++k, y += bytes) std::memcpy(y, x + offsets[k], bytes);
  }
}

// Copies the runs `repeats` times, each from `step` bytes further on.
void CopyRuns(const Runs& runs, const std::byte* x, int64_t step, int64_t repeats, std::byte* y) {
  switch (runs.bytes) {
    case 1: return CopyRunsOf<1>(runs, x, step, repeats, y);
    case 2: return CopyRunsOf<2>(runs, x, step, repeats, y);
    case 4: return CopyRunsOf<4>(runs, x, step, repeats, y);
    case 8: return CopyRunsOf<8>(runs, x, step, repeats, y);
    default: return CopyRunsOf<0>(runs, x, step, repeats, y);
  }
}

constexpr int64_t kMostRuns = 512;

// The innermost axes become a table of offsets, so that short ones cost no more than long ones.
void CopyByTable(const Tensor& x, const ops::StridedView& view, Tensor& y, ThreadPool& pool) {
  const auto width = static_cast<int64_t>(ElementSize(x.type()));
  int64_t offsets[kMostRuns];
  offsets[0] = 0;
  Runs runs = {offsets, 1, width};
  int axis = view.extent.rank() - 1;
  const bool contiguous = view.strides[axis] == 1;
  const std::byte* source = x.bytes() + view.offset * width;
  if (contiguous && axis == 0) {
    return pool.ForRanges(y.size(), 1, [&](int64_t begin, int64_t end) {
      std::memcpy(y.bytes() + begin * width, source + begin * width, (end - begin) * width);
    });
  }
  if (contiguous) runs.bytes *= view.extent[axis--];
  constexpr int64_t kLongRun = 256;
  for (; axis > 0 && runs.bytes < kLongRun && runs.count * view.extent[axis] <= kMostRuns; --axis) {
    for (int64_t i = runs.count; i < runs.count * view.extent[axis]; ++i)
      offsets[i] = offsets[i - runs.count] + view.strides[axis] * width;
    runs.count *= view.extent[axis];
  }
  const Shape lines = view.extent.Slice(0, axis);
  const int64_t length = view.extent[axis], step = view.strides[axis] * width,
                item = runs.count * runs.bytes;
  pool.ForRanges(lines.NumElements() * length, item / width, [&](int64_t begin, int64_t end) {
    Shape index = IndexAt(begin / length, lines);
    for (int64_t at = begin, first = begin % length; at < end; first = 0, NextIndex(index, lines)) {
      const int64_t count = std::min(length - first, end - at);
      CopyRuns(runs, source + Offset(index, view.strides) * width + first * step, step, count,
               y.bytes() + at * item);
      at += count;
    }
  });
}

void CopyView(const Tensor& x, const ops::StridedView& given, Tensor& y, ThreadPool& pool) {
  if (y.size() == 0) return;
  const ops::StridedView view = Simplified(given);
  const int inner = static_cast<int>(std::find(view.strides.begin(), view.strides.end(), 1) -
                                     view.strides.begin());
  const bool transposes = ElementSize(x.type()) == sizeof(float) &&
                          inner < view.extent.rank() - 1 && view.strides.back() > 1 &&
                          view.extent[inner] * view.extent.back() > kMostRuns;
  transposes ? TransposeFloats(x, view, inner, y, pool) : CopyByTable(x, view, y, pool);
}

template <class Op>
void RunView(const Op& op, StepContext& ctx) {
  CopyView(ctx.Input(0), op.View(ctx.Input(0).shape()), ctx.Output(0), ctx.pool());
}

void RunChannelsFirst(const ChannelsFirst&, StepContext& ctx) {
  const Shape& shape = ctx.Input(0).shape();
  const int64_t pixels = ImageSizes(shape).NumElements(), channels = shape.back();
  CopyView(ctx.Input(0), {0, {shape[0], channels, pixels}, {pixels * channels, 1, channels}},
           ctx.Output(0), ctx.pool());
}

void RunSlice(const ops::Slice& op, StepContext& ctx) {
  CopyView(ctx.Input(0),
           op.View(ctx.Input(0).shape(), ctx.Output(0).shape(), ctx.OptionalInput(1),
                   ctx.OptionalInput(3), ctx.OptionalInput(4)),
           ctx.Output(0), ctx.pool());
}

template <class Op>
void RunRepetition(const Op&, StepContext& ctx) {
  CopyView(ctx.Input(0), Op::View(ctx.Input(0).shape(), ctx.Output(0).shape()), ctx.Output(0),
           ctx.pool());
}

// The axes after the last padded one form blocks, and a line is all the blocks along that axis.
void RunPad(const ops::Pad& op, StepContext& ctx) {
  const Tensor& input = ctx.Input(0);
  const Shape &from = input.shape(), &to = ctx.Output(0).shape();
  const ops::Pad::Amounts amounts =
      op.AmountsFor(input.rank(), ctx.OptionalInput(1), ctx.OptionalInput(3));
  int last = input.rank() - 1;
  while (last >= 0 && amounts.before[last] == 0 && amounts.after[last] == 0) --last;
  if (last < 0) return CopyElements(input, 0, ctx.Output(0), 0, input.size());
  const auto padded = [&](int axis) {
    return ops::PaddedAxis(from[axis], amounts.before[axis], amounts.after[axis]);
  };
  const bool given = op.mode == ops::Pad::Mode::kConstant && ctx.HasInput(2);
  const float value = given ? ctx.Input(2).At<float>(0) : op.value;
  const float* x = input.data<float>();
  float* y = ctx.Output(0).data<float>();
  const Shape strides = from.Strides(), lines = to.Slice(0, last);
  const int64_t block = strides[last], length = to[last];
  const ops::PaddedAxis along = padded(last);
  ctx.pool().ForRanges(lines.NumElements() * length, block, [&](int64_t begin, int64_t end) {
    Shape index = IndexAt(begin / length, lines);
    for (int64_t at = begin, i = begin % length; at < end; i = 0, NextIndex(index, lines)) {
      int64_t start = along.kept > 0 ? 0 : -1;
      for (int axis = 0; axis < last && start >= 0; ++axis) {
        const int64_t position = padded(axis).Source(index[axis], op.mode);
        start = position < 0 ? -1 : start + position * strides[axis];
      }
      while (i < length && at < end) {
        const int64_t source = start < 0 ? -1 : along.Source(i, op.mode);
        const int64_t kept_end = along.border + along.kept;
        const int64_t stop = start < 0                           ? length
                             : i >= along.border && i < kept_end ? kept_end
                             : source >= 0                       ? i + 1
                             : i < along.border                  ? along.border
                                                                 : length;
        const int64_t count = std::min({stop - i, length - i, end - at});
        source < 0 ? std::fill_n(y + at * block, count * block, value)
                   : std::copy_n(x + start + source * block, count * block, y + at * block);
        i += count;
        at += count;
      }
    }
  });
}

void RunSplit(const ops::Split& op, StepContext& ctx) {
  const Tensor& x = ctx.Input(0);
  const AxisSplit split(x.shape(), NormalizeAxis(op.axis, x.rank()));
  int64_t start = 0;
  for (int part = 0; part < ctx.num_outputs(); ++part) {
    const int64_t size = op.PartSize(part, split.length, ctx.OptionalInput(1)) * split.inner;
    if (ctx.HasOutput(part))
      CopyView(x, {start, {split.outer, size}, {split.length * split.inner, 1}}, ctx.Output(part),
               ctx.pool());
    start += size;
  }
}

void RunConcat(const ops::Concat& op, StepContext& ctx) {
  Tensor& y = ctx.Output(0);
  const int64_t rows = y.shape().Product(0, NormalizeAxis(op.axis, y.rank()));
  const int64_t row_bytes = static_cast<int64_t>(y.byte_size()) / rows;
  // Short rows are filled some at a time, so that each input finds them in the cache.
  constexpr int64_t kShortRow = 1024, kBytesAtOnce = 16384;
  if (row_bytes <= kShortRow) {
    const int64_t cost = row_bytes + 16 * ctx.num_inputs();
    return ctx.pool().ForRanges(rows, cost, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin, count = 0; row < end; row += count) {
        count = std::min(kBytesAtOnce / row_bytes, end - row);
        std::byte* to = y.bytes() + row * row_bytes;
        for (int i = 0; i < ctx.num_inputs(); ++i) {
          const int64_t length = static_cast<int64_t>(ctx.Input(i).byte_size()) / rows;
          CopyRows(ctx.Input(i).bytes() + row * length, length, to, row_bytes, count, length);
          to += length;
        }
      }
    });
  }
  // Threads take equal ranges of the output's bytes, as there may be just one row.
  ctx.pool().ForRanges(y.size(), 3, [&](int64_t first, int64_t last) {
    const auto width = static_cast<int64_t>(ElementSize(y.type()));
    const int64_t begin = first * width, end = last * width;
    int64_t start = 0;
    for (int i = 0; i < ctx.num_inputs(); ++i) {
      const std::byte* x = ctx.Input(i).bytes();
      const int64_t length = static_cast<int64_t>(ctx.Input(i).byte_size()) / rows;
      for (int64_t row = begin / row_bytes; row * row_bytes < end; ++row) {
        const int64_t at = row * row_bytes + start, from = std::max(at, begin),
                      to = std::min(at + length, end);
        if (from < to) std::memcpy(y.bytes() + from, x + row * length + (from - at), to - from);
      }
      start += length;
    }
  });
}

// A constant table is read where the file has it, aligned or not, so rows that no run asks for are
// never loaded.
class GatherKernel final : public SimpleKernel {
 public:
  explicit GatherKernel(const Request& request) : axis_(request.op.As<ops::Gather>()->axis) {}

  void Run(StepContext& ctx) const override {
    const Tensor &x = ctx.Input(0), &indices = ctx.Input(1);
    const AxisSplit split(x.shape(), NormalizeAxis(axis_, x.rank()));
    const std::byte* table = x.bytes();
    const int64_t row_bytes = split.inner * static_cast<int64_t>(ElementSize(x.type()));
    std::byte* y = ctx.Output(0).bytes();
    const int64_t count = indices.size();
    auto* offsets = reinterpret_cast<int64_t*>(ctx.Scratch(count * sizeof(int64_t)));
    ConvertElements(indices.type(), indices.bytes(), kInt64, offsets, count);
    for (int64_t& index : std::span(offsets, count)) {
      if (index < -split.length || index >= split.length) {
        Fail<RunError>(
            "index {} is out of range for axis {} of shape {}. Use an index from {} to {}.", index,
            axis_, x.shape(), -split.length, split.length - 1);
      }
      index = (index < 0 ? index + split.length : index) * row_bytes;
    }
    const int64_t step = split.length * row_bytes;
    ctx.pool().ForRanges(split.outer * count, split.inner, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end;) {
        const int64_t first = row % count, size = std::min(count - first, end - row);
        const int64_t repeats = size == count ? (end - row) / count : 1;
        CopyRuns({offsets + first, size, row_bytes}, table + row / count * step, step, repeats,
                 y + row * row_bytes);
        row += size * repeats;
      }
    });
  }
  std::string_view name() const override { return "gather"; }

 private:
  int64_t axis_;
};

bool MovesBytes(const Request& request) {
  const ElementType type = request.input_types[0].element_type();
  return type != kUndefined && type != kString;
}

template <class Op, void (*Function)(const Op&, StepContext&)>
bool RegisterCopy() {
  return kernel::Register(kernel::Tier::kTuned, typeid(Op), [](const Request& request) {
    return MovesBytes(request) ? MakePlain<Op, Function>(request, "copy") : nullptr;
  });
}

[[maybe_unused]] const bool kCopiesAdded =
    RegisterCopy<ops::Transpose, RunView<ops::Transpose>>() &&
    RegisterCopy<ops::DepthToSpace, RunView<ops::DepthToSpace>>() &&
    RegisterCopy<ops::SpaceToDepth, RunView<ops::SpaceToDepth>>() &&
    RegisterCopy<Shuffle, RunView<Shuffle>>() && RegisterCopy<ChannelsFirst, RunChannelsFirst>() &&
    RegisterCopy<ops::Slice, RunSlice>() &&
    RegisterCopy<ops::Expand, RunRepetition<ops::Expand>>() &&
    RegisterCopy<ops::Tile, RunRepetition<ops::Tile>>() && RegisterCopy<ops::Split, RunSplit>() &&
    RegisterCopy<ops::Concat, RunConcat>();

// A plan shares a view's elements, but asks for a reference kernel all the same.
void RunTurnedReshape(const TurnedReshape&, StepContext& ctx) {
  CopyElements(ctx.Input(0), 0, ctx.Output(0), 0, ctx.Output(0).size());
}
[[maybe_unused]] const bool kTurnedReshapeAdded =
    kernel::Register(kernel::Tier::kReference, typeid(TurnedReshape), [](const Request& request) {
      return MakePlain<TurnedReshape, RunTurnedReshape>(request, "view");
    });

std::unique_ptr<Kernel> MakePad(const Request& request) {
  return TakesFloat32(request) ? MakePlain<ops::Pad, RunPad>(request, "copy") : nullptr;
}
SARD_TUNED_KERNEL(ops::Pad, MakePad);

std::unique_ptr<Kernel> MakeGather(const Request& request) {
  return MovesBytes(request) ? std::make_unique<GatherKernel>(request) : nullptr;
}
SARD_TUNED_KERNEL(ops::Gather, MakeGather);

}  // namespace
}  // namespace sard::cpu
