#include "report/outline.h"

#include <algorithm>

#include "analysis/model_inference.h"
#include "base/format.h"
#include "ir/function_call.h"
#include "ir/graph_walk.h"

namespace sard::report {
namespace {

using analysis::Fact;
using analysis::Scope;

// The values that one graph defines.
struct Names {
  const Names* outer;
  const Scope* scope;  // Null if the graph could not be inferred.
  StringMap<int> values = {};

  const Fact* FindFact(const std::string& name) const {
    return scope ? scope->Find(name) : nullptr;
  }
};

// A model too faulty to infer is still drawn, with the shapes that were found so far.
void Attempt(FunctionRef<void()> infer) {
  try {
    infer();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kInput || error.kind() == ErrorKind::kCancelled) throw;
  }
}

class Outliner {
 public:
  Outliner(const Model& model, const InferOptions& options, Outline& outline)
      : model_(&model),
        outline_(&outline),
        functions_(model.functions, options.limits),
        calls_(model.functions.size()) {
    Attempt([&] { environment_ = analysis::EnvironmentFor(model, model.graph, options); });
  }

  void AddModel() {
    outline_->graphs.push_back({.title = model_->graph.name});
    for (const Function& function : model_->functions) {
      outline_->graphs.push_back(
          {.title = function.name, .place = ir::DescribeFunction(function), .is_function = true});
    }
    Fill(0, model_->graph, [&](Scope& scope) { scope.DeclareSources(model_->graph); });
    // Filling a function appends its own callees. Those that nothing calls come last.
    size_t next = 0;
    for (size_t i = 0; i <= calls_.size(); ++i) {
      while (next < called_.size()) AddFunction(called_[next++]);
      if (i < calls_.size() && !calls_[i].is_queued) Queue(i);
    }
  }

 private:
  struct Call {
    bool is_queued = false;
    const Node* node = nullptr;
    std::vector<Fact> arguments;
  };

  void Queue(size_t function) {
    calls_[function].is_queued = true;
    called_.push_back(function);
  }

  void AddFunction(size_t index) {
    const Function& function = model_->functions[index];
    const Call& call = calls_[index];
    Graph& body = outline_->function_bodies.emplace_back();
    body.inputs = {function.inputs.begin(), function.inputs.end()};
    body.outputs = {function.outputs.begin(), function.outputs.end()};
    body.nodes = function.nodes;
    if (call.node && environment_) {
      Attempt([&] { body.nodes = ir::BoundBody(function, *call.node); });
    }
    Fill(static_cast<int>(index) + 1, body, [&](Scope& scope) {
      for (size_t i = 0; i < function.inputs.size(); ++i) {
        scope.Declare(function.inputs[i], i < call.arguments.size() ? call.arguments[i] : Fact{});
      }
    });
  }

  void Fill(int index, const Graph& graph, FunctionRef<void(Scope&)> declare_sources) {
    if (!environment_) return Fill(index, graph, Names{nullptr, nullptr});
    Scope scope(*environment_);
    Attempt([&] {
      declare_sources(scope);
      scope.VisitAll(graph.nodes);
    });
    Fill(index, graph, Names{nullptr, &scope});
  }

  void Fill(int index, const Graph& graph, Names names) {
    for (const StoredTensor& tensor : graph.initializers) DefineWeight(tensor, names);
    for (const SparseTensor& sparse : graph.sparse_initializers) DefineWeight(sparse.values, names);
    for (const ValueInfo& input : graph.inputs) {
      if (names.values.contains(input.name)) continue;
      outline_->graphs[index].inputs.push_back(Define(input.name, input.type, names));
    }
    const int first = static_cast<int>(outline_->nodes.size());
    for (const Node& node : graph.nodes) {
      Outline::Node& added = outline_->nodes.emplace_back(Outline::Node{&node, index});
      for (const std::string& name : node.outputs) {
        if (name.empty()) continue;
        added.outputs.push_back(Define(name, {}, names));
        outline_->values.back().producer = static_cast<int>(outline_->nodes.size()) - 1;
      }
    }
    for (const ValueInfo& output : graph.outputs) {
      const int value = Find(output.name, names);
      outline_->values[value].is_output = true;
      outline_->graphs[index].outputs.push_back(value);
    }
    for (const size_t position : ir::TopologicalOrder(graph.nodes).order) {
      const int id = first + static_cast<int>(position);
      outline_->graphs[index].nodes.push_back(id);
      Connect(id, names);
      AddBodies(id, names);
    }
  }

  int Define(const std::string& name, const ValueType& declared, Names& names) {
    const int id = static_cast<int>(outline_->values.size());
    const Fact* fact = names.FindFact(name);
    const ValueType& type = fact ? fact->type : declared;
    outline_->values.push_back({name, type.is_known() ? ToString(type) : "?"});
    names.values.emplace(name, id);
    return id;
  }

  void DefineWeight(const StoredTensor& tensor, Names& names) {
    Outline::Value& value = outline_->values[Define(tensor.name, tensor.value_type(), names)];
    value.weight = &tensor;
    value.is_constant = true;
  }

