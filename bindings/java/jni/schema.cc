// Registries, schemas, and the callbacks of operators that are declared in Java.
#include "codec.h"
#include "sard/shape_context.h"

namespace sard::java {
namespace {

using RegistryHandle = const std::shared_ptr<Registry>&;

// What the contexts in Java stand for. They let only the calling thread in, and only for the call.
struct ShapeCall {
  const OpNode& node;
  ShapeContext& context;
};
struct BodyCall {
  BodyBuilder& builder;
};
using Shapes = const std::shared_ptr<ShapeCall>&;
using Body = const std::shared_ptr<BodyCall>&;

// One native call may make any number of callbacks, so each frees its own local references.
struct LocalFrame {
  LocalFrame() {
    Env()->PushLocalFrame(16);
    RethrowPending();
  }
  ~LocalFrame() { Env()->PopLocalFrame(nullptr); }
};

template <class... Arguments>
bool Call(const Ref& callback, const Arguments&... arguments) {
  const LocalFrame frame;
  Encoder message;
  message.Put(arguments...);
  return Decoder(CallBack(callback.get(), message.Finish())).Get<bool>();
}

Schema::ShapeRule ShapeRuleOf(const Ref& callback) {
  return [callback](const OpNode& node, ShapeContext& context) {
    Call(callback, std::make_shared<ShapeCall>(ShapeCall{node, context}));
  };
}

// A std::source_location cannot name a place in Java code. So that place travels with the schema as
// the body for an opset that no model has.
struct JavaLocation {
  static constexpr int kOpset = INT_MIN;
  void operator()(BodyBuilder&) const {
    throw ModelError("the opset is negative. Import one from 1 up.");
  }
  std::string text;
};

std::string LocationOf(const Schema& schema) {
  const Schema::BodyFunction* body = schema.FindBody(JavaLocation::kOpset);
  const JavaLocation* location = body ? body->target<JavaLocation>() : nullptr;
  return location
             ? location->text
             : schema.location().file_name() + (":" + std::to_string(schema.location().line()));
}

JavaSchema Describe(const Schema& x) {
  return {.name = x.name(),
          .domain = x.domain(),
          .since_version = x.since_version(),
          .doc = x.doc(),
          .location = LocationOf(x),
          .deprecated = x.deprecated(),
          .experimental = x.experimental(),
          .inputs = x.inputs(),
          .outputs = x.outputs(),
          .attributes = x.attributes(),
          .allows_unchecked_attributes = x.allows_unchecked_attributes(),
          .constraints = x.constraints(),
          .min_inputs = x.min_inputs(),
          .max_inputs = x.max_inputs(),
          .min_outputs = x.min_outputs(),
          .max_outputs = x.max_outputs()};
}

void Register(RegistryHandle registry, const JavaOperator& x) {
  Schema schema(x.name, {x.since_version}, x.doc);
  schema.Domain(x.domain);
  schema.Body(JavaLocation{x.location}, Between(JavaLocation::kOpset, JavaLocation::kOpset + 1));
  for (const Port& port : x.inputs) schema.Input(port);
  for (const Port& port : x.outputs) schema.Output(port);
  for (const AttributeSpec& spec : x.attributes) schema.Attr(spec);
  for (const TypeConstraint& types : x.constraints) schema.Allow(types.name, types.allowed);
  if (x.deprecated) schema.Deprecated();
  if (x.experimental) schema.Experimental();
  if (x.unchecked_attributes) schema.AllowUncheckedAttributes();
  if (x.shape_rule) schema.Infer(ShapeRuleOf(*x.shape_rule));
  if (x.propagation_rule) schema.Propagate(ShapeRuleOf(*x.propagation_rule));
  if (x.count_rule) {
    schema.Counts([rule = *x.count_rule](int in, int out) { return Call(rule, in, out); });
  }
  for (const auto& [since, function] : x.fixed_bodies) schema.Body(function, Since(since));
  for (const auto& body : x.built_bodies) {
    const auto build = [rule = body.second](BodyBuilder& builder) {
      Call(rule, std::make_shared<BodyCall>(BodyCall{builder}));
    };
    schema.Body(build, Since(body.first));
  }
  registry->Register(schema);
}

std::shared_ptr<const Schema> Registered(RegistryHandle registry, Name name, Name domain,
                                         int version) {
  std::shared_ptr<const Schema> schema = registry->Find(name, domain, version);
  if (!schema || schema->since_version() != version) {
    throw InputError("the schema is not in this registry. Use the registry that it came from.");
  }
  return schema;
}

void AddRegistry(Operations& ops) {
  ops.Add("globalRegistry", [] { return std::make_shared<Registry>(Registry::Global()); });
  ops.Add("emptyRegistry", [] { return std::make_shared<Registry>(Registry::Empty()); });
  ops.Add("copyRegistry", [](RegistryHandle in) { return std::make_shared<Registry>(in->Copy()); });
  ops.Add("restrictRegistry", [](RegistryHandle in, const Opset& opset) {
    return std::make_shared<Registry>(in->RestrictedTo(opset.version, opset.domain));
  });
  ops.Add("register", Register);
  ops.Add("deregister", [](RegistryHandle in, Name name, Name domain, std::optional<int> version) {
    in->Deregister(name, domain, version);
  });
  ops.Add("findSchema", [](RegistryHandle in, Name name, Name domain, int64_t opset) {
    const std::shared_ptr<const Schema> schema = in->Find(name, domain, opset);
    return schema ? std::optional(Describe(*schema)) : std::nullopt;
  });
  ops.Add("listSchemas", [](RegistryHandle in, bool with_history) {
    std::vector<JavaSchema> schemas;
    for (const auto& schema : in->List(with_history)) schemas.push_back(Describe(*schema));
    return schemas;
  });
  ops.Add("newestOpset", [](RegistryHandle in, Name domain) { return in->NewestOpset(domain); });
  ops.Add("verify", [](RegistryHandle in, Name name, Name domain, int version, const Node& node) {
    return Registered(in, name, domain, version)->Verify(node);
  });
  ops.Add("hasBody", [](RegistryHandle in, Name name, Name domain, int version, int64_t opset) {
    return opset > 0 && Registered(in, name, domain, version)->FindBody(opset) != nullptr;
  });
  ops.Add("typeLists", [] {
    return std::map<std::string, TypeSet>{{"float", kFloatTypes},     {"float8", kFloat8Types},
                                          {"integer", kIntegerTypes}, {"numeric", kNumericTypes},
                                          {"index", kIndexTypes},     {"classic", kClassicTypes}};
  });
}

std::optional<Attribute> AttributeOf(const OpNode& node, Name name) {
  const Attribute* attribute = node.Find(name);
  return attribute ? std::optional(*attribute) : std::nullopt;
}

int Index(int index) {
  if (index < 0) throw InputError(std::to_string(index) + " is negative. Count from 0.");
  return index;
}

void AddShapeContext(Operations& ops) {
  ops.Add("shapes.node", [](Shapes x) { return x->node.node(); });
  ops.Add("shapes.attribute", [](Shapes x, Name name) { return AttributeOf(x->node, name); });
  ops.Add("shapes.input", [](Shapes x, int i) { return x->context.Input(Index(i)); });
  ops.Add("shapes.inputDims",
          [](Shapes x, int i, int rank) { return x->context.InputDims(Index(i), Index(rank)); });
  ops.Add("shapes.constant", [](Shapes x, int i) {
    const Tensor* tensor = x->context.Constant(Index(i));
    return tensor ? std::optional(*tensor) : std::nullopt;
  });
  ops.Add("shapes.values", [](Shapes x, int i) { return x->context.Values(Index(i)); });
  ops.Add("shapes.shapeFromValues",
          [](Shapes x, int i) { return x->context.ShapeFromValues(Index(i)); });
  ops.Add("shapes.output", [](Shapes x, int i) {
    return Index(i) < x->context.num_outputs() ? x->context.Output(i) : ValueType();
  });
  ops.Add("shapes.setOutput",
          [](Shapes x, int i, const ValueType& type) { x->context.SetOutput(Index(i), type); });
  ops.Add("shapes.setDims",
          [](Shapes x, int i, const Dims& dims) { x->context.SetDims(Index(i), dims); });
  ops.Add("shapes.setElementType",
          [](Shapes x, int i, ElementType type) { x->context.SetElementType(Index(i), type); });
  ops.Add("shapes.setValues",
          [](Shapes x, int i, const Dims& values) { x->context.SetValues(Index(i), values); });
  ops.Add("shapes.inferSubgraph", [](Shapes x, Name name, const std::vector<ValueType>& inputs) {
    return x->context.InferSubgraph(name, inputs);
  });
  ops.Add("shapes.axis", [](Shapes x, Name name, int64_t axis, int rank) {
    return x->context.Axis(name, axis, Index(rank));
  });
  ops.Add("shapes.unify", [](Shapes x, const Dim& a, const Dim& b, Name what) {
    return x->context.Unify(a, b, what);
  });
  ops.Add("shapes.broadcast",
          [](Shapes x, const Dims& a, const Dims& b) { return x->context.Broadcast(a, b); });
  ops.Add("shapes.broadcastInputs", [](Shapes x) { return x->context.BroadcastInputs(); });
}

void AddBodyBuilder(Operations& ops) {
  ops.Add("body.node", [](Body x) { return x->builder.node().node(); });
  ops.Add("body.attribute", [](Body x, Name name) { return AttributeOf(x->builder.node(), name); });
  ops.Add("body.opset", [](Body x) { return x->builder.opset(); });
  ops.Add("body.inputName", [](Body x, int i) { return x->builder.Input(Index(i)); });
  ops.Add("body.input", [](Body x, int i) { return x->builder.InputType(Index(i)); });
  ops.Add("body.add", [](Body x, const Node& node, int num_outputs) {
    return x->builder.AddNode(node, Index(num_outputs));
  });
  ops.Add("body.constant", [](Body x, const Tensor& value) { return x->builder.Constant(value); });
  ops.Add("body.setOutput",
          [](Body x, int i, Name value) { x->builder.SetOutput(Index(i), value); });
}

}  // namespace

void AddSchemaOperations(Operations& ops) {
  AddRegistry(ops);
  AddShapeContext(ops);
  AddBodyBuilder(ops);
}

}  // namespace sard::java
