#include "passes/convert/step.h"

#include <algorithm>

namespace sard::passes {
namespace {

StringMap<Change::Rule>& Rules() {
  static StringMap<Change::Rule> rules;
  return rules;
}

std::string Key(std::string_view domain, std::string_view op_type, int64_t from, int64_t to) {
  return Format("{} {} {} {}", domain, op_type, from, to);
}

}  // namespace

Step::Step(const OpNode& node, int64_t opset, const Facts& facts, ir::ModelNames& names,
           std::vector<Node>& nodes)
    : Emitter(node, facts.InputTypes(node.node()), opset, nodes,
              [&names, stem = PrefixFor(node.node()) + "t"] { return names.values.Make(stem); }),
      facts_(facts),
      draft_(node.node()) {}

void Step::Remove(std::initializer_list<std::string_view> attributes) {
  for (const std::string_view name : attributes) draft_.RemoveAttribute(name);
}

void Step::SetInput(size_t index, const Term& value) {
  if (index >= draft_.inputs.size()) draft_.inputs.resize(index + 1);
  draft_.inputs[index] = value.name;
}

void Step::KeepInputs(size_t count) { draft_.inputs.resize(std::min(count, draft_.inputs.size())); }

Terms Step::EmitDraft(size_t num_outputs) {
  Terms inputs;
  for (const std::string& input : draft_.inputs) inputs.push_back({this, input});
  draft_place_ = nodes().size();
  return Add(draft_, inputs, num_outputs);
}

Term Step::Output(size_t index) {
  const std::string& name = node().node().outputs.at(index);
  return {this, name, facts_.Of(name).type};
}

std::optional<Tensor> Step::Known(size_t index) const {
  if (!node().node().HasInput(index)) return std::nullopt;
  return TensorOf(facts_.Of(node().node().inputs[index]));
}

Tensor Step::Required(size_t index) const {
  if (std::optional<Tensor> tensor = Known(index)) return *std::move(tensor);
  Fail<UnsupportedError>("its input {} is known only at run time, but must become an attribute.",
                         Quoted(node().node().inputs.at(index)));
}

const Dims* Step::Symbols(size_t index) const {
  const analysis::Fact& fact = facts_.Of(node().node().inputs.at(index));
  return fact.values ? &*fact.values : nullptr;
}

std::optional<size_t> Step::Finish() {
  const auto is_empty = [](const std::string& name) { return name.empty(); };
  if (!draft_place_ && std::all_of(outputs().begin(), outputs().end(), is_empty)) {
    nodes().push_back(std::move(draft_));
    return nodes().size() - 1;
  }
  StringSet made;
  for (const Node& emitted : nodes()) made.insert(emitted.outputs.begin(), emitted.outputs.end());
  StringMap<std::string> renames;
  for (size_t i = 0; i < outputs().size(); ++i) {
    if (!HasOutput(i)) continue;
    const std::string& name = node().node().outputs[i];
    if (!made.contains(outputs()[i]) || !renames.emplace(outputs()[i], name).second) {
      nodes().push_back(Node("Identity", {outputs()[i]}, {name}));
    }
  }
  for (Node& emitted : nodes()) {
    for (auto* names : {&emitted.inputs, &emitted.outputs}) {
      for (std::string& name : *names) {
        if (const auto found = renames.find(name); found != renames.end()) name = found->second;
      }
    }
  }
  return draft_place_;
}

std::optional<Tensor> TensorOf(const analysis::Fact& fact) {
  if (fact.constant) return fact.constant->ToTensor();
  const std::optional<Shape> shape = fact.type.shape();
  if (!shape) return std::nullopt;
  if (shape->NumElements() == 0 && IsKnown(fact.type.element_type())) {
    return Tensor(fact.type.element_type(), *shape);
  }
  const std::optional<Shape> values = fact.values ? ToShape(*fact.values) : std::nullopt;
  if (!values) return std::nullopt;
  return Tensor::Of(*shape, values->ToVector(), fact.type.element_type());
}

bool AddChanges(std::string_view domain, std::initializer_list<Change> changes) {
  for (const Change& change : changes) {
    for (const std::string_view op_type : change.op_types) {
      Rules()[Key(domain, op_type, change.version - 1, change.version)] = change.up;
      Rules()[Key(domain, op_type, change.version, change.version - 1)] = change.down;
    }
  }
  return true;
}

Change::Rule FindRule(std::string_view domain, std::string_view op_type, int64_t from, int64_t to) {
  const auto found = Rules().find(Key(domain, op_type, from, to));
  return found == Rules().end() ? nullptr : found->second;
}

}  // namespace sard::passes
