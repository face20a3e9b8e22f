#include "analysis/inference.h"

#include <algorithm>
#include <utility>

#include "analysis/constants.h"
#include "analysis/node_context.h"
#include "analysis/real_sizes.h"
#include "ir/function_call.h"
#include "ir/graph_walk.h"
#include "ops/expansion.h"
#include "ops/reshape.h"
#include "sard/cancel.h"

namespace sard::analysis {
namespace {

// "batch-size" and "input-1" are names, not differences.
bool LooksLikeExpression(std::string_view name) {
  return name.find_first_of(" +*/%(") != std::string_view::npos;
}

const StoredTensor* TensorOfConstantNode(const Node& node, const Schema& schema) {
  if (schema.name() != "Constant" || !schema.domain().empty()) return nullptr;
  const Attribute* value = node.FindAttribute("value");
  return value && value->tensors.size() == 1 ? value->tensors.data() : nullptr;
}

// A name in the type of a sequence's items speaks of each item by itself.
ValueType WithRaggedItems(const ValueType& type) {
  if (type.kind() == ValueKind::kOptional) return ValueType::Optional(WithRaggedItems(type.item()));
  if (!type.item().is_known()) return type;
  return type.MapDims([](const Dim& dim) { return dim.is_number() ? dim : Dim::Unknown(); });
}

}  // namespace

Environment Describing(Environment environment) {
  environment.trusts_names = true;
  environment.assumes = IsUsual;
  return environment;
}

bool IsPlaceholder(std::string_view name) {
  return name == "?" || name == "*" || name == "None" ||
         name.find_first_not_of("-0123456789") == std::string_view::npos;
}

bool IsUsual(const ops::Bound& bound) {
  // An image of this side outlasts any stack of strides, and three such sizes multiply within
  // int32.
  constexpr int64_t kEverydaySize = 256;
  const Dim value = bound.value.Substitute([&](const Dim& symbol) {
    const bool is_size = symbol.LowerBound() >= 0 && symbol.UpperBound() >= kEverydaySize &&
                         symbol.UpperBound() < INT64_MAX;
    return is_size ? std::optional<Dim>(kEverydaySize) : std::nullopt;
  });
  return value.is_number() && value.number() >= bound.low && value.number() <= bound.high;
}

const std::vector<Opset>& OpsetsOf(const Model& model) {
  static const std::vector<Opset> kImplied = {{"", 1}};
  const bool predates_opsets = model.ir_version == 1 || model.ir_version == 2;
  return predates_opsets && model.opsets.empty() ? kImplied : model.opsets;
}

Environment InsideSubgraph(Environment environment) {
  environment.subgraph_levels = 4;
  return environment;
}

bool IsStandardDomain(std::string_view domain) {
  return domain.empty() || domain == "ai.onnx" || domain.starts_with("ai.onnx.ml") ||
         domain.starts_with("ai.onnx.preview") || domain == "ai.onnx.training";
}

bool IsExact(const ValueType& type) {
  if (type.item().is_known()) return IsExact(type.item());
  return type.has_rank() && std::none_of(type.dims().begin(), type.dims().end(),
                                         [](const Dim& dim) { return dim.has_unknown(); });
}

ValueType WithoutSizes(const ValueType& type) { return Union(type, {}).value_or(ValueType()); }

std::optional<int> FrozenAxis(const ValueType& declared, const ValueType& found) {
  for (int axis = 0; declared.rank() == found.rank() && axis < found.rank(); ++axis) {
    const Dim& size = found.dim(axis);
    if (declared.dim(axis).is_number() && !size.is_number() && !size.has_unknown()) return axis;
  }
  return std::nullopt;
}

Scope::Scope(const Environment& environment, const Scope* outer)
    : environment_(&environment),
      outer_(outer),
      opsets_(outer ? outer->opsets_ : &OpsetsOf(*environment.model)),
      depth_(outer ? outer->depth_ + 1 : 0) {}

Scope Scope::Nested() const {
  if (depth_ >= environment_->limits.max_depth) {
    Fail<LimitError>(
        "subgraphs and function calls nest more than {} deep. Nest them less, or raise the limit "
        "max_depth.",
        environment_->limits.max_depth);
  }
  Scope nested(*environment_, this);
  nested.in_subgraph_ = in_subgraph_;
  nested.is_avoidable_ = is_avoidable_;
  return nested;
}

ir::FunctionTable& Scope::Functions() const {
  if (!environment_->functions) {
    environment_->functions =
        std::make_shared<ir::FunctionTable>(environment_->model->functions, environment_->limits);
  }
  return *environment_->functions;
}

// A domain that the function uses but does not import is as its caller or the model has it.
std::vector<Opset> Scope::OpsetsOfBody(const Function& function,
                                       const std::vector<Node>& nodes) const {
  std::vector<Opset> opsets = function.opsets;
  const auto import = [&](const std::string& domain) {
    for (const auto* outer : {opsets_, &OpsetsOf(*environment_->model)}) {
      if (FindOpset(opsets, domain)) return;
      if (const auto version = FindOpset(*outer, domain)) opsets.push_back({domain, *version});
    }
  };
  import("");
  ir::ForEachNode(nodes, [&](const Node& node) { import(node.domain); });
  return opsets;
}

const Fact* Scope::Find(std::string_view name) const {
  for (const Scope* scope = this; scope; scope = scope->outer_) {
    const auto found = scope->facts_.find(name);
    if (found != scope->facts_.end()) return &found->second;
  }
  return nullptr;
}

const Scope* Scope::Inner(const Graph& subgraph) const {
  const auto found = inner_.find(&subgraph);
  return found == inner_.end() ? nullptr : found->second.get();
}

Dim Scope::TakeFlops() { return std::exchange(flops_, 0); }

void Scope::Declare(const std::string& name, Fact fact) {
  facts_.insert_or_assign(name, std::move(fact));
}

ValueType Scope::Interpret(const ValueType& declared) const {
  const StringMap<int64_t>& fixed = environment_->fixed_dims;
  const auto fix = [&](const Dim& symbol) -> std::optional<Dim> {
    const auto found = fixed.find(ToString(symbol));
    return found == fixed.end() ? std::nullopt : std::optional<Dim>(found->second);
  };
  const ValueType read = declared.MapDims([&](const Dim& dim) -> Dim {
    if (dim.is_number()) return dim.number() < 0 ? Dim::Unknown() : dim;
    // Copies of one nameless size, as in a type that is declared twice, promise nothing.
    if (dim.has_unknown()) return Dim::Unknown();
    if (!dim.is_symbol()) return environment_->trusts_names ? dim.Substitute(fix) : Dim::Unknown();
    if (std::optional<Dim> size = fix(dim)) return *size;
    const std::string name = ToString(dim);
    if (IsPlaceholder(name) || !environment_->trusts_names) return Dim::Unknown();
    return LooksLikeExpression(name) ? Dim::Parse(name).Substitute(fix) : dim;
  });
  return WithRaggedItems(read);
}

void Scope::CheckRank(const std::string& name, const ValueType& type) const {
  if (type.item().is_known()) CheckRank(name, type.item());
  if (type.rank() <= environment_->limits.max_rank) return;
  Fail<LimitError>("{} has rank {}, but the limit is {}. Use fewer axes, or raise max_rank.",
                   Quoted(name), type.rank(), environment_->limits.max_rank);
}

void Scope::DeclareInput(const ValueInfo& input, const ValueType* given) {
  CheckRank(input.name, input.type);
  if (const auto& types = environment_->input_types; types && depth_ == 0) {
    const auto found = types->find(input.name);
    if (found != types->end()) return Declare(input.name, {.type = found->second});
  }
  if (!given) {
    // A run does not hold the items of a container to their declared shape.
    const bool binds = environment_->trusts_names || !input.type.item().is_known();
    return Declare(input.name, {.type = binds ? Interpret(input.type) : WithoutSizes(input.type)});
  }
  // The sizes that a subgraph declares are often those of one iteration or one trace.
  std::optional<ValueType> type = Merge(*given, WithoutSizes(input.type));
  if (!type) {
    Fail<ShapeError>("input {} is declared as {}, but it is given {}. Correct its type.",
                     Quoted(input.name), input.type, *given);
  }
  Declare(input.name, {.type = *std::move(type)});
}

void Scope::DeclareSources(const Graph& graph, const std::vector<ValueType>* inputs) {
  graph_ = &graph;
  facts_.reserve(graph.inputs.size() + graph.initializers.size() + graph.nodes.size());
  for (const StoredTensor& tensor : graph.initializers) {
    Fact fact = ConstantFact(tensor);
    CheckRank(tensor.name, fact.type);
    Declare(tensor.name, std::move(fact));
  }
  for (const SparseTensor& tensor : graph.sparse_initializers) {
    const ValueType type(tensor.values.type, Dims(tensor.dims.begin(), tensor.dims.end()));
    CheckRank(tensor.values.name, type);
    Declare(tensor.values.name, {.type = Interpret(type)});
  }
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const ValueInfo& input = graph.inputs[i];
    const ValueType* given = inputs && i < inputs->size() ? &(*inputs)[i] : nullptr;
    const auto fallback = facts_.find(input.name);
    if (given || fallback == facts_.end()) {
      DeclareInput(input, given);
    } else if (environment_->model->ir_version >= 4) {
      // A caller may pass any value of the declared type in place of the default.
      const ValueType element(fallback->second.type.element_type());
      ValueType type = Merge(input.type, element).value_or(input.type);
      // The default itself need not have the declared shape.
      if (!environment_->trusts_names && !Merge(Interpret(type), fallback->second.type)) {
        type = WithoutSizes(type);
      }
      DeclareInput({input.name, std::move(type)}, nullptr);
    }
  }
}

