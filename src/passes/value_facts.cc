#include "passes/value_facts.h"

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

StringMap<std::vector<ValueType>> SubgraphInputTypes(const Node& node,
                                                     const analysis::Scope& scope) {
  analysis::Environment environment = scope.environment();
  environment.keeps_subgraphs = true;
  analysis::Scope probe(environment, &scope);
  try {
    probe.Visit(node);
  } catch (const Error&) {
    CheckCancelled();
    return {};
  }
  // A lenient scope collects its faults. One of the node itself may have cut its inference short.
  for (const analysis::Fault& fault : probe.faults()) {
    if (fault.path.size() == 1) return {};
  }
  StringMap<std::vector<ValueType>> types;
  for (const Attribute& attribute : node.attributes) {
    const analysis::Scope* inner =
        attribute.graphs.size() == 1 ? probe.Inner(attribute.graphs[0]) : nullptr;
    if (!inner) continue;
    std::vector<ValueType>& inputs = types[attribute.name];
    for (const ValueInfo& input : attribute.graphs[0].inputs) {
      const analysis::Fact* fact = inner->Find(input.name);
      // IR version 3 lists initializers last.
      if (fact && !fact->constant) inputs.push_back(fact->type);
    }
  }
  return types;
}

}  // namespace sard::passes
