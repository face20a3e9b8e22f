#include "ops/attention.h"

#include <algorithm>
#include <cmath>

#include "base/thread_pool.h"
#include "ref/dense.h"

namespace sard::ref {
namespace {

using ops::HeadLayout;

struct Heads {
  Heads(const Tensor& tensor, int64_t packed_heads)
      : layout(tensor.shape(), packed_heads), values(tensor.ToVector<double>()) {}
  const double* At(int64_t sample, int64_t head, int64_t position) const {
    return values.data() + layout.At(sample, head, position);
  }

  HeadLayout layout;
  Doubles values;
};

// One query vector. `index` counts through [batch, heads, length], as the rows of the scores do.
struct Row {
  int64_t index;
  int64_t sample;
  int64_t head;
  int64_t position;
};

void ForEachRow(KernelContext& ctx, const HeadLayout& query, int64_t cost,
                FunctionRef<void(const Row&)> visit) {
  const int64_t rows = CheckRoom(ctx, {query.batch, query.heads, query.length});
  ctx.pool().ForRanges(rows, cost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      visit({i, i / query.length / query.heads, i / query.length % query.heads, i % query.length});
    }
  });
}

void Score(const Heads& query, const Heads& key, const Row& row, double scale, double* scores) {
  const int64_t head = row.head / (query.layout.heads / key.layout.heads);
  const double* vector = query.At(row.sample, row.head, row.position);
  for (int64_t j = 0; j < key.layout.length; ++j) {
    scores[j] = scale * Dot(vector, key.At(row.sample, head, j), key.layout.size);
  }
}

void Softmax(double* scores, int64_t count) {
  double peak = -INFINITY;
  double total = 0;
  for (int64_t j = 0; j < count; ++j) peak = std::max(peak, scores[j]);
  for (int64_t j = 0; j < count; ++j) total += scores[j] = std::exp(scores[j] - peak);
  for (int64_t j = 0; j < count; ++j) scores[j] /= total;
}

void Mix(const double* weights, const Heads& value, const Row& row, const HeadLayout& output,
         Doubles& y) {
  const int64_t head = row.head / (output.heads / value.layout.heads);
  double* sums = y.data() + output.At(row.sample, row.head, row.position);
  for (int64_t j = 0; j < value.layout.length; ++j) {
    MultiplyAdd(weights + j, value.At(row.sample, head, j), sums, 1, 1, output.size, 0);
  }
}

// The past, if there is one, followed by the new vectors, at rank 4.
Tensor Concatenate(const Tensor* past, const Tensor& fresh, int64_t packed_heads) {
  const HeadLayout in(fresh.shape(), packed_heads);
  const int64_t before = past == nullptr ? 0 : past->shape()[2];
  const int64_t length = before + in.length;
  Tensor all(fresh.type(), {in.batch, in.heads, length, in.size});
  for (int64_t i = 0; i * in.size < all.size(); ++i) {
    const int64_t plane = i / length;
    const int64_t position = i % length;
    if (position < before) {
      CopyElements(*past, (plane * before + position) * in.size, all, i * in.size, in.size);
    } else {
      CopyElements(fresh, in.At(plane / in.heads, plane % in.heads, position - before), all,
                   i * in.size, in.size);
    }
  }
  return all;
}

// What is added to the scores: the mask, and minus infinity for hidden keys.
class Bias {
 public:
  Bias(const ops::Attention& op, const KernelContext& ctx) : causal_(op.causal) {
    using enum ops::Attention::Inputs;
    if (ctx.HasInput(kPastKey)) past_ = ctx.Input(kPastKey).shape()[2];
    if (ctx.HasInput(kValidLengths)) lengths_ = ctx.Input(kValidLengths).ToVector<int64_t>();
    const Tensor* mask = ctx.OptionalInput(kMask);
    if (mask == nullptr) return;
    mask_ = mask->ToVector<double>();
    if (mask->type() == kBool) {
      for (double& value : mask_) value = value != 0 ? 0 : -INFINITY;
    }
    strides_ = BroadcastStrides(mask->shape(), 4);
    if (op.pads_mask && mask->rank() > 0) mask_length_ = mask->shape().back();
  }

  void AddTo(const Row& row, Doubles& scores) const {
    int64_t visible = mask_length_;
    if (causal_) visible = std::min(visible, past_ + row.position + 1);
    if (!lengths_.empty()) visible = std::min(visible, lengths_[row.sample]);
    const int64_t first = Offset({row.sample, row.head, row.position}, strides_);
    for (int64_t j = 0; j < std::ssize(scores); ++j) {
      scores[j] = j < visible ? scores[j] + mask_[first + j * strides_[3]] : -INFINITY;
    }
  }