void Scope::DeclareUnknown(const Node& node, bool trusts_declared) {
  if (trusts_declared && graph_ && !declared_types_) {
    declared_types_.emplace();
    for (const auto* values : {&graph_->value_info, &graph_->outputs}) {
      for (const ValueInfo& value : *values) {
        if (value.type.is_known()) (*declared_types_)[value.name] = &value.type;
      }
    }
  }
  for (const std::string& name : node.outputs) {
    if (name.empty()) continue;
    const bool declared = trusts_declared && declared_types_ && declared_types_->contains(name);
    ValueType type = declared ? Interpret(*declared_types_->at(name)) : ValueType();
    // The numbers in a declaration are often those of one trace.
    if (!environment_->trusts_names) type = type.MapDims([](const Dim&) { return Dim::Unknown(); });
    Declare(name, {.type = std::move(type)});
  }
}

Fact Scope::OutputFact(const std::string& name) const {
  if (const Fact* fact = Find(name)) return *fact;
  // Whoever skips faulty nodes has checked the names already.
  if (environment_->skips) return {};
  Fail<ModelError>("nothing defines the output {}. Add a node that makes it, or correct the name.",
                   Quoted(name));
}

// A branch may be right only for the inputs with which it is taken. If the node works for some
// shapes, its outputs get what holds for all of those.
std::vector<Fact> Scope::InferAvoidable(NodeContext& ctx, const ops::Operator& op,
                                        std::vector<Fault>& faults) {
  try {
    return InferOperator(ctx, op);
  } catch (const ShapeError& error) {
    if (ir::HasSubgraphs(ctx.node())) throw;
    std::vector<Fact> shapeless;
    for (const Fact* input : ctx.inputs()) {
      shapeless.push_back({.type = input ? WithoutSizes(input->type) : ValueType()});
    }
    NodeContext loose(*this, ctx.node(), faults);
    loose.ReplaceInputs(shapeless);
    std::vector<Fact> facts = InferOperator(loose, op);
    faults.push_back({error.kind(), {}, error.what(), nullptr, false, /*is_avoidable=*/true});
    return facts;
  }
}

