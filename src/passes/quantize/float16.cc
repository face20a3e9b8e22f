// Mixed precision. Layers run in float16, and the operators that are safe in it follow their
// inputs, but only where the data has shown that the values fit. All others stay float:
// normalisations, Softmax, sums, powers, and whatever reads one of their results, such as an
// attention mask. Each value keeps its name and type, and may get a float16 twin, so the graph's
// interface, its value_info and its subgraphs stay right.
#include <algorithm>
#include <cmath>

#include "passes/quantize/passes.h"

namespace sard::passes {
namespace {

// In these, every input is of the result's type.
constexpr std::string_view kProducts[] = {"Conv", "ConvTranspose", "Gemm", "MatMul"};
constexpr std::string_view kArithmetic[] = {"Add", "Sub", "Mul", "Concat", "Clip", "PRelu"};
// In these, the first is.
constexpr std::string_view kUnary[] = {"Relu",        "LeakyRelu", "Sigmoid", "Tanh",
                                       "HardSigmoid", "HardSwish", "Gelu",    "Neg",
                                       "AveragePool", "Resize"};
// These only pick from their first input, so no data is needed to know that the result fits.
constexpr std::string_view kMoves[] = {"MaxPool",   "Reshape",      "Flatten", "Transpose",
                                       "Squeeze",   "Slice",        "Split",   "Gather",
                                       "Unsqueeze", "DepthToSpace", "Expand"};

// Whether a tensor's largest element is a normal float16, and would be if `margin` times larger or
// smaller. An epsilon is not, nor is a mask's -3e38.
bool IsInRange(float largest, float margin) {
  return largest == 0 || (largest >= 0x1p-14F * margin && largest <= 65504 / margin);
}

bool IsAmong(const Node& node, std::span<const std::string_view> op_types) {
  return std::any_of(op_types.begin(), op_types.end(),
                     [&](std::string_view op_type) { return IsStandard(node, op_type); });
}

bool FitsHalf(const StoredTensor& constant) {
  constexpr float kLargestExactCount = 2048;
  return IsInRange(LargestMagnitude(FloatsOf(constant.ToTensor())), 1) &&
         !HasCountsBeyond(constant, kLargestExactCount);
}

// Vectors and small tables take little room, and their errors do not average out.
bool IsLarge(const StoredTensor& constant) {
  return constant.dims.size() > 1 && constant.data.size() >= 4096;
}

// Those that have the type of its first input.
std::span<std::string> ResultsOf(Node& node) {
  return std::span(node.outputs).first(node.op_type == "Split" ? node.outputs.size() : 1);
}

// The inputs that the node would read in float16, if its values fit. None if it stays float.
std::span<std::string> HalfInputs(const LayerEditor& editor, Node& node,
                                  FunctionRef<bool(const std::string&)> is_half) {
  const bool is_product = IsAmong(node, kProducts);
  const bool is_unary = IsAmong(node, kUnary) || IsAmong(node, kMoves);
  if (!is_product && !is_unary && !IsAmong(node, kArithmetic)) return {};
  if (node.op_type == "Mul" && node.inputs[0] == node.inputs[1]) return {};  // Squares overflow.
  const std::span<std::string> inputs =
      std::span(node.inputs).first(is_unary ? 1 : node.inputs.size());
  bool is_worthwhile = is_product && editor.Constant(node.inputs[1]);
  for (const std::string& input : inputs) {
    if (const StoredTensor* constant = editor.Constant(input)) {
      if (!FitsHalf(*constant)) return {};
      is_worthwhile = is_worthwhile || IsLarge(*constant);
    } else if (is_half(input)) {
      is_worthwhile = true;
    } else if (!is_product && !input.empty()) {
      return {};
    }
  }
  return is_worthwhile ? inputs : std::span<std::string>();
}

// What has to fit, for the node to read these inputs in float16.
std::vector<std::string> ValuesAtRisk(const LayerEditor& editor, const Node& node,
                                      std::span<const std::string> inputs) {
  if (IsAmong(node, kMoves)) return {};
  std::vector<std::string> values = {node.outputs[0]};
  for (const std::string& input : inputs) {
    if (!input.empty() && !editor.Constant(input)) values.push_back(input);
  }
  return values;
}

class HalfWriter {
 public:
  HalfWriter(LayerEditor& editor, const HalfPlan& plan, QuantizeJob& job)
      : editor_(editor), plan_(plan), job_(job) {}

  // Calibration cannot see into a subgraph.
  void Run() {
    editor_.RebuildAll(
        [&](Node& node) {
          Write(node);
          job_.FinishNode();
        },
        [&](LayerEditor& inner) { HalfWriter(inner, {}, job_).Run(); });
  }

 private:
  // A twin's note has a second name if the float is only a Cast of it.
  bool IsHalf(const std::string& value) const {
    const std::vector<std::string>* note = editor_.Recall(value);
    return note && note->size() > 1;
  }

