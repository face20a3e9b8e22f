#include "passes/value_facts.h"

#include <algorithm>
#include <utility>

#include "sard/cancel.h"

namespace sard::passes {
namespace {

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

}  // namespace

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

SubgraphProbe::SubgraphProbe(const Node& node, const analysis::Scope& scope)
    : environment_(scope.environment()), probe_(environment_, &scope) {
  environment_.keeps_subgraphs = true;
  try {
    probe_.Visit(node);
  } catch (const Error&) {
    CheckCancelled();
    return;
  }
  // A lenient scope collects its faults. One of the node itself may have cut its inference short.
  is_sound_ = std::ranges::none_of(
      probe_.faults(), [](const analysis::Fault& fault) { return fault.path.size() == 1; });
}

const analysis::Scope* SubgraphProbe::ScopeOf(const Graph& subgraph) const {
  return is_sound_ ? probe_.Inner(subgraph) : nullptr;
}

std::vector<ValueType> SubgraphProbe::InputTypes(const Graph& subgraph) const {
  std::vector<ValueType> types;
  const analysis::Scope* inner = ScopeOf(subgraph);
  for (const ValueInfo& input : subgraph.inputs) {
    const analysis::Fact* fact = inner ? inner->Find(input.name) : nullptr;
    // IR version 3 lists initializers last.
    if (fact && !fact->constant) types.push_back(fact->type);
  }
  return types;
}

}  // namespace sard::passes
