#include "passes/facts.h"

#include "ir/graph_walk.h"

namespace sard::passes {
namespace {

// Runs a node's shape rule to see which types it passes to its subgraphs.
class SubgraphProbe final : public ShapeContext {
 public:
  SubgraphProbe(const Node& node, const std::vector<Opset>& opsets, const Facts& facts)
      : ShapeContext(node), opsets_(opsets), facts_(facts) {}

  std::vector<ValueType> InferSubgraph(std::string_view attribute,
                                       const std::vector<ValueType>& inputs) override {
    const Graph& graph = node().FindAttribute(attribute)->graphs.at(0);
    Facts inner(&facts_, graph, &inputs);
    passed_[std::string(attribute)] = inputs;
    for (const Node& step : graph.nodes) inner.Learn(step, opsets_);
    std::vector<ValueType> outputs;
    for (const ValueInfo& output : graph.outputs) outputs.push_back(inner.Of(output.name).type);
    return outputs;
  }
  StringMap<std::vector<ValueType>>& passed() { return passed_; }

 private:
  const ValueType& TypeOfInput(int index) const override {
    return facts_.Of(node().inputs[index]).type;
  }
  const Tensor* ConstantOfInput(int /*index*/) override { return nullptr; }

  const std::vector<Opset>& opsets_;
  const Facts& facts_;
  StringMap<std::vector<ValueType>> passed_;
};

}  // namespace

Facts::Facts(const Model& model, const Registry& registry, const Limits& limits)
    : shared_(new Shared{
          .model = {}, .environment = {.model = nullptr, .registry = registry, .limits = limits}}),
      scope_(shared_->environment) {
  shared_->model.ir_version = model.ir_version;
  shared_->model.functions = model.functions;
  shared_->environment.model = &shared_->model;
}

Facts::Facts(const Facts* outer)
    : shared_(outer->shared_), scope_(shared_->environment, &outer->scope_) {}

Facts::Facts(const Facts* outer, const Graph& graph, const std::vector<ValueType>* inputs)
    : Facts(outer) {
  scope_.DeclareSources(graph, inputs);
  for (const auto* values : {&graph.outputs, &graph.value_info}) {
    for (const ValueInfo& value : *values) declared_.emplace(value.name, value.type);
  }
}

const analysis::Fact& Facts::Of(std::string_view name) const {
  static const analysis::Fact kNothing;
  const analysis::Fact* fact = name.empty() ? nullptr : scope_.Find(name);
  return fact ? *fact : kNothing;
}

bool Facts::Knows(const Node& node) const {
  return node.HasOutput(0) && scope_.Find(node.outputs[0]) != nullptr;
}

std::string Facts::CallKey(const Node& node) {
  return Format("{}\n{}", CanonicalDomain(node.domain), node.op_type);
}

std::vector<ValueType> Facts::InputTypes(const Node& node) const {
  std::vector<ValueType> types;
  for (const std::string& input : node.inputs) types.push_back(Of(input).type);
  return types;
}

void Facts::Declare(const std::string& name, analysis::Fact fact) {
  scope_.Declare(name, std::move(fact));
}

std::string Facts::Learn(const Node& node, const std::vector<Opset>& opsets) {
  shared_->model.opsets = opsets;
  std::string fault;
  try {
    scope_.Visit(node);
  } catch (const Error& error) {
    fault = error.what();
  }
  for (const std::string& output : node.outputs) {
    const auto declared = declared_.find(output);
    if (declared == declared_.end() || Of(output).type.is_known()) continue;
    // Declared sizes go stale far more often than element types and ranks do.
    Declare(output, {.type = declared->second.MapDims([](const Dim&) { return Dim::Unknown(); })});
  }
  return fault;
}

void Facts::EnterSubgraphs(Node& node, const std::vector<Opset>& opsets,
                           const std::function<void(Graph&, Facts&)>& visit) const {
  if (!ir::HasSubgraphs(node)) return;
  SubgraphProbe probe(node, opsets, *this);
  try {
    ops::Operator::Parse(node, ops::ResolveSchema(node, opsets, registry()))->Infer(probe);
  } catch (const Error&) {
    probe.passed().clear();
  }
  for (Attribute& attribute : node.attributes) {
    const auto passed = probe.passed().find(attribute.name);
    for (Graph& graph : attribute.graphs) {
      Facts inner(this, graph, passed == probe.passed().end() ? nullptr : &passed->second);
      visit(graph, inner);
    }
  }
}

}  // namespace sard::passes
