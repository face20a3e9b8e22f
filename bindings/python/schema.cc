// Schemas and registries.
#include "bindings.h"
#include "callbacks.h"
#include "sard/registry.h"

namespace sard::python {

// A frozenset of names such as "tensor(float)".
template <>
struct Converter<TypeSet> {
  static TypeSet From(nb::handle object) {
    TypeSet types;
    for (const auto& name : FromPython<std::vector<std::string>>(object)) {
      types = types | TypeSet::Parse(name);
    }
    return types;
  }
  static nb::object To(const TypeSet& types) { return nb::frozenset(ToPython(types.Names())); }
};

// A Port, with its flags spelled out.
struct PortParts : Port {
  bool optional = false;
  bool variadic = false;
  bool homogeneous = true;
  std::optional<bool> differentiable;
};

// The arguments of sard.Schema.
struct SchemaParts {
  std::string name;
  std::string domain;
  std::string doc;
  std::vector<int> versions;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<AttributeSpec> attributes;
  std::vector<TypeConstraint> constraints;
  std::optional<Versions> deprecated;
  bool experimental = false;
  bool unchecked_attributes = false;
  nb::object counts, infer, propagate, kernel, bodies;
};

SARD_CONVERTER(Port);
SARD_RECORD(Versions, "Versions", SARD_FIELD(since), SARD_FIELD(before))
SARD_RECORD(PortParts, "Port", SARD_FIELD(name), SARD_FIELD(type), SARD_FIELD(optional),
            SARD_FIELD(variadic), SARD_FIELD(homogeneous), SARD_FIELD(min_arity),
            SARD_FIELD(differentiable), SARD_FIELD(versions), SARD_FIELD(doc), SARD_FIELD(allowed))
SARD_RECORD(AttributeSpec, "AttributeSpec", SARD_FIELD(name), SARD_FIELD(type),
            SARD_FIELD(required), FieldOf<Self, &Self::default_value>("default"),
            SARD_FIELD(versions), SARD_FIELD(doc))
SARD_RECORD(TypeConstraint, "TypeConstraint", SARD_FIELD(name), SARD_FIELD(allowed),
            SARD_FIELD(versions))
SARD_RECORD(SchemaParts, nullptr, SARD_FIELD(name), SARD_FIELD(domain), SARD_FIELD(doc),
            SARD_FIELD(versions), SARD_FIELD(inputs), SARD_FIELD(outputs), SARD_FIELD(attributes),
            SARD_FIELD(constraints), SARD_FIELD(deprecated), SARD_FIELD(experimental),
            SARD_FIELD(unchecked_attributes), SARD_FIELD(counts), SARD_FIELD(infer),
            SARD_FIELD(propagate), SARD_FIELD(kernel), SARD_FIELD(bodies))

Port Converter<Port>::From(nb::handle object) {
  const auto parts = FromPython<PortParts>(object);
  Port port = parts;
  if (parts.optional) port.flags |= kOptional;
  if (parts.variadic) port.flags |= kVariadic;
  if (parts.variadic && parts.min_arity == 0) port.flags |= kMayBeEmpty;
  if (!parts.homogeneous) port.flags |= kHeterogeneous;
  if (parts.differentiable)
    port.flags |= *parts.differentiable ? kDifferentiable : kNotDifferentiable;
  return port;
}

nb::object Converter<Port>::To(const Port& value) {
  const auto has = [&](unsigned flags) { return (value.flags & flags) != 0; };
  PortParts parts{value, has(kOptional), has(kVariadic), !has(kHeterogeneous)};
  if (has(kMayBeEmpty)) parts.min_arity = 0;
  if (has(kDifferentiable | kNotDifferentiable)) parts.differentiable = has(kDifferentiable);
  return ToPython(parts);
}

namespace {

Schema MakeSchema(const SchemaParts& parts) {
  Schema schema(parts.name, parts.versions, parts.doc, std::source_location());
  schema.Domain(parts.domain);
  for (const Port& port : parts.inputs) schema.Input(port);
  for (const Port& port : parts.outputs) schema.Output(port);
  for (const AttributeSpec& spec : parts.attributes) schema.Attr(spec);
  for (const TypeConstraint& c : parts.constraints) schema.Allow(c.name, c.allowed, c.versions);
  if (parts.deprecated) schema.Deprecated(*parts.deprecated);
  if (parts.experimental) schema.Experimental();
  if (parts.unchecked_attributes) schema.AllowUncheckedAttributes();
  if (parts.counts) schema.Counts(CountRuleOf(parts.counts));
  if (parts.infer) schema.Infer(ShapeRuleOf(parts.infer));
  if (parts.propagate) schema.Propagate(ShapeRuleOf(parts.propagate));
  if (parts.kernel) schema.Kernel(KernelOf(parts.kernel));
  for (const nb::handle pair : Pairs(parts.bodies)) {
    const auto opsets = FromPython<Versions>(pair[0]);
    const nb::object body = pair[1];
    if (PyCallable_Check(body.ptr())) {
      schema.Body(BodyOf(body), opsets);
    } else {
      schema.Body(FromPython<Function>(body), opsets);
    }
  }
  return schema;
}

template <auto Getter>
nb::object Get(const Schema& schema) {
  return ToPython((schema.*Getter)());
}

std::optional<int> Bounded(int count) {
  return count == INT_MAX ? std::nullopt : std::optional(count);
}

void BindSchema(nb::module_& module) {
  using Self = const Schema;
  nb::class_<Schema>(module, "Schema", nb::is_final(),
                     "An operator's description. `define_operator` makes one.")
      .def_prop_ro("name", Get<&Schema::name>)
      .def_prop_ro("domain", Get<&Schema::domain>)
      .def_prop_ro("doc", Get<&Schema::doc>)
      .def_prop_ro("versions", Get<&Schema::versions>)
      .def_prop_ro("since_version", Get<&Schema::since_version>)
      .def_prop_ro("deprecated", Get<&Schema::deprecated>)
      .def_prop_ro("experimental", Get<&Schema::experimental>)
      .def_prop_ro("unchecked_attributes", Get<&Schema::allows_unchecked_attributes>)
      .def_prop_ro("inputs", Get<&Schema::inputs>)
      .def_prop_ro("outputs", Get<&Schema::outputs>)
      .def_prop_ro("attributes", Get<&Schema::attributes>)
      .def_prop_ro("constraints", Get<&Schema::constraints>)
      .def_prop_ro("min_inputs", Get<&Schema::min_inputs>)
      .def_prop_ro("min_outputs", Get<&Schema::min_outputs>)
      .def_prop_ro("max_inputs", [](Self& self) { return Bounded(self.max_inputs()); })
      .def_prop_ro("max_outputs", [](Self& self) { return Bounded(self.max_outputs()); })
      .def_prop_ro("file", [](Self& self) { return self.location().file_name(); })
      .def_prop_ro("line", [](Self& self) { return self.location().line(); })
      .def(
          "has_body", [](Self& self, int64_t opset) { return self.FindBody(opset) != nullptr; },
          nb::arg("opset"))
      .def("verify", Method(+[](Self& self, const Node& node) { return self.Verify(node); }),
           nb::arg("node"), "One message for each way in which the node breaks this schema.")
      .def("__repr__", Method(+[](Self& self) {
             return "<Schema " + self.domain() + (self.domain().empty() ? "" : ".") + self.name() +
                    ", version " + std::to_string(self.since_version()) + ">";
           }));
  module.def("make_schema", Converting(MakeSchema));
}

void BindRegistry(nb::module_& module) {
  using Self = Registry;
  using Text = const std::string&;
  const auto domain = nb::arg("domain") = "";
  nb::class_<Registry>(module, "Registry", nb::is_final(),
                       "A set of schemas. A new one is empty; `sard.registry` is the global one.")
      .def(nb::new_([] { return Registry::Empty(); }))
      .def("copy", &Registry::Copy, "A private registry that starts with this one's schemas.")
      .def("restricted_to", Method(+[](Self& self, int64_t opset, Text domain) {
             return self.RestrictedTo(opset, domain);
           }),
           nb::arg("opset"), domain,
           "A private registry that has, of `domain`, only the schemas current in `opset`.")
      .def("register", &Registry::Register, nb::arg("schema"))
      .def("deregister",
           Method(+[](Self& self, Text name, Text domain, std::optional<int> version) {
             self.Deregister(name, domain, version);
           }),
           nb::arg("name"), domain, nb::arg("version") = nb::none(), "Removes one version, or all.")
      .def("find", Method(+[](Self& self, Text name, Text domain, std::optional<int64_t> opset) {
             const auto found = self.Find(name, domain, opset.value_or(INT64_MAX));
             return found ? std::optional(*found) : std::nullopt;
           }),
           nb::arg("name"), domain, nb::arg("opset") = nb::none(),
           "The version that is current in `opset`, or the newest, or None.")
      .def("schemas", Method(+[](Self& self, bool history) {
             std::vector<Schema> schemas;
             for (const auto& schema : self.List(history)) schemas.push_back(*schema);
             return schemas;
           }),
           nb::arg("history") = false, "The newest version of each operator, or every version.")
      .def("newest_opset",
           Method(+[](Self& self, Text domain) { return self.NewestOpset(domain); }), domain);
  module.attr("registry") = Registry::Global();
}

}  // namespace

void BindSchemas(nb::module_& module) {
  BindSchema(module);
  BindRegistry(module);
  BindContexts(module);
}

}  // namespace sard::python