std::vector<Fact> Scope::InferOperator(NodeContext& ctx, const ops::Operator& op) {
  op.Infer(ctx);
  const Schema& schema = op.schema();
  if (op.As<ops::Custom>() && !schema.shape_rule() &&
      ops::FindBodyOpset(schema, FindOpset(*opsets_).value_or(0), environment_->registry)) {
    return InferSchemaBody(ctx, schema);
  }
  if (environment_->counts_flops) {
    flops_ = flops_ + (ir::HasSubgraphs(ctx.node()) ? ctx.SubgraphFlops() : op.Flops(ctx));
  }
  std::vector<Fact> facts;
  facts.reserve(ctx.num_outputs());
  if (const StoredTensor* tensor = TensorOfConstantNode(ctx.node(), schema)) {
    facts.push_back(ConstantFact(*tensor));
    return facts;
  }
  op.Propagate(ctx);
  const std::shared_ptr<const RealSizes> reals = PropagateReals(op, ctx, ctx.inputs());
  if (op.As<ops::ShapeOf>()) {
    for (const Dim& size : ctx.Input(0).dims()) {
      if (!size.is_number() && size.LowerBound() < 0) axis_sizes_.insert(size);
    }
  }
  bool settled = true;
  for (int i = 0; i < ctx.num_outputs(); ++i) {
    facts.push_back(PropagatedFact(ctx.Output(i), ctx.OutputValues(i)));
    settled &= facts.back().constant || !ctx.HasOutput(i);
  }
  if (reals) facts[0].reals = reals;
  if (settled) return facts;
  std::optional<std::vector<Fact>> folded = Fold(op, ctx, ctx.inputs());
  return folded ? *std::move(folded) : std::move(facts);
}