 private:
  bool causal_;
  int64_t past_ = 0;
  std::vector<int64_t> lengths_;
  Doubles mask_ = {0};
  Shape strides_ = {0, 0, 0, 0};
  int64_t mask_length_ = INT64_MAX;
};

void Run(const ops::Attention& op, KernelContext& ctx) {
  using enum ops::Attention::Inputs;
  using enum ops::Attention::Outputs;
  using Stage = ops::Attention::Stage;
  const Heads query(ctx.Input(kQuery), op.query_heads);
  const Heads key(Concatenate(ctx.OptionalInput(kPastKey), ctx.Input(kKey), op.key_heads), 0);
  const Heads value(Concatenate(ctx.OptionalInput(kPastValue), ctx.Input(kValue), op.key_heads), 0);
  const HeadLayout output(ctx.Output(kY).shape(), op.query_heads);
  const Bias bias(op, ctx);
  const double scale = ops::ScoreScale(op.scale, key.layout.size);
  const int64_t length = CheckRoom(ctx, {key.layout.length});
  Doubles y(CheckRoom(ctx, {ctx.Output(kY).size()}));
  Doubles shown(CheckRoom(ctx, {ctx.HasOutput(kScores) ? ctx.Output(kScores).size() : 0}));
  ForEachRow(ctx, query.layout, length * (key.layout.size + output.size), [&](const Row& row) {
    Doubles scores(length);
    const auto reach = [&](Stage stage) {
      if (stage != op.scores_stage || shown.empty()) return;
      std::copy(scores.begin(), scores.end(), &shown[row.index * length]);
    };
    Score(query, key, row, scale, scores.data());
    reach(Stage::kProduct);
    if (op.softcap > 0) {
      for (double& score : scores) score = op.softcap * std::tanh(score / op.softcap);
    }
    reach(Stage::kCapped);
    bias.AddTo(row, scores);
    reach(Stage::kMasked);
    Softmax(scores.data(), length);
    reach(Stage::kProbabilities);
    Mix(scores.data(), value, row, output, y);
  });
  ctx.Output(kY).Assign(y);
  AssignIfWanted(ctx, kPresentKey, key.values);
  AssignIfWanted(ctx, kPresentValue, value.values);
  AssignIfWanted(ctx, kScores, shown);
}
SARD_REFERENCE_KERNEL(Attention);

void Run(const ops::FlexAttention& op, KernelContext& ctx) {
  const auto dims = [&](int index) { return ToDims(ctx.Input(index).shape()); };
  const Shape shape =
      ToShape(ops::FlexAttention::ScoreDims(dims(0), dims(1), dims(2))).value_or(Shape());
  const Heads query(ctx.Input(0), 0);
  const Heads key(ctx.Input(1), 0);
  const Heads value(ctx.Input(2), 0);
  const int64_t length = shape.back();
  Doubles scores(CheckRoom(ctx, {shape.NumElements()}));
  const auto modify = [&](std::string_view name) {
    const Value input = Tensor::Of(shape, scores, op.ScoreType(ctx.Input(0).type()));
    const Tensor result = ctx.RunSubgraph(name, {&input, 1}).at(0).tensor();
    if (result.shape() != shape) {
      Fail<ShapeError>("{} turns shape {} into {}. Make it keep the shape.", name, shape,
                       result.shape());
    }
    scores = result.ToVector<double>();
  };
  const auto for_each_row = [&](const auto& visit) {
    ForEachRow(ctx, query.layout, length * key.layout.size,
               [&](const Row& row) { visit(row, scores.data() + row.index * length); });
  };
  const double scale = ops::ScoreScale(op.scale, key.layout.size);
  for_each_row([&](const Row& row, double* line) { Score(query, key, row, scale, line); });
  if (op.modifies_scores) modify("score_mod");
  for_each_row([&](const Row&, double* line) { Softmax(line, length); });
  if (op.modifies_probabilities) modify("prob_mod");
  const Shape result = {shape[0], shape[1], shape[2], value.layout.size};
  const HeadLayout output(result, 0);
  Doubles y(CheckRoom(ctx, {result.NumElements()}));
  for_each_row([&](const Row& row, double* line) { Mix(line, value, row, output, y); });
  const bool has_subgraphs = op.modifies_scores || op.modifies_probabilities;
  (has_subgraphs ? ctx.AllocateOutput(0, result) : ctx.Output(0)).Assign(y);
}
SARD_REFERENCE_KERNEL(FlexAttention);

