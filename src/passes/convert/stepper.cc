#include "passes/convert/stepper.h"

#include <algorithm>
#include <utility>

#include "ir/graph_walk.h"
#include "passes/convert/step.h"
#include "passes/editor.h"

namespace sard::passes {
namespace {

// Before this opset, Constant is for floats alone.
constexpr int64_t kAnyConstant = 9;

bool IsOneOf(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::find(choices.begin(), choices.end(), text) != choices.end();
}

bool SameValue(const Attribute& a, const Attribute& b) {
  // Some writers leave out a zero.
  const auto ints = [](const Attribute& x) {
    return x.type == AttributeType::kInt && x.ints.empty() ? IntList{0} : x.ints;
  };
  return a.type == b.type && ints(a) == ints(b) && a.floats == b.floats && a.strings == b.strings;
}

void SpellOutChangedDefaults(Node& node, const Schema& source, const Schema& target) {
  for (const AttributeSpec& spec : source.attributes()) {
    const AttributeSpec* other = target.FindAttribute(spec.name);
    if (!spec.default_value || !other || node.FindAttribute(spec.name)) continue;
    if (!other->default_value || !SameValue(*spec.default_value, *other->default_value)) {
      node.SetAttribute(*spec.default_value);
    }
  }
}

// Drops what the target lacks, where the node does not use it.
void DropUnused(Node& node, const Schema& source, const Schema& target) {
  std::erase_if(node.attributes, [&](const Attribute& attribute) {
    if (target.FindAttribute(attribute.name)) return false;
    const AttributeSpec* spec = source.FindAttribute(attribute.name);
    if (attribute.name == "consumed_inputs" ||
        (spec && spec->default_value && SameValue(attribute, *spec->default_value))) {
      return true;
    }
    Fail<UnsupportedError>("it sets the attribute {}, which version {} lacks.",
                           Quoted(attribute.name), target.since_version());
  });
  const auto trim = [](std::vector<std::string>& names, int most) {
    while (std::ssize(names) > most && names.back().empty()) names.pop_back();
  };
  trim(node.inputs, target.max_inputs());
  trim(node.outputs, target.max_outputs());
}

const Port& PortAt(const std::vector<Port>& ports, size_t index) {
  return ports[std::min(index, ports.size() - 1)];
}

// The types in which the operator gives the same results, once they are cast back.
std::vector<ElementType> WiderTypes(std::string_view op_type, ElementType type) {
  // These round to the type, or take their result's type from it.
  if (IsOneOf(op_type, {"Bernoulli", "Cast", "CastLike", "EyeLike", "QuantizeLinear",
                        "RandomNormalLike", "RandomUniformLike"})) {
    return {};
  }
  if (type == kFloat16 || type == kBFloat16) return {kFloat32};
  // These only compare and move elements.
  const bool selects =
      IsOneOf(op_type, {"Clip", "Equal", "Flatten", "Greater", "Less", "Max", "MaxPool", "Min",
                        "Pad", "ReduceMax", "ReduceMin", "Relu", "TopK"});
  if (selects && type == kBool) return {kUInt8, kInt32, kFloat32};
  if (!IsInteger(type) || BitWidth(type) < 8 || BitWidth(type) > 32) return {};
  if (selects && BitWidth(type) == 32) return {kInt64, kFloat64};
  if (selects) return {kInt32, kFloat32};
  if (BitWidth(type) < 32 && IsOneOf(op_type, {"Add", "Div", "Mul", "Sub"})) return {kInt32};
  return {};
}

// Casts around a node whose type the target lacks. Returns whether it did.
bool Widen(Step& step, const Schema& target) {
  const Terms inputs = step.Inputs();
  if (target.inputs().empty() || ir::HasSubgraphs(step.draft())) return false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = PortAt(target.inputs(), i);
    if (!inputs[i].type.is_tensor() || port.allowed.Contains(inputs[i].type)) continue;
    const ElementType narrow = inputs[i].element_type();
    for (const ElementType wide : WiderTypes(target.name(), narrow)) {
      if (!port.allowed.Contains(ValueType(wide))) continue;
      for (size_t j = 0; j < inputs.size(); ++j) {
        if (!inputs[j] || PortAt(target.inputs(), j).type != port.type) continue;
        step.SetInput(j, step.Cast(inputs[j], wide));
      }
      const Terms outputs = step.EmitDraft(step.draft().outputs.size());
      for (size_t j = 0; j < outputs.size(); ++j) {
        const bool is_wide = PortAt(target.outputs(), j).type == port.type && step.HasOutput(j);
        step.SetOutput(j, is_wide ? step.Cast(outputs[j], narrow) : outputs[j]);
      }
      return true;
    }
  }
  return false;
}

// Widening an input, for one, would widen what a sequence or an optional made of it holds.
void CheckSameKind(const ValueType& before, const ValueType& after) {
  if (!before.is_known() || !after.is_known()) return;
  const ElementType a = before.element_type(), b = after.element_type();
  if (before.kind() != after.kind() || (a != b && a != kUndefined && b != kUndefined)) {
    Fail<UnsupportedError>("the other opset would give {} in place of {}.", after, before);
  }
  CheckSameKind(before.item(), after.item());
}

// ONNX Runtime needs the ranks of a Scan's outputs, and may not infer them through a rewrite.
void DeclareOutputRanks(Graph& body, const Facts& facts) {
  for (ValueInfo& output : body.outputs) {
    const ValueType& type = facts.Of(output.name).type;
    if (output.type.has_rank() || !type.has_rank() || type.element_type() == kUndefined) continue;
    output.type =
        type.MapDims([](const Dim& dim) { return dim.is_number() ? dim : Dim::Unknown(); });
  }
}

// Converts between two neighbouring opsets.
class Stepper {
 public:
  Stepper(const std::vector<Opset>& opsets, std::string domain, int64_t to, bool hoists,
          ir::ModelNames& names, std::vector<Refusal>& refusals)
      : domain_(std::move(domain)),
        from_(FindOpset(opsets, domain_).value_or(to)),
        to_(to),
        from_opsets_(opsets),
        to_opsets_(opsets),
        hoists_(hoists),
        names_(names),
        refusals_(refusals) {
    SetOpset(to_opsets_, domain_, to);
  }

