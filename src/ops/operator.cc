#include "ops/operator.h"

#include <algorithm>

#include "ir/graph_walk.h"
#include "ir/newest_versions.h"
#include "ops/expansion.h"

namespace sard::ops {
namespace {

const Port& PortAt(const std::vector<Port>& ports, int index) {
  return ports[std::min<size_t>(index, ports.size() - 1)];
}

ValueType WithoutShapes(const ValueType& type) {
  switch (type.kind()) {
    case ValueKind::kTensor: return ValueType(type.element_type());
    case ValueKind::kSparseTensor: return ValueType::SparseTensor(type.element_type());
    case ValueKind::kSequence: return ValueType::Sequence(WithoutShapes(type.item()));
    case ValueKind::kOptional: return ValueType::Optional(WithoutShapes(type.item()));
    case ValueKind::kMap: return ValueType::Map(type.element_type(), WithoutShapes(type.item()));
    default: return type;
  }
}

bool SaysWhatItHolds(const ValueType& type) {
  return type.element_type() != kUndefined || type.item().is_known();
}

// The first input that gives the port's constraint a type, or -1.
int BindingInput(const Schema& schema, const Port& port, const ShapeContext& ctx) {
  if (port.flags & kHeterogeneous) return -1;
  for (int i = 0; i < ctx.num_inputs(); ++i) {
    const Port& other = PortAt(schema.inputs(), i);
    if (other.type == port.type && !(other.flags & kHeterogeneous) &&
        SaysWhatItHolds(ctx.Input(i))) {
      return i;
    }
  }
  return -1;
}

bool SameApartFromShapes(const ValueType& a, const ValueType& b) {
  if (a.is_tensor() && b.is_tensor()) return a.element_type() == b.element_type();
  return Merge(WithoutShapes(a), WithoutShapes(b)).has_value();
}

void CheckInputTypes(const Schema& schema, const ShapeContext& ctx) {
  for (int i = 0; i < ctx.num_inputs(); ++i) {
    const ValueType& type = ctx.Input(i);
    if (!type.is_known()) continue;
    const Port& port = PortAt(schema.inputs(), i);
    if (!port.allowed.Contains(type)) {
      Fail<ShapeError>("{} has a type that {} does not take. Cast it to one of: {}.",
                       ctx.DescribeInput(i), port.name, Join(port.allowed.Names()));
    }
    const int first = SaysWhatItHolds(type) ? BindingInput(schema, port, ctx) : -1;
    if (first >= 0 && first != i && !SameApartFromShapes(ctx.Input(first), type)) {
      Fail<ShapeError>("{} and {} must have the same element type. Cast one of them.",
                       ctx.DescribeInput(first), ctx.DescribeInput(i));
    }
  }
}

[[noreturn]] void FailUnknownOperator(const Node& node, int64_t opset, const Registry& registry) {
  const std::string_view domain = CanonicalDomain(node.domain);
  if (const auto newest = registry.Find(node.op_type, domain)) {
    Fail<ModelError>("{} does not exist in opset {}. Import opset {} or later.", node.op_type,
                     opset, newest->versions()[0]);
  }
  std::vector<std::string> known;
  for (const auto& schema : registry.List()) {
    if (schema->domain() == domain) known.push_back(schema->name());
  }
  Fail<UnsupportedError>(
      "domain {} has no operator {}.{} If it is your own, register a schema for it, or define it "
      "as "
      "a local function.",
      Quoted(domain.empty() ? "ai.onnx" : domain), Quoted(node.op_type),
      DidYouMean(node.op_type, known));
}

void RequireKnown(const Opset& opset, const Registry& registry) {
  const std::string refusal = ir::DescribeIfNewer(opset);
  // A program may have registered the newer schemas itself.
  if (!refusal.empty() && opset.version > registry.NewestOpset(opset.domain)) {
    Throw(ErrorKind::kUnsupported, refusal);
  }
}

}  // namespace

Operator::~Operator() = default;

std::unique_ptr<const Operator> Operator::Parse(const Node& node,
                                                std::shared_ptr<const Schema> schema) {
  if (const std::vector<std::string> faults = schema->Verify(node); !faults.empty()) {
    Throw(ErrorKind::kModel, faults[0]);
  }
  const Schema::Parser parser = schema->parser_ ? schema->parser_ : &OperatorOf<Custom>::Parser;
  std::unique_ptr<const Operator> op = parser(OpNode(node, *schema));
  const_cast<Operator&>(*op).schema_ = std::move(schema);
  return op;
}

void Operator::Infer(ShapeContext& ctx) const {
  CheckInputTypes(*schema_, ctx);
  for (int i = 0; i < ctx.num_outputs(); ++i) {
    const Port& port = PortAt(schema_->outputs(), i);
    const int input = BindingInput(*schema_, port, ctx);
    ctx.SetOutput(i, input >= 0 ? WithoutShapes(ctx.Input(input)) : port.allowed.OnlyMember());
  }
  ApplyRule(ctx);
  for (int i = 0; i < ctx.num_outputs(); ++i) {
    const Port& port = PortAt(schema_->outputs(), i);
    const ValueType& type = ctx.Output(i);
    if (type.is_known() && !port.allowed.Contains(type)) {
      Fail<ShapeError>("output {} would be {}, which {} cannot be. Use one of: {}.",
                       Quoted(ctx.node().outputs[i]), type, port.name, Join(port.allowed.Names()));
    }
    for (const Dim& dim : type.dims()) {
      if (dim.is_number() && dim.number() < 0) {
        Fail<ShapeError>("output {} would be {}, with a negative size. Check the node's inputs.",
                         Quoted(ctx.node().outputs[i]), type);
      }
    }
  }
}

Dim Operator::OneFlopForEachOutput(const ShapeContext& ctx) {
  return ctx.HasOutput(0) && ctx.Output(0).has_rank() ? Product(ctx.Output(0).dims()) : Dim(0);
}

std::optional<int64_t> ImpliedOpset(const std::vector<Opset>& opsets, std::string_view domain) {
  const std::optional<int64_t> opset = FindOpset(opsets, domain);
  return !opset && domain == kContribDomain ? 1 : opset;
}

bool IsWithdrawn(std::string_view op_type) {
  return op_type == "Affine" || op_type == "Crop" || op_type == "ImageScaler";
}

std::shared_ptr<const Schema> FindSchema(const Node& node, int64_t opset,
                                         const Registry& registry) {
  const std::string_view domain = CanonicalDomain(node.domain);
  if (auto schema = registry.Find(node.op_type, domain, opset)) return schema;
  const bool strays =
      domain.empty() && (IsWithdrawn(node.op_type) || node.op_type == "LayerNormalization" ||
                         node.op_type == "SimplifiedLayerNormalization");
  return strays ? registry.Find(node.op_type, kContribDomain) : nullptr;
}

std::optional<int64_t> FindBodyOpset(const Schema& schema, int64_t opset,
                                     const Registry& registry) {
  if (schema.FindBody(opset)) return opset;
  if (schema.domain() != kContribDomain) return std::nullopt;
  const int64_t newest = registry.NewestOpset().value_or(0);
  for (int64_t later = std::max<int64_t>(opset, 0); later <= newest; ++later) {
    if (schema.FindBody(later)) return later;
  }
  return std::nullopt;
}

std::shared_ptr<const Schema> ResolveSchema(const Node& node, const std::vector<Opset>& opsets,
                                            const Registry& registry, bool reads_newer_opsets) {
  if (node.domain == kNewestDomain) {
    if (auto schema = registry.Find(node.op_type)) return schema;
  }
  const std::string_view domain = CanonicalDomain(node.domain);
  const std::string_view shown = domain.empty() ? "ai.onnx" : domain;
  const std::optional<int64_t> opset = ImpliedOpset(opsets, domain);
  if (!opset) {
    Fail<ModelError>("no opset is imported for its domain {}. Add one to opset_import.",
                     Quoted(shown));
  }
  if (!reads_newer_opsets) RequireKnown({std::string(domain), *opset}, registry);
  if (auto schema = FindSchema(node, *opset, registry)) return schema;
  FailUnknownOperator(node, *opset, registry);
}

void RequireKnownOpsets(const Model& model, const Registry& registry) {
  if (ir::DescribeIfNewer(model).empty()) return;
  const auto require = [&](const std::vector<Node>& nodes, const std::vector<Opset>& opsets) {
    ir::ForEachNode(nodes, [&](const Node& node) {
      RequireKnown({node.domain, FindOpset(opsets, node.domain).value_or(1)}, registry);
    });
  };
  require(model.graph.nodes, model.opsets);
  for (const Function& function : model.functions) require(function.nodes, function.opsets);
}

std::string DescribeNode(const Node& node, const Schema& schema) {
  if (node.name.empty())
    return Format("{} (opset {})", ir::DescribeNode(node), schema.since_version());
  return Format("node {} ({}, opset {})", Quoted(node.name), schema.name(), schema.since_version());
}

}  // namespace sard::ops