// For each token of [batch, length], its row in the caches.
std::vector<int64_t> CacheRows(const KernelContext& ctx, const HeadLayout& x) {
  const Tensor* ids = ctx.OptionalInput(3);
  const Shape& cache = ctx.Input(1).shape();
  const Shape strides = BroadcastStrides(ids != nullptr ? ids->shape() : cache.Slice(0, 2), 2);
  std::vector<int64_t> rows;
  for (int64_t token = 0; token < x.batch * x.length; ++token) {
    rows.push_back(token / x.length * strides[0] + token % x.length * strides[1]);
    if (ids == nullptr) continue;
    const int64_t id = ids->data<int64_t>()[rows.back()];
    if (id < -cache[0] || id >= cache[0]) {
      Fail<RunError>("position_ids holds {}, but the caches have {} rows. Use longer caches.", id,
                     cache[0]);
    }
    rows.back() = id < 0 ? id + cache[0] : id;  // The operator is defined through Gather.
  }
  return rows;
}

void Run(const ops::RotaryEmbedding& op, KernelContext& ctx) {
  Heads x(ctx.Input(0), op.num_heads);
  const Doubles cosines = ctx.Input(1).ToVector<double>();
  const Doubles sines = ctx.Input(2).ToVector<double>();
  const int64_t pairs = ctx.Input(1).shape().back();
  const std::vector<int64_t> cache_rows = CacheRows(ctx, x.layout);
  ForEachRow(ctx, x.layout, x.layout.size, [&](const Row& row) {
    double* vector = &x.values[x.layout.At(row.sample, row.head, row.position)];
    const int64_t first = cache_rows[row.sample * x.layout.length + row.position] * pairs;
    for (int64_t i = 0; i < pairs; ++i) {
      double& real = vector[op.interleaved ? 2 * i : i];
      double& imaginary = vector[op.interleaved ? 2 * i + 1 : i + pairs];
      const double turned = cosines[first + i] * real - sines[first + i] * imaginary;
      imaginary = sines[first + i] * real + cosines[first + i] * imaginary;
      real = turned;
    }
  });
  ctx.Output(0).Assign(x.values);
}
SARD_REFERENCE_KERNEL(RotaryEmbedding);

void Run(const ops::LinearAttention& op, KernelContext& ctx) {
  using enum ops::LinearAttention::Inputs;
  const Heads query(ctx.Input(kQuery), op.query_heads);
  const Heads key(ctx.Input(kKey), op.key_heads);
  const Heads value(ctx.Input(kValue), op.key_heads);
  const HeadLayout output(ctx.Output(0).shape(), op.query_heads);
  const int64_t rows = key.layout.size;
  const int64_t columns = output.size;
  const int64_t planes = CheckRoom(ctx, {output.batch, op.key_heads});
  const int64_t sharing = op.query_heads / op.key_heads;
  const auto per_token = [&](int index, int64_t count) {
    if (!ctx.HasInput(index) || key.values.empty()) return Doubles();
    const Tensor& input = ctx.Input(index);
    const int64_t tokens = output.batch * output.length;
    const int64_t heads = std::min(input.shape()[2], op.key_heads);
    return BroadcastValues(input, {tokens, heads, input.shape()[2] / heads},
                           {tokens, op.key_heads, count});
  };
  const Doubles decay = per_token(kDecay, rows);
  const Doubles beta = per_token(kBeta, 1);
  Doubles states = ValuesOr(ctx, kPastState, CheckRoom(ctx, {planes, rows, columns}));
  Doubles y(CheckRoom(ctx, {ctx.Output(0).size()}));
  const auto step = [&](int64_t sample, int64_t head, int64_t t) {
    double* state = states.data() + (sample * op.key_heads + head) * rows * columns;
    const int64_t token = (sample * output.length + t) * op.key_heads + head;
    for (int64_t row = 0; row < rows && !decay.empty(); ++row) {
      const double factor = std::exp(decay[token * rows + row]);
      for (int64_t i = 0; i < columns; ++i) state[row * columns + i] *= factor;
    }
    const double* k = key.At(sample, head, t);
    Doubles news(value.At(sample, head, t), value.At(sample, head, t) + columns);
    if (!beta.empty()) {
      Doubles known(columns);
      MultiplyAdd(k, state, known.data(), 1, rows, columns, columns);
      for (int64_t i = 0; i < columns; ++i) news[i] = beta[token] * (news[i] - known[i]);
    }
    MultiplyAdd(k, news.data(), state, rows, 1, columns, columns);
    MultiplyAdd(query.At(sample, head * sharing, t), state,
                y.data() + output.At(sample, head * sharing, t), sharing, rows, columns, columns);
  };
  ctx.pool().ForRanges(planes, output.length * rows * columns, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      for (int64_t t = 0; t < output.length; ++t) step(i / op.key_heads, i % op.key_heads, t);
    }
  });
  const double scale = ops::ScoreScale(op.scale, rows);
  for (double& element : y) element *= scale;
  ctx.Output(0).Assign(y);
  AssignIfWanted(ctx, 1, states);
}
SARD_REFERENCE_KERNEL(LinearAttention);

}  // namespace
}  // namespace sard::ref
