// ONNX has no integer LSTM, GRU or RNN, so only their weights shrink. Engines fold a Cast and a Mul
// as they load a model, whereas they would run a DequantizeLinear each time.
#include "passes/quantize/passes.h"

namespace sard::passes {
namespace {

// The scales of shorter rows would eat the saving.
constexpr int64_t kShortestRow = 8;

// The names of the codes, and of a scale for each row.
std::vector<std::string> Store(LayerEditor& editor, const StoredTensor& weights) {
  const std::string key = "recurrent " + weights.name;
  if (const std::vector<std::string>* made = editor.Recall(key)) return *made;
  std::vector<float> codes = weights.ToTensor().ToVector<float>(), scales;
  const int64_t length = weights.dims[2];
  for (int64_t first = 0; first < std::ssize(codes); first += length) {
    scales.push_back(RoundToBytes(std::span(codes).subspan(first, length), 1, 0));
  }
  LayerEditor& owner = editor.OwnerOf(weights);
  std::vector<std::string> made = {
      owner.AddConstant(Tensor::Of(weights.dims, codes, kInt8), weights.name + "_quantized"),
      owner.AddConstant(Tensor::Of({weights.dims[0], weights.dims[1], 1}, scales),
                        weights.name + "_scale")};
  owner.Remember(key, made);
  return made;
}

}  // namespace

bool IsRecurrent(const Node& node) {
  return IsStandard(node, "LSTM") || IsStandard(node, "GRU") || IsStandard(node, "RNN");
}

void QuantizeRecurrentWeights(LayerEditor& editor, QuantizeJob& job, Node& node) {
  if (!IsRecurrent(node) || job.Excludes(node)) return;
  bool shrank = false;
  for (std::string& input : std::span(node.inputs).subspan(1, 2)) {
    const StoredTensor* weights = editor.Constant(input);
    if (!weights || weights->dims.size() != 3 || weights->dims[2] < kShortestRow ||
        !IsOrdinary(*weights)) {
      continue;
    }
    const ElementType type = editor.TypeOfConstant(input);
    const std::vector<std::string> stored = Store(editor, *weights);
    const std::string steps = editor.AddCast(stored[0], kFloat32, weights->name + "_steps");
    input = editor.Add("Mul", {steps, stored[1]}, weights->name + "_dequantized");
    if (type != kFloat32) input = editor.AddCast(input, type, weights->name + "_narrowed");
    shrank = true;
  }
  if (shrank) ++job.quantized[node.op_type];
}

}  // namespace sard::passes