std::vector<Fact> Scope::InferCall(NodeContext& ctx, const Function& function) {
  Functions().CheckExpansion(function);
  const Node& call = ctx.node();
  const std::vector<Node> nodes = ir::BoundBody(function, call);
  const std::vector<Opset> opsets = OpsetsOfBody(function, nodes);
  Scope body = Nested();
  body.outer_ = nullptr;
  body.opsets_ = &opsets;

  std::vector<Fact> facts(call.outputs.size());
  // A graph in the call's attributes may read the caller's values. If the body has others of the
  // same names, only inlining tells them apart.
  for (const std::string& name : ir::Captures(call)) {
    bool clashes = std::count(function.inputs.begin(), function.inputs.end(), name) > 0;
    ir::ForEachNode(function.nodes, [&](const Node& node) {
      clashes |= std::count(node.outputs.begin(), node.outputs.end(), name) > 0;
    });
    if (clashes) return facts;
    if (const Fact* fact = Find(name)) body.Declare(name, *fact);
  }
  const auto declare_inputs = [&] {
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      if (ctx.inputs()[i]) body.Declare(function.inputs[i], *ctx.inputs()[i]);
    }
  };
  const auto read_outputs = [&] {
    for (size_t i = 0; i < facts.size(); ++i) {
      if (call.HasOutput(i)) facts[i] = body.OutputFact(function.outputs[i]);
    }
  };
  ctx.RunInside(body, ir::DescribeFunction(function), nodes, declare_inputs, read_outputs);
  flops_ = flops_ + body.TakeFlops();
  return facts;
}

