// Builds a model node by node, and infers each value's type on the way.
//
//   GraphBuilder g("mlp", /*opset=*/21);
//   auto x = g.Input("x", ValueType(kFloat32, {Dim::Symbol("batch"), 16}));
//   auto y = g.Add("Relu", {g.Add("MatMul", {x, g.Constant(weights)})});
//   g.Output(y, "y");  // g.TypeOf(y) is float[batch, 4].
//   Model model = g.Build();
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "sard/infer.h"

namespace sard {

// Values go by their names, and an empty name leaves an optional input out. A call that is wrong
// throws at once, and changes nothing. This is a handle: copies build the same graph.
class SARD_API GraphBuilder {
 public:
  GraphBuilder(std::string name, int64_t opset, Registry registry = Registry::Global());

  // Makes the operators of another domain available, in subgraphs too.
  void Import(const std::string& domain, int64_t version);
  // Adds a local function, and imports its domain.
  void Define(Function function);

  // These return the value's name. Where none is given, they make one up.
  std::string Input(const std::string& name, const ValueType& type);
  std::string Constant(StoredTensor value, const std::string& name = "");
  std::string Ints(const std::vector<int64_t>& values);
  std::string Scalar(double value, ElementType type = kFloat32);

  // Adds a node of the default domain with one output.
  std::string Add(std::string op_type, std::vector<std::string> inputs,
                  std::vector<Attribute> attributes = {});
  // Adds any node, and returns the names of its outputs: those that it has, and then new ones up to
  // `num_outputs`. An operator of a custom domain needs no schema; its outputs' types are unknown.
  std::vector<std::string> AddNode(Node node, int num_outputs = 1);

  // Makes the value an output, under `name` if one is given. `type` adds to what is inferred.
  void Output(const std::string& value, const std::string& name = "", const ValueType& type = {});

  ValueType TypeOf(const std::string& value) const;
  InferredValue Get(const std::string& value) const;

  // A builder for a branch or a body, which may read this graph's values. Pass its BuildGraph() to
  // the node as an attribute.
  GraphBuilder Subgraph(std::string name) const;
  Graph BuildGraph() const;
  // The model has the oldest IR version that its opset and its functions allow.
  Model Build() const;

 private:
  struct State;
  explicit GraphBuilder(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

}  // namespace sard