  void Walk(Graph& graph, Holder holder, Facts& facts) {
    GraphEditor editor(graph, names_.values);
    std::vector<Node> placed;
    editor.Rebuild([&](Node& node) {
      // What an earlier step learnt still holds.
      if (HasReferences(node)) {
        for (const std::string& output : node.outputs) facts.Declare(output, {});
      } else if (!facts.Knows(node)) {
        Learn(node, from_opsets_, facts);
      }
      placed.clear();
      Node label(node.op_type, {}, node.outputs);
      label.name = node.name;
      try {
        Convert(std::move(node), facts, placed, 0);
      } catch (const Error& error) {
        if (error.kind() == ErrorKind::kLimit || error.kind() == ErrorKind::kCancelled) throw;
        refusals_.push_back({from_, Format("{}: {}", ir::DescribeNode(label), error.what())});
        return;
      }
      for (Node& result : placed) {
        if (!hoists_ || !HoistConstant(result, holder, editor)) editor.Add(std::move(result));
      }
    });
  }

 private:
  bool goes_down() const { return to_ < from_; }
  const std::vector<Opset>& newer() const { return goes_down() ? from_opsets_ : to_opsets_; }

  // Old files are full of integer constants, although the schema did not allow them.
  static std::string Learn(const Node& node, const std::vector<Opset>& opsets, Facts& facts) {
    if (!IsStandard(node, "Constant") || FindOpset(opsets) >= kAnyConstant)
      return facts.Learn(node, opsets);
    return facts.Learn(node, {{"", kAnyConstant}});
  }

