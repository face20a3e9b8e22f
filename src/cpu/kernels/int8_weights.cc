#include "cpu/kernels/int8_weights.h"

#include "base/late_bytes.h"
#include "cpu/matrix/weight_memory.h"
#include "cpu/operators/fused.h"

namespace sard::cpu {

Int8Weights::Int8Weights(const Int8Product& op, const StoredTensor& source, Int8Epilogue& epilogue,
                         ThreadPool& pool) {
  const int64_t depth = std::ssize(source.data) / op.columns();
  channels = op.conv ? source.dims[1] : depth;
  const int64_t places = depth / channels;
  if (op.conv) {
    groups = op.conv->group;
    if (op.conv->window.dilation(static_cast<int>(source.dims.size()) - 3) == 1)
      places_in_tap = source.dims.back();
  }
  columns = op.columns() / groups;
  taps = places / places_in_tap;
  const int shift = source.type == kUInt8 ? 128 : 0;
  if (std::count(op.weight_zeros.begin(), op.weight_zeros.end(), shift) != op.columns()) {
    for (const int zero : op.weight_zeros) zeros.push_back(zero - shift);
    zeros.resize(zeros.size() + simd::kSumsReadAtOnce);
  }
  suits_winograd = op.conv && HasWinogradWindow(*op.conv, source.dims) && form.width == 2 &&
                   zeros.empty() && channels % form.panel == 0 && channels >= 32;
  // Bytes are limited where they are staged, so the steps of all windows must line up.
  form = simd::ActiveInt8Form(!suits_winograd && channels % 4 == 0);
  steps = DivideUp(places_in_tap * channels, form.per_step());
  panels_ = DivideUp(columns, form.panel);
  const int64_t all_panels = groups * panels_ + (zeros.empty() ? 0 : 1);
  memory_ = AllocateWeights(CheckedMul(all_panels, panel_size()), pool);

  // Where each of a column's weights goes in its panel, in the order in which the source has them.
  std::vector<int64_t> targets;
  for (int64_t i = 0; i < depth; ++i) {
    const int64_t place = i % places, k = place % places_in_tap * channels + i / places;
    const int64_t step = place / places_in_tap * steps + k / form.per_step();
    targets.push_back(step * step_size() + k % form.per_step());
  }
  const bool by_rows = !op.conv && !op.transposed;
  const int64_t column_stride = by_rows ? 1 : depth, depth_stride = by_rows ? columns : 1;
  const Bytes loaded = LoadOnThreads(source.data, pool);
  ShareOut(pool, all_panels, static_cast<double>(source.data.size()), [&](int64_t p, int) {
    int8_t* const panel = data() + p * panel_size();
    std::fill_n(panel, panel_size(), 0);
    if (p == groups * panels_) {
      for (const int64_t target : targets) panel[target] = 1;
      return;
    }
    const int64_t left = p % panels_ * form.panel, first = p / panels_ * columns + left;
    const int64_t count = std::min<int64_t>(form.panel, columns - left), width = form.per_step();
    const char* const from = loaded.data() + first * column_stride;
    const int64_t across = column_stride, down = depth_stride;
    const int flip = shift;
    std::vector<int64_t> totals(count);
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
    for (int64_t c = 0; c < count; ++c)
      epilogue.AddToTotal(first + c, totals[c] - depth * (op.weight_zeros[first + c] - shift));
  });
  const int64_t lines = by_rows ? depth : op.columns(), length = by_rows ? op.columns() : depth;
  ReadBackFromPacked(source.data, lines, length, [=, packed = *this](int64_t line, char* target) {
    const auto column = [&](int64_t index) {
      const int64_t c = index % packed.columns;
      return packed.Panel(index / packed.columns, c) +
             c % packed.form.panel * packed.form.per_step();
    };
    const int8_t* const own = by_rows ? nullptr : column(line);
    for (int64_t i = 0; i < length; ++i) {
      target[i] = static_cast<char>((by_rows ? column(i)[targets[line]] : own[targets[i]]) ^ shift);
    }
  });
}

}  // namespace sard::cpu
