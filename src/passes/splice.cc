#include "passes/splice.h"

#include <algorithm>

#include "base/format.h"
#include "ir/function_call.h"
#include "ir/graph_walk.h"

namespace sard::passes {
namespace {

// The new names of one graph's values.
struct NameScope {
  const NameScope* outer = nullptr;
  // Whether a name that no scope defines belongs to the caller, rather than being a fault.
  bool sees_caller = false;
  ir::Renames names = {};

  void Apply(std::string& name) const {
    if (name.empty()) return;
    if (const auto found = names.find(name); found != names.end()) {
      name = found->second;
    } else if (outer) {
      outer->Apply(name);
    } else if (!sees_caller) {
      Fail<ModelError>(
          "the body uses {}, which is undefined there. A function sees only its inputs and what "
          "its own nodes make.",
          Quoted(name));
    }
  }
};

class Splicer {
 public:
  // `function` is null for an operator's body.
  Splicer(const Node& call, const Function* function, std::string_view prefix,
          ir::ModelNames& names)
      : call_(call), prefix_(prefix), names_(names) {
    top_.sees_caller = !function;
    for (const Attribute& given : call.attributes) arguments_.emplace(given.name, &given);
    if (!function) return;
    for (const Attribute& fallback : function->attribute_defaults) {
      defaults_.emplace(fallback.name, &fallback);
    }
    for (size_t i = 0; i < function->inputs.size(); ++i) {
      top_.names.emplace(function->inputs[i], call.HasInput(i) ? call.inputs[i] : "");
    }
  }

  const NameScope& renames() const { return top_; }

  std::vector<Node> Splice(std::vector<Node> nodes, const std::vector<std::string>& results) {
    StringSet made;
    for (const Node& node : nodes) made.insert(node.outputs.begin(), node.outputs.end());
    std::vector<size_t> copied;  // Results that are inputs, or are given twice.
    for (size_t i = 0; i < call_.outputs.size(); ++i) {
      if (!call_.HasOutput(i)) continue;
      if (i >= results.size() || results[i].empty()) {
        Fail<ModelError>("the body has no output {} for {}. Remove it from the call.", i,
                         Quoted(call_.outputs[i]));
      }
      if (!made.contains(results[i]) || !top_.names.emplace(results[i], call_.outputs[i]).second) {
        copied.push_back(i);
      }
    }
    for (const Node& node : nodes) {
      for (const std::string& output : node.outputs) Define(output, top_);
    }
    for (Node& node : nodes) Rename(node, top_, true);
    for (const size_t i : copied) {
      std::string source = results[i];
      top_.Apply(source);
      if (source.empty()) {
        Fail<ModelError>("output {} is the input {}, which the call leaves out. Pass that input.",
                         Quoted(call_.outputs[i]), Quoted(results[i]));
      }
      nodes.push_back(Node("Identity", {source}, {call_.outputs[i]}));
    }
    return nodes;
  }

 private:
  void Define(const std::string& name, NameScope& renames) {
    if (name.empty() || renames.names.contains(name)) return;
    renames.names.emplace(name, names_.values.Make(prefix_ + name));
  }

  // References in a graph that the caller passed are the caller's own, so `binds` is false there.
  void Rename(Node& node, const NameScope& renames, bool binds) {
    if (!node.name.empty()) node.name = names_.nodes.Make(prefix_ + node.name);
    for (std::string& input : node.inputs) renames.Apply(input);
    for (std::string& output : node.outputs) renames.Apply(output);
    std::vector<Attribute> kept;
    for (Attribute& attribute : node.attributes) {
      if (!binds || attribute.reference.empty()) {
        for (Graph& graph : attribute.graphs) Rename(graph, renames, binds);
        kept.push_back(std::move(attribute));
        continue;
      }
      const bool is_given = arguments_.contains(attribute.reference);
      const auto& source = is_given ? arguments_ : defaults_;
      const auto found = source.find(attribute.reference);
      if (found == source.end()) continue;  // With no value, the attribute is left out.
      Attribute& bound = kept.emplace_back(*found->second);
      bound.name = attribute.name;
      const NameScope caller = {.sees_caller = true};
      for (Graph& graph : bound.graphs) Rename(graph, is_given ? caller : top_, false);
    }
    node.attributes = std::move(kept);
  }

  void Rename(Graph& graph, const NameScope& outer, bool binds) {
    NameScope renames = {.outer = &outer};
    ir::ForEachDefinition(graph, [&](const std::string& name) { Define(name, renames); });
    std::erase_if(graph.value_info,
                  [&](const ValueInfo& value) { return !renames.names.contains(value.name); });
    ir::ForEachListedName(graph, [&](std::string& name) { renames.Apply(name); });
    for (Node& node : graph.nodes) Rename(node, renames, binds);
  }

  const Node& call_;
  std::string prefix_;
  ir::ModelNames& names_;
  NameScope top_;
  StringMap<const Attribute*> arguments_;
  StringMap<const Attribute*> defaults_;
};

}  // namespace

bool HasReferences(const Node& node) {
  return std::any_of(node.attributes.begin(), node.attributes.end(),
                     [](const Attribute& attribute) { return !attribute.reference.empty(); });
}

std::string PrefixFor(const Node& node) {
  // Names would otherwise grow with each level of calls.
  constexpr size_t kLongest = 120;
  const std::string& name = node.name.empty() && node.HasOutput(0) ? node.outputs[0] : node.name;
  return (name.empty() || name.size() > kLongest ? node.op_type : name) + "/";
}

std::vector<Node> Instantiate(const Function& function, const Node& call, std::string_view prefix,
                              ir::ModelNames& names, std::vector<ValueInfo>& declared) {
  ir::CheckArity(function, call);
  Splicer splicer(call, &function, prefix, names);
  std::vector<Node> nodes = splicer.Splice(function.nodes, function.outputs);
  StringSet callers(call.inputs.begin(), call.inputs.end());
  callers.insert(call.outputs.begin(), call.outputs.end());
  for (ValueInfo value : function.value_info) {
    const auto found = splicer.renames().names.find(value.name);
    if (found == splicer.renames().names.end()) continue;
    value.name = found->second;
    if (value.name.empty() || callers.contains(value.name)) continue;
    // A named size may differ from call to call.
    value.type =
        value.type.MapDims([](const Dim& dim) { return dim.is_number() ? dim : Dim::Unknown(); });
    declared.push_back(std::move(value));
  }
  return nodes;
}

std::vector<Node> Instantiate(const Schema::BodyFunction& body, const OpNode& call,
                              std::vector<ValueType> input_types, int64_t opset,
                              std::string_view prefix, ir::ModelNames& names) {
  // The builder's names must differ from those that the body reads.
  std::string stem = "t";
  ir::ForEachRead(call.node(), [&](const std::string& name) {
    while (name.starts_with(stem)) stem += name.starts_with(stem + '_') ? 't' : '_';
  });
  BodyBuilder builder(call, std::move(input_types), opset, stem);
  body(builder);
  return Splicer(call.node(), nullptr, prefix, names)
      .Splice(std::move(builder.nodes()), builder.outputs());
}

}  // namespace sard::passes
