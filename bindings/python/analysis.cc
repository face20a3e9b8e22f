// The checker, shape inference, cost and the graph builder.
#include "bindings.h"
#include "sard/builder.h"
#include "sard/check.h"
#include "sard/cost.h"
#include "sard/infer.h"

namespace sard::python {

std::vector<std::string> Names(Tag<Severity>) { return {"warning", "error"}; }

SARD_RECORD(Finding, "Finding", SARD_FIELD(severity), SARD_FIELD(kind), SARD_FIELD(path),
            SARD_FIELD(message))
SARD_RECORD(CheckOptions, nullptr, SARD_FIELD(shapes), SARD_FIELD(requires_schemas),
            SARD_FIELD(registry), SARD_FIELD(limits))
SARD_RECORD(CheckContext, nullptr, SARD_FIELD(opsets), SARD_FIELD(ir_version),
            SARD_FIELD(outer_values))
SARD_RECORD(InferOptions, nullptr, SARD_FIELD(strict), SARD_FIELD(dims), SARD_FIELD(registry),
            SARD_FIELD(limits))
SARD_RECORD(InferredValue, "InferredValue", SARD_FIELD(type), SARD_FIELD(values),
            SARD_FIELD(constant))
SARD_RECORD(InferenceGap, "InferenceGap", SARD_FIELD(kind), SARD_FIELD(message),
            SARD_FIELD(is_unknown_operator))
SARD_RECORD(InferenceSummary, "InferenceSummary", SARD_FIELD(num_values), SARD_FIELD(num_exact),
            SARD_FIELD(gaps))
SARD_RECORD(Explanation::Step, "ExplanationStep", SARD_FIELD(value), SARD_FIELD(type),
            SARD_FIELD(values), SARD_FIELD(source))
SARD_RECORD(Explanation, "Explanation", SARD_FIELD(steps), SARD_FIELD(loss))
SARD_RECORD(Cost, "Cost", SARD_FIELD(parameters), SARD_FIELD(parameter_bytes), SARD_FIELD(flops),
            SARD_FIELD(bytes_read), SARD_FIELD(bytes_written))
SARD_RECORD(NodeCost, "NodeCost", SARD_FIELD(parameters), SARD_FIELD(parameter_bytes),
            SARD_FIELD(flops), SARD_FIELD(bytes_read), SARD_FIELD(bytes_written), SARD_FIELD(name),
            SARD_FIELD(op_type))
SARD_RECORD(ModelCost, "ModelCost", SARD_FIELD(total), SARD_FIELD(nodes))

namespace {

using Text = const std::string&;

template <class Part>
std::vector<Finding> FindingsOf(const Part& part, const CheckContext& context,
                                const CheckOptions& options) {
  if constexpr (requires { Check(part, context, options); }) {
    return Check(part, context, options).findings;
  } else {
    return Check(part, options).findings;
  }
}

void BindChecker(nb::module_& module) {
  module.def("check_model", Unlocked(FindingsOf<Model>))
      .def("check_graph", Unlocked(FindingsOf<Graph>))
      .def("check_node", Unlocked(FindingsOf<Node>))
      .def("check_function", Unlocked(FindingsOf<Function>))
      .def("check_attribute", Unlocked(FindingsOf<Attribute>))
      .def("check_value_info", Unlocked(FindingsOf<ValueInfo>))
      .def("check_tensor", Unlocked(FindingsOf<StoredTensor>))
      .def("check_sparse_tensor", Unlocked(FindingsOf<SparseTensor>))
      .def("check_value", Unlocked(FindingsOf<Value>))
      .def("raise_if_faulty", Converting(+[](std::vector<Finding> findings) {
             CheckReport{std::move(findings)}.ThrowIfFaulty();
           }))
      .def("format_finding", Converting(+[](const Finding& finding) { return ToString(finding); }));
}

// An Inference reads its model, so both are kept together.
struct HeldInference {
  std::shared_ptr<const Model> model;
  Inference inference;
};

void BindInference(nb::module_& module) {
  using Self = const HeldInference;
  nb::class_<HeldInference>(module, "Inference", nb::is_final(),
                            "What `Model.infer` found, for the model as it was then.")
      .def("__getitem__", Method(+[](Self& self, Text name) { return self.inference.Get(name); }))
      .def("explain", Method(+[](Self& self, Text name) { return self.inference.Explain(name); }),
           nb::arg("value"), "Where the value's shape came from, or where it was lost.")
      .def_prop_ro("gaps", Method(+[](Self& self) { return self.inference.gaps(); }));

  nb::class_<SymbolMaker>(module, "SymbolMaker", nb::is_final(),
                          "Makes symbols whose names a model does not use.")
      .def(nb::new_([](nb::handle model) { return SymbolMaker(FromPython<Model>(model)); }),
           nb::arg("model"))
      .def("make", Method(+[](SymbolMaker& self, Text prefix) { return self.Make(prefix); }),
           nb::arg("prefix") = "unknown_");

  module
      .def("infer", Unlocked(+[](Model model, const InferOptions& options) {
             const auto held = std::make_shared<const Model>(std::move(model));
             return HeldInference{held, Inference(*held, options)};
           }))
      // In place, as copying the model would take a third as long again.
      .def("infer_shapes",
           [](PackedModel& packed, nb::handle options) {
             const WithoutGil lets_signals_in;
             const WithGil keeps_threads_out;
             return ToPython(InferShapes(packed.model, FromPython<InferOptions>(options)));
           })
      .def("infer_graph", Unlocked(+[](Graph graph, const std::vector<Opset>& opsets,
                                       const InferOptions& options) {
             InferenceSummary summary = InferShapes(graph, opsets, options);
             return std::pair(std::move(graph), std::move(summary));
           }))
      .def("infer_node", Unlocked(InferNode))
      .def("infer_call", Unlocked(InferCall))
      .def("estimate_cost", Unlocked(EstimateCost))
      .def("format_explanation",
           Converting(+[](const Explanation& explanation) { return ToString(explanation); }));
}

void BindBuilder(nb::module_& module) {
  using Self = GraphBuilder;
  nb::class_<Self>(module, "GraphBuilder", nb::is_final())
      .def("import_domain",
           Method(+[](Self& self, Text domain, int64_t version) { self.Import(domain, version); }))
      .def("define",
           Method(+[](Self& self, Function function) { self.Define(std::move(function)); }))
      .def("input", Method(+[](Self& self, Text name, const ValueType& type) {
             return self.Input(name, type);
           }))
      .def("constant", Method(+[](Self& self, StoredTensor value, Text name) {
             return self.Constant(std::move(value), name);
           }))
      .def("add_node", Method(+[](Self& self, Node node, uint16_t num_outputs) {
             return self.AddNode(std::move(node), num_outputs);
           }))
      .def("output", Method(+[](Self& self, Text value, Text name, const ValueType& type) {
             self.Output(value, name, type);
           }))
      .def("get", Method(+[](Self& self, Text value) { return self.Get(value); }))
      .def("subgraph", Method(+[](Self& self, Text name) { return self.Subgraph(name); }))
      .def("build_graph", Method(+[](Self& self) { return self.BuildGraph(); }))
      .def("build", Method(+[](Self& self) { return self.Build(); }));
  module.def("make_builder", Converting(+[](Text name, int64_t opset, Registry registry) {
               return GraphBuilder(name, opset, std::move(registry));
             }));
}

}  // namespace

void BindAnalysis(nb::module_& module) {
  BindChecker(module);
  BindInference(module);
  BindBuilder(module);
}

}  // namespace sard::python
