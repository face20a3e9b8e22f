#include "passes/edit/axis_flow.h"

#include <algorithm>
#include <numeric>

#include "ops/attention.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/recurrent.h"
#include "ops/reduce.h"
#include "ops/reshape.h"
#include "ops/resize.h"
#include "ops/softmax.h"
#include "passes/rewriter.h"

namespace sard::passes {
namespace {

constexpr int kNoAxis = -1;

bool IsOneOf(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

// Where the axis is once `removed` are gone, or are kept with a size of 1.
int Without(const std::vector<int64_t>& removed, bool keeps, int axis, int rank) {
  int result = axis;
  for (const int64_t each : removed) {
    if (NormalizeAxis(each, rank) == axis) return kNoAxis;
    result -= !keeps && NormalizeAxis(each, rank) < axis ? 1 : 0;
  }
  return result;
}

}  // namespace

AxisFlow::AxisFlow(const Node& node, const analysis::Scope& scope)
    : node_(&node), find_([&scope](const std::string& name) { return scope.Find(name); }) {
  const analysis::Environment& environment = scope.environment();
  try {
    parsed_ = ops::Operator::Parse(
        node,
        ops::ResolveSchema(node, analysis::OpsetsOf(*environment.model), environment.registry));
  } catch (const Error&) {
    parsed_ = nullptr;
  }
  op_ = parsed_.get();
}

AxisFlow::AxisFlow(const Node& node, const GraphView& graph)
    : node_(&node),
      find_([&graph](const std::string& name) { return &graph.FactOf(name); }),
      op_(graph.OperatorOf(node)) {}

const analysis::Fact& AxisFlow::Input(int index) const {
  static const analysis::Fact kNothing;
  const analysis::Fact* fact = node_->HasInput(index) ? find_(node_->inputs[index]) : nullptr;
  return fact ? *fact : kNothing;
}

std::optional<std::vector<int64_t>> AxisFlow::List(
    int input, const std::optional<std::vector<int64_t>>& attribute,
    std::vector<int64_t> absent) const {
  if (attribute) return attribute;
  if (!node_->HasInput(input)) return absent;
  return ops::Numbers(Input(input).values);
}

// By NumPy's broadcasting.
int AxisFlow::Aligned(int input, int axis) const {
  int rank = 0;
  for (int i = 0; i < std::ssize(node_->inputs); ++i) rank = std::max(rank, Input(i).type.rank());
  const auto* binary = op_->As<ops::Binary>();
  const int own = Input(input).type.rank();
  return axis + rank - own - (binary && input == 1 ? binary->TrailingOnes(rank, own) : 0);
}

int AxisFlow::ThroughMovement(int input, int axis) const {
  const int rank = Input(input).type.rank();
  if (const auto* concat = op_->As<ops::Concat>()) return Without({concat->axis}, true, axis, rank);
  if (input != 0) return kNoAxis;
  if (const auto* split = op_->As<ops::Split>()) return Without({split->axis}, true, axis, rank);
  if (const auto* transpose = op_->As<ops::Transpose>()) {
    for (int to = 0; to < rank && (transpose->perm.empty() || to < std::ssize(transpose->perm));
         ++to) {
      if (transpose->SourceAxis(to, rank) == axis) return to;
    }
  }
  if (const auto* slice = op_->As<ops::Slice>()) {
    const auto steps = List(4, {});
    std::vector<int64_t> leading(steps ? steps->size() : 0);
    std::iota(leading.begin(), leading.end(), 0);
    const auto axes = List(3, slice->axes, leading);
    if (!steps || !axes) return kNoAxis;
    for (size_t i = 0; i < std::min(steps->size(), axes->size()); ++i) {
      if (NormalizeAxis((*axes)[i], rank) == axis && (*steps)[i] != 1) return kNoAxis;
    }
    return axis;
  }
  if (const auto* pad = op_->As<ops::Pad>()) {
    // Cropping one end and padding the other shifts an axis, and keeps its size.
    const auto amounts = List(1, pad->pads);
    const auto crops = [](int64_t amount) { return amount < 0; };
    if (amounts && std::none_of(amounts->begin(), amounts->end(), crops)) return axis;
    const std::optional<Dims> all =
        amounts ? Dims(amounts->begin(), amounts->end()) : Input(1).values;
    return all && !node_->HasInput(3) && std::ssize(*all) > axis && (*all)[axis].Is(0) ? axis
                                                                                       : kNoAxis;
  }
  if (const auto* resize = op_->As<ops::Resize>()) {
    return resize->coordinates == ops::Resize::Coordinates::kCropAndResize ? kNoAxis : axis;
  }
  if (const auto* squeeze = op_->As<ops::Squeeze>()) {
    const auto axes = List(1, squeeze->axes);
    return axes && !axes->empty() ? Without(*axes, false, axis, rank) : kNoAxis;
  }
  if (const auto* unsqueeze = op_->As<ops::Unsqueeze>()) {
    const auto axes = List(1, unsqueeze->axes);
    const int wider = axes ? rank + static_cast<int>(axes->size()) : 0;
    for (int to = 0; to < wider; ++to) {
      if (Without(*axes, false, to, wider) == axis) return to;
    }
  }
  if (Is<ops::Expand>() && Input(1).values) {
    return axis + std::max(static_cast<int>(Input(1).values->size()) - rank, 0);
  }
  return Is<ops::Tile>() ? axis : kNoAxis;
}

int AxisFlow::ThroughIndexing(int input, int axis) const {
  const int rank = Input(0).type.rank();
  if (!Input(0).type.has_rank() || !Input(1).type.has_rank()) return kNoAxis;
  if (const auto* gather = op_->As<ops::Gather>()) {
    const int indexed = NormalizeAxis(gather->axis, rank);
    if (input == 1) return indexed + axis;
    return axis < indexed ? axis : axis > indexed ? axis + Input(1).type.rank() - 1 : kNoAxis;
  }
  if (const auto* gather = op_->As<ops::GatherND>()) {
    const int64_t picked = input == 0 ? gather->batch_dims : Input(1).type.rank() - 1;
    return axis < picked ? axis : kNoAxis;
  }
  const auto* gather = op_->As<ops::GatherElements>();
  const int64_t indexed = gather ? gather->axis : op_->As<ops::ScatterElements>()->axis;
  return Without({indexed}, true, axis, rank);
}

int AxisFlow::ThroughRows(int input, int axis) const {
  const int rank = Input(0).type.rank();
  const auto before = [&](int64_t first) {
    return axis < NormalizeAxis(first, rank) ? axis : kNoAxis;
  };
  const auto beside = [&](int64_t other) { return Without({other}, true, axis, rank); };
  if (input != 0) return kNoAxis;
  if (const auto* op = op_->As<ops::Softmax>())
    return op->flattens ? before(op->axis) : beside(op->axis);
  if (const auto* op = op_->As<ops::LayerNormalization>()) return before(op->axis);
  if (const auto* op = op_->As<ops::RMSNormalization>()) return before(op->axis);
  if (const auto* op = op_->As<ops::LpNormalization>()) return beside(op->axis);
  if (const auto* op = op_->As<ops::TopK>()) return beside(op->axis);
  if (const auto* op = op_->As<ops::ArgReduce>())
    return Without({op->axis}, op->keepdims, axis, rank);
  if (const auto* op = op_->As<ops::MeanVarianceNormalization>()) {
    return op->axes.empty() ? kNoAxis : Without(op->axes, true, axis, rank);
  }
  const auto* reduce = op_->As<ops::Reduce>();
  const auto axes = List(1, {}, reduce ? reduce->axes : std::vector<int64_t>());
  if (!axes || (axes->empty() && !(reduce && reduce->noop_with_empty_axes))) return kNoAxis;
  return Without(*axes, !reduce || reduce->keepdims, axis, rank);
}

int AxisFlow::ThroughProduct(int input, int axis) const {
  if (const auto* gemm = op_->As<ops::Gemm>()) {
    if (input == 0) return axis == int{gemm->transpose_a} ? 0 : kNoAxis;
    if (input == 1) return axis == int{!gemm->transpose_b} ? 1 : kNoAxis;
    return axis + 2 - Input(2).type.rank();
  }
  if (const auto* einsum = op_->As<ops::Einsum>()) {
    std::vector<int> ranks;
    for (int i = 0; i < std::ssize(node_->inputs); ++i) {
      if (!Input(i).type.has_rank()) return kNoAxis;
      ranks.push_back(Input(i).type.rank());
    }
    const ops::Einsum::Labels labels = einsum->Label(ranks);
    const size_t found = labels.output.find(labels.inputs[input][axis]);
    return found == std::string::npos ? kNoAxis : static_cast<int>(found);
  }
  const int right = Is<ops::QLinearMatMul>() ? ops::QLinearMatMul::kB : 1;
  const int a = Input(0).type.rank(), b = Input(right).type.rank(), rank = std::max(a, b);
  if (input == 0) return axis == a - 1 || b == 0 ? kNoAxis : axis + rank - a;
  if (input != right || b == 1 || axis == b - 2 || a == 0) return kNoAxis;
  return axis + rank - b - (a == 1 && axis == b - 1 ? 1 : 0);
}

int AxisFlow::ThroughLayer(int input, int axis, int output) const {
  const std::string& name = node_->op_type;
  const int rank = Input(input).type.rank();
  if (const auto* op = op_->As<ops::Recurrent>()) {
    using enum ops::Recurrent::Inputs;
    const bool has_batch = input == kX || input == kInitialH || input == kInitialC;
    if (input == kLengths ? axis != 0 : !has_batch || axis != int{!op->batch_first}) return kNoAxis;
    return op->batch_first ? 0 : output == 0 ? 2 : 1;
  }
  if (Is<ops::Attention>() && input == ops::Attention::kMask && rank < 4) return kNoAxis;
  if (Is<ops::RotaryEmbedding>() && (input == 1 || input == 2) && rank < 3) return kNoAxis;
  if (Is<ops::Attention, ops::RotaryEmbedding, ops::LinearAttention>() || name == "GridSample") {
    return axis == 0 ? 0 : kNoAxis;
  }
  if (name == "GatherBlockQuantized" && input == 1) {
    const Attribute* indexed = node_->FindAttribute("gather_axis");
    return !indexed || indexed->ints == std::vector<int64_t>{0} ? axis : kNoAxis;
  }
  if (name == "CausalConvWithState" && input == 3 && axis == 0) return 0;
  if (input != 0) return kNoAxis;
  if (IsOneOf(name, {"Identity", "Cast", "CastLike", "BitCast", "Dropout", "QuantizeLinear",
                     "DequantizeLinear", "Binarizer", "LabelEncoder", "CategoryMapper",
                     "OneHotEncoder", "RegexFullMatch"})) {
    return axis;
  }
  if (IsOneOf(name, {"MatMulNBits", "Scaler", "Imputer", "ArrayFeatureExtractor"})) {
    return axis < rank - 1 ? axis : kNoAxis;
  }
  if (IsOneOf(name, {"Trilu", "Det"})) return axis < rank - 2 ? axis : kNoAxis;
  if (name == "OneHot") {
    const Attribute* added = node_->FindAttribute("axis");
    return axis + (added && NormalizeAxis(added->ints.at(0), rank + 1) <= axis ? 1 : 0);
  }
  const auto* norm = op_->As<ops::BatchNormalization>();
  const bool is_batch_first = (norm && !norm->training) || IsOneOf(name, {"Conv",
                                                                          "ConvTranspose",
                                                                          "ConvInteger",
                                                                          "QLinearConv",
                                                                          "CausalConvWithState",
                                                                          "Col2Im",
                                                                          "MaxPool",
                                                                          "AveragePool",
                                                                          "LpPool",
                                                                          "GlobalMaxPool",
                                                                          "GlobalAveragePool",
                                                                          "GlobalLpPool",
                                                                          "InstanceNormalization",
                                                                          "GroupNormalization",
                                                                          "LRN",
                                                                          "DepthToSpace",
                                                                          "SpaceToDepth",
                                                                          "STFT",
                                                                          "DFT",
                                                                          "Normalizer",
                                                                          "LinearClassifier",
                                                                          "LinearRegressor",
                                                                          "SVMClassifier",
                                                                          "SVMRegressor",
                                                                          "TreeEnsemble",
                                                                          "TreeEnsembleClassifier",
                                                                          "TreeEnsembleRegressor",
                                                                          "TfIdfVectorizer",
                                                                          "ZipMap"});
  // MaxPool's indices count through the whole batch.
  if (name == "MaxPool" && output == 1) return kNoAxis;
  if (name == "DFT") {
    const Attribute* given = node_->FindAttribute("axis");
    const auto along = List(2, given ? std::optional(given->ints) : std::nullopt, {rank - 2});
    if (!along || Without(*along, true, axis, rank) == kNoAxis) return kNoAxis;
  }
  return is_batch_first && axis == 0 && rank > 1 ? 0 : kNoAxis;
}

std::optional<int> AxisFlow::OutputAxis(int input, int axis, int output) const {
  using namespace ops;  // NOLINT(google-build-using-namespace): the lists below name thirty.
  int found = kNoAxis;
  if (Is<Unary, Binary, Variadic, Clip, Where>()) {
    found = Aligned(input, axis);
  } else if (Is<Concat, Split, Transpose, Slice, Pad, Resize, Squeeze, Unsqueeze, Expand, Tile>()) {
    found = ThroughMovement(input, axis);
  } else if (Is<Gather, GatherND, GatherElements, ScatterElements>()) {
    found = ThroughIndexing(input, axis);
  } else if (Is<Softmax, LayerNormalization, RMSNormalization, LpNormalization, TopK, ArgReduce,
                MeanVarianceNormalization, Reduce, Cumulative>()) {
    found = ThroughRows(input, axis);
  } else if (Is<MatMul, MatMulInteger, QLinearMatMul, Gemm, Einsum>()) {
    found = ThroughProduct(input, axis);
  } else if (op_ && !Is<Custom>()) {
    found = ThroughLayer(input, axis, output);
  }
  return found < 0 ? std::nullopt : std::optional(found);
}

}  // namespace sard::passes