std::vector<Fact> Scope::InferSchemaBody(NodeContext& ctx, const Schema& schema) {
  Scope body = Nested();
  std::vector<ValueType> types;
  for (const Fact* input : ctx.inputs()) types.push_back(input ? input->type : ValueType());
  const OpNode node(ctx.node(), schema);
  const int64_t own = FindOpset(*opsets_).value_or(0);
  const int64_t opset = ops::FindBodyOpset(schema, own, environment_->registry).value_or(own);
  const std::vector<Opset> later = {{"", opset}};
  if (opset != own) body.opsets_ = &later;
  std::vector<Fact> facts(ctx.num_outputs());
  BodyBuilder builder(node, std::move(types), opset, Format("<body {}>", body.depth_));
  try {
    (*schema.FindBody(opset))(builder);
  } catch (const UnsupportedError&) {
    // A body that needs to know more of its inputs is no fault of the model.
    const auto is_vague = [](const Fact* input) { return input && !input->type.has_rank(); };
    if (std::none_of(ctx.inputs().begin(), ctx.inputs().end(), is_vague)) throw;
    for (int i = 0; i < ctx.num_outputs(); ++i) facts[i].type = ctx.Output(i);
    return facts;
  }

  const auto read_outputs = [&] {
    for (size_t i = 0; i < facts.size() && i < builder.outputs().size(); ++i) {
      if (!builder.outputs()[i].empty()) facts[i] = body.OutputFact(builder.outputs()[i]);
    }
  };
  ctx.RunInside(body, "its function body", builder.nodes(), [] {}, read_outputs);
  flops_ = flops_ + body.TakeFlops();
  return facts;
}

std::shared_ptr<const ops::Operator> Scope::Visit(const Node& node) {
  CheckCancelled();
  const Function* function =
      environment_->model->functions.empty() ? nullptr : Functions().Find(node);
  std::shared_ptr<const Schema> schema;
  std::shared_ptr<const ops::Operator> op;
  std::vector<Fault> inner_faults;
  const auto place = [&] {
    return schema ? ops::DescribeNode(node, *schema) : ir::DescribeNode(node);
  };
  try {
    if (work_) ++(work_->open_repeats > 0 ? work_->repeated_nodes : work_->nodes);
    if (work_ && work_->nodes > environment_->limits.max_nodes) {
      Fail<LimitError>("it expands to more than {} nodes. Make it smaller, or raise max_nodes.",
                       environment_->limits.max_nodes);
    }
    if (environment_->skips && environment_->skips(node)) {
      DeclareUnknown(node, /*trusts_declared=*/false);
      return nullptr;
    }
    if (!function)
      schema = ops::ResolveSchema(node, *opsets_, environment_->registry,
                                  environment_->reads_newer_opsets);
    if (schema) op = ops::Operator::Parse(node, schema);
    NodeContext ctx(*this, node, inner_faults);
    std::vector<Fact> facts = !op             ? InferCall(ctx, *function)
                              : is_avoidable_ ? InferAvoidable(ctx, *op, inner_faults)
                                              : InferOperator(ctx, *op);
    for (size_t i = 0; i < facts.size(); ++i) {
      if (!node.HasOutput(i)) continue;
      CheckRank(node.outputs[i], facts[i].type);
      Declare(node.outputs[i], std::move(facts[i]));
    }
  } catch (Error& error) {
    const bool unknown = !function && !schema, limit = error.kind() == ErrorKind::kLimit;
    DeclareUnknown(node, unknown && environment_->lenient);
    CheckCancelled();
    if (!environment_->lenient || limit) {
      if (!limit || !work_) error.AddPlace(place());
      throw;
    }
    if (environment_->counts_flops) flops_ = Dim::Unknown();
    faults_.push_back({error.kind(), {place()}, error.what(), &node, unknown});
  }
  for (Fault& fault : inner_faults) {
    fault.path.insert(fault.path.begin(), place());
    fault.node = &node;
    faults_.push_back(std::move(fault));
  }
  return op;
}

void Scope::VisitAll(const std::vector<Node>& nodes) {
  const auto ready = [&](const Node& node) {
    if (environment_->is_sorted && graph_) return true;
    bool defined = true;
    ir::ForEachRead(node, [&](const std::string& name) { defined &= Find(name) != nullptr; });
    return defined;
  };
  // Nearly every graph is in order, and need not pay for sorting.
  size_t done = 0;
  for (; done < nodes.size() && ready(nodes[done]); ++done) Visit(nodes[done]);
  if (done == nodes.size()) return;
  for (const size_t index : ir::TopologicalOrder(nodes).order) {
    if (index >= done) Visit(nodes[index]);
  }
}

}  // namespace sard::analysis
