#include "sard/cost.h"

#include "analysis/model_inference.h"
#include "analysis/node_cost.h"
#include "base/arithmetic.h"
#include "ir/graph_walk.h"

namespace sard {
namespace analysis {
namespace {

Dim BytesOf(const ValueType& type) {
  const ElementType element = type.element_type();
  if (!type.is_tensor() || !type.has_rank() || !IsKnown(element) || element == kString) {
    return Dim::Unknown();
  }
  const int bits = BitWidth(element);
  return bits < 8 ? CeilDiv(Product(type.dims()), 8 / bits) : Product(type.dims()) * (bits / 8);
}

}  // namespace

void AddParameters(const StoredTensor& tensor, Cost& cost) {
  cost.parameters = CheckedAdd(cost.parameters, Shape(tensor.dims).NumElements());
  const Dim bytes = BytesOf(tensor.value_type());
  if (bytes.is_number()) cost.parameter_bytes = CheckedAdd(cost.parameter_bytes, bytes.number());
  for (const std::string& text : tensor.strings) cost.parameter_bytes += std::ssize(text);
}

void CountWork(const Node& node, Scope& scope, Cost& cost) {
  const auto bytes_of = [&](const std::string& name) {
    const Fact* fact = scope.Find(name);
    return BytesOf(fact ? fact->type : ValueType());
  };
  scope.Visit(node);
  cost.flops = scope.TakeFlops();
  cost.bytes_read = cost.bytes_written = 0;
  ir::ForEachRead(
      node, [&](const std::string& name) { cost.bytes_read = cost.bytes_read + bytes_of(name); });
  for (const std::string& name : node.outputs) {
    if (!name.empty()) cost.bytes_written = cost.bytes_written + bytes_of(name);
  }
}

}  // namespace analysis

namespace {

using analysis::AddParameters;

// Those that the node holds itself, in its subgraphs too.
void AddParameters(const Node& node, Cost& cost) {
  for (const Attribute& attribute : node.attributes) {
    if (node.op_type == "Constant") {
      for (const StoredTensor& tensor : attribute.tensors) AddParameters(tensor, cost);
      for (const SparseTensor& sparse : attribute.sparse_tensors)
        AddParameters(sparse.values, cost);
    }
    for (const Graph& graph : attribute.graphs) {
      for (const StoredTensor& tensor : graph.initializers) AddParameters(tensor, cost);
      for (const SparseTensor& sparse : graph.sparse_initializers)
        AddParameters(sparse.values, cost);
      for (const Node& inner : graph.nodes) AddParameters(inner, cost);
    }
  }
}

void Add(const Cost& part, Cost& total) {
  total.parameters = CheckedAdd(total.parameters, part.parameters);
  total.parameter_bytes = CheckedAdd(total.parameter_bytes, part.parameter_bytes);
  total.flops = total.flops + part.flops;
  total.bytes_read = total.bytes_read + part.bytes_read;
  total.bytes_written = total.bytes_written + part.bytes_written;
}

}  // namespace

ModelCost EstimateCost(const Model& model, const InferOptions& options) {
  const Graph& graph = model.graph;
  analysis::Environment environment = analysis::EnvironmentFor(model, graph, options);
  environment.counts_flops = true;
  analysis::Scope scope(environment);
  scope.DeclareSources(graph);
  StringMap<const StoredTensor*> unread;
  for (const StoredTensor& tensor : graph.initializers) unread.emplace(tensor.name, &tensor);
  for (const SparseTensor& sparse : graph.sparse_initializers) {
    unread.emplace(sparse.values.name, &sparse.values);
  }

  ModelCost result;
  result.nodes.resize(graph.nodes.size());
  for (const size_t index : ir::TopologicalOrder(graph.nodes).order) {
    const Node& node = graph.nodes[index];
    NodeCost& cost = result.nodes[index];
    cost.name = node.name;
    cost.op_type = node.op_type;
    analysis::CountWork(node, scope, cost);
    AddParameters(node, cost);
    ir::ForEachRead(node, [&](const std::string& name) {
      if (const auto entry = unread.extract(name)) AddParameters(*entry.mapped(), cost);
    });
    Add(cost, result.total);
  }
  for (const auto& [name, tensor] : unread) AddParameters(*tensor, result.total);
  for (const Function& function : model.functions) {
    for (const Node& node : function.nodes) AddParameters(node, result.total);
  }
  return result;
}

}  // namespace sard
