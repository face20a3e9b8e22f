// Mixed precision. Layers run in float16, and the operators that are safe in it follow their
// inputs. All others stay float: normalisations, Softmax, sums, powers, and whatever reads one of
// their results, such as an attention mask. Each value keeps its name and type, and may get a
// float16 twin, so the graph's interface, its value_info and its subgraphs stay right.
#include <algorithm>

#include "passes/quantize/passes.h"

namespace sard::passes {
namespace {

// In these, every input is of the result's type.
constexpr std::string_view kProducts[] = {"Conv", "ConvTranspose", "Gemm", "MatMul"};
constexpr std::string_view kArithmetic[] = {"Add", "Sub", "Mul", "Concat", "Clip", "PRelu"};
// In these, the first is.
constexpr std::string_view kUnary[] = {
    "Relu",  "LeakyRelu", "Sigmoid",     "Tanh",      "HardSigmoid",  "HardSwish", "Gelu",
    "Neg",   "MaxPool",   "AveragePool", "Reshape",   "Flatten",      "Transpose", "Squeeze",
    "Slice", "Split",     "Gather",      "Unsqueeze", "DepthToSpace", "Expand",    "Resize"};

bool IsAmong(const Node& node, std::span<const std::string_view> op_types) {
  return std::any_of(op_types.begin(), op_types.end(),
                     [&](std::string_view op_type) { return IsStandard(node, op_type); });
}

// Whether its largest element is a normal float16. An epsilon is not, nor is a mask's -3e38.
bool FitsHalf(const StoredTensor& constant) {
  const float largest = LargestMagnitude(FloatsOf(constant.ToTensor()));
  return largest == 0 || (largest >= 0x1p-14F && largest <= 65504);
}

// Vectors and small tables take little room, and their errors do not average out.
bool IsLarge(const StoredTensor& constant) {
  return constant.dims.size() > 1 && constant.data.size() >= 4096;
}

Node CastNode(const std::string& input, const std::string& output, ElementType type) {
  return {"Cast", {input}, {output}, {Attribute("to", static_cast<int>(type))}};
}

class HalfWriter {
 public:
  HalfWriter(GraphEditor& editor, QuantizeJob& job) : editor_(editor), job_(job) {}

  void Run() {
    editor_.Rewrite([&](Node& node) { Write(node); },
                    [&](GraphEditor& inner) { HalfWriter(inner, job_).Run(); });
  }

 private:
  // A twin's note has a second name if the float is only a Cast of it.
  bool IsHalf(const std::string& value) const {
    const std::vector<std::string>* note = editor_.Recall(value);
    return note && note->size() > 1;
  }

  // The inputs that the node will read in float16. None if it stays float.
  std::span<std::string> HalfInputs(Node& node) const {
    const bool is_product = IsAmong(node, kProducts);
    const bool is_unary = IsAmong(node, kUnary);
    if (!is_product && !is_unary && !IsAmong(node, kArithmetic)) return {};
    if (node.op_type == "Mul" && node.inputs[0] == node.inputs[1]) return {};  // Squares overflow.
    const std::span<std::string> inputs =
        std::span(node.inputs).first(is_unary ? 1 : node.inputs.size());
    bool is_worthwhile = is_product && editor_.Constant(node.inputs[1]);
    for (const std::string& input : inputs) {
      if (const StoredTensor* constant = editor_.Constant(input)) {
        if (!FitsHalf(*constant)) return {};
        is_worthwhile = is_worthwhile || IsLarge(*constant);
      } else if (IsHalf(input)) {
        is_worthwhile = true;
      } else if (!is_product && !input.empty()) {
        return {};
      }
    }
    return is_worthwhile ? inputs : std::span<std::string>();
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
      GraphEditor& owner = editor_.OwnerOf(*constant);
      std::string twin = owner.AddConstant(Rounded(*constant, reader), value + "_half");
      owner.Remember(value, {twin});
      return twin;
    }
    std::string twin = job_.names.Make(value + "_half");
    editor_.Add(CastNode(value, twin, kFloat16));
    editor_.Remember(value, {twin});
    return twin;
  }

  bool ReadsWeights(const Node& node) const {
    return std::any_of(node.inputs.begin(), node.inputs.end(), [&](const std::string& input) {
      const StoredTensor* constant = editor_.Constant(input);
      return constant && constant->dims.size() > 1;
    });
  }

  // The node stays float, but its large weights are stored in float16.
  void WriteFloat(Node& node) {
    const Node original = ReadsWeights(node) ? node : Node();
    bool shrank = false;
    for (std::string& input : node.inputs) {
      const StoredTensor* constant = editor_.Constant(input);
      if (!constant || !IsLarge(*constant) || !FitsHalf(*constant)) continue;
      const std::string twin = TwinOf(input, original);
      input = job_.names.Make(input + "_float");
      editor_.Add(CastNode(twin, input, kFloat32));
      shrank = true;
    }
    if (shrank) ++job_.quantized[node.op_type];
    editor_.Add(std::move(node));
  }

  void Write(Node& node) {
    // A Cast before its scales would hide a quantised weight from engines.
    if (job_.Excludes(node) || IsStandard(node, "DequantizeLinear")) {
      return editor_.Add(std::move(node));
    }
    if (IsStandard(node, "Shape") && IsHalf(node.inputs[0])) {
      node.inputs[0] = TwinOf(node.inputs[0], node);
    }
    const std::span<std::string> inputs = HalfInputs(node);
    if (inputs.empty()) return WriteFloat(node);
    if (ReadsWeights(node)) ++job_.quantized[node.op_type];
    const Node original = node;
    for (std::string& input : inputs) {
      if (!input.empty()) input = TwinOf(input, original);
    }
    const size_t num_results = node.op_type == "Split" ? node.outputs.size() : 1;
    std::vector<Node> casts;
    for (std::string& output : std::span(node.outputs).first(num_results)) {
      if (output.empty()) continue;
      const std::string twin = job_.names.Make(output + "_half");
      editor_.Remember(output, {twin, output});
      casts.push_back(CastNode(twin, output, kFloat32));
      output = twin;
    }
    editor_.Add(std::move(node));
    for (Node& cast : casts) editor_.Add(std::move(cast));
  }

  GraphEditor& editor_;
  QuantizeJob& job_;
};

}  // namespace

void ConvertToFloat16(Graph& graph, QuantizeJob& job) {
  GraphEditor editor(graph, job);
  HalfWriter(editor, job).Run();
}

}  // namespace sard::passes
