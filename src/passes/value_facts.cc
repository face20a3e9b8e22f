#include "passes/value_facts.h"

#include <memory>
#include <utility>

namespace sard::passes {
namespace {

constexpr size_t kMaxValues = 64;

int Vagueness(const Dim& dim) { return dim.is_number() ? 0 : dim.has_unknown() ? 2 : 1; }

bool RefineDims(Dims& known, const Dims& other) {
  bool changed = false;
  for (size_t i = 0; i < known.size() && known.size() == other.size(); ++i) {
    if (known[i] == other[i] || Vagueness(other[i]) >= Vagueness(known[i])) continue;
    known[i] = other[i];
    changed = true;
  }
  return changed;
}

bool RefineType(ValueType& known, const ValueType& other) {
  if (!known.is_known()) {
    known = other;
    return other.is_known();
  }
  if (!known.is_tensor() || !other.is_tensor() || known == other) return false;
  const bool gains_type = known.element_type() == kUndefined && other.element_type() != kUndefined;
  if (gains_type) known.set_element_type(other.element_type());
  if (!other.has_rank()) return gains_type;
  Dims dims = known.has_rank() ? known.dims() : other.dims();
  if (known.has_rank() && !RefineDims(dims, other.dims())) return gains_type;
  known.set_dims(std::move(dims));
  return true;
}

// Runs a shape rule to see what it asks of the subgraphs.
class SubgraphRecorder final : public ShapeContext {
 public:
  SubgraphRecorder(const Node& node, const analysis::Scope& scope)
      : ShapeContext(node), scope_(&scope) {}

  std::vector<ValueType> InferSubgraph(std::string_view attribute,
                                       const std::vector<ValueType>& inputs) override {
    // A loop's rule asks again with wider types until they hold, so the last question counts.
    asked[std::string(attribute)] = inputs;
    const Graph& graph = node().FindAttribute(attribute)->graphs.at(0);
    analysis::Scope inner(scope_->environment(), scope_);
    inner.DeclareSources(graph, &inputs);
    for (const Node& inner_node : graph.nodes) inner.Visit(inner_node);
    std::vector<ValueType> outputs;
    for (const ValueInfo& output : graph.outputs) outputs.push_back(TypeIn(inner, output.name));
    return outputs;
  }

  StringMap<std::vector<ValueType>> asked;

 private:
  const ValueType& TypeIn(const analysis::Scope& scope, const std::string& name) const {
    const analysis::Fact* fact = scope.Find(name);
    return fact ? fact->type : unknown_;
  }
  const ValueType& TypeOfInput(int index) const override {
    return TypeIn(*scope_, node().inputs[index]);
  }
  const Tensor* ConstantOfInput(int /*index*/) override { return nullptr; }

  const analysis::Scope* scope_;
  ValueType unknown_;
};

}  // namespace

analysis::Fact FactOfConstant(StoredTensor tensor) {
  analysis::Fact fact{tensor.value_type()};
  const bool has_values = tensor.type == kInt64 || tensor.type == kInt32 || tensor.type == kBool;
  if (has_values && tensor.data.size() <= kMaxValues * ElementSize(tensor.type)) {
    const std::vector<int64_t> values = tensor.ToTensor().ToVector<int64_t>();
    fact.values.emplace(values.begin(), values.end());
  }
  fact.constant = std::make_shared<const StoredTensor>(std::move(tensor));
  return fact;
}

bool Refine(analysis::Fact& known, const analysis::Fact& other) {
  bool changed = RefineType(known.type, other.type);
  if (other.values && known.values) {
    changed |= RefineDims(*known.values, *other.values);
  } else if (other.values) {
    known.values = other.values;
    changed = true;
  }
  if (other.constant && !known.constant) {
    known.constant = other.constant;
    changed = true;
  }
  return changed;
}

StringMap<std::vector<ValueType>> SubgraphInputTypes(const Node& node, const ops::Operator& op,
                                                     const analysis::Scope& scope) {
  SubgraphRecorder recorder(node, scope);
  try {
    op.Infer(recorder);
  } catch (const Error&) {
    return {};
  }
  return std::move(recorder.asked);
}

}  // namespace sard::passes
