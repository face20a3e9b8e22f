#include "report/outline.h"

#include <algorithm>

#include "analysis/model_inference.h"
#include "analysis/node_cost.h"
#include "base/format.h"
#include "ir/function_call.h"
#include "ir/graph_walk.h"

namespace sard::report {
namespace {

using analysis::Fact;
using analysis::Scope;

// The values that one graph defines.
struct Names {
  int graph;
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

std::shared_ptr<const StringMap<ValueType>> FixedTypes(const Graph& graph,
                                                       const std::map<std::string, Shape>& shapes) {
  auto types = std::make_shared<StringMap<ValueType>>();
  for (const ValueInfo& input : graph.inputs) {
    const auto shape = shapes.find(input.name);
    if (shape == shapes.end()) continue;
    (*types)[input.name] = ValueType(input.type.element_type(), ToDims(shape->second));
  }
  for (const auto& [name, shape] : shapes) {
    if (types->contains(name)) continue;
    Fail<InputError>("input_shapes names {}, but the model has no such input. Correct the name.",
                     Quoted(name));
  }
  return types;
}

// The tensor that a Constant node holds, or null.
const StoredTensor* TensorOf(const Node& constant) {
  for (const Attribute& attribute : constant.attributes) {
    if (!attribute.tensors.empty()) return attribute.tensors.data();
    if (!attribute.sparse_tensors.empty()) return &attribute.sparse_tensors[0].values;
  }
  return nullptr;
}

class Outliner {
 public:
  Outliner(const Model& model, const InferOptions& options,
           const std::map<std::string, Shape>& input_shapes, Outline& outline)
      : model_(&model),
        outline_(&outline),
        functions_(model.functions, options.limits),
        is_queued_(model.functions.size()) {
    Attempt([&] { environment_ = analysis::EnvironmentFor(model, model.graph, options); });
    if (!environment_) return;
    environment_->input_types = FixedTypes(model.graph, input_shapes);
    // Made now, so that the two environments share it.
    environment_->functions = std::make_shared<ir::FunctionTable>(model.functions, options.limits);
    counting_ = *environment_;
    counting_.counts_flops = true;
  }

  void AddModel() {
    outline_->graphs.push_back({.title = model_->graph.name});
    for (const Function& function : model_->functions) AddGraphOf(function);
    Fill(0, model_->graph, [&](Scope& scope) { scope.DeclareSources(model_->graph); });
    // Filling a function appends its own calls. Functions that nothing calls come last.
    size_t next = 0;
    for (size_t i = 0; i <= is_queued_.size(); ++i) {
      while (next < calls_.size()) FillCall(calls_[next++]);
      if (i == is_queued_.size() || is_queued_[i]) continue;
      is_queued_[i] = true;
      calls_.push_back({static_cast<int>(i) + 1});
    }
  }

 private:
  struct Call {
    int graph;
    const Node* node = nullptr;
    std::vector<Fact> arguments = {};
  };

  int AddGraphOf(const Function& function) {
    outline_->graphs.push_back(
        {.title = function.name, .place = ir::DescribeFunction(function), .function = &function});
    return static_cast<int>(outline_->graphs.size()) - 1;
  }

  void FillCall(const Call& call) {
    const Function& function = *outline_->graphs[call.graph].function;
    Graph& body = outline_->function_bodies.emplace_back();
    body.inputs = {function.inputs.begin(), function.inputs.end()};
    body.outputs = {function.outputs.begin(), function.outputs.end()};
    body.nodes = function.nodes;
    if (call.node && environment_) {
      Attempt([&] { body.nodes = ir::BoundBody(function, *call.node); });
    }
    Fill(call.graph, body, [&](Scope& scope) {
      for (size_t i = 0; i < function.inputs.size(); ++i) {
        scope.Declare(function.inputs[i], i < call.arguments.size() ? call.arguments[i] : Fact{});
      }
    });
  }

  void Fill(int index, const Graph& graph, FunctionRef<void(Scope&)> declare_sources) {
    if (!environment_) return Fill(graph, Names{index, nullptr, nullptr});
    Scope scope(*environment_);
    Attempt([&] {
      declare_sources(scope);
      scope.VisitAll(graph.nodes);
    });
    Fill(graph, Names{index, nullptr, &scope});
  }

