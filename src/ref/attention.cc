#include "ops/attention.h"

#include <algorithm>
#include <cmath>

#include "base/thread_pool.h"
#include "kernel/cache_rows.h"
#include "kernel/token_positions.h"
#include "kernel/visible_keys.h"
#include "ops/group_query_attention.h"
#include "ref/chunks.h"
#include "ref/dense.h"
#include "sard/cancel.h"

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

void ForEachRow(StepContext& ctx, const HeadLayout& query, int64_t cost,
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

// It does not read the values that are `hidden`.
void Mix(const double* weights, const Heads& value, const Row& row, const HeadLayout& output,
         Doubles& y, const std::vector<bool>& hidden = {}) {
  const int64_t head = row.head / (output.heads / value.layout.heads);
  double* sums = y.data() + output.At(row.sample, row.head, row.position);
  for (int64_t j = 0; j < value.layout.length; ++j) {
    if (!hidden.empty() && hidden[j]) continue;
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
  Bias(const ops::Attention& op, const StepContext& ctx) : visible_(op, ctx) {
    const Tensor* mask = ctx.OptionalInput(ops::Attention::kMask);
    if (mask == nullptr) return;
    mask_ = mask->ToVector<double>();
    if (mask->type() == kBool) {
      for (double& value : mask_) value = value != 0 ? 0 : -INFINITY;
    }
    strides_ = BroadcastStrides(mask->shape(), 4);
  }

  // Returns which keys are hidden.
  std::vector<bool> AddTo(const Row& row, Doubles& scores) const {
    const auto [first, end] = visible_.Of(row.sample, row.position);
    const int64_t start = Offset({row.sample, row.head, row.position}, strides_);
    std::vector<bool> hidden(scores.size());
    for (int64_t j = 0; j < std::ssize(scores); ++j) {
      const double bias = j >= first && j < end ? mask_[start + j * strides_[3]] : -INFINITY;
      hidden[j] = bias == -INFINITY;
      scores[j] = hidden[j] ? bias : scores[j] + bias;
    }
    return hidden;
  }

 private:
  kernel::VisibleKeys visible_;
  Doubles mask_ = {0};
  Shape strides_ = {0, 0, 0, 0};
};

void Run(const ops::Attention& op, StepContext& ctx) {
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
    const std::vector<bool> hidden = bias.AddTo(row, scores);
    reach(Stage::kMasked);
    const auto round = [&] {
      if (!op.RoundsSoftmax(ctx.Input(kQuery).type())) return;
      for (double& score : scores) RoundTo(op.precision, &score, 1);
    };
    round();
    if (std::count(scores.begin(), scores.end(), -INFINITY) == length) {
      scores.assign(length, 0);
    } else {
      Softmax(scores.data(), length);
    }
    round();
    reach(Stage::kProbabilities);
    Mix(scores.data(), value, row, output, y, hidden);
  });
  ctx.Output(kY).Assign(y);
  AssignIfWanted(ctx, kPresentKey, key.values);
  AssignIfWanted(ctx, kPresentValue, value.values);
  AssignIfWanted(ctx, kScores, shown);
}
SARD_REFERENCE_KERNEL(Attention);

