// The model's structs, types and dimensions.
#include "bindings.h"
#include "values.h"

namespace sard::python {

// These bytes are not text, and must not show as a string.
template <class T>
constexpr Record::Field UnknownFields() {
  return {"unknown_fields",
          [](const void* record) -> nb::object {
            const std::string& bytes = static_cast<const T*>(record)->unknown_fields;
            return nb::bytes(bytes.data(), bytes.size());
          },
          FieldOf<T, &T::unknown_fields>("").set};
}

std::vector<std::string> Names(Tag<StoredTensor::Encoding>) { return {"raw", "typed", "external"}; }
std::vector<std::string> Names(Tag<ValueKind>) {
  return {"unknown", "tensor", "sparse_tensor", "sequence", "map", "optional", "opaque"};
}

// A ValueType, taken apart.
struct TypeParts : ValueType::Notes {
  ValueKind kind = ValueKind::kUnknown;
  ElementType element_type = kUndefined;
  std::optional<ValueType> item;
  nb::object dims = nb::none();
  nb::object dim_denotations = nb::tuple();
};

SARD_RECORD(TypeParts, "ValueType", SARD_FIELD(kind), SARD_FIELD(element_type), SARD_FIELD(dims),
            SARD_FIELD(item), SARD_FIELD(denotation), SARD_FIELD(dim_denotations),
            SARD_FIELD(opaque_domain), SARD_FIELD(opaque_name), UnknownFields<Self>())
SARD_RECORD(StoredTensor, "StoredTensor", SARD_FIELD(name),
            FieldOf<Self, &Self::type>("element_type"), SARD_FIELD(dims), SARD_FIELD(data),
            SARD_FIELD(strings), SARD_FIELD(encoding), SARD_FIELD(external_data),
            SARD_FIELD(data_fault), SARD_FIELD(doc), SARD_FIELD(metadata), UnknownFields<Self>())
SARD_RECORD(SparseTensor, "SparseTensor", SARD_FIELD(values), SARD_FIELD(indices), SARD_FIELD(dims),
            UnknownFields<Self>())
SARD_RECORD(Attribute, "Attribute", SARD_FIELD(name), SARD_FIELD(type), SARD_FIELD(ints),
            SARD_FIELD(floats), SARD_FIELD(strings), SARD_FIELD(tensors),
            SARD_FIELD(sparse_tensors), SARD_FIELD(graphs), SARD_FIELD(types),
            SARD_FIELD(reference), SARD_FIELD(doc), UnknownFields<Self>())
SARD_RECORD(Node, "Node", SARD_FIELD(op_type), SARD_FIELD(domain), SARD_FIELD(overload),
            SARD_FIELD(name), SARD_FIELD(inputs), SARD_FIELD(outputs), SARD_FIELD(attributes),
            SARD_FIELD(doc), SARD_FIELD(metadata), UnknownFields<Self>())
SARD_RECORD(ValueInfo, "ValueInfo", SARD_FIELD(name), SARD_FIELD(type), SARD_FIELD(doc),
            SARD_FIELD(metadata), UnknownFields<Self>())
SARD_RECORD(QuantizationAnnotation, "QuantizationAnnotation", SARD_FIELD(tensor_name),
            SARD_FIELD(parameter_tensors), UnknownFields<Self>())
SARD_RECORD(Graph, "Graph", SARD_FIELD(name), SARD_FIELD(inputs), SARD_FIELD(outputs),
            SARD_FIELD(nodes), SARD_FIELD(initializers), SARD_FIELD(sparse_initializers),
            SARD_FIELD(value_info), SARD_FIELD(quantization_annotations), SARD_FIELD(doc),
            SARD_FIELD(metadata), UnknownFields<Self>())
SARD_RECORD(Opset, "Opset", SARD_FIELD(domain), SARD_FIELD(version), UnknownFields<Self>())
SARD_RECORD(Function, "Function", SARD_FIELD(name), SARD_FIELD(domain), SARD_FIELD(overload),
            SARD_FIELD(inputs), SARD_FIELD(outputs), SARD_FIELD(attributes),
            SARD_FIELD(attribute_defaults), SARD_FIELD(nodes), SARD_FIELD(opsets),
            SARD_FIELD(value_info), SARD_FIELD(doc), SARD_FIELD(metadata), UnknownFields<Self>())
SARD_RECORD(TrainingInfo, "TrainingInfo", SARD_FIELD(initialization), SARD_FIELD(algorithm),
            SARD_FIELD(initialization_bindings), SARD_FIELD(update_bindings), UnknownFields<Self>())
SARD_RECORD(Model, "Model", SARD_FIELD(ir_version), SARD_FIELD(opsets), SARD_FIELD(graph),
            SARD_FIELD(functions), SARD_FIELD(training_info), SARD_FIELD(producer_name),
            SARD_FIELD(producer_version), SARD_FIELD(domain), SARD_FIELD(model_version),
            SARD_FIELD(doc), SARD_FIELD(metadata), UnknownFields<Self>())
SARD_RECORD(Limits, "Limits", SARD_FIELD(max_depth), SARD_FIELD(max_rank), SARD_FIELD(max_nodes),
            SARD_FIELD(max_memory))

ValueType Converter<ValueType>::From(nb::handle object) {
  auto parts = FromPython<TypeParts>(object);
  const auto dims = FromPython<std::optional<Dims>>(parts.dims);
  const ValueType item = parts.item.value_or(ValueType());
  ValueType type;
  switch (parts.kind) {
    case ValueKind::kUnknown: break;
    case ValueKind::kTensor:
      type = dims ? ValueType(parts.element_type, *dims) : ValueType(parts.element_type);
      break;
    case ValueKind::kSparseTensor: type = ValueType::SparseTensor(parts.element_type, dims); break;
    case ValueKind::kSequence: type = ValueType::Sequence(item); break;
    case ValueKind::kMap: type = ValueType::Map(parts.element_type, item); break;
    case ValueKind::kOptional: type = ValueType::Optional(item); break;
    case ValueKind::kOpaque: type = ValueType::Opaque(parts.opaque_domain, parts.opaque_name);
  }
  ValueType::Notes notes = parts;
  notes.dim_denotations = FromPython<std::vector<std::string>>(parts.dim_denotations);
  type.set_notes(std::move(notes));
  return type;
}

nb::object Converter<ValueType>::To(const ValueType& value) {
  using enum ValueKind;
  TypeParts parts{value.notes(), value.kind(), value.element_type()};
  if (parts.kind == kSequence || parts.kind == kMap || parts.kind == kOptional) {
    parts.item = value.item();
  }
  if (value.has_rank()) parts.dims = nb::tuple(ToPython(value.dims()));
  parts.dim_denotations = nb::tuple(ToPython(value.notes().dim_denotations));
  return ToPython(parts);
}

namespace {

nb::handle ModelClass() {
  static const nb::handle type = Import("sard", "Model");
  return type;
}

nb::object ReduceDim(const Dim& dim) {
  const nb::handle type = nb::type<Dim>();
  if (dim.has_unknown()) return nb::make_tuple(type, nb::tuple());
  static const nb::handle parse = Import("sard._types", "parse_dim");
  const nb::handle make = dim.is_symbol() ? type : parse;
  return nb::make_tuple(make, nb::make_tuple(ToPython(ToString(dim))));
}

template <Dim (*Operation)(const Dim&, const Dim&)>
void DefineOperator(nb::class_<Dim>& type, const char* name, const char* reflected) {
  type.def(name, Method(+[](const Dim& self, const Dim& other) { return Operation(self, other); }))
      .def(reflected,
           Method(+[](const Dim& self, const Dim& other) { return Operation(other, self); }));
}

void BindDim(nb::module_& module) {
  nb::class_<Dim> type(module, "Dim", nb::is_final(),
                       "A size that is not a number: a name, an expression or an unknown.");
  type.def(nb::new_([] { return Dim::Unknown(); }))
      .def(nb::new_([](const nb::str& name) { return FromPython<Dim>(name); }), nb::arg("name"))
      .def_prop_ro("is_symbol", &Dim::is_symbol)
      .def_prop_ro("has_unknown", &Dim::has_unknown)
      .def_prop_ro("symbols", Method(+[](const Dim& self) { return self.Symbols(); }))
      .def("substitute", Method(+[](const Dim& self, const std::map<std::string, Dim>& sizes) {
             return self.Substitute([&](const Dim& symbol) -> std::optional<Dim> {
               const auto found = sizes.find(ToString(symbol));
               if (symbol.has_unknown() || found == sizes.end()) return std::nullopt;
               return found->second;
             });
           }),
           nb::arg("sizes"))
      .def("__str__", Method(+[](const Dim& self) { return ToString(self); }))
      .def("__repr__", Method(+[](const Dim& self) {
             return "Dim(" + (self.has_unknown() ? "" : Repr(ToPython(ToString(self)))) + ")";
           }))
      .def("__eq__", Method(+[](const Dim& self, const nb::object& other) {
             if (nb::isinstance<Dim>(other)) return self == FromPython<Dim>(other);
             return !self.has_unknown() && ToPython(ToString(self)).equal(other);
           }))
      .def("__hash__", [](const Dim& self) { return nb::hash(ToPython(ToString(self))); })
      .def("__neg__", Method(+[](const Dim& self) { return -self; }))
      .def("__deepcopy__", [](nb::handle self, nb::handle) { return nb::borrow(self); })
      .def("__reduce__", ReduceDim);
  DefineOperator<operator+ >(type, "__add__", "__radd__");
  DefineOperator<operator- >(type, "__sub__", "__rsub__");
  DefineOperator<operator*>(type, "__mul__", "__rmul__");
  DefineOperator<FloorDiv>(type, "__floordiv__", "__rfloordiv__");
  DefineOperator<Mod>(type, "__mod__", "__rmod__");

  module.def("parse_dim", Converting(+[](const std::string& text) { return Dim::Parse(text); }))
      .def("min_dim", Converting(Min))
      .def("max_dim", Converting(Max))
      .def("broadcast_dim", Converting(BroadcastDim))
      .def("unify_dim", Converting(UnifyDim));
}

}  // namespace

Model Converter<Model>::From(nb::handle object) {
  if (!nb::isinstance(object, ModelClass())) FailToConvert(object, "a sard.Model");
  const nb::object packed = object.attr("_packed");
  if (!packed.is_none()) return nb::cast<const PackedModel&>(packed).model;
  Model model;
  Describe(Tag<Model>()).Fill(&model, object);
  return model;
}

nb::object Converter<Model>::To(const Model& value) { return ToPython(Model(value)); }

nb::object ToPython(Model&& model) {
  return ModelClass().attr("_from_packed")(PackedModel{std::move(model)});
}

void BindModel(nb::module_& module) {
  BindDim(module);
  nb::class_<PackedModel>(module, "PackedModel", nb::is_final())
      .def("unpack",
           [](const PackedModel& self) { return Describe(Tag<Model>()).Build(&self.model); });

  module.def("format_type", Converting(+[](const ValueType& type) { return ToString(type); }))
      .def("merge_types", Converting(Merge))
      .def("unite_types", Converting(Union))
      .def("store_tensor", Converting(+[](const Tensor& tensor) { return StoredTensor(tensor); }))
      .def("read_tensor", Converting(+[](const StoredTensor& tensor) {
             return ShareWithPython(Value(tensor.ToTensor()).Owned(), Access::kReadOnly);
           }))
      .def("read_sparse_tensor",
           Converting(+[](const SparseTensor& tensor) { return tensor.ToDense(); }))
      .def("copy_model", Converting(+[](Model model) { return model; }))
      .def("outline", Converting(+[](Model model) {
             Graph& graph = model.graph;
             graph.nodes.clear();
             graph.initializers.clear();
             graph.sparse_initializers.clear();
             graph.value_info.clear();
             model.functions.clear();
             model.training_info.clear();
             return model;
           }));
}

}  // namespace sard::python
