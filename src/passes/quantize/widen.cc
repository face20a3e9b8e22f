// Layers of a 16-bit model go between Casts, since the quantising operators of older opsets take
// only float, and sums of integers would pass 65504. What may follow a layer in 8 bits joins it.
// Each value keeps its name and type, and may get a float twin.
#include "ir/graph_walk.h"
#include "passes/quantize/passes.h"

namespace sard::passes {
namespace {

class Widener {
 public:
  Widener(LayerEditor& editor, QuantizeJob& job) : editor_(editor), job_(job) {}

  void Run() {
    editor_.RebuildAll([&](Node& node) { Write(node); },
                       [&](LayerEditor& inner) { Widener(inner, job_).Run(); });
  }

 private:
  void Write(Node& node) {
    if (const std::optional<WeightedLayer> layer = editor_.WeightsOf(node)) {
      const size_t count = layer->kind == WeightedLayer::Kind::kTable ? 1 : node.inputs.size();
      if (layer->type != kFloat32) return Widen(node, count, layer->type);
    } else if (!job_.Excludes(node)) {
      const bool is_clamp = IsStandard(node, "Relu") || IsStandard(node, "Clip");
      const size_t count = is_clamp ? node.inputs.size() : CarriedInputs(node).size();
      for (const std::string& input : std::span(node.inputs).first(count)) {
        if (narrow_types_.contains(input)) return Widen(node, count, narrow_types_[input]);
      }
    }
    editor_.Add(std::move(node));
  }

  // Its first `count` inputs and its result are of the 16-bit `type`.
  void Widen(Node& node, size_t count, ElementType type) {
    for (std::string& input : std::span(node.inputs).first(count)) {
      if (input.empty()) continue;
      std::string& twin = twins_[input];
      if (twin.empty()) twin = editor_.AddCast(input, kFloat32, input + "_float");
      input = twin;
    }
    const std::string result = node.outputs[0];
    narrow_types_[result] = type;
    node.outputs[0] = twins_[result] = editor_.NewName(result + "_float");
    editor_.Add(std::move(node));
    editor_.Add(CastNode(twins_[result], result, type));
  }

  LayerEditor& editor_;
  QuantizeJob& job_;
  StringMap<std::string> twins_;
  StringMap<ElementType> narrow_types_;  // Of the results that are now computed in float.
};

}  // namespace

void WidenLayers(Graph& graph, QuantizeJob& job) {
  LayerEditor editor(graph, job);
  Widener(editor, job).Run();
  ir::RemoveUnused(graph);  // A Cast that nothing reads would count as a reader.
}

}  // namespace sard::passes