void Run(const ops::FlexAttention& op, StepContext& ctx) {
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

void Turn(double* vector, const double* cosines, const double* sines, int64_t pairs,
          bool interleaved) {
  for (int64_t i = 0; i < pairs; ++i) {
    double& real = vector[interleaved ? 2 * i : i];
    double& imaginary = vector[interleaved ? 2 * i + 1 : i + pairs];
    const double turned = cosines[i] * real - sines[i] * imaginary;
    imaginary = sines[i] * real + cosines[i] * imaginary;
    real = turned;
  }
}

void Run(const ops::RotaryEmbedding& op, StepContext& ctx) {
  Heads x(ctx.Input(0), op.num_heads);
  const Doubles cosines = ctx.Input(1).ToVector<double>();
  const Doubles sines = ctx.Input(2).ToVector<double>();
  const int64_t pairs = ctx.Input(1).shape().back();
  ForEachRow(ctx, x.layout, x.layout.size, [&](const Row& row) {
    double* vector = &x.values[x.layout.At(row.sample, row.head, row.position)];
    const int64_t first = kernel::RotaryRow(ctx, row.sample, row.position) * pairs;
    Turn(vector, cosines.data() + first, sines.data() + first, pairs, op.interleaved);
  });
  ctx.Output(0).Assign(x.values);
}
SARD_REFERENCE_KERNEL(RotaryEmbedding);

// The query, key or value of a GroupQueryAttention, unpacked, normalised and turned.
class NewVectors {
 public:
  using Op = ops::GroupQueryAttention;

  NewVectors(const Op& op, const StepContext& ctx, Op::Inputs input)
      : op_(op),
        ctx_(ctx),
        input_(input),
        source_(ctx.Input(ctx.HasInput(input) ? input : Op::kQuery)) {
    const int64_t all_heads = op.query_heads + (ctx.HasInput(Op::kKey) ? 0 : 2 * op.key_heads);
    size_ = ctx.Input(Op::kQuery).shape()[2] / all_heads;
    if (!ctx.HasInput(input)) first_head_ = op.query_heads + (input - Op::kKey) * op.key_heads;
  }

  Doubles At(int64_t sample, int64_t head, int64_t token) const {
    const Shape& shape = source_.shape();
    Doubles vector =
        Read(source_, (sample * shape[1] + token) * shape[2] + (first_head_ + head) * size_, size_);
    if (input_ == Op::kValue) return vector;
    if (ctx_.HasInput(Op::kQueryNorm)) Normalize(vector);
    if (!op_.rotary) return vector;
    const int64_t pairs = ctx_.Input(Op::kCosines).shape()[1];
    const int64_t first =
        pairs * kernel::PositionOf(ctx_, sample, kernel::TokensOf(op_, ctx_, sample), token);
    Turn(vector.data(), Read(ctx_.Input(Op::kCosines), first, pairs).data(),
         Read(ctx_.Input(Op::kSines), first, pairs).data(), pairs, op_.interleaved);
    return vector;
  }

  // Writes the present cache, and gives the vectors that queries see, at rank 4.
  Tensor Append(const kernel::CacheRows& cache) const {
    const Shape shape = cache.shape();
    CheckRoom(ctx_, {shape[0], shape[1], shape[2], shape[3]});
    Tensor all(kFloat32, shape);
    for (int64_t plane = 0; plane < shape[0] * shape[1]; ++plane) {
      const int64_t sample = plane / op_.key_heads;
      const Op::Tokens tokens = kernel::TokensOf(op_, ctx_, sample);
      const int64_t first = plane * shape[2], before = tokens.past - tokens.past_origin;
      for (int64_t token = 0; token < tokens.fresh; ++token) {
        const Tensor vector =
            Tensor::Of({size_}, At(sample, plane % op_.key_heads, token), source_.type());
        CopyElements(vector.Cast(kFloat32), 0, all, (first + before + token) * size_, size_);
      }
      cache.Update(plane, tokens, all.data<float>() + first * size_);
    }
    return all;
  }

 private:
  void Normalize(Doubles& vector) const {
    const bool is_query = input_ == Op::kQuery;
    const Doubles weights = ctx_.Input(is_query ? Op::kQueryNorm : Op::kKeyNorm).ToVector<double>();
    const double mean = Dot(vector.data(), vector.data(), size_) / static_cast<double>(size_);
    const double root = std::sqrt(mean + (is_query ? op_.query_epsilon : op_.key_epsilon));
    for (int64_t i = 0; i < size_; ++i) vector[i] = vector[i] / root * weights[i];
  }

  // The tables may be far larger than what a run reads of them.
  static Doubles Read(const Tensor& tensor, int64_t first, int64_t count) {
    Tensor part(tensor.type(), {count});
    CopyElements(tensor, first, part, 0, count);
    return part.ToVector<double>();
  }

  const Op& op_;
  const StepContext& ctx_;
  Op::Inputs input_;
  const Tensor& source_;
  int64_t size_ = 0;
  int64_t first_head_ = 0;
};

void Run(const ops::GroupQueryAttention& op, StepContext& ctx) {
  using Op = ops::GroupQueryAttention;
  const NewVectors query(op, ctx, Op::kQuery);
  const Heads key(NewVectors(op, ctx, Op::kKey).Append({op, ctx, Op::kPresentKey}), 0);
  const Heads value(NewVectors(op, ctx, Op::kValue).Append({op, ctx, Op::kPresentValue}), 0);
  const HeadLayout output(ctx.Output(Op::kY).shape(), op.query_heads);
  const Doubles bias = ValuesOr(ctx, Op::kBias, 1);
  const Shape strides =
      BroadcastStrides(ctx.HasInput(Op::kBias) ? ctx.Input(Op::kBias).shape() : Shape(), 4);
  const Doubles sinks =
      ValuesOr(ctx, Op::kSinks, ctx.HasInput(Op::kSinks) ? 0 : 1, op.smooth ? 0 : -INFINITY);
  const double scale = ops::ScoreScale(op.scale, output.size);
  Doubles y(CheckRoom(ctx, {ctx.Output(Op::kY).size()}));
  const auto attend = [&](const Row& row) {
    const Op::Tokens tokens = kernel::TokensOf(op, ctx, row.sample);
    const int64_t first = op.FirstKey(tokens, row.position);
    const int64_t end = op.EndKey(tokens, row.position);
    if (first == end) return;
    const int64_t head = row.head / (op.query_heads / op.key_heads);
    const Doubles vector = query.At(row.sample, row.head, row.position);
    Doubles scores;
    std::vector<int64_t> seen;
    for (int64_t j = first; j < end; ++j) {
      const int64_t place = tokens.past_origin + j;
      const double added = bias[Offset({row.sample, row.head, row.position, place}, strides)];
      if (added == -INFINITY) continue;
      double score = scale * Dot(vector.data(), key.At(row.sample, head, j), output.size);
      if (op.softcap > 0) score = op.softcap * std::tanh(score / op.softcap);
      scores.push_back(score + added);
      seen.push_back(j);
    }
    scores.push_back(sinks[row.head % sinks.size()]);
    Softmax(scores.data(), std::ssize(scores));
    for (size_t i = 0; i < seen.size(); ++i) {
      MultiplyAdd(&scores[i], value.At(row.sample, head, seen[i]),
                  &y[output.At(row.sample, row.head, row.position)], 1, 1, output.size, 0);
    }
  };
  if (!y.empty()) ForEachRow(ctx, output, key.layout.length * output.size, attend);
  ctx.Output(Op::kY).Assign(y);
}
SARD_REFERENCE_KERNEL(GroupQueryAttention);

void Run(const ops::LinearAttention& op, StepContext& ctx) {
  using enum ops::LinearAttention::Inputs;
  const Heads query(ctx.Input(kQuery), op.query_heads);
  const Heads key(ctx.Input(kKey), op.key_heads);
  const Heads value(ctx.Input(kValue), op.value_heads);
  const HeadLayout output(ctx.Output(0).shape(), op.output_heads());
  const int64_t rows = key.layout.size;
  const int64_t columns = output.size;
  const int64_t planes = CheckRoom(ctx, {output.batch, op.value_heads});
  const int64_t sharing = output.heads / op.value_heads, repeats = op.value_heads / op.key_heads;
  const auto per_token = [&](int index, int64_t count) {
    if (!ctx.HasInput(index) || key.values.empty()) return Doubles();
    const Tensor& input = ctx.Input(index);
    const int64_t tokens = output.batch * output.length;
    const int64_t heads = std::min(input.shape()[2], op.value_heads);
    return BroadcastValues(input, {tokens, heads, input.shape()[2] / heads},
                           {tokens, op.value_heads, count});
  };
  const Doubles decay = per_token(kDecay, rows);
  const Doubles beta = per_token(kBeta, 1);
  Doubles states = ValuesOr(ctx, kPastState, CheckRoom(ctx, {planes, rows, columns}));
  Doubles y(CheckRoom(ctx, {ctx.Output(0).size()}));
  Doubles history(CheckRoom(ctx, {ctx.HasOutput(2) ? ctx.Output(2).size() : 0}));
  const auto step = [&](int64_t sample, int64_t head, int64_t t) {
    CheckCancelled();
    double* state = states.data() + (sample * op.value_heads + head) * rows * columns;
    const int64_t token = (sample * output.length + t) * op.value_heads + head;
    for (int64_t row = 0; row < rows && !decay.empty(); ++row) {
      const double factor = std::exp(decay[token * rows + row]);
      for (int64_t i = 0; i < columns; ++i) state[row * columns + i] *= factor;
    }
    const double* k = key.At(sample, head / repeats, t);
    Doubles news(value.At(sample, head, t), value.At(sample, head, t) + columns);
    if (!beta.empty()) {
      Doubles known(columns);
      MultiplyAdd(k, state, known.data(), 1, rows, columns, columns);
      for (int64_t i = 0; i < columns; ++i) news[i] = beta[token] * (news[i] - known[i]);
    }
    MultiplyAdd(k, news.data(), state, rows, 1, columns, columns);
    MultiplyAdd(query.At(sample, head * sharing / repeats, t), state,
                y.data() + output.At(sample, head * sharing, t), sharing, rows, columns, columns);
    if (!history.empty()) std::copy_n(state, rows * columns, &history[token * rows * columns]);
  };
  ctx.pool().ForRanges(planes, output.length * rows * columns, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      for (int64_t t = 0; t < output.length; ++t) step(i / op.value_heads, i % op.value_heads, t);
    }
  });
  const double scale = ops::ScoreScale(op.scale, rows);
  for (double& element : y) element *= scale;
  ctx.Output(0).Assign(y);
  AssignIfWanted(ctx, 1, states);
  AssignIfWanted(ctx, 2, history);
}
SARD_REFERENCE_KERNEL(LinearAttention);

}  // namespace
}  // namespace sard::ref