  static void Check(const Node& node, const std::vector<Opset>& opsets, Facts& facts) {
    const std::string fault = Learn(node, opsets, facts);
    if (fault.empty()) return;
    Fail<UnsupportedError>("as {} of opset {}, {}", node.op_type,
                           FindOpset(opsets, node.domain).value_or(0), fault);
  }

  // Returns whether the node is a Constant that the target opset cannot have.
  bool HoistConstant(const Node& node, Holder holder, GraphEditor& editor) {
    const Attribute* value = IsStandard(node, "Constant") ? node.FindAttribute("value") : nullptr;
    if (!value || value->tensors.empty() || !node.HasOutput(0)) return false;
    StoredTensor tensor = value->tensors[0];
    if (kFloatTypes.Contains(tensor.value_type())) return false;
    if (holder == Holder::kFunction) {
      refusals_.push_back({from_, Format("{}: before opset 9, a function can hold only floats.",
                                         ir::DescribeNode(node))});
      return true;
    }
    tensor.name = node.outputs[0];
    editor.AddConstant(std::move(tensor));
    return true;
  }

  void WalkSubgraphs(Node& node, const Facts& facts) {
    facts.EnterSubgraphs(node, from_opsets_, [&](Graph& graph, Facts& inner) {
      Walk(graph, Holder::kGraph, inner);
      if (node.op_type == "Scan") DeclareOutputRanks(graph, inner);
    });
  }

  void Convert(Node node, Facts& facts, std::vector<Node>& placed, int depth) {
    std::shared_ptr<const Schema> source, target;
    if (CanonicalDomain(node.domain) == domain_ && !facts.IsCall(node)) {
      source = ops::ResolveSchema(node, from_opsets_, facts.registry());
      target = facts.registry().Find(node.op_type, domain_, to_);
      if (source->domain() != domain_) source = nullptr;  // It only sits in this domain.
    }
    // onnx's own checker rejects this operator unless its axes are spelled out.
    if (source && source->name() == "MeanVarianceNormalization" && !node.FindAttribute("axes")) {
      node.SetAttribute({"axes", OpNode(node, *source).Ints("axes")});
    }
    if (!source || (target && target->since_version() == source->since_version())) {
      WalkSubgraphs(node, facts);
      placed.push_back(std::move(node));
      return;
    }
    if (depth > facts.limits().max_depth) Fail<UnsupportedError>("its body is recursive.");
    if (HasReferences(node)) Fail<UnsupportedError>("its attributes differ from call to call.");
    if (!analysis::IsStandardDomain(domain_)) {
      Fail<UnsupportedError>("sard does not know how it changed between versions.");
    }
    ops::Operator::Parse(node, source);  // The rules trust what this checks.

    const Change::Rule rule = FindRule(domain_, node.op_type, from_, to_);
    const bool is_gone = !target || target->deprecated();
    std::vector<Node> nodes;
    std::optional<size_t> draft;
    bool uses_body = is_gone && !rule;
    if (!uses_body) {
      WalkSubgraphs(node, facts);
      Step step(OpNode(node, *source), FindOpset(newer()).value_or(0), facts, names_, nodes);
      if (!is_gone) SpellOutChangedDefaults(step.draft(), *source, *target);
      if (rule) rule(step);
      uses_body = step.uses_body();
      if (!uses_body) draft = step.Finish();
    }
    if (uses_body) nodes = BodyOf(OpNode(node, *source), facts);
    if (draft) {
      target = ops::ResolveSchema(nodes[*draft], to_opsets_, facts.registry());
      DropUnused(nodes[*draft], *source, *target);
    }

    // Inference may know less of the new nodes than it did of the old one.
    std::vector<analysis::Fact> known;
    for (const std::string& output : node.outputs) known.push_back(facts.Of(output));
    const auto restore = [&] {
      for (size_t i = 0; i < known.size(); ++i) {
        if (node.HasOutput(i)) facts.Declare(node.outputs[i], known[i]);
      }
    };
    try {
      Place(std::move(nodes), draft, facts, placed, depth);
      for (size_t i = 0; i < known.size(); ++i) {
        if (node.HasOutput(i)) CheckSameKind(known[i].type, facts.Of(node.outputs[i]).type);
      }
    } catch (const Error&) {
      restore();
      throw;
    }
    restore();
  }

