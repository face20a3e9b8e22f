// What rewrites and compares models. Each rewrite returns a new model, which Python then adopts.
#include "bindings.h"
#include "sard/convert.h"
#include "sard/diff.h"
#include "sard/edit.h"
#include "sard/inline.h"
#include "sard/optimize.h"
#include "sard/quantize.h"
#include "sard/verify.h"
#include "values.h"

namespace sard::python {

std::vector<std::string> Names(Tag<Difference::Kind>) {
  return {"header", "interface", "structure", "attribute", "weight"};
}

std::vector<std::string> Names(Tag<QuantizeMode>) {
  return {"dynamic", "static", "int4", "float16"};
}
std::vector<std::string> Names(Tag<Calibration>) { return {"least-error", "range", "percentile"}; }

SARD_RECORD(InlineOptions, nullptr, SARD_FIELD(only), SARD_FIELD(operators), SARD_FIELD(registry),
            SARD_FIELD(limits))
SARD_RECORD(ConvertOptions, nullptr, SARD_FIELD(domain), SARD_FIELD(registry), SARD_FIELD(limits),
            SARD_FIELD(standard))
SARD_RECORD(OptimizeOptions, nullptr, SARD_FIELD(max_growth), SARD_FIELD(registry),
            SARD_FIELD(limits))
SARD_RECORD(ModelSize, "ModelSize", SARD_FIELD(nodes), SARD_FIELD(weights),
            SARD_FIELD(weight_bytes), SARD_FIELD(operators))
SARD_RECORD(OptimizeReport, "OptimizeReport", SARD_FIELD(before), SARD_FIELD(after),
            SARD_FIELD(rewrites))
SARD_RECORD(QuantizeOptions, nullptr, SARD_FIELD(mode), SARD_FIELD(data_size),
            SARD_FIELD(calibration), SARD_FIELD(percentile), SARD_FIELD(block_size),
            SARD_FIELD(signed_weights), SARD_FIELD(exclude), SARD_FIELD(measured_runs),
            SARD_FIELD(dims), SARD_FIELD(threads), SARD_FIELD(limits), SARD_FIELD(registry))
SARD_RECORD(OutputDrift, "OutputDrift", SARD_FIELD(name), SARD_FIELD(relative_error),
            SARD_FIELD(largest_error), SARD_FIELD(scale))
SARD_RECORD(QuantizeReport, "QuantizeReport", SARD_FIELD(before), SARD_FIELD(after),
            SARD_FIELD(quantized), SARD_FIELD(calibration_runs), SARD_FIELD(measured_runs),
            SARD_FIELD(outputs), SARD_FIELD(unmeasured))
SARD_RECORD(JoinOptions, nullptr, SARD_FIELD(connections), SARD_FIELD(prefix))
SARD_RECORD(Difference, "Difference", SARD_FIELD(kind), SARD_FIELD(place), SARD_FIELD(first),
            SARD_FIELD(second))
SARD_RECORD(VerifyOptions, nullptr, SARD_FIELD(dims), SARD_FIELD(seed), SARD_FIELD(tolerance),
            SARD_FIELD(backend), SARD_FIELD(threads), SARD_FIELD(limits), SARD_FIELD(registry))
SARD_RECORD(Comparison, "Comparison", SARD_FIELD(name), SARD_FIELD(node), SARD_FIELD(agrees),
            SARD_FIELD(error), SARD_FIELD(scale), SARD_FIELD(detail))
SARD_RECORD(Verification, "Verification", SARD_FIELD(agrees), SARD_FIELD(outputs),
            SARD_FIELD(first_difference))
SARD_RECORD(NanSource, "NanSource", SARD_FIELD(name), SARD_FIELD(node), SARD_FIELD(detail))

namespace {

template <auto Rewrite, class... Parameters>
auto RewritingWith(void (*)(Model&, Parameters...)) {
  return Unlocked(+[](Model model, Parameters... arguments) {
    Rewrite(model, arguments...);
    return model;
  });
}

template <auto Rewrite>
auto Rewriting() {
  return RewritingWith<Rewrite>(Rewrite);
}

void Expand(Model& model, const std::string& node, const std::string& prefix,
            const InlineOptions& options) {
  ExpandCall(model, node, prefix, options.registry, options.limits);
}

VerifyOptions OptionsFor(const Model& model, nb::handle given) {
  auto options = FromPython<VerifyOptions>(given);
  options.inputs = InputsFor(model, given["inputs"]);
  return options;
}

// `data` is an iterator, or None.
std::pair<Model, QuantizeReport> Quantized(Model model, QuantizeOptions options,
                                           const nb::object& data, const nb::object& progress) {
  if (!data.is_none()) {
    options.data = [&]() -> std::optional<std::map<std::string, Value>> {
      const nb::gil_scoped_acquire locked;
      const nb::object feeds = nb::steal(PyIter_Next(data.ptr()));
      if (feeds.is_valid()) return InputsFor(model, feeds);
      if (PyErr_Occurred()) throw nb::python_error();
      return std::nullopt;
    };
  }
  // Running Python code also lets Ctrl-C through.
  options.progress = [&](std::string_view stage, double done, double total) {
    const nb::gil_scoped_acquire locked;
    progress(ToPython(std::string(stage)), done, total);
  };
  const WithoutGil unlocked;
  QuantizeReport report = Quantize(model, options);
  return {std::move(model), std::move(report)};
}

nb::list Releases() {
  nb::list rows;
  for (const OnnxRelease& release : OnnxReleases()) {
    rows.append(nb::make_tuple(ToPython(std::string(release.name)), release.ir_version,
                               release.opset, release.ml_opset, release.training_opset));
  }
  return rows;
}

}  // namespace

void BindPasses(nb::module_& module) {
  module.def("inline", Rewriting<Inline>())
      .def("expand_call", Rewriting<Expand>())
      .def("convert", Rewriting<Convert>())
      .def("extract", Rewriting<Extract>())
      .def("add_outputs", Rewriting<AddOutputs>())
      .def("drop_outputs", Rewriting<DropOutputs>())
      .def("freeze_weights", Rewriting<FreezeWeights>())
      .def("rename", Rewriting<Rename>())
      .def("fix_dims", Rewriting<FixDims>())
      .def("set_input_shapes", Rewriting<SetInputShapes>())
      .def("set_batch_size", Rewriting<SetBatchSize>())
      .def("optimize", Unlocked(+[](Model model, const OptimizeOptions& options) {
             OptimizeReport report = Optimize(model, options);
             return std::pair(std::move(model), std::move(report));
           }))
      .def("quantize", Converting(Quantized))
      .def("join", Unlocked(JoinModels))
      .def("diff", Unlocked(Diff))
      .def("verify", Converting(+[](const Model& first, const std::optional<Model>& second,
                                    const nb::object& given) {
             const VerifyOptions options = OptionsFor(first, given);
             const WithoutGil unlocked;
             return second ? Verify(first, *second, options) : Verify(first, options);
           }))
      .def("find_first_nan", Converting(+[](const Model& model, const nb::object& given) {
             const VerifyOptions options = OptionsFor(model, given);
             const WithoutGil unlocked;
             return FindFirstNan(model, options);
           }))
      .def("onnx_releases", Releases)
      .def("minimum_ir_version", Converting(MinimumIrVersion));
}

}  // namespace sard::python