  void Fill(const Graph& graph, Names names) {
    const int index = names.graph;
    outline_->graphs[index].is_inferred = names.scope != nullptr;
    for (const StoredTensor& tensor : graph.initializers) DefineWeight(tensor, names);
    for (const SparseTensor& sparse : graph.sparse_initializers) DefineWeight(sparse.values, names);
    for (const ValueInfo& input : graph.inputs) {
      if (names.values.contains(input.name)) continue;
      outline_->graphs[index].inputs.push_back(Define(input.name, input.type, names));
    }
    const int first = static_cast<int>(outline_->nodes.size());
    outline_->graphs[index].first_node = first;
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
    const ir::NodeOrder sorted = ir::TopologicalOrder(graph.nodes);
    for (const size_t position : sorted.cycle) {
      outline_->graphs[index].cycle.push_back(first + static_cast<int>(position));
    }
    for (const size_t position : sorted.order) {
      const int id = first + static_cast<int>(position);
      outline_->graphs[index].nodes.push_back(id);
      Connect(id, names);
      Count(id, names);
      AddBodies(id, names);
    }
  }

  int Define(const std::string& name, const ValueType& declared, Names& names) {
    const int id = static_cast<int>(outline_->values.size());
    const Fact* fact = names.FindFact(name);
    const ValueType& type = fact ? fact->type : declared;
    outline_->values.push_back({name, type.is_known() ? ToString(type) : "?", names.graph});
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
    output.weight = TensorOf(*node.source);
    output.is_constant = !output.is_output;
    node.is_drawn = output.is_output;
  }

  void Count(int id, const Names& names) {
    if (!names.scope) return;
    Outline::Node& node = outline_->nodes[id];
    Scope scope(counting_, names.scope);
    Attempt([&] { analysis::CountWork(*node.source, scope, node.cost); });
  }

  void AddBodies(int id, const Names& names) {
    const Node& node = *outline_->nodes[id].source;
    for (const Attribute& attribute : node.attributes) {
      for (const Graph& graph : attribute.graphs) {
        const int index = static_cast<int>(outline_->graphs.size());
        outline_->graphs.push_back({.title = attribute.name,
                                    .place = "attribute " + Quoted(attribute.name),
                                    .owner = id,
                                    .is_copy = outline_->graphs[names.graph].is_copy});
        outline_->nodes[id].bodies.push_back(index);
        Fill(graph, Names{index, &names, names.scope ? names.scope->Inner(graph) : nullptr});
      }
    }
    if (const Function* function = functions_.Find(node)) {
      outline_->nodes[id].bodies.push_back(AddCall(id, *function, names));
    }
  }

  // Returns the graph that shows the call.
  int AddCall(int id, const Function& function, const Names& names) {
    const int index = static_cast<int>(&function - model_->functions.data());
    Call call = {index + 1, outline_->nodes[id].source};
    if (is_queued_[index]) {
      if (!TakeRoomFor(function)) return call.graph;
      call.graph = AddGraphOf(function);
      outline_->graphs.back().is_copy = true;
    }
    is_queued_[index] = true;
    outline_->graphs[call.graph].owner = id;
    for (const std::string& name : call.node->inputs) {
      const Fact* fact = names.FindFact(name);
      call.arguments.push_back(fact ? *fact : Fact{});
    }
    return calls_.emplace_back(std::move(call)).graph;
  }

  // There is none for a function that calls itself.
  bool TakeRoomFor(const Function& function) {
    int64_t size = INT64_MAX;
    Attempt([&] { size = functions_.CheckExpansion(function); });
    if (size > room_for_copies_) return false;
    room_for_copies_ -= size;
    return true;
  }

  const Model* model_;
  Outline* outline_;
  ir::FunctionTable functions_;
  std::optional<analysis::Environment> environment_;
  analysis::Environment counting_ = {};
  std::vector<bool> is_queued_;  // For each function, whether its first call is in `calls_`.
  std::deque<Call> calls_;
  int64_t room_for_copies_ = 50'000;  // In nodes, each of which adds some 300 bytes to a page.
};

}  // namespace

Outline::Outline(const Model& model, const InferOptions& options,
                 const std::map<std::string, Shape>& input_shapes) {
  Outliner(model, options, input_shapes, *this).AddModel();
}

}  // namespace sard::report