  std::vector<Node> BodyOf(const OpNode& node, const Facts& facts) {
    const Schema::BodyFunction* body = domain_.empty() ? node.schema().FindBody(from_) : nullptr;
    if (!body || !goes_down()) {
      Fail<UnsupportedError>("opset {} has no {}, and sard has no rewrite for it.", to_,
                             node.op_type());
    }
    return Instantiate(*body, node, facts.CheckedInputTypes(node.node(), from_opsets_), from_,
                       PrefixFor(node.node()), names_);
  }

  // All nodes but the draft are in the newer opset.
  void Place(std::vector<Node> nodes, std::optional<size_t> draft, Facts& facts,
             std::vector<Node>& placed, int depth) {
    for (size_t i = 0; i < nodes.size(); ++i) {
      Node& node = nodes[i];
      if (i == draft) {
        Settle(std::move(node), facts, placed, depth);
        continue;
      }
      Check(node, newer(), facts);
      if (node.outputs.size() == 1 && !IsStandard(node, "Constant")) {
        if (const std::optional<Tensor> value = TensorOf(facts.Of(node.outputs[0]))) {
          node = Node("Constant", {}, node.outputs, {{"value", StoredTensor(*value)}});
        }
      }
      if (goes_down()) {
        Convert(std::move(node), facts, placed, depth + 1);
      } else {
        placed.push_back(std::move(node));
      }
    }
  }

  // Checks a node that has the target's form, and widens its types if need be.
  void Settle(Node node, Facts& facts, std::vector<Node>& placed, int depth) {
    try {
      // A refusal within a subgraph has left a gap in it.
      if (refusals_.empty() || !ir::HasSubgraphs(node)) Check(node, to_opsets_, facts);
      placed.push_back(std::move(node));
    } catch (const UnsupportedError&) {
      const auto target = ops::ResolveSchema(node, to_opsets_, facts.registry());
      std::vector<Node> nodes;
      Step step(OpNode(node, *target), FindOpset(newer()).value_or(0), facts, names_, nodes);
      if (!domain_.empty() || !Widen(step, *target)) throw;
      const std::optional<size_t> draft = step.Finish();
      Place(std::move(nodes), draft, facts, placed, depth);
    }
  }

  std::string domain_;
  int64_t from_;
  int64_t to_;
  std::vector<Opset> from_opsets_;
  std::vector<Opset> to_opsets_;
  bool hoists_;
  ir::ModelNames& names_;
  std::vector<Refusal>& refusals_;
};

}  // namespace

std::vector<Refusal> ConvertNodes(Graph& graph, Holder holder, std::vector<Opset> opsets,
                                  const std::string& domain, int64_t target, Facts& facts,
                                  ir::ModelNames& names) {
  int64_t opset = FindOpset(opsets, domain).value_or(target);
  const int64_t newest = facts.registry().NewestOpset(domain).value_or(0);
  for (const int64_t end : {opset, target}) {
    if (opset == target || (end >= 1 && end <= newest)) continue;
    Fail<UnsupportedError>("sard does not know opset {} of the domain {}, so it cannot convert.",
                           end, Quoted(domain.empty() ? "ai.onnx" : domain));
  }
  std::vector<Refusal> refusals;
  while (opset != target) {
    opset += opset < target ? 1 : -1;
    const bool hoists = domain.empty() && std::max(opset, target) < kAnyConstant;
    Stepper(opsets, domain, opset, hoists, names, refusals).Walk(graph, holder, facts);
    SetOpset(opsets, domain, opset);
  }
  return refusals;
}

void SetOpset(std::vector<Opset>& opsets, const std::string& domain, int64_t version) {
  if (!FindOpset(opsets, domain)) opsets.push_back({domain});
  for (Opset& opset : opsets) {
    if (CanonicalDomain(opset.domain) == domain) opset.version = version;
  }
}

}  // namespace sard::passes
