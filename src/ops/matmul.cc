#include "ops/matmul.h"

#include <algorithm>
#include <array>

#include "ops/checks.h"

namespace sard::ops {
namespace {

constexpr int kFirstEllipsisLabel = 128;
constexpr int kNumLabels = 256;

void CheckInnerSizes(const ShapeContext& ctx, const Dim& columns, const Dim& rows, int right) {
  if (RequireEqual(ctx, columns, rows)) return;
  Fail<ShapeError>(
      "{} gives rows of {} elements, but {} gives columns of {}. Make these inner sizes equal.",
      ctx.DescribeInput(0), columns, ctx.DescribeInput(right), rows);
}

void InferProduct(ShapeContext& ctx, int right) {
  CheckLeastRank(ctx, 0, 1);
  CheckLeastRank(ctx, right, 1);
  if (!ctx.HasRank(0) || !ctx.HasRank(right)) return;
  const Dims& a = ctx.Input(0).dims();
  const Dims& b = ctx.Input(right).dims();
  const auto matrix = [](const Dims& dims) { return dims.end() - (dims.size() > 1 ? 2 : 1); };
  CheckInnerSizes(ctx, a.back(), *matrix(b), right);
  Dims y = ctx.Broadcast(Dims(a.begin(), matrix(a)), Dims(b.begin(), matrix(b)));
  if (a.size() > 1) y.push_back(*matrix(a));
  if (b.size() > 1) y.push_back(b.back());
  ctx.SetDims(0, std::move(y));
}

// A scale or zero point may vary along any axis of its matrix but the one that is summed.
void CheckQuantization(const ShapeContext& ctx, int index, int operand) {
  if (!ctx.HasRank(index) || !ctx.HasRank(operand)) return;
  if (!SurelyDifferent(Product(ctx.Input(index).dims()), 1)) return;
  Dims dims = ctx.Input(operand).dims();
  const bool is_left = operand == 0;
  dims.end()[is_left || dims.size() == 1 ? -1 : -2] = 1;
  if (is_left && dims.size() > 1 && ctx.Input(index).rank() == 1) {
    CheckDims(ctx, index, {dims.end()[-2]});
  } else {
    ctx.CheckBroadcastsTo(index, dims);
  }
}

bool Contains(std::string_view labels, char label) { return labels.find(label) != labels.npos; }

std::string ParseTerm(std::string_view text, std::string_view equation) {
  std::string term(text);
  const size_t ellipsis = term.find("...");
  if (ellipsis != term.npos) term.erase(ellipsis, 2);
  for (size_t i = 0; i < term.size(); ++i) {
    const char c = term[i];
    if (i == ellipsis || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')) continue;
    Fail<ModelError>("the equation {} has the term {}. Use only letters and at most one \"...\".",
                     Quoted(equation), Quoted(text));
  }
  return term;
}

// The ranks of all inputs, if they are known.
std::optional<std::vector<int>> InputRanks(const Einsum& op, const ShapeContext& ctx) {
  std::vector<int> ranks;
  for (int index = 0; index < ctx.num_inputs(); ++index) {
    const std::string& term = op.input_terms[index];
    if (!ctx.HasRank(index) && Contains(term, '.')) return std::nullopt;
    ranks.push_back(ctx.HasRank(index) ? ctx.Input(index).rank() : static_cast<int>(term.size()));
  }
  return ranks;
}

// The size that each label stands for. As in NumPy, a size of 1 broadcasts between inputs.
Dims LabelSizes(const Einsum::Labels& labels, const ShapeContext& ctx) {
  Dims sizes(kNumLabels, 1);
  for (int index = 0; index < ctx.num_inputs(); ++index) {
    const std::string& term = labels.inputs[index];
    const Dims dims = ctx.InputDims(index, static_cast<int>(term.size()));
    for (size_t axis = 0; axis < term.size(); ++axis) {
      const size_t first = term.find(term[axis]);
      if (first != axis) {
        ctx.Unify(dims[first], dims[axis], "the sizes of the axes of a diagonal");
        continue;
      }
      Dim& size = sizes[static_cast<uint8_t>(term[axis])];
      const std::optional<Dim> both = BroadcastDim(size, dims[axis]);
      if (!both) {
        Fail<ShapeError>(
            "axis {} of {} has the same label as an earlier axis of size {}. Make them equal.",
            axis, ctx.DescribeInput(index), size);
      }
      size = *both;
    }
  }
  return sizes;
}

}  // namespace

Schema MatMul::Describe() {
  return Schema("MatMul", {1, 9, 13}, "Multiplies matrices, broadcasting their leading axes.")
      .Input("A", "T")
      .Input("B", "T")
      .Output("Y", "T")
      .Mark({"A", "B", "Y"}, kDiff, Since(13))
      .Allow("T", kFloatTypes)
      .Allow("T", kWideNumericTypes, Since(9))
      .Allow("T", kBFloat16, Since(13));
}

void MatMul::Infer(ShapeContext& ctx) const { InferProduct(ctx, 1); }

Dim MatMul::Flops(const ShapeContext& ctx) const {
  return 2 * ElementsFrom(ctx.Output(0)) * SizeOfAxis(ctx.Input(0), -1);
}

Schema Gemm::Describe() {
  return Schema("Gemm", {1, 6, 7, 9, 11, 13, 29}, "alpha * A * B + beta * C, where B is a matrix.")
      .Input("A", "T")
      .Input("B", "T")
      .Input("C", "T", kSingle, Before(11))
      .Input("C", "T", kOptional, Since(11))
      .Output("Y", "T")
      .Mark({"A", "B", "C", "Y"}, kDiff, Since(13))
      .Allow("T", kFloatTypes)
      .Allow("T", kWideNumericTypes, Since(9))
      .Allow("T", kBFloat16, Since(13))
      .Attr("alpha", 1.0)
      .Attr("beta", 1.0)
      .Attr("transA", 0)
      .Attr("transB", 0)
      .Attr("broadcast", 0, Before(7));
}

Gemm Gemm::Parse(const OpNode& node) {
  return {.alpha = node.Float("alpha"),
          .beta = node.Float("beta"),
          .transpose_a = node.Int("transA") != 0,
          .transpose_b = node.Int("transB") != 0,
          .broadcasts = node.Int("broadcast", 1) != 0,
          .any_rank = node.version() >= 29};
}

void Gemm::Infer(ShapeContext& ctx) const {
  Dims b = ctx.InputDims(1, 2);
  CheckLeastRank(ctx, 0, 1);
  if (any_rank && !ctx.HasRank(0)) return;
  Dims y = any_rank ? ctx.Input(0).dims() : ctx.InputDims(0, 2);
  if (transpose_a && y.size() > 1) std::swap(y.back(), y.end()[-2]);
  if (transpose_b) std::swap(b[0], b[1]);
  CheckInnerSizes(ctx, y.back(), b[0], 1);
  y.back() = b[1];
  ctx.CheckBroadcastsTo(2, y);
  if (!broadcasts) CheckDims(ctx, 2, y);
  ctx.SetDims(0, std::move(y));
}

Dim Gemm::Flops(const ShapeContext& ctx) const {
  return 2 * ElementsFrom(ctx.Output(0)) *
         SizeOfAxis(ctx.Input(0), transpose_a && ctx.Input(0).rank() != 1 ? -2 : -1);
}

Schema GroupedMatMul::Describe() {
  return Schema("GroupedMatMul", {29}, "Multiplies each row by the matrices that it chooses.")
      .Input("input", "T", kDiff)
      .Input("weights", "T", kDiff)
      .Input("group_indices", "Tind", kNoDiff)
      .Input("bias", "T", kOptional | kDiff)
      .Output("output", "T", kDiff)
      .Allow("T", kAllFloats)
      .Allow("Tind", kIndexTypes)
      .Attr("transB", 0);
}

void GroupedMatMul::Infer(ShapeContext& ctx) const {
  const Dims x = ctx.InputDims(kRows, 2), indices = ctx.InputDims(kIndices, 2);
  Dims weights = ctx.InputDims(kWeights, 3);
  if (transpose_weights) std::swap(weights[1], weights[2]);
  CheckInnerSizes(ctx, x[1], weights[1], kWeights);
  CheckDims(ctx, kBias, {weights[0], weights[2]});
  const Dim rows = ctx.Unify(x[0], indices[0], "the row counts of input and group_indices");
  ctx.SetDims(0, {rows, indices[1], weights[2]});
}

Schema MatMulInteger::Describe() {
  return Schema("MatMulInteger", {10}, "MatMul on 8-bit integers, with 32-bit sums.")
      .Input("A", "T1", kNoDiff)
      .Input("B", "T2", kNoDiff)
      .Input("a_zero_point", "T1", kOptional | kNoDiff)
      .Input("b_zero_point", "T2", kOptional | kNoDiff)
      .Output("Y", "T3", kNoDiff)
      .Allow("T1", kByteTypes)
      .Allow("T2", kByteTypes)
      .Allow("T3", kInt32);
}

void MatMulInteger::Infer(ShapeContext& ctx) const {
  InferProduct(ctx, 1);
  CheckQuantization(ctx, 2, 0);
  CheckQuantization(ctx, 3, 1);
}

Schema QLinearMatMul::Describe() {
  Schema schema("QLinearMatMul", {10, 21}, "MatMul with quantized inputs and output.");
  const auto quantization = [&](const std::string& name, std::string_view type) {
    schema.Input(name + "_scale", "tensor(float)", kNoDiff, Before(21))
        .Input(name + "_scale", "TS", kNoDiff, Since(21))
        .Input(name + "_zero_point", type, kNoDiff)
        .Allow(type, kByteTypes)
        .Allow(type, kFloat8Types, Since(21));
  };
  schema.Allow("TS", {kFloat32, kFloat16, kBFloat16}, Since(21)).Input("a", "T1", kNoDiff);
  quantization("a", "T1");
  schema.Input("b", "T2", kNoDiff);
  quantization("b", "T2");
  quantization("y", "T3");
  return schema.Output("y", "T3", kNoDiff);
}

void QLinearMatMul::Infer(ShapeContext& ctx) const {
  InferProduct(ctx, kB);
  for (const int index : {kAScale, kAZero}) CheckQuantization(ctx, index, kA);
  for (const int index : {kBScale, kBZero}) CheckQuantization(ctx, index, kB);
  for (const int index : {kYScale, kYZero}) ctx.CheckSingleElement(index);
}

Schema Einsum::Describe() {
  return Schema("Einsum", {12, 28}, "Sums of products over axes that an equation names.")
      .Input("Inputs", "T", kVariadic | kDiff)
      .Output("Output", "T", kDiff)
      .Allow("T", kNumericTypes)
      .Allow("T", kBFloat16, Since(28))
      .RequiredAttr("equation", AttrType::kString);
}

Einsum Einsum::Parse(const OpNode& node) {
  const std::string equation = node.String("equation");
  std::string text = equation;
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const std::string_view left = std::string_view(text).substr(0, arrow);
  Einsum op;
  std::array<int64_t, kNumLabels> uses{};
  for (size_t begin = 0; begin <= left.size();) {
    const size_t end = std::min(left.find(',', begin), left.size());
    op.input_terms.push_back(ParseTerm(left.substr(begin, end - begin), equation));
    for (const char label : op.input_terms.back()) ++uses[label];
    begin = end + 1;
  }
  if (op.input_terms.size() != node.node().inputs.size()) {
    Fail<ModelError>("the equation {} has {} terms, but there are {} inputs. Give one for each.",
                     Quoted(equation), op.input_terms.size(), node.node().inputs.size());
  }
  if (arrow == text.npos) {
    if (uses['.'] != 0) op.output_term = ".";
    for (char label = 'A'; label <= 'z'; ++label) {
      if (uses[label] == 1) op.output_term += label;
    }
    return op;
  }
  op.output_term = ParseTerm(text.substr(arrow + 2), equation);
  for (const char label : op.output_term) {
    if (label != '.' && std::exchange(uses[label], 0) == 0) {
      Fail<ModelError>(
          "the output of the equation {} has '{}' twice, or no input has it. Name each axis of the "
          "inputs at most once.",
          Quoted(equation), label);
    }
  }
  return op;
}

Einsum::Labels Einsum::Label(const std::vector<int>& ranks) const {
  // Ellipses broadcast, so their labels count from the right.
  const auto expand = [](std::string term, int64_t count) {
    std::string labels;
    while (count > 0) labels += static_cast<char>(kFirstEllipsisLabel + --count);
    const size_t at = term.find('.');
    return at == term.npos ? term : term.replace(at, 1, labels);
  };
  Labels labels;
  int64_t longest = 0;
  for (size_t index = 0; index < input_terms.size(); ++index) {
    const std::string& term = input_terms[index];
    const bool has_ellipsis = Contains(term, '.');
    const int64_t letters = std::ssize(term) - (has_ellipsis ? 1 : 0);
    const int64_t spare = ranks[index] - letters;
    if (spare < 0 || spare > (has_ellipsis ? kNumLabels - kFirstEllipsisLabel : 0)) {
      Fail<ShapeError>("input {} has {} axes, but its term names {}. Give each axis one letter.",
                       index, ranks[index], letters);
    }
    labels.inputs.push_back(expand(term, spare));
    longest = std::max(longest, spare);
  }
  labels.output = expand(output_term, longest);
  return labels;
}

std::vector<std::string> Einsum::Labels::Kept() const {
  std::array<size_t, kNumLabels> last_use{};
  for (size_t index = 0; index <= inputs.size(); ++index) {
    for (const uint8_t label : index < inputs.size() ? inputs[index] : output) {
      last_use[label] = index;
    }
  }
  std::vector<std::string> kept;
  for (size_t index = 0; index < inputs.size(); ++index) {
    std::string labels;
    for (const char label : (index == 0 ? "" : kept.back()) + inputs[index]) {
      const bool needed = last_use[static_cast<uint8_t>(label)] > index;
      if (needed && !Contains(labels, label)) labels += label;
    }
    kept.push_back(std::move(labels));
  }
  return kept;
}

void Einsum::Infer(ShapeContext& ctx) const {
  const std::optional<std::vector<int>> ranks = InputRanks(*this, ctx);
  if (!ranks) return;
  const Labels labels = Label(*ranks);
  const Dims sizes = LabelSizes(labels, ctx);
  Dims y;
  for (const uint8_t label : labels.output) y.push_back(sizes[label]);
  ctx.SetDims(0, std::move(y));
}

Dim Einsum::Flops(const ShapeContext& ctx) const {
  const std::optional<std::vector<int>> ranks = InputRanks(*this, ctx);
  if (!ranks) return Dim::Unknown();
  if (ranks->size() == 1) return ElementsFrom(ctx.Input(0));
  const Labels labels = Label(*ranks);
  const Dims sizes = LabelSizes(labels, ctx);
  const std::vector<std::string> kept = labels.Kept();
  Dim flops = 0;
  for (size_t index = 1; index < kept.size(); ++index) {
    Dim step = 2;
    for (const uint8_t label : kept[index - 1]) step = step * sizes[label];
    for (const char label : kept[index]) {
      if (!Contains(kept[index - 1], label)) step = step * sizes[static_cast<uint8_t>(label)];
    }
    flops = flops + step;
  }
  return flops;
}

SARD_REGISTER_OPS(MatMulOps);

}  // namespace sard::ops