  int Find(const std::string& name, Names& names) {
    for (const Names* in = &names; in; in = in->outer) {
      if (const auto found = in->values.find(name); found != in->values.end()) return found->second;
    }
    const int id = Define(name, {}, names);
    outline_->values[id].type = "not defined";
    return id;
  }

  void Connect(int id, Names& names) {
    Outline::Node& node = outline_->nodes[id];
    ir::ForEachRead(*node.source, [&](const std::string& name) {
      node.reads.push_back(Find(name, names));
      outline_->values[node.reads.back()].readers.push_back(id);
    });
    const auto holds_sizes = [&](int output) {
      const Fact* fact = names.FindFact(outline_->values[output].name);
      return fact && fact->values && !outline_->values[output].is_output &&
             std::none_of(fact->values->begin(), fact->values->end(),
                          [](const Dim& dim) { return dim.has_unknown(); });
    };
    node.computes_sizes =
        !node.outputs.empty() && std::all_of(node.outputs.begin(), node.outputs.end(), holds_sizes);
    const std::string& op = node.source->op_type;
    const bool names_a_constant = op == "Constant" || (op == "Identity" && node.reads.size() == 1 &&
                                                       outline_->values[node.reads[0]].is_constant);
    if (!names_a_constant || node.outputs.size() != 1) return;
    Outline::Value& output = outline_->values[node.outputs[0]];
    output.is_constant = !output.is_output;
    node.is_drawn = output.is_output;
  }

  void AddBodies(int id, const Names& names) {
    const Node& node = *outline_->nodes[id].source;
    for (const Attribute& attribute : node.attributes) {
      for (const Graph& graph : attribute.graphs) {
        const int index = static_cast<int>(outline_->graphs.size());
        outline_->graphs.push_back({attribute.name, "attribute " + Quoted(attribute.name), id});
        outline_->nodes[id].bodies.push_back(index);
        Fill(index, graph, Names{&names, names.scope ? names.scope->Inner(graph) : nullptr});
      }
    }
    const Function* function = functions_.Find(node);
    if (!function) return;
    const size_t index = function - model_->functions.data();
    outline_->nodes[id].bodies.push_back(static_cast<int>(index) + 1);
    if (calls_[index].is_queued) return;
    Queue(index);
    outline_->graphs[index + 1].owner = id;
    calls_[index].node = &node;
    for (const std::string& name : node.inputs) {
      const Fact* fact = names.FindFact(name);
      calls_[index].arguments.push_back(fact ? *fact : Fact{});
    }
  }

  const Model* model_;
  Outline* outline_;
  ir::FunctionTable functions_;
  std::optional<analysis::Environment> environment_;
  std::vector<Call> calls_;  // The first of each function.
  std::vector<size_t> called_;
};

// Inference adds the operator's version to a node's description, and the structural check does not.
std::string WithoutOpset(const std::string& place) {
  const size_t at = place.rfind("opset ");
  if (at == std::string::npos || at < 2) return place;
  if (place.find_first_not_of("0123456789", at + 6) != place.size() - 1) return place;
  return place.substr(0, at - 2) + (place[at - 1] == '(' ? "" : ")");
}

}  // namespace

Outline::Outline(const Model& model, const InferOptions& options) {
  Outliner(model, options, *this).AddModel();
}

std::vector<int> Outline::Locate(const std::vector<Finding>& findings) const {
  if (findings.empty()) return {};
  // The keys are "graph place" for nodes, and "node place" for graphs.
  StringMap<int> node_at, graph_at;
  for (int g = 0; g < std::ssize(graphs); ++g) {
    graph_at.emplace(
        Format("{} {}", graphs[g].is_function ? kNone : graphs[g].owner, graphs[g].place), g);
    for (const int id : graphs[g].nodes) {
      const auto [entry, is_new] =
          node_at.emplace(Format("{} {}", g, ir::DescribeNode(*nodes[id].source)), id);
      if (!is_new) entry->second = kNone;
      for (const int output : nodes[id].outputs) {
        node_at.emplace(Format("{} output {}", g, Quoted(values[output].name)), id);
        node_at.emplace(Format("{} value_info {}", g, Quoted(values[output].name)), id);
      }
      for (const int read : nodes[id].reads) {
        if (!values[read].weight) continue;
        node_at.emplace(Format("{} initializer {}", g, Quoted(values[read].name)), id);
      }
    }
  }
  const auto find = [](const StringMap<int>& places, int within, const std::string& place) {
    const auto found = places.find(Format("{} {}", within, place));
    return found == places.end() ? kNone : found->second;
  };
  std::vector<int> located;
  for (const Finding& finding : findings) {
    int graph = 0, node = kNone;
    for (const std::string& place : finding.path) {
      if (const int inner = std::max(find(graph_at, node, place), find(graph_at, kNone, place));
          inner != kNone) {
        graph = inner;
      } else if (const int next = find(node_at, graph, WithoutOpset(place)); next != kNone) {
        node = next;
      } else {
        break;
      }
    }
    located.push_back(node);
  }
  return located;
}

}  // namespace sard::report