  Tensor Rounded(const StoredTensor& constant, const Node& reader) const {
    const std::optional<WeightedLayer> layer = editor_.LayerOf(reader);
    if (!layer || layer->weights != &constant || layer->kind == WeightedLayer::Kind::kTable) {
      return constant.ToTensor().Cast(kFloat16);
    }
    Tensor rounded(kFloat32, constant.dims);
    const int64_t stride = layer->channels_first ? 1 : layer->channels();
    layer->ForEachChannel(job_.pool, [&](int64_t channel, std::span<float> row) {
      RoundToHalves(row, layer->taps());
      float* target = rounded.data<float>() + channel * (layer->channels_first ? row.size() : 1);
      for (int64_t i = 0; const float weight : row) target[i++ * stride] = weight;
    });
    return rounded.Cast(kFloat16);
  }

  std::string TwinOf(const std::string& value, const Node& reader) {
    if (const std::vector<std::string>* note = editor_.Recall(value)) return note->front();
    if (const StoredTensor* constant = editor_.Constant(value)) {
      LayerEditor& owner = editor_.OwnerOf(*constant);
      std::string twin = owner.AddConstant(Rounded(*constant, reader), value + "_half");
      owner.Remember(value, {twin});
      return twin;
    }
    std::string twin = editor_.AddCast(value, kFloat16, value + "_half");
    editor_.Remember(value, {twin});
    return twin;
  }

  bool ReadsWeights(const Node& node) const {
    return std::any_of(node.inputs.begin(), node.inputs.end(), [&](const std::string& input) {
      const StoredTensor* constant = editor_.Constant(input);
      return constant && constant->dims.size() > 1;
    });
  }

  // The node stays float, but a layer's weights and large constants are stored in float16.
  void WriteFloat(Node& node) {
    const Node original = ReadsWeights(node) ? node : Node();
    bool shrank = false;
    for (std::string& input : node.inputs) {
      const StoredTensor* constant = editor_.Constant(input);
      const bool is_weights = IsAmong(node, kProducts) && &input == &node.inputs[1];
      if (!constant || !(is_weights || IsLarge(*constant)) || !FitsHalf(*constant)) continue;
      input = editor_.AddCast(TwinOf(input, original), kFloat32, input + "_float");
      shrank = true;
    }
    if (shrank) ++job_.quantized[node.op_type];
    editor_.Add(std::move(node));
  }

  void Write(Node& node) {
    // A Cast before its scales would hide a quantised weight from engines.
    if (job_.Excludes(node) || IsStandard(node, "DequantizeLinear"))
      return editor_.Add(std::move(node));
    if (IsStandard(node, "Shape") && IsHalf(node.inputs[0])) {
      node.inputs[0] = TwinOf(node.inputs[0], node);
    }
    const std::span<std::string> inputs =
        HalfInputs(editor_, node, [&](const std::string& value) { return IsHalf(value); });
    const auto fits = [&](const std::string& value) { return plan_.Fits(value); };
    if (inputs.empty() || !std::ranges::all_of(ValuesAtRisk(editor_, node, inputs), fits)) {
      return WriteFloat(node);
    }
    if (ReadsWeights(node)) ++job_.quantized[node.op_type];
    const Node original = node;
    for (std::string& input : inputs) {
      if (!input.empty()) input = TwinOf(input, original);
    }
    std::vector<Node> casts;
    for (std::string& output : ResultsOf(node)) {
      if (output.empty()) continue;
      const std::string twin = editor_.NewName(output + "_half");
      editor_.Remember(output, {twin, output});
      casts.push_back(CastNode(twin, output, kFloat32));
      output = twin;
    }
    editor_.Add(std::move(node));
    for (Node& cast : casts) editor_.Add(std::move(cast));
  }

  LayerEditor& editor_;
  const HalfPlan& plan_;
  QuantizeJob& job_;
};

}  // namespace

void HalfPlan::Observe(const std::string& probe, const Tensor& magnitude) {
  const auto seen = magnitude.At<float>(0);
  float& most = largest[probed.at(probe)];
  most = std::isnan(seen) ? INFINITY : std::max(most, seen);
}

std::vector<std::string> HalfPlan::ObservedValues() const {
  std::vector<std::string> names;
  for (const auto& entry : probed) names.push_back(entry.first);
  return names;
}

bool HalfPlan::Fits(const std::string& name) const {
  constexpr float kMargin = 8;  // For inputs that go beyond the data.
  return largest.contains(name) && IsInRange(largest.at(name), kMargin);
}

HalfPlan PlanHalves(Graph& graph, QuantizeJob& job) {
  LayerEditor editor(graph, job);
  HalfPlan plan;
  StringSet halves, seen;
  const auto visit = [&](Node& node) {
    editor.Add(node);
    const std::span<std::string> inputs =
        HalfInputs(editor, node, [&](const std::string& value) { return halves.contains(value); });
    if (inputs.empty() || job.Excludes(node)) return;
    for (const std::string& result : ResultsOf(node)) halves.insert(result);
    for (const std::string& value : ValuesAtRisk(editor, node, inputs)) {
      if (!seen.insert(value).second) continue;
      const std::string magnitudes = editor.Add("Abs", {value}, value + "_magnitudes");
      plan.probed[editor.Add("ReduceMax", {magnitudes}, value + "_largest")] = value;
    }
  };
  editor.Rebuild(visit);
  return plan;
}

void ConvertToFloat16(Graph& graph, const HalfPlan& plan, QuantizeJob& job) {
  job.CountNodes(graph);
  LayerEditor editor(graph, job);
  HalfWriter(editor, plan, job).Run();
}

}  // namespace sard::passes
