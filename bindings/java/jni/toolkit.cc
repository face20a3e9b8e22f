// The methods of sard.Toolkit: checking, inference, inlining, conversion and optimisation.
#include "codec.h"
#include "sard/inline.h"

namespace sard::java {
namespace {

using Opsets = const std::vector<Opset>&;
using Toolkit = const JavaToolkit&;
using How = const InferOptions&;

template <class Options>
Options With(Toolkit toolkit, Options options) {
  options.registry = toolkit.registry;
  options.limits = toolkit.limits;
  return options;
}

template <class Part>
void AddCheck(Operations& ops, Name part) {
  ops.Add("check " + part, [](Toolkit toolkit, bool shapes, bool requires_schemas,
                              const CheckContext& in, const Part& x) {
    const auto options = With(toolkit, CheckOptions{shapes, requires_schemas});
    if constexpr (requires { Check(x, in, options); }) {
      return Check(x, in, options).findings;
    } else {
      return Check(x, options).findings;
    }
  });
}

void AddInference(Operations& ops) {
  ops.Add("inferModel", [](Toolkit toolkit, How how, Model& model) {
    auto gaps = InferShapes(model, With(toolkit, how)).gaps;
    return std::pair(std::move(model), std::move(gaps));
  });
  ops.Add("inferGraph", [](Toolkit toolkit, How how, Graph& graph, Opsets opsets) {
    auto gaps = InferShapes(graph, opsets, With(toolkit, how)).gaps;
    return std::pair(std::move(graph), std::move(gaps));
  });
  ops.Add("inferValues", [](Toolkit toolkit, How how, const Model& model, Names names) {
    const Inference inference(model, With(toolkit, how));
    std::vector<std::pair<std::string, InferredValue>> values;
    for (Name name : names) values.emplace_back(name, inference.Get(name));
    return values;
  });
  ops.Add("inferNode", [](Toolkit toolkit, How how, const Node& node,
                          const std::map<std::string, InferredValue>& inputs, Opsets opsets) {
    return InferNode(node, inputs, opsets, With(toolkit, how));
  });
  ops.Add("inferCall",
          [](Toolkit toolkit, How how, const Function& function,
             const std::vector<std::optional<InferredValue>>& inputs,
             const std::vector<Attribute>& attributes, const std::vector<Function>& callees) {
            return InferCall(function, inputs, attributes, callees, With(toolkit, how));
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
  ops.Add("inline", [](Toolkit toolkit, Model& model, Names only, bool operators) {
    Inline(model, {only, operators, toolkit.registry, toolkit.limits});
    return std::move(model);
  });
  ops.Add("expandCall", [](Toolkit toolkit, Model& model, Name node, Name prefix) {
    ExpandCall(model, node, prefix, toolkit.registry, toolkit.limits);
    return std::move(model);
  });
  ops.Add("convert", [](Toolkit toolkit, Model& model, const Opset& opset) {
    Convert(model, opset.version, {opset.domain, toolkit.registry, toolkit.limits});
    return std::move(model);
  });
  ops.Add("optimize", [](Toolkit toolkit, Model& model) {
    OptimizeReport report =
        Optimize(model, {.limits = toolkit.limits, .registry = toolkit.registry});
    return JavaOptimized{std::move(model), std::move(report)};
  });
}

}  // namespace sard::java
