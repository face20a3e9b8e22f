// The methods of sard.Toolkit: checking, inference, inlining, conversion and optimisation.
#include "codec.h"
#include "sard/inline.h"

namespace sard::java {
namespace {

using Opsets = const std::vector<Opset>&;
using RegistryHandle = const std::shared_ptr<Registry>&;

template <class Part>
void AddCheck(Operations& ops, Name part) {
  ops.Add("check " + part, [](const CheckOptions& options, const CheckContext& in, const Part& x) {
    if constexpr (requires { Check(x, in, options); }) {
      return Check(x, in, options).findings;
    } else {
      return Check(x, options).findings;
    }
  });
}

void AddInference(Operations& ops) {
  ops.Add("inferModel", [](const InferOptions& options, Model& model) {
    auto gaps = InferShapes(model, options).gaps;
    return std::pair(std::move(model), std::move(gaps));
  });
  ops.Add("inferGraph", [](const InferOptions& options, Graph& graph, Opsets opsets) {
    auto gaps = InferShapes(graph, opsets, options).gaps;
    return std::pair(std::move(graph), std::move(gaps));
  });
  ops.Add("inferValues", [](const InferOptions& options, const Model& model, Names names) {
    const Inference inference(model, options);
    std::vector<std::pair<std::string, InferredValue>> values;
    for (Name name : names) values.emplace_back(name, inference.Get(name));
    return values;
  });
  ops.Add("inferNode", [](const InferOptions& options, const Node& node,
                          const std::map<std::string, InferredValue>& inputs,
                          Opsets opsets) { return InferNode(node, inputs, opsets, options); });
  ops.Add("inferCall",
          [](const InferOptions& options, const Function& function,
             const std::vector<std::optional<InferredValue>>& inputs,
             const std::vector<Attribute>& attributes, const std::vector<Function>& callees) {
            return InferCall(function, inputs, attributes, callees, options);
          });
}

}  // namespace

void AddToolkitOperations(Operations& ops) {
  AddCheck<Model>(ops, "Model");
  AddCheck<Graph>(ops, "Graph");
  AddCheck<Node>(ops, "Node");
  AddCheck<Attribute>(ops, "Attribute");
  AddCheck<Function>(ops, "Function");
  AddCheck<ValueInfo>(ops, "ValueInfo");
  AddCheck<StoredTensor>(ops, "StoredTensor");
  AddCheck<SparseTensor>(ops, "SparseTensor");
  AddCheck<Value>(ops, "Value");
  ops.Add("throwIfFaulty",
          [](const std::vector<Finding>& findings) { CheckReport{findings}.ThrowIfFaulty(); });
  AddInference(ops);
  ops.Add("inline", [](RegistryHandle registry, const Limits& limits, Model& model, Names only,
                       bool operators) {
    Inline(model, {only, operators, *registry, limits});
    return std::move(model);
  });
  ops.Add("expandCall",
          [](RegistryHandle registry, const Limits& limits, Model& model, Name node, Name prefix) {
            ExpandCall(model, node, prefix, *registry, limits);
            return std::move(model);
          });
  ops.Add("convert",
          [](RegistryHandle registry, const Limits& limits, Model& model, const Opset& opset) {
            Convert(model, opset.version, {opset.domain, *registry, limits});
            return std::move(model);
          });
  ops.Add("optimize", [](RegistryHandle registry, const Limits& limits, Model& model) {
    OptimizeReport report = Optimize(model, {.limits = limits, .registry = *registry});
    return std::pair(std::move(model), std::move(report));
  });
}

}  // namespace sard::java
