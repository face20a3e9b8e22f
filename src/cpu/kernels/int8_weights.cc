#include "cpu/kernels/int8_weights.h"

#include "base/late_bytes.h"
#include "cpu/matrix/weight_memory.h"
#include "cpu/operators/fused.h"
#include "kernel/packed_forms.h"

namespace sard::cpu {
namespace {

// What makes bytes of this type signed.
int ShiftOf(const StoredTensor& source) { return source.type == kUInt8 ? 128 : 0; }

int8_t* BytesAt(const Matrix& matrix, int64_t panel) {
  return reinterpret_cast<int8_t*>(matrix.Panel(panel));
}

}  // namespace

Int8Weights::Int8Weights(const Request& request, Int8Epilogue& epilogue) {
  const Int8Product& op = *request.op.As<Int8Product>();
  const StoredTensor& source = *request.constants[Int8Product::kWeights];
  const int64_t depth = std::ssize(source.data) / op.columns();
  channels = op.conv ? source.dims[1] : depth;
  if (op.conv) {
    groups = op.conv->group;
    if (op.conv->window.dilation(static_cast<int>(source.dims.size()) - 3) == 1)
      places_in_tap = source.dims.back();
  }
  columns = op.columns() / groups;
  taps = depth / channels / places_in_tap;
  const int shift = ShiftOf(source);
  if (std::count(op.weight_zeros.begin(), op.weight_zeros.end(), shift) != op.columns()) {
    for (const int zero : op.weight_zeros) zeros.push_back(zero - shift);
    zeros.resize(zeros.size() + simd::kSumsReadAtOnce);
  }
  suits_winograd = op.conv && HasWinogradWindow(*op.conv, source.dims) && tile.form.width == 2 &&
                   zeros.empty() && channels % tile.columns == 0 && channels >= 32;
  // Bytes are limited where they are staged, so the steps of all windows must line up.
  tile = simd::BestByteTile(!suits_winograd && channels % 4 == 0);
  steps = DivideUp(places_in_tap * channels, tile.depth);

  const bool by_rows = !op.conv && !op.transposed;
  const Packed packed =
      request.forms.Get(request, {Int8Product::kWeights}, {groups, taps, tile.depth, by_rows},
                        [&] { return Pack(source, by_rows, request.pool); });
  packed_ = packed.weights;
  for (int64_t c = 0; c < op.columns(); ++c)
    epilogue.AddToTotal(c, packed.totals[c] - depth * (op.weight_zeros[c] - shift));
  if (zeros.empty()) return;
  ones_ = PackedWeights(1, ShapeOf(1), request.pool);
  int8_t* const ones = BytesAt(ones_.matrix(), 0);
  std::fill_n(ones, panel_size(), 0);
  for (const int64_t target : Targets(depth)) ones[target] = 1;
}

Matrix Int8Weights::ShapeOf(int64_t count) const {
  const int64_t depth = CheckedMul(taps * steps, tile.depth);
  return {depth, count, {.format = simd::Narrow::kBytes, .width = tile.columns, .depth = depth}};
}

std::vector<int64_t> Int8Weights::Targets(int64_t depth) const {
  const int64_t places = taps * places_in_tap;
  std::vector<int64_t> targets;
  for (int64_t i = 0; i < depth; ++i) {
    const int64_t place = i % places, k = place % places_in_tap * channels + i / places;
    const int64_t step = place / places_in_tap * steps + k / tile.depth;
    targets.push_back(step * tile.columns * tile.depth + k % tile.depth);
  }
  return targets;
}

Int8Weights::Packed Int8Weights::Pack(const StoredTensor& source, bool by_rows,
                                      ThreadPool& pool) const {
  const int64_t all_columns = groups * columns, depth = std::ssize(source.data) / all_columns;
  Packed packed = {{groups, ShapeOf(columns), pool}, std::vector<int64_t>(all_columns)};
  const std::vector<int64_t> targets = Targets(depth);
  const Bytes loaded = LoadOnThreads(source.data, pool);
  const Work work = {.items = groups,
                     .columns = {.size = columns, .unit = tile.columns, .most = tile.columns},
                     .cost = 16 * Real(depth)};
  Partition(work, pool).Run(pool, [&](const Task& task) {
    int8_t* const panel =
        BytesAt(packed.weights.matrix().Item(task.item), task.columns.begin / tile.columns);
    std::fill_n(panel, panel_size(), 0);
    // These are copies, as stores of bytes could otherwise change them for all the compiler knows.
    const int64_t first = task.item * columns + task.columns.begin, count = task.columns.size();
    const int64_t across = by_rows ? 1 : depth, down = by_rows ? columns : 1, width = tile.depth;
    const char* const from = loaded.data() + first * across;
    const int flip = ShiftOf(source);
    int64_t* const totals = &packed.totals[first];
    // A few rows at a time, so that the lines that are read and those that are written stay cached.
    constexpr int64_t kRows = 8;
    for (int64_t top = 0; top < depth; top += kRows) {
      const std::span<const int64_t> rows(&targets[top], std::min(kRows, depth - top));
      for (int64_t c = 0; c < count; ++c) {
        const char* at = from + c * across + top * down;
        int total = 0;
        for (size_t i = 0; i < rows.size(); ++i)
          total += panel[rows[i] + c * width] = static_cast<int8_t>(at[i * down] ^ flip);
        totals[c] += total;
      }
    }
  });
  const int64_t lines = by_rows ? depth : all_columns, length = by_rows ? all_columns : depth;
  const auto unpack = [=, weights = packed.weights, step = tile.depth, shift = ShiftOf(source)](
                          int64_t line, char* target) {
    const Matrix& matrix = weights.matrix();
    const auto column = [&](int64_t index) {
      const int64_t c = index % matrix.columns;
      return BytesAt(matrix.Item(index / matrix.columns), c / matrix.panel_width) +
             c % matrix.panel_width * step;
    };
    const int8_t* const own = by_rows ? nullptr : column(line);
    for (int64_t i = 0; i < length; ++i) {
      target[i] = static_cast<char>((by_rows ? column(i)[targets[line]] : own[targets[i]]) ^ shift);
    }
  };
  ReadBackFromPacked(source.data, lines, length, unpack);
  return packed;
}

}  // namespace sard::cpu
