// A Function as the body of a schema. It is here because it takes the splicing of a call.
#include "base/format.h"
#include "ir/graph_walk.h"
#include "passes/splice.h"
#include "sard/registry.h"

namespace sard {
namespace {

void CheckMeansTheSame(const Function& function, int64_t opset) {
  const int64_t written_for = FindOpset(function.opsets).value_or(opset);
  const Registry registry = Registry::Global();
  ir::ForEachNode(function.nodes, [&](const Node& node) {
    if (!CanonicalDomain(node.domain).empty()) return;
    if (registry.Find(node.op_type, "", written_for) == registry.Find(node.op_type, "", opset))
      return;
    Fail<UnsupportedError>(
        "its body is written for opset {}, and {} is different in opset {}. Give the schema a body "
        "for that opset.",
        written_for, Quoted(node.op_type), opset);
  });
}

void Build(const Function& function, BodyBuilder& builder) {
  CheckMeansTheSame(function, builder.opset());
  Model scope;
  Node& call = scope.graph.nodes.emplace_back(builder.node().node());
  for (const AttributeSpec& spec : builder.node().schema().attributes()) {
    if (spec.default_value && !call.FindAttribute(spec.name))
      call.SetAttribute(*spec.default_value);
  }
  for (int i = 0; i < std::ssize(call.outputs); ++i) {
    if (call.HasOutput(i)) builder.SetOutput(i, call.outputs[i] = builder.NewName());
  }
  ir::ModelNames names(scope);
  std::vector<ValueInfo> declared;
  for (Node& node : passes::Instantiate(function, call, builder.NewName() + "_", names, declared)) {
    builder.nodes().push_back(std::move(node));
  }
}

}  // namespace

Schema& Schema::Body(Function body, Versions opsets) {
  return Body([function = std::move(body)](BodyBuilder& builder) { Build(function, builder); },
              opsets);
}

}  // namespace sard
