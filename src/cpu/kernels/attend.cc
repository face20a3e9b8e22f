#include "cpu/kernels/attend.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <utility>

namespace sard::cpu {
namespace {

using enum Heads::Axis;

// These scores, keys and values fit in the smallest L2 cache that is common. The sizes are the
// same on every machine, so that results are.
constexpr int64_t kMostQueries = 96, kMostKeys = 512;
// A decoding step is cut along the keys, at fixed places. The heads that share a chunk's keys take
// their turns while it is in the cache, so it is read from memory once.
constexpr int64_t kChunk = 64;

}  // namespace

Heads::Heads(const Tensor& tensor, const FusedAttention::Operand& operand)
    : data(const_cast<std::byte*>(tensor.bytes())), repeats(operand.repeats) {
  Shape shape = tensor.shape();
  if (operand.is_cache) shape[operand.axes[kPosition]] = 1;
  Shape steps = BroadcastStrides(shape, shape.rank());
  if (operand.is_cache) steps[operand.axes[kPosition]] = shape.NumElements();
  if (operand.stack_axis >= 0)
    data = static_cast<float*>(data) + operand.stack_index * steps[operand.stack_axis];
  for (int i = 0; i < 4; ++i) {
    if (operand.axes[i] < 0) continue;
    sizes[i] = tensor.shape()[operand.axes[i]];
    strides[i] = steps[operand.axes[i]];
  }
}

Heads::Heads(const Tensor& tensor)
    : Heads(tensor,
            {{tensor.rank() - 4, tensor.rank() - 3, tensor.rank() - 2, tensor.rank() - 1}}) {}

void AttentionTask::AddStep(const ScoreStep& step, const Tensor* mask) {
  Heads& heads = masks[num_steps];
  steps[num_steps++] = step;
  if (mask) heads = Heads(*mask);
  if (step.heads_for_each == 0) return;
  heads.sizes[kBatch] = 1;
  heads.sizes[kHead] = mask->shape().Product(0, mask->rank() - 2);
  heads.strides[kHead] = heads.sizes[kPosition] * heads.sizes[kFeature];
  heads.repeats = step.heads_for_each;
}

void AttentionTask::AddCap(float cap) {
  if (cap <= 0) return;
  scale /= cap;
  AddStep({.kind = ScoreStep::kCap, .number = cap});
}

// A block of one head's queries, with the thread's memory for them.
struct Attender::Queries {
  int64_t batch, head, first, count;
  float* scaled;  // [count, features]
  float* scores;
  float* sums;  // [count, padded features of the values]
  Matrix k, v;  // Packed, if they are at all.
  bool fetches_next_chunk = false;
};

Attender::Attender(const AttentionTask& task, ScratchLayout& scratch, ThreadPool& pool)
    : task_(task),
      scratch_(scratch),
      pool_(pool),
      packed_k_(task.q.sizes[kFeature], task.v.sizes[kPosition]),
      packed_v_(task.v.sizes[kPosition], task.v.sizes[kFeature]),
      // For the one query of a decoding step, packing would cost more than the products.
      packs_(task.y.sizes[kPosition] >= 4),
      places_(!packs_
                  ? 0
                  : std::min<int64_t>(std::max(task.k.count(), task.v.count()), pool.threads())),
      query_block_(
          EvenPiece(std::max<int64_t>(task.y.sizes[kPosition], 1), kMostQueries, simd::kTileRows)),
      key_block_(
          EvenPiece(std::max<int64_t>(task.v.sizes[kPosition], 1), kMostKeys, simd::kWidestPanel)),
      score_stride_(key_block_ + 16),  // Rows then fall into different sets of the cache.
      k_part_(scratch.Reserve(CheckedMul(packed_k_.size(), places_))),
      v_part_(scratch.Reserve(CheckedMul(packed_v_.size(), places_))),
      query_part_(scratch.Reserve(query_block_ * packed_k_.depth, pool.threads())),
      score_part_(scratch.Reserve(query_block_ * score_stride_, pool.threads())),
      sum_part_(scratch.Reserve(query_block_ * packed_v_.padded_columns, pool.threads())),
      packed_part_(scratch.Reserve<Packed>(1, places_)) {
  if (packs_ || packed_v_.depth <= kChunk) return;
  const int64_t chunks = DivideUp(packed_v_.depth, kChunk);
  const int64_t queries = task.y.count() * task.y.sizes[kPosition];
  chunk_peaks_ = scratch.Reserve(chunks, queries);
  chunk_sums_ = scratch.Reserve(CheckedMul(chunks, packed_v_.padded_columns + 1), queries);
}

void Attender::Run(Visible visible) {
  const Heads& y = task_.y;
  const int64_t queries = y.sizes[kPosition];
  if (y.count() == 0 || queries == 0 || y.sizes[kFeature] == 0) return;
  packed_k_.data = scratch_.Get(k_part_);
  packed_v_.data = scratch_.Get(v_part_);
  for (int64_t place = 0; place < places_; ++place) *scratch_.Get(packed_part_, place) = {};
  if (!PacksByThread()) {
    pool_.For(places_, [&](int64_t i, int) {
      Pack(i, {i < task_.k.count() ? i : -1, i < task_.v.count() ? i : -1});
    });
  }
  const Interval chunks = ChunksToShare(visible);
  AttendToChunks(chunks, visible);
  // The blocks do not follow the threads, as the keys that a block passes over decide its rounding.
  const int64_t keys = chunks.size() > 0 ? chunks.size() : packed_v_.depth;
  const Work work = {.items = y.count(),
                     .rows = {queries, query_block_, packs_ ? 8.0 : 1.0, query_block_},
                     .cost = Real(keys) * Real(packed_k_.depth + packed_v_.columns) / 2};
  Partition(work, pool_).Run(pool_, [&](const Task& task) {
    const int64_t batch = task.item / y.sizes[kHead], head = task.item % y.sizes[kHead];
    const int64_t wanted = task_.query_ends ? KeyEnds::Of(*task_.query_ends, batch) : queries;
    const Interval rows = {task.rows.begin, std::clamp(wanted, task.rows.begin, task.rows.end)};
    if (rows.size() > 0) Attend(QueriesOf(batch, head, rows, task.thread), chunks, visible);
    for (int64_t query = rows.end; query < task.rows.end; ++query)
      std::fill_n(y.At(y.Number(batch, head), query), y.sizes[kFeature], 0.0F);
  });
}

Attender::Queries Attender::QueriesOf(int64_t batch, int64_t head, Interval queries,
                                      int thread) const {
  const Packed place = PlaceOfHead(batch, head, thread);
  return {batch,
          head,
          queries.begin,
          queries.size(),
          scratch_.Get(query_part_, thread),
          scratch_.Get(score_part_, thread),
          scratch_.Get(sum_part_, thread),
          packed_k_.Item(place.k),
          packed_v_.Item(place.v)};
}

void Attender::Scale(const Queries& queries) const {
  const Heads& q = task_.q;
  simd::ScaleRows(
      {q.At(q.Number(queries.batch, queries.head), queries.first), q.strides[kPosition]},
      {&task_.scale}, {queries.scaled, packed_k_.depth, queries.count, packed_k_.depth});
}

Interval Attender::ChunksToShare(Visible visible) const {
  if (packs_) return {};
  Interval chunks = {INT64_MAX, 0};
  for (int64_t batch = 0; batch < task_.y.sizes[kBatch]; ++batch) {
    for (int64_t query = 0; query < task_.y.sizes[kPosition]; ++query) {
      const KeyRange range = visible(batch, query);
      if (range.first >= range.end) continue;
      chunks = {std::min(chunks.begin, range.first / kChunk),
                std::max(chunks.end, DivideUp(range.end, kChunk))};
    }
  }
  return chunks.size() > 1 ? chunks : Interval();
}

void Attender::AttendToChunks(Interval chunks, Visible visible) const {
  const Heads& y = task_.y;
  const int64_t queries = y.sizes[kPosition], width = packed_v_.padded_columns;
  const auto attend = [&](int64_t batch, int64_t head, int64_t query, int64_t chunk,
                          const Task& task) {
    const int64_t number = y.Number(batch, head) * queries + query;
    const int64_t first_key = (chunks.begin + chunk) * kChunk;
    Queries one = QueriesOf(batch, head, {query, query + 1}, task.thread);
    one.sums = scratch_.Get(chunk_sums_, number) + chunk * (width + 1);
    one.fetches_next_chunk = chunk + 1 < task.rows.end;
    float peaks[simd::kWidestPanel] = {-FLT_MAX};
    one.sums[width] = 0;
    Scale(one);
    const auto in_chunk = [&](int64_t, int64_t) {
      const KeyRange range = visible(batch, query);
      return KeyRange{std::max(range.first, first_key), std::min(range.end, first_key + kChunk)};
    };
    Accumulate(one, in_chunk, peaks, one.sums + width);
    scratch_.Get(chunk_peaks_, number)[chunk] = peaks[0];
  };
  const Work work = {.items = y.sizes[kBatch],
                     .rows = {chunks.size(), 1, 0.5},
                     // In a cache that grows, the heads of one position are neighbours.
                     .columns = {y.sizes[kHead], std::max<int64_t>(task_.k.repeats, 1), 0.5},
                     .cost = Real(2 * kChunk * queries * (packed_k_.depth + width))};
  Partition(work, pool_).Run(pool_, [&](const Task& task) {
    // No chunk before it has fetched the task's first.
    const int64_t first_key = (chunks.begin + task.rows.begin) * kChunk;
    for (const Heads* heads : {&task_.k, &task_.v}) {
      for (int64_t head = task.columns.begin; head < task.columns.end; head += heads->repeats) {
        simd::Fetch({heads->At(heads->Number(task.item, head), first_key),
                     heads->strides[kPosition], std::min(kChunk, packed_v_.depth - first_key),
                     heads->sizes[kFeature]});
      }
    }
    for (int64_t chunk = task.rows.begin; chunk < task.rows.end; ++chunk) {
      for (int64_t head = task.columns.begin; head < task.columns.end; ++head) {
        for (int64_t query = 0; query < queries; ++query)
          attend(task.item, head, query, chunk, task);
      }
    }
  });
}

// The peaks are the scores of one more softmax, whose values are the chunks' sums.
void Attender::JoinChunks(const Queries& queries, Interval chunks, float* totals) const {
  const int64_t width = packed_v_.padded_columns, count = chunks.size();
  std::fill_n(queries.sums, queries.count * width, 0.0F);
  for (int64_t i = 0; i < queries.count; ++i) {
    const int64_t number =
        task_.y.Number(queries.batch, queries.head) * task_.y.sizes[kPosition] + queries.first + i;
    float* const weights = scratch_.Get(chunk_peaks_, number);
    const float* const sums = scratch_.Get(chunk_sums_, number);
    const auto [peak, total] = StartOfSoftmax(queries.head);
    float peaks[simd::kWidestPanel] = {peak}, decays[simd::kWidestPanel] = {}, unused = 0;
    simd::Exponentiate({weights, 0, 1, count}, peaks, &unused, decays);
    totals[i] = total * decays[0];
    simd::MixValues(weights, {sums, width + 1, count, width}, queries.sums + i * width);
    simd::MixValues(weights, {sums + width, width + 1, count, 1}, &totals[i]);
  }
}

Attender::Packed Attender::PlaceOfHead(int64_t batch, int64_t head, int thread) const {
  if (!packs_) return {0, 0};
  const Packed numbers = {task_.k.Number(batch, head), task_.v.Number(batch, head)};
  if (!PacksByThread()) return numbers;
  Pack(thread, numbers);
  return {thread, thread};
}

void Attender::Pack(int64_t place, Packed wanted) const {
  const Heads &k = task_.k, &v = task_.v;
  const Packed held = std::exchange(*scratch_.Get(packed_part_, place), wanted);
  if (wanted.v != held.v)
    packed_v_.Item(place).PackRows(v.At(wanted.v, 0), v.strides[kPosition], 0, packed_v_.depth);
  for (int64_t p = 0; wanted.k != held.k && p < packed_k_.panels(); ++p)
    packed_k_.Item(place).PackTransposed(k.At(wanted.k, 0), k.strides[kPosition], p);
}

void Attender::Attend(const Queries& queries, Interval chunks, Visible visible) const {
  const auto [batch, head, first, count, scaled, score_memory, sum_memory, keys, values,
              fetches_next_chunk] = queries;
  const Heads& y = task_.y;
  if (chunks.size() == 0) Scale(queries);
  float peaks[kMostQueries], totals[kMostQueries];
  if (chunks.size() > 0) {
    JoinChunks(queries, chunks, totals);
  } else {
    const auto [peak, total] = StartOfSoftmax(head);
    std::fill_n(peaks, kMostQueries, peak);
    std::fill_n(totals, count, total);
    Accumulate(queries, visible, peaks, totals);
  }

  using Blank = AttentionTask::Blank;
  const int64_t stride = packed_v_.padded_columns, features = y.sizes[kFeature];
  const bool is_ordinary = simd::AreFinite({sum_memory, stride, count, features});
  for (int64_t i = 0; i < count; ++i) {
    Queries query = queries;
    query.first += i;
    query.count = 1;
    query.scaled += i * packed_k_.depth;
    query.sums += i * stride;
    if (!is_ordinary && !simd::AreFinite({query.sums, stride, 1, features})) {
      if (chunks.size() > 0) Scale(query);
      totals[i] = AccumulateWithCare(query, visible(batch, first + i));
    }
    if (task_.blank == Blank::kIfNan && std::isnan(totals[i])) {
      MixZeros(query);
      totals[i] = 1;
    }
    if (totals[i] == 0 && (task_.blank != Blank::kNever || packed_v_.depth == 0)) totals[i] = 1;
  }
  // The division by each row's total is left to the result, which has fewer elements.
  simd::DivideRows({sum_memory, stride}, {totals, 1},
                   {y.At(y.Number(batch, head), first), y.strides[kPosition], count, features});
}

std::pair<float, float> Attender::StartOfSoftmax(int64_t head) const {
  const simd::Operand& sinks = task_.sinks;
  const float sink = sinks.data ? sinks.data[head * sinks.stride] : -INFINITY;
  return {std::max(sink, -FLT_MAX), sink == -INFINITY ? 0.0F : 1.0F};
}

void Attender::Accumulate(const Queries& queries, Visible visible, float* peaks,
                          float* totals) const {
  const auto [batch, head, first, count, scaled, score_memory, sum_memory, keys, values,
              fetches_next_chunk] = queries;
  const simd::Block sums = {sum_memory, packed_v_.padded_columns, count, packed_v_.padded_columns};
  std::fill_n(sums.data, count * sums.stride, 0.0F);
  float factors[kMostQueries] = {};
  const KeyRange top = visible(batch, first), bottom = visible(batch, first + count - 1);
  const int64_t start = packs_ ? top.first / simd::kWidestPanel * simd::kWidestPanel : top.first;
  for (int64_t key = start; key < bottom.end; key += key_block_) {
    const simd::Block scores = {score_memory, score_stride_, count,
                                std::min(key_block_, bottom.end - key)};
    Score(queries, key, scores);
    Adjust(queries, key, scores);
    for (int64_t i = 0; i < count && (key < bottom.first || key + scores.columns > top.end); ++i) {
      const KeyRange range = visible(batch, first + i);
      float* row = scores.data + i * scores.stride;
      const auto at = [&](int64_t j) {
        return row + std::clamp<int64_t>(j - key, 0, scores.columns);
      };
      std::fill(row, at(range.first), -INFINITY);
      std::fill(at(range.end), row + scores.columns, -INFINITY);
    }
    simd::Exponentiate(scores, peaks, totals, factors);
    if (key > start) simd::ScaleRows({sums.data, sums.stride}, {factors, 1}, sums);
    Mix(queries, key, scores);
  }
}

float Attender::AccumulateWithCare(const Queries& query, KeyRange range) const {
  const int64_t stride = packed_v_.padded_columns;
  const simd::Block sums = {query.sums, stride, 1, stride};
  std::fill_n(sums.data, stride, 0.0F);
  float peaks[kMostQueries], factors[kMostQueries] = {};
  auto [peak, total] = StartOfSoftmax(query.head);
  std::fill_n(peaks, kMostQueries, peak);
  // Weights that add up to at most 1 cannot overflow the sums. A power of 2 does not round.
  const float shrink = std::ldexp(1.0F, -std::ilogb(range.end - range.first + 1) - 1);
  const int64_t start = range.first / simd::kWidestPanel * simd::kWidestPanel;
  for (int64_t key = start; key < range.end; key += key_block_) {
    const int64_t count = std::min(key_block_, range.end - key);
    const simd::Block scores = {query.scores, score_stride_, 1, count};
    Score(query, key, scores);
    Adjust(query, key, scores);
    bool hidden[kMostKeys];
    for (int64_t j = 0; j < count; ++j) hidden[j] = key + j < range.first;
    if (task_.blank == AttentionTask::Blank::kIfHidden) {
      FindHidden(query, key, std::span(hidden).first(count));
    }
    simd::FillWhere(hidden, true, -INFINITY, scores.data, count);
    simd::Exponentiate(scores, peaks, &total, factors);
    simd::ScaleRows({sums.data, stride}, {factors}, sums);
    simd::ScaleRows({scores.data}, {&shrink}, scores);
    for (const bool *from = hidden, *end = hidden + count;
         (from = std::find(from, end, false)) != end;) {
      const bool* to = std::find(from, end, true);
      simd::MixValues(scores.data + (from - hidden),
                      VectorsOf(task_.v, query, key + (from - hidden), to - from), sums.data);
      from = to;
    }
  }
  return total * shrink;
}

void Attender::FindHidden(const Queries& query, int64_t first_key, std::span<bool> hidden) const {
  for (int s = 0; s < task_.num_steps; ++s) {
    const ScoreStep::Kind kind = task_.steps[s].kind;
    if (kind == ScoreStep::kCap) continue;
    const Heads& mask = task_.masks[s];
    const int64_t number = MaskNumber(s, query);
    for (int64_t j = 0; j < std::ssize(hidden); ++j) {
      const int64_t at = (first_key + j) * mask.strides[kFeature];
      hidden[j] |= kind == ScoreStep::kCombine ? mask.At(number, query.first)[at] == -INFINITY
                                               : !mask.At<bool>(number, query.first)[at];
    }
  }
}

// Zero times a value that is not finite is NaN.
void Attender::MixZeros(const Queries& query) const {
  std::fill_n(query.sums, packed_v_.padded_columns, 0.0F);
  std::fill_n(query.scores, key_block_, 0.0F);
  for (int64_t key = 0; key < packed_v_.depth; key += key_block_) {
    simd::MixValues(query.scores,
                    VectorsOf(task_.v, query, key, std::min(key_block_, packed_v_.depth - key)),
                    query.sums);
  }
}

simd::Vectors Attender::VectorsOf(const Heads& heads, const Queries& queries, int64_t first_key,
                                  int64_t count) {
  simd::Vectors vectors = {heads.At(heads.Number(queries.batch, queries.head), first_key),
                           heads.strides[kPosition], count, heads.sizes[kFeature]};
  // Heads whose vectors are interleaved, or the same, each fetch a part of the next chunk.
  if (queries.fetches_next_chunk) {
    const bool interleaved = heads.strides[kHead] < heads.strides[kPosition];
    const int64_t sharers = heads.repeats * (interleaved ? heads.sizes[kHead] : 1);
    const int64_t place = queries.head % sharers;
    const int64_t size =
        std::min(kChunk * heads.strides[kPosition], kChunk * vectors.size * sharers) / sharers;
    const int64_t first = heads.Number(queries.batch, queries.head - place);
    vectors.upcoming = {heads.At(first, first_key + kChunk) + place * size, size};
  }
  return vectors;
}

int64_t Attender::MaskNumber(int step, const Queries& queries) const {
  const Heads& mask = task_.masks[step];
  return task_.steps[step].heads_for_each == 0
             ? mask.Number(queries.batch, queries.head)
             : mask.Number(0, task_.y.Number(queries.batch, queries.head));
}

void Attender::Score(const Queries& queries, int64_t first_key, const simd::Block& scores) const {
  const int64_t depth = packed_k_.depth;
  if (!packs_) {
    const simd::Vectors keys = VectorsOf(task_.k, queries, first_key, scores.columns);
    for (int64_t i = 0; i < scores.rows; ++i)
      simd::ScoreKeys(queries.scaled + i * depth, keys, scores.data + i * scores.stride);
    return;
  }
  const Matrix& k = queries.k;
  for (int64_t j = 0, p = first_key / k.panel_width; j < scores.columns; j += k.panel_width, ++p) {
    simd::MultiplyPanel({queries.scaled, depth, depth}, k.Panel(p), k.Stride(p), {},
                        {scores.data + j, scores.stride, scores.rows, k.Stride(p)},
                        {k.Panel(p) + depth * k.Stride(p), depth * k.panel_width});
  }
}

void Attender::Adjust(const Queries& queries, int64_t first_key, const simd::Block& scores) const {
  const simd::Operand same = {scores.data, scores.stride};
  for (int s = 0; s < task_.num_steps; ++s) {
    const ScoreStep& step = task_.steps[s];
    const Heads& mask = task_.masks[s];
    const int64_t number = MaskNumber(s, queries);
    const int64_t along = mask.strides[kFeature];
    if (step.kind == ScoreStep::kCap) {
      simd::Activate({simd::Activation::kTanh}, same, scores);
      simd::Combine(simd::Arithmetic::kMul, same, {&step.number, 0, true}, scores);
    } else if (step.kind == ScoreStep::kCombine) {
      const float* from = mask.At(number, queries.first) + first_key * along;
      simd::Combine(step.arithmetic, same, {from, mask.strides[kPosition], along == 0}, scores);
    } else {
      const bool when = step.kind == ScoreStep::kHide;
      const bool* flags = mask.At<bool>(number, queries.first) + first_key * along;
      for (int64_t i = 0; i < scores.rows; ++i, flags += mask.strides[kPosition]) {
        float* row = scores.data + i * scores.stride;
        if (along != 0) {
          simd::FillWhere(flags, when, step.number, row, scores.columns);
        } else if (*flags == when) {
          std::fill_n(row, scores.columns, step.number);
        }
      }
    }
  }
}

void Attender::Mix(const Queries& queries, int64_t first_key, const simd::Block& weights) const {
  const int64_t stride = packed_v_.padded_columns, keys = weights.columns;
  if (!packs_) {
    const simd::Vectors values = VectorsOf(task_.v, queries, first_key, keys);
    for (int64_t i = 0; i < weights.rows; ++i)
      simd::MixValues(weights.data + i * weights.stride, values, queries.sums + i * stride);
    return;
  }
  const Matrix& v = queries.v;
  for (int64_t p = 0; p < v.panels(); ++p) {
    float* sums = queries.sums + p * v.panel_width;
    const bool wraps = p + 1 == v.panels();
    const int64_t next = wraps ? 0 : p + 1, next_key = first_key + (wraps ? keys : 0);
    simd::MultiplyPanel({weights.data, weights.stride, keys}, v.Panel(p) + first_key * v.Stride(p),
                        v.Stride(p), {.addend = sums, .addend_stride = stride},
                        {sums, stride, weights.rows, v.Stride(p)},
                        {v.Panel(next) + next_key * v.Stride(next), keys * v.Stride(next)});
  }
}

void Rotation::Apply(const float* x, const float* cosines, const float* sines, float* y) const {
  if (!interleaved) simd::RotateHalves(x, cosines, sines, 0, y, pairs);
  for (int64_t i = 0; interleaved && i < pairs; ++i) {
    const float first = x[2 * i], second = x[2 * i + 1];
    y[2 * i] = first * cosines[i] - second * sines[i];
    y[2 * i + 1] = first * sines[i] + second * cosines[i];
  }
  std::copy(x + 2 * pairs, x + size, y + 2 * pairs);
}

}  // namespace sard::cpu
