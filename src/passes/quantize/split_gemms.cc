// Integer products have no alpha, beta or transA, and at most a constant bias for each channel. A
// Gemm that has more becomes a plain one, with the rest in nodes around it.
#include "passes/quantize/passes.h"

namespace sard::passes {
namespace {

std::string Scaled(LayerEditor& editor, const std::string& value, float factor) {
  if (factor == 1) return value;
  const std::string constant =
      editor.AddConstant(Tensor::Of<float>({}, {factor}), value + "_factor");
  return editor.Add("Mul", {value, constant}, value + "_scaled");
}

void Split(LayerEditor& editor, const Node& gemm) {
  const std::string& result = gemm.outputs[0];
  Node plain("Gemm", {gemm.inputs[0], gemm.inputs[1]}, {editor.NewName(result + "_product")},
             {Attribute("transB", static_cast<int>(NumberOf(gemm, "transB", 0) != 0))});
  plain.name = gemm.name;
  if (NumberOf(gemm, "transA", 0) != 0) {
    plain.inputs[0] = editor.Add("Transpose", {gemm.inputs[0]}, gemm.inputs[0] + "_transposed");
  }
  editor.Add(plain);
  const std::string product = Scaled(editor, plain.outputs[0], NumberOf(gemm, "alpha", 1));
  const float beta = NumberOf(gemm, "beta", 1);
  if (!gemm.HasInput(2) || beta == 0) return editor.Add(Node("Identity", {product}, {result}));
  editor.Add(Node("Add", {product, Scaled(editor, gemm.inputs[2], beta)}, {result}));
}

void SplitAll(LayerEditor& editor) {
  editor.RebuildAll(
      [&](Node& node) {
        if (IsStandard(node, "Gemm") && !editor.LayerOf(node) && editor.WeightsOf(node)) {
          return Split(editor, node);
        }
        editor.Add(std::move(node));
      },
      [&](LayerEditor& inner) { SplitAll(inner); });
}

}  // namespace

void SplitGemms(Graph& graph, QuantizeJob& job) {
  LayerEditor editor(graph, job);
  SplitAll(editor);
}

}  // namespace sard::passes
