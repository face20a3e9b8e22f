// The C API's checking, inference and comparison of models.
#include "c_api/boundary.h"
#include "c_api/report.h"
#include "sard/check.h"
#include "sard/cost.h"
#include "sard/diff.h"
#include "sard/infer.h"
#include "sard/verify.h"

using namespace sard;
using namespace sard::c;

namespace {

const Model& Open(const sard_model* model) { return NonNull(model, "model")->model; }

InferOptions Translate(const sard_infer_options& given, const sard_model* model) {
  CheckFlags(given.flags, SARD_INFER_STRICT);
  return {.strict = (given.flags & SARD_INFER_STRICT) != 0,
          .dims = ReadDims(given.dims, given.num_dims),
          .limits = NonNull(model, "model")->limits};
}

VerifyOptions Translate(const sard_verify_options& given, const sard_model* model) {
  VerifyOptions options{.dims = ReadDims(given.dims, given.num_dims),
                        .seed = given.seed,
                        .threads = static_cast<int>(InRange(given.threads, INT32_MAX, "threads")),
                        .limits = NonNull(model, "model")->limits};
  if (given.tolerance > 0) {
    options.tolerance = given.tolerance;
  } else if (given.tolerance != 0) {
    Fail<InputError>("tolerance is {}. Use a positive number, or 0 for the default.",
                     given.tolerance);
  }
  for (const sard_input& input : Array(given.inputs, given.num_inputs, "inputs")) {
    AddOnce(options.inputs, input.name, NonNull(input.value, "an input's value")->value);
  }
  return options;
}

void AddCost(sard_report& report, const Cost& cost, const std::string& name,
             const std::string& op_type) {
  const auto count = [](const Dim& dim) { return dim.is_number() ? dim.number() : -1; };
  report.costs.push_back({report.Keep(name), report.Keep(op_type), cost.parameters,
                          cost.parameter_bytes, count(cost.flops), count(cost.bytes_read),
                          count(cost.bytes_written), report.Keep(ToString(cost.flops))});
}

void Report(Verification verification, bool* agrees, sard_report** comparisons) {
  auto report = std::make_unique<sard_report>();
  if (verification.first_difference) verification.outputs.push_back(*verification.first_difference);
  for (const Comparison& row : verification.outputs) {
    report->comparisons.push_back({report->Keep(row.name), report->Keep(row.node),
                                   report->Keep(row.detail), row.error, row.scale, row.agrees});
  }
  *agrees = verification.agrees;
  *comparisons = report.release();
}

}  // namespace

sard_status sard_model_inputs(const sard_model* model, sard_report** ports) {
  return Guard(__func__, [&] { *ports = ReportPorts(Open(model).graph.inputs); }, ports);
}

sard_status sard_model_outputs(const sard_model* model, sard_report** ports) {
  return Guard(__func__, [&] { *ports = ReportPorts(Open(model).graph.outputs); }, ports);
}

sard_status sard_model_check(const sard_model* model, const sard_check_options* options,
                             bool* is_valid, sard_report** findings) {
  const auto body = [&] {
    const Model& target = Open(model);
    const uint64_t flags = Read(options).flags;
    CheckFlags(flags, SARD_CHECK_STRUCTURE_ONLY | SARD_CHECK_REQUIRE_SCHEMAS);
    const CheckReport checked =
        Check(target, {.shapes = (flags & SARD_CHECK_STRUCTURE_ONLY) == 0,
                       .requires_schemas = (flags & SARD_CHECK_REQUIRE_SCHEMAS) != 0,
                       .limits = model->limits});
    auto report = std::make_unique<sard_report>();
    for (const Finding& finding : checked.findings) {
      report->findings.push_back({finding.severity == Severity::kError, ToStatus(finding.kind),
                                  report->Keep(Join(finding.path)), report->Keep(finding.message)});
    }
    *is_valid = checked.ok();
    *findings = report.release();
  };
  return Guard(__func__, body, is_valid, findings);
}

sard_status sard_model_infer_shapes(sard_model* model, const sard_infer_options* options) {
  return Guard(__func__, [&] {
    InferShapes(NonNull(model, "model")->model, Translate(Read(options), model));
  });
}

sard_status sard_model_type_of(const sard_model* model, const char* name,
                               const sard_infer_options* options, sard_type** type) {
  const auto body = [&] {
    const Inference inference(Open(model), Translate(Read(options), model));
    *type = new OwnedType(inference.Get(NonNull(name, "name")).type);
  };
  return Guard(__func__, body, type);
}

sard_status sard_model_cost(const sard_model* model, const sard_infer_options* options,
                            sard_report** costs) {
  const auto body = [&] {
    const ModelCost cost = EstimateCost(Open(model), Translate(Read(options), model));
    auto report = std::make_unique<sard_report>();
    AddCost(*report, cost.total, "", "");
    for (const NodeCost& node : cost.nodes) AddCost(*report, node, node.name, node.op_type);
    *costs = report.release();
  };
  return Guard(__func__, body, costs);
}

sard_status sard_model_diff(const sard_model* first, const sard_model* second,
                            sard_report** differences) {
  const auto body = [&] {
    auto report = std::make_unique<sard_report>();
    for (const Difference& row :
         Diff(NonNull(first, "first")->model, NonNull(second, "second")->model)) {
      report->differences.push_back({report->Keep(ToString(row.kind)), report->Keep(row.place),
                                     report->Keep(row.first), report->Keep(row.second)});
    }
    *differences = report.release();
  };
  return Guard(__func__, body, differences);
}

sard_status sard_model_verify(const sard_model* first, const sard_model* second,
                              const sard_verify_options* options, bool* agrees,
                              sard_report** comparisons) {
  const auto body = [&] {
    const Model& original = NonNull(first, "first")->model;
    Report(Verify(original, NonNull(second, "second")->model, Translate(Read(options), first)),
           agrees, comparisons);
  };
  return Guard(__func__, body, agrees, comparisons);
}

sard_status sard_model_verify_backends(const sard_model* model, const sard_verify_options* options,
                                       bool* agrees, sard_report** comparisons) {
  const auto body = [&] {
    Report(Verify(Open(model), Translate(Read(options), model)), agrees, comparisons);
  };
  return Guard(__func__, body, agrees, comparisons);
}
