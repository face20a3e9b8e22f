#include "ops/text.h"

#include <algorithm>
#include <map>

#include "base/arithmetic.h"
#include "ref/reference.h"
#include "sard/cancel.h"

namespace sard::ref {
namespace {

void Run(const ops::StringConcat&, StepContext& ctx) {
  Tensor& output = ctx.Output(0);
  const Shape left = BroadcastStrides(ctx.Input(0).shape(), output.rank());
  const Shape right = BroadcastStrides(ctx.Input(1).shape(), output.rank());
  const auto for_each_pair = [&](auto visit) {
    Shape index = Shape::Filled(output.rank(), 0);
    for (int64_t i = 0; i < output.size(); ++i, NextIndex(index, output.shape())) {
      visit(i, ctx.Input(0).data<std::string>()[Offset(index, left)],
            ctx.Input(1).data<std::string>()[Offset(index, right)]);
    }
  };
  int64_t bytes = 0;
  for_each_pair([&](int64_t, const std::string& a, const std::string& b) {
    bytes = CheckedAdd(bytes, std::ssize(a) + std::ssize(b));
  });
  ctx.CheckMemory(bytes);
  for_each_pair([&](int64_t i, const std::string& a, const std::string& b) {
    output.data<std::string>()[i] = a + b;
  });
}
SARD_REFERENCE_KERNEL(StringConcat);

std::vector<std::string_view> Pieces(const ops::StringSplit& op, std::string_view text) {
  constexpr std::string_view kSpace = " \t\n\v\f\r";
  const bool by_space = op.delimiter.empty();
  if (by_space) text = text.substr(0, text.find_last_not_of(kSpace) + 1);
  std::vector<std::string_view> pieces;
  for (size_t start = by_space ? text.find_first_not_of(kSpace) : 0; start <= text.size();) {
    size_t end = std::string_view::npos;
    if (std::ssize(pieces) < op.max_splits) {
      end = by_space ? text.find_first_of(kSpace, start) : text.find(op.delimiter, start);
    }
    pieces.push_back(text.substr(start, end - start));
    if (end == std::string_view::npos) break;
    start = by_space ? text.find_first_not_of(kSpace, end) : end + op.delimiter.size();
  }
  return pieces;
}

void Run(const ops::StringSplit& op, StepContext& ctx) {
  const Tensor& input = ctx.Input(0);
  std::vector<std::vector<std::string_view>> rows;
  int64_t width = 0;
  for (int64_t i = 0; i < input.size(); ++i) {
    rows.push_back(Pieces(op, input.data<std::string>()[i]));
    width = std::max<int64_t>(width, std::ssize(rows.back()));
  }
  Shape shape = input.shape();
  shape.push_back(width);
  std::string* pieces = ctx.AllocateOutput(0, shape).data<std::string>();
  for (int64_t i = 0; i < input.size(); ++i) {
    ctx.Output(1).data<int64_t>()[i] = std::ssize(rows[i]);
    rows[i].resize(width);
    std::copy(rows[i].begin(), rows[i].end(), pieces + i * width);
  }
}
SARD_REFERENCE_KERNEL(StringSplit);

void Run(const ops::StringNormalizer& op, StepContext& ctx) {
  std::vector<std::string> kept;
  for (const std::string& word : ctx.Input(0).ToVector<std::string>()) {
    if (op.stop_words.empty() || !std::binary_search(op.stop_words.begin(), op.stop_words.end(),
                                                     op.InCase(op.stop_word_case, word))) {
      kept.push_back(op.InCase(op.output_case, word));
    }
  }
  if (kept.empty()) kept.emplace_back();
  Shape shape = ctx.Input(0).shape();
  shape[shape.rank() - 1] = std::ssize(kept);
  (op.stop_words.empty() ? ctx.Output(0) : ctx.AllocateOutput(0, shape)).Assign(kept);
}
SARD_REFERENCE_KERNEL(StringNormalizer);

void Run(const ops::RegexFullMatch& op, StepContext& ctx) {
  for (int64_t i = 0; i < ctx.Input(0).size(); ++i) {
    CheckCancelled();
    ctx.Output(0).data<bool>()[i] = op.Matches(ctx.Input(0).data<std::string>()[i]);
  }
}
SARD_REFERENCE_KERNEL(RegexFullMatch);

void Run(const ops::TfIdfVectorizer& op, StepContext& ctx) {
  std::vector<int64_t> tokens(ctx.Input(0).shape().back());
  float* output = ctx.Output(0).data<float>();
  std::fill_n(output, ctx.Output(0).size(), 0.0F);
  for (int64_t row = 0; row * std::ssize(tokens) < ctx.Input(0).size(); ++row) {
    op.ReadTokens(ctx.Input(0), row * std::ssize(tokens), tokens);
    std::map<int64_t, int64_t> found;
    op.ForEachNGram(tokens, [&](int64_t prefix) { ++found[prefix]; });
    for (const auto& [prefix, times] : found) {
      const int64_t count = op.mode == ops::TfIdfVectorizer::Mode::kIdf ? 1 : times;
      const ops::TfIdfVectorizer::Prefix& gram = op.prefixes[prefix];
      output[row * op.num_columns + gram.column] += static_cast<float>(count) * gram.weight;
    }
  }
}
SARD_REFERENCE_KERNEL(TfIdfVectorizer);

}  // namespace
}  // namespace sard::ref
