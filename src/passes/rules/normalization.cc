// Recognising normalisations and Softmax that an exporter has spelled out.
// A normalisation is first fused with a scale of ones, and then takes in the Mul and Add after it.
#include "ops/normalization.h"

#include <algorithm>

#include "ops/pool.h"
#include "ops/reduce.h"
#include "passes/rules/formula.h"
#include "tensor/index.h"

namespace sard::passes {
namespace {

using Fn = ops::Binary::Fn;
using ReduceFn = ops::Reduce::Fn;

// Over the axes from `first` to before `last`, which it keeps with size 1.
struct Reduction {
  std::string input;
  int first;
  int last;

  bool operator==(const Reduction&) const = default;
};

std::optional<Reduction> ReductionOf(const GraphView& graph, const Node* node, ReduceFn fn) {
  if (!node || !node->HasInput(0)) return std::nullopt;
  const int rank = graph.Type(node->inputs[0]).rank();
  if (const auto pool = graph.Match<ops::GlobalPool>(node)) {
    const bool fits = fn == ReduceFn::kMean && pool->kind == ops::Pool::Kind::kAverage && rank > 2;
    return fits ? std::optional(Reduction{pool.input(0), 2, rank}) : std::nullopt;
  }
  const auto reduce = graph.Match<ops::Reduce>(node);
  if (!reduce || reduce->fn != fn || !reduce->keepdims || rank == 0) return std::nullopt;
  auto axes = ListOf(graph, *node, 1, std::nullopt, reduce->axes);
  if (!axes || axes->empty()) return std::nullopt;
  for (int64_t& axis : *axes) axis = NormalizeAxis(axis, rank);
  std::sort(axes->begin(), axes->end());
  axes->erase(std::unique(axes->begin(), axes->end()), axes->end());
  if (axes->back() - axes->front() + 1 != std::ssize(*axes)) return std::nullopt;
  return Reduction{reduce.input(0), static_cast<int>(axes->front()),
                   static_cast<int>(axes->back() + 1)};
}

// If `value` is x minus a reduction of x, that reduction.
std::optional<Reduction> ShiftOf(const GraphView& graph, const std::string& value, ReduceFn fn) {
  const auto shift = AsBinary(graph, graph.Producer(value), Fn::kSub);
  if (!shift) return std::nullopt;
  std::optional<Reduction> reduction = ReductionOf(graph, graph.Producer(shift.input(1)), fn);
  return reduction && reduction->input == shift.input(0) ? reduction : std::nullopt;
}

// sqrt(mean(squares.input ^ 2) + epsilon), over the last axes.
struct RootMeanSquare {
  Reduction squares;
  double epsilon;
};

std::optional<RootMeanSquare> UnderRoot(const GraphView& graph, const std::string& radicand) {
  const Line line = LineOf(graph, radicand);
  std::optional<Reduction> mean =
      ReductionOf(graph, SoleProducer(graph, line.base), ReduceFn::kMean);
  if (line.slope != 1 || !mean || mean->last != graph.Type(mean->input).rank()) return std::nullopt;
  const std::optional<Term> square = TermOf(graph, SoleProducer(graph, mean->input));
  if (!square || square->coefficient != 1 || !square->divisors.empty() ||
      square->factors.size() != 2 || square->factors[0] != square->factors[1]) {
    return std::nullopt;
  }
  mean->input = square->factors[0];
  return RootMeanSquare{*mean, line.offset};
}

// Takes a division by a root mean square out of the term.
std::optional<RootMeanSquare> TakeRootMeanSquare(const GraphView& graph, Term& term) {
  for (std::vector<std::string>* list : {&term.divisors, &term.factors}) {
    const bool divides = list == &term.divisors;
    for (auto entry = list->begin(); entry != list->end(); ++entry) {
      const Node* node = SoleProducer(graph, *entry);
      const bool is_root = (divides && AsUnary(graph, node, ops::Unary::Fn::kSqrt)) ||
                           (AsBinary(graph, node, Fn::kPow) &&
                            ScalarOperand(graph, *node, 1) == (divides ? 0.5 : -0.5));
      if (auto found = is_root ? UnderRoot(graph, node->inputs[0]) : std::nullopt) {
        list->erase(entry);
        return term.divisors.empty() && term.coefficient == 1 ? found : std::nullopt;
      }
    }
  }
  return std::nullopt;
}

bool TakeFactor(Term& term, const std::string& factor) {
  const auto found = std::find(term.factors.begin(), term.factors.end(), factor);
  if (found == term.factors.end()) return false;
  term.factors.erase(found);
  return true;
}

// The mean that was taken off before squaring, if it runs over the same axes.
std::optional<Reduction> CentreOf(const GraphView& graph, const Reduction& squares) {
  std::optional<Reduction> mean = ShiftOf(graph, squares.input, ReduceFn::kMean);
  return mean && mean->first == squares.first && mean->last == squares.last ? mean : std::nullopt;
}

std::string AddFilled(Patch& patch, const Shape& shape, float value, ElementType type) {
  return patch.Constant(Tensor::Of(shape, std::vector<float>(shape.NumElements(), value), type));
}

// The root is the normalised input, times `factors`, plus `bias` if there is one.
std::optional<Patch> Normalize(const GraphView& graph, const Node& root, const RootMeanSquare& rms,
                               const std::vector<std::string>& factors, const std::string& bias,
                               const SimplifyOptions& options) {
  const std::optional<Reduction> centre = CentreOf(graph, rms.squares);
  const std::string& input = centre ? centre->input : rms.squares.input;
  const ValueType& type = graph.Type(input);
  if (!IsFusible(type.element_type()) || type.rank() != rms.squares.last) return std::nullopt;
  const auto fits = [&](const std::optional<Shape>& shape) {
    return shape && shape->NumElements() > 0 && shape->NumElements() <= options.max_growth / 4;
  };
  std::optional<Shape> row =
      ToShape(Dims(type.dims().begin() + rms.squares.first, type.dims().end()));
  // Images of any size have their parameters along the channels.
  const bool by_channel = !fits(row) && centre && centre->first == 2;
  if (by_channel) row = ToShape({type.dim(1)});
  const auto domain = DomainFor(by_channel ? 6 : centre ? 17 : 23, graph, options);
  if (!domain || !fits(row)) return std::nullopt;
  const std::string op_type = by_channel ? "InstanceNormalization"
                              : centre   ? "LayerNormalization"
                                         : "RMSNormalization";
  Patch patch("fuse " + op_type);
  Node norm(op_type, {input, AddFilled(patch, *row, 1, type.element_type())}, {},
            {{"epsilon", rms.epsilon}}, *domain);
  if (by_channel) {
    norm.inputs.push_back(AddFilled(patch, *row, 0, type.element_type()));
  } else {
    norm.attributes.insert(norm.attributes.begin(), Attribute("axis", -row->rank()));
  }
  std::string result = patch.AddNode(std::move(norm))[0];
  for (const std::string& factor : factors) result = patch.Add("Mul", {result, factor});
  if (!bias.empty()) result = patch.Add("Add", {result, bias});
  patch.Replace(root.outputs[0], result);
  return patch;
}

std::optional<Patch> FuseNormalization(const GraphView& graph, const Node& root,
                                       const SimplifyOptions& options) {
  std::optional<Term> term = TermOf(graph, &root);
  const std::optional<RootMeanSquare> rms = term ? TakeRootMeanSquare(graph, *term) : std::nullopt;
  if (!rms || !TakeFactor(*term, rms->squares.input)) return std::nullopt;
  return Normalize(graph, root, *rms, term->factors, "", options);
}

// If the node multiplies something by `k`, that something.
const std::string* OtherFactor(const GraphView& graph, const Node* node, const std::string& k) {
  for (const auto [other, factor] : OperandsOf(graph, node, Fn::kMul)) {
    if (factor == k) return &other;
  }
  return nullptr;
}

// TensorFlow writes x * k + (bias - mean * k), where k is scale / sqrt(variance + epsilon).
std::optional<Patch> FuseDistributedNormalization(const GraphView& graph, const Node& root,
                                                  const SimplifyOptions& options) {
  for (const auto [scaled, shifted] : OperandsOf(graph, &root, Fn::kAdd)) {
    const auto shift = AsBinary(graph, SoleProducer(graph, shifted), Fn::kSub);
    if (!shift) continue;
    for (const auto [x, k] : OperandsOf(graph, SoleProducer(graph, scaled), Fn::kMul)) {
      const std::string* mean = OtherFactor(graph, SoleProducer(graph, shift.input(1)), k);
      if (!mean || graph.Readers(k).size() != 2) continue;
      std::optional<Term> term = TermOf(graph, graph.Producer(k));
      const auto rms = term ? TakeRootMeanSquare(graph, *term) : std::nullopt;
      const std::optional<Reduction> centre = rms ? CentreOf(graph, rms->squares) : std::nullopt;
      if (centre && centre->input == x &&
          centre == ReductionOf(graph, graph.Producer(*mean), ReduceFn::kMean)) {
        return Normalize(graph, root, *rms, term->factors, shift.input(0), options);
      }
    }
  }
  return std::nullopt;
}

// PyTorch reshapes so that each group is one channel, normalises those, and reshapes back.
std::optional<Patch> FuseGroupNormalization(const GraphView& graph, const Node& root,
                                            const SimplifyOptions& options) {
  if (!IsOperator(graph, &root, "Reshape")) return std::nullopt;
  const auto norm = graph.SoleProducerAs<ops::InstanceNormalization>(root.inputs[0]);
  const Node* grouping = norm ? graph.Producer(norm.input(0)) : nullptr;
  if (!IsOperator(graph, grouping, "Reshape")) return std::nullopt;
  const ValueType &x = graph.Type(grouping->inputs[0]), &grouped = graph.Type(norm.input(0));
  if (x.rank() < 3 || grouped.rank() < 3 || !SameDims(x, graph.Type(root.outputs[0])) ||
      x.dim(0) != grouped.dim(0) || !IsFusible(x.element_type()) ||
      UniformValue(graph, norm.input(1)) != 1.0 || UniformValue(graph, norm.input(2)) != 0.0) {
    return std::nullopt;
  }
  const std::optional<Shape> channels = ToShape({x.dim(1)});
  const int64_t groups = Shape(graph.Constant(norm.input(1))->dims).NumElements();
  const std::optional<std::string> domain = DomainFor(21, graph, options);
  if (!domain || !channels || channels->back() % groups != 0 ||
      channels->back() > options.max_growth / 8) {
    return std::nullopt;
  }
  Patch patch("fuse GroupNormalization");
  Node fused("GroupNormalization",
             {grouping->inputs[0], AddFilled(patch, *channels, 1, x.element_type()),
              AddFilled(patch, *channels, 0, x.element_type())},
             {}, {{"num_groups", groups}, {"epsilon", norm->epsilon}}, *domain);
  patch.Replace(root.outputs[0], patch.AddNode(std::move(fused))[0]);
  return patch;
}

// `value` as a scale or bias for rows of these sizes, or nothing if it varies in another way.
std::optional<std::string> AsRow(const GraphView& graph, const std::string& value,
                                 const ValueType& row, Patch& patch) {
  const ValueType& type = graph.Type(value);
  if (type == row) return value;
  const StoredTensor* constant = graph.Constant(value);
  const std::optional<Shape> shape = row.shape();
  if (!constant || !shape || type.rank() <= row.rank()) return std::nullopt;
  Dims padded(type.rank() - row.rank(), 1);
  padded.insert(padded.end(), row.dims().begin(), row.dims().end());
  if (type.dims() != padded) return std::nullopt;
  StoredTensor reshaped = *constant;
  reshaped.dims = shape->ToVector();
  return patch.Constant(std::move(reshaped));
}

std::optional<Patch> AbsorbScaleOrBias(const GraphView& graph, const Node& root) {
  const bool scales = bool(AsBinary(graph, &root, Fn::kMul));
  if (!scales && !AsBinary(graph, &root, Fn::kAdd)) return std::nullopt;
  for (const auto [x, operand] : OperandsOf(graph, &root)) {
    const Node* norm = SoleProducer(graph, x);
    const bool has_bias_input = bool(graph.Match<ops::LayerNormalization>(norm));
    if (!has_bias_input && !(scales && graph.Match<ops::RMSNormalization>(norm))) continue;
    if (norm->outputs.size() != 1 || norm->HasInput(2) ||
        (scales && UniformValue(graph, norm->inputs[1]) != 1.0) ||
        !SameDims(graph.Type(norm->outputs[0]), graph.Type(root.outputs[0]))) {
      continue;
    }
    Patch patch("fold a scale or bias into a normalisation");
    const auto row = AsRow(graph, operand, graph.Type(norm->inputs[1]), patch);
    if (!row) continue;
    Node fused = *norm;
    fused.inputs.resize(scales ? 2 : 3);
    fused.inputs.back() = *row;
    patch.Replace(root.outputs[0], patch.AddNode(std::move(fused))[0]);
    return patch;
  }
  return std::nullopt;
}

std::optional<Patch> FuseSoftmax(const GraphView& graph, const Node& root,
                                 const SimplifyOptions& options) {
  const std::optional<Term> term = TermOf(graph, &root);
  if (!term || term->coefficient != 1 || term->factors.size() != 1 || term->divisors.size() != 1) {
    return std::nullopt;
  }
  const std::string& powers = term->factors[0];
  const auto exp = AsUnary(graph, graph.Producer(powers), ops::Unary::Fn::kExp);
  const auto sum = ReductionOf(graph, SoleProducer(graph, term->divisors[0]), ReduceFn::kSum);
  if (!exp || !sum || sum->input != powers || sum->last != sum->first + 1) return std::nullopt;
  // Before opset 13, Softmax runs over all axes from its own onwards.
  const auto domain = DomainFor(sum->last == graph.Type(powers).rank() ? 1 : 13, graph, options);
  if (!domain) return std::nullopt;
  const std::optional<Reduction> peak = ShiftOf(graph, exp.input(0), ReduceFn::kMax);
  // Without the shift, the formula overflows where Softmax does not.
  if (!peak || peak->first != sum->first || peak->last != sum->last) return std::nullopt;
  Patch patch("fuse Softmax");
  Node softmax("Softmax", {peak->input}, {}, {{"axis", sum->first}}, *domain);
  patch.Replace(root.outputs[0], patch.AddNode(std::move(softmax))[0]);
  return patch;
}

}  // namespace

void AddNormalizationRules(Rules& rules, const SimplifyOptions& options) {
  for (const auto fuse :
       {FuseNormalization, FuseDistributedNormalization, FuseGroupNormalization, FuseSoftmax}) {
    rules.emplace_back([fuse, options](const GraphView& graph, const Node& root) {
      return fuse(graph, root, options);
    });
  }
  rules.emplace_back(AbsorbScaleOrBias);
}

}  // namespace sard::passes
