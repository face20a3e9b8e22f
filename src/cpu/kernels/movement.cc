// Copies, shared between threads. They take any element type but strings.
#include "ops/movement.h"

#include <cstring>

#include "cpu/fused_ops.h"
#include "cpu/kernels/tuned.h"
#include "ops/indexing.h"
#include "simd/gemm.h"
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

void CopyView(const Tensor& x, const ops::StridedView& given, Tensor& y, ThreadPool& pool) {
  if (y.size() == 0) return;
  const ops::StridedView view = Simplified(given);
  const auto width = static_cast<int64_t>(ElementSize(x.type()));
  const int inner = static_cast<int>(std::find(view.strides.begin(), view.strides.end(), 1) -
                                     view.strides.begin());
  if (width == sizeof(float) && inner < view.extent.rank() - 1 && view.strides.back() > 1) {
    return TransposeFloats(x, view, inner, y, pool);
  }
  const int64_t slab = y.size() / view.extent[0];
  pool.ForRanges(view.extent[0], slab, [&](int64_t begin, int64_t end) {
    Shape extent = view.extent;
    extent[0] = end - begin;
    Tensor part = Tensor::View(y.type(), extent, y.bytes() + begin * slab * width);
    CopyStrided(x, view.offset + begin * view.strides[0], extent, view.strides, part);
  });
}

void RunTranspose(const ops::Transpose& op, KernelContext& ctx) {
  CopyView(ctx.Input(0), op.View(ctx.Input(0).shape()), ctx.Output(0), ctx.pool());
}

void RunChannelsFirst(const ChannelsFirst&, KernelContext& ctx) {
  const Shape& shape = ctx.Input(0).shape();
  const int64_t pixels = ImageSizes(shape).NumElements(), channels = shape.back();
  CopyView(ctx.Input(0), {0, {shape[0], channels, pixels}, {pixels * channels, 1, channels}},
           ctx.Output(0), ctx.pool());
}

void RunSlice(const ops::Slice& op, KernelContext& ctx) {
  CopyView(ctx.Input(0),
           op.View(ctx.Input(0).shape(), ctx.Output(0).shape(), ctx.OptionalInput(1),
                   ctx.OptionalInput(3), ctx.OptionalInput(4)),
           ctx.Output(0), ctx.pool());
}

void RunExpand(const ops::Expand&, KernelContext& ctx) {
  CopyView(ctx.Input(0), ops::Expand::View(ctx.Input(0).shape(), ctx.Output(0).shape()),
           ctx.Output(0), ctx.pool());
}

void RunSplit(const ops::Split& op, KernelContext& ctx) {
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

void RunConcat(const ops::Concat& op, KernelContext& ctx) {
  Tensor& y = ctx.Output(0);
  const int64_t rows = y.shape().Product(0, NormalizeAxis(op.axis, y.rank()));
  const int64_t row_bytes = static_cast<int64_t>(y.byte_size()) / rows;
  // Threads take equal ranges of the output's bytes, as there may be just one row.
  ctx.pool().ForRanges(y.size(), 1, [&](int64_t first, int64_t last) {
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
class GatherKernel final : public Kernel {
 public:
  explicit GatherKernel(const Request& request) : axis_(request.op.As<ops::Gather>()->axis) {
    const StoredTensor* table = request.constants[0];
    if (table && BitWidth(table->type) >= 8) table_ = table->data;
  }

  void Run(KernelContext& ctx) const override {
    const Tensor &x = ctx.Input(0), &indices = ctx.Input(1);
    const AxisSplit split(x.shape(), NormalizeAxis(axis_, x.rank()));
    const auto* table =
        table_.empty() ? x.bytes() : reinterpret_cast<const std::byte*>(table_.data());
    const int64_t row_bytes = split.inner * static_cast<int64_t>(ElementSize(x.type()));
    std::byte* y = ctx.Output(0).bytes();
    ctx.pool().ForRanges(
        split.outer * indices.size(), split.inner + 8, [&](int64_t begin, int64_t end) {
          for (int64_t row = begin; row < end; ++row) {
            const int64_t at = row % indices.size();
            const int64_t index = indices.type() == kInt64 ? indices.data<int64_t>()[at]
                                                           : indices.data<int32_t>()[at];
            if (index < -split.length || index >= split.length) {
              Fail<RunError>(
                  "index {} is out of range for axis {} of shape {}. Use an index from {} to {}.",
                  index, axis_, x.shape(), -split.length, split.length - 1);
            }
            const int64_t source =
                row / indices.size() * split.length + (index < 0 ? index + split.length : index);
            std::memcpy(y + row * row_bytes, table + source * row_bytes, row_bytes);
          }
        });
  }
  std::string_view name() const override { return "gather"; }
  bool Consumes(int input) const override { return input == 0 && !table_.empty(); }

 private:
  int64_t axis_;
  Bytes table_;
};

bool MovesBytes(const Request& request) {
  const ElementType type = request.input_types[0].element_type();
  return type != kUndefined && type != kString;
}

template <class Op, void (*Function)(const Op&, KernelContext&)>
bool RegisterCopy() {
  return kernel::Register(kernel::Tier::kTuned, typeid(Op), [](const Request& request) {
    return MovesBytes(request) ? MakePlain<Op, Function>(request, "copy") : nullptr;
  });
}

[[maybe_unused]] const bool kCopiesAdded =
    RegisterCopy<ops::Transpose, RunTranspose>() &&
    RegisterCopy<ChannelsFirst, RunChannelsFirst>() && RegisterCopy<ops::Slice, RunSlice>() &&
    RegisterCopy<ops::Expand, RunExpand>() && RegisterCopy<ops::Split, RunSplit>() &&
    RegisterCopy<ops::Concat, RunConcat>();

std::unique_ptr<Kernel> MakeGather(const Request& request) {
  return MovesBytes(request) ? std::make_unique<GatherKernel>(request) : nullptr;
}
SARD_TUNED_KERNEL(ops::Gather, MakeGather);

}  // namespace
}  // namespace sard::cpu
