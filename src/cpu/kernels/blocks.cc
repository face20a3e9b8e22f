#include "cpu/kernels/blocks.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "cpu/kernels/tuned.h"

namespace sard::cpu {
namespace {

// The output's shape, with neighbouring axes joined wherever every input steps evenly over both. It
// has at least two axes, and each input's last stride is 0 or 1.
struct Loops {
  explicit Loops(StepContext& ctx) {
    const Shape& full = ctx.Output(0).shape();
    const int inputs = ctx.num_inputs();
    Shape each[kMaxBlockInputs];
    for (int i = 0; i < inputs; ++i) {
      each[i] = BroadcastStrides(ctx.Input(i).shape(), full.rank());
      strides[i] = {0, 0};
    }
    for (int axis = 0; axis < full.rank(); ++axis) {
      if (full[axis] == 1) continue;
      bool joins = true;
      for (int i = 0; i < inputs; ++i) joins &= strides[i].back() == each[i][axis] * full[axis];
      if (!joins && shape.back() != 1) {
        shape.push_back(1);
        for (int i = 0; i < inputs; ++i) strides[i].push_back(0);
      }
      shape.end()[-1] *= full[axis];
      for (int i = 0; i < inputs; ++i) strides[i].end()[-1] = each[i][axis];
    }
  }

  Shape shape = {1, 1};
  Shape strides[kMaxBlockInputs];
};

template <int kWidth>
void Spread(const BroadcastBlock::Input& input, int64_t rows, int64_t columns, std::byte* target) {
  for (int64_t row = 0; row < rows; ++row, target += columns * kWidth) {
    const std::byte* source = input.data + row * input.stride * kWidth;
    if (!input.repeats) {
      std::memcpy(target, source, columns * kWidth);
      continue;
    }
    std::byte element[kWidth];
    std::memcpy(element, source, kWidth);
    for (int64_t i = 0; i < columns; ++i) std::memcpy(target + i * kWidth, element, kWidth);
  }
}

// Holds an input broadcast over a block. Successive blocks often have the same one.
class SpreadInput {
 public:
  const std::byte* For(const BroadcastBlock& block, int index, int64_t width) {
    const BroadcastBlock::Input& input = block.inputs[index];
    if (!input.repeats && (block.rows == 1 || input.stride == block.columns)) return input.data;
    if (input.data != source_ || block.rows * block.columns > size_) {
      const auto spread = width == 1   ? Spread<1>
                          : width == 2 ? Spread<2>
                          : width == 4 ? Spread<4>
                                       : Spread<8>;
      spread(input, block.rows, block.columns, buffer_);
      source_ = input.data;
      size_ = block.rows * block.columns;
    }
    return buffer_;
  }

 private:
  alignas(kAlignment) std::byte buffer_[kBlockBytes];
  const std::byte* source_ = nullptr;
  int64_t size_ = 0;
};

}  // namespace

void ForEachBlock(StepContext& ctx, int64_t cost, int64_t flatten_below,
                  FunctionRef<void(const BroadcastBlock&)> visit) {
  Tensor& y = ctx.Output(0);
  const int inputs = ctx.num_inputs();
  const auto output_width = static_cast<int64_t>(ElementSize(y.type()));
  int64_t widths[kMaxBlockInputs], widest = std::max<int64_t>(output_width, sizeof(float));
  BroadcastBlock whole = {y.bytes(), 1, y.size()};
  bool broadcasts = false;
  for (int i = 0; i < inputs; ++i) {
    const Tensor& x = ctx.Input(i);
    widths[i] = static_cast<int64_t>(ElementSize(x.type()));
    widest = std::max(widest, widths[i]);
    whole.inputs[i] = {x.bytes(), 0, false};
    broadcasts |= x.size() != y.size();
  }
  const int64_t capacity = kBlockBytes / widest;
  if (!broadcasts && y.size() <= capacity) return visit(whole);

  const Loops loops(ctx);
  const int rank = loops.shape.rank();
  const int64_t rows = loops.shape[rank - 2], columns = loops.shape[rank - 1];
  const int64_t block_columns = std::min(columns, capacity), block_rows = capacity / block_columns;
  Shape blocks = loops.shape;
  blocks[rank - 2] = DivideUp(rows, block_rows);
  blocks[rank - 1] = DivideUp(columns, block_columns);
  const Shape output_strides = loops.shape.Strides();
  cost *= std::min(rows, block_rows) * block_columns;
  ctx.pool().ForRanges(blocks.NumElements(), cost, [&](int64_t begin, int64_t end) {
    SpreadInput spread[kMaxBlockInputs];
    Shape place = IndexAt(begin, blocks), index = place;
    BroadcastBlock block = whole;
    for (int64_t task = begin; task < end; ++task, NextIndex(place, blocks)) {
      std::copy(place.begin(), place.end(), index.begin());
      const int64_t row = index[rank - 2] *= block_rows, column = index[rank - 1] *= block_columns;
      block.output = whole.output + Offset(index, output_strides) * output_width;
      block.rows = std::min(block_rows, rows - row);
      block.columns = std::min(block_columns, columns - column);
      for (int i = 0; i < inputs; ++i) {
        const Shape& strides = loops.strides[i];
        block.inputs[i] = {whole.inputs[i].data + Offset(index, strides) * widths[i],
                           strides[rank - 2], strides.back() == 0};
        if (columns < flatten_below) block.inputs[i] = {spread[i].For(block, i, widths[i])};
      }
      if (columns < flatten_below) block.columns *= std::exchange(block.rows, 1);
      visit(block);
    }
  });
}

}  // namespace sard::cpu
