#include "passes/convert/ir_version.h"

#include <algorithm>

#include "base/string_map.h"
#include "sard/releases.h"

namespace sard {
namespace {

// Finds the IR version that brought in the newest feature of a model.
class FeatureScan {
 public:
  int64_t version() const { return version_; }

  void Scan(const Model& model) {
    Scan(model.graph);
    for (const TrainingInfo& training : model.training_info) {
      Need(7);
      if (training.initialization) Scan(*training.initialization);
      if (training.algorithm) Scan(*training.algorithm);
    }
    for (const Function& function : model.functions) {
      Need(8);
      if (!function.attribute_defaults.empty()) Need(9);
      if (!function.overload.empty() || !function.value_info.empty()) Need(10);
      for (const Attribute& attribute : function.attribute_defaults) Scan(attribute);
      Scan(function.nodes);
    }
  }

 private:
  void Need(int64_t version) { version_ = std::max(version_, version); }

  void Scan(ElementType type) {
    // Each is the first of the types that its version added.
    constexpr std::pair<ElementType, int> kFirsts[] = {
        {kBFloat16, 4},    {kFloat8E4M3FN, 9}, {kUInt4, 10},     {kFloat4E2M1, 11},
        {kFloat8E8M0, 12}, {kUInt2, 13},       {kFloat6E2M3, 14}};
    for (const auto& [first, version] : kFirsts) {
      if (type >= first) Need(version);
    }
  }

  void Scan(const ValueType& type) {
    if (type.kind() == ValueKind::kOptional || type.kind() == ValueKind::kSparseTensor) Need(8);
    Scan(type.element_type());
    if (type.item().is_known()) Scan(type.item());
  }

  void Scan(const Attribute& attribute) {
    for (const StoredTensor& tensor : attribute.tensors) Scan(tensor.type);
    for (const Graph& graph : attribute.graphs) Scan(graph);
  }

  void Scan(const std::vector<Node>& nodes) {
    for (const Node& node : nodes) {
      for (const Attribute& attribute : node.attributes) Scan(attribute);
    }
  }

  void Scan(const Graph& graph) {
    for (const auto* values : {&graph.inputs, &graph.outputs, &graph.value_info}) {
      for (const ValueInfo& value : *values) Scan(value.type);
    }
    // In version 3, every initializer is an input too, and cannot be overridden.
    if (!graph.initializers.empty()) Need(4);
    for (const StoredTensor& tensor : graph.initializers) Scan(tensor.type);
    if (!graph.quantization_annotations.empty()) Need(5);
    if (!graph.sparse_initializers.empty()) Need(6);
    Scan(graph.nodes);
  }

  int64_t version_ = 3;
};

}  // namespace

void passes::KeepInitializersConstant(Graph& graph) {
  StringSet names;
  for (const StoredTensor& tensor : graph.initializers) names.insert(tensor.name);
  std::erase_if(graph.inputs, [&](const ValueInfo& input) { return names.contains(input.name); });
  for (Node& node : graph.nodes) {
    for (Attribute& attribute : node.attributes) {
      for (Graph& subgraph : attribute.graphs) KeepInitializersConstant(subgraph);
    }
  }
}

void passes::FitIrVersion(Model& model) {
  FeatureScan features;
  features.Scan(model);
  if (model.ir_version < 4) KeepInitializersConstant(model.graph);
  model.ir_version =
      std::max(features.version(), MinimumIrVersion(model.opsets).value_or(model.ir_version));
}

}  // namespace sard
