// The checker's entry points, and its second pass, which infers types and shapes.
#include "sard/check.h"

#include <set>

#include "analysis/inference.h"
#include "analysis/structure.h"
#include "ir/graph_walk.h"
#include "ir/newest_versions.h"

namespace sard {
namespace {

using analysis::Fact;
using analysis::Findings;
using analysis::FrozenAxis;
using analysis::Scope;

void CompareDeclared(std::string_view what, const std::vector<ValueInfo>& values, Severity severity,
                     const Scope& scope, Findings& findings) {
  for (const ValueInfo& value : values) {
    const Fact* fact = scope.Find(value.name);
    const ElementType element = value.type.element_type();
    if (!fact || (element != kUndefined && !IsKnown(element))) continue;
    const ValueType declared = scope.Interpret(value.type);
    const auto report = [&](Severity how, std::string_view remedy) {
      findings.Add(how, ErrorKind::kShape,
                   Format("it is declared as {}, but it is {}. {}", value.type, fact->type, remedy),
                   {Format("{} {}", what, Quoted(value.name))});
    };
    if (!Merge(declared, fact->type)) {
      report(severity, severity == Severity::kError
                           ? "Correct the declaration, or the nodes that make it."
                           : "The declaration is stale. Run `sard infer`.");
    } else if (const std::optional<int> axis = FrozenAxis(declared, fact->type)) {
      report(Severity::kWarning,
             Format("Axis {} has that size only for some inputs. Run `sard infer`.", *axis));
    }
  }
}

void CompareInside(const Node& node, const Scope& scope, Findings& findings);

void CompareDeclared(const Graph& graph, const Scope& scope, Findings& findings) {
  CompareDeclared("output", graph.outputs, Severity::kError, scope, findings);
  CompareDeclared("value_info", graph.value_info, Severity::kWarning, scope, findings);
  for (const Node& node : graph.nodes) {
    findings.Within([&] { return ir::DescribeNode(node); },
                    [&] { CompareInside(node, scope, findings); });
  }
}

void CompareInside(const Node& node, const Scope& scope, Findings& findings) {
  for (const Attribute& attribute : node.attributes) {
    for (const Graph& graph : attribute.graphs) {
      const Scope* inner = scope.Inner(graph);
      if (!inner) continue;
      const auto compare = [&] {
        // The shape of a Loop's carried value may change, so a declared one is only a hint.
        const Severity severity = node.op_type == "Loop" ? Severity::kWarning : Severity::kError;
        CompareDeclared("input", graph.inputs, severity, *inner, findings);
        CompareDeclared(graph, *inner, findings);
      };
      findings.Within([&] { return Format("attribute {}", Quoted(attribute.name)); }, compare);
    }
  }
}

// One run of the checker.
class Checker {
 public:
  Checker(const Model& model, std::vector<ValueInfo> outer_values, const CheckOptions& options)
      : model_(&model),
        outer_values_(std::move(outer_values)),
        options_(&options),
        findings_(options.limits),
        structure_(model, outer_values_, options, findings_) {}

  analysis::StructureChecker& structure() { return structure_; }
  CheckReport TakeReport() { return findings_.TakeReport(); }

  void CheckShapes(const Graph& graph) {
    Infer([&](Scope& scope) {
      scope.DeclareSources(graph);
      scope.VisitAll(graph.nodes);
      ReportFaults(scope);
      CompareDeclared(graph, scope, findings_);
    });
  }

  void CheckShapes(const Node& node) {
    Infer([&](Scope& scope) {
      scope.Visit(node);
      ReportFaults(scope);
      findings_.Within([&] { return ir::DescribeNode(node); },
                       [&] { CompareInside(node, scope, findings_); });
    });
  }

 private:
  void Infer(FunctionRef<void(Scope&)> visit) {
    if (!options_->shapes || findings_.passed_a_limit()) return;
    const analysis::Environment environment = analysis::Describing(
        {.model = model_,
         .registry = options_->registry,
         .limits = options_->limits,
         .lenient = true,
         .keeps_subgraphs = true,
         .skips = [&](const Node& node) { return structure_.IsFaulty(node); }});
    Scope scope(environment);
    for (const ValueInfo& value : outer_values_) {
      scope.Declare(value.name, {.type = scope.Interpret(value.type)});
    }
    try {
      visit(scope);
    } catch (const Error& error) {
      ReportFaults(scope);
      findings_.Add(Severity::kError, error.kind(), error.what());
    }
  }

  void ReportFaults(const Scope& scope) {
    for (const analysis::Fault& fault : scope.faults()) {
      if (fault.is_unknown_operator) continue;  // The first pass has judged those.
      if (fault.is_avoidable) {
        findings_.Add(Severity::kWarning, fault.kind,
                      fault.message + " A run that takes this branch fails.", fault.path);
      } else {
        findings_.Add(Severity::kError, fault.kind, fault.message, fault.path);
      }
    }
  }

  const Model* model_;
  std::vector<ValueInfo> outer_values_;
  const CheckOptions* options_;
  Findings findings_;
  analysis::StructureChecker structure_;
};

Model Surroundings(const CheckContext& context, const Registry& registry) {
  Model model;
  model.ir_version = context.ir_version == 0 ? ir::kNewestIrVersion : context.ir_version;
  model.opsets = context.opsets;
  if (!model.opsets.empty()) return model;
  std::set<std::string> domains;
  for (const auto& schema : registry.List()) domains.insert(schema->domain());
  for (const std::string& domain : domains) {
    model.opsets.push_back({domain, registry.NewestOpset(domain).value_or(1)});
  }
  return model;
}

CheckReport CheckPart(const CheckOptions& options, FunctionRef<void(Findings&)> check) {
  Findings findings(options.limits);
  check(findings);
  return findings.TakeReport();
}

// What breaks the rules of the newest opset that sard knows may be right in a later one.
void WarnAsNewest(Model model, const CheckOptions& options, CheckReport& report) {
  ir::AssumeNewestVersions(model);
  for (Finding& finding : Check(model, options).findings) {
    if (finding.severity != Severity::kError) continue;
    finding.severity = Severity::kWarning;
    finding.message = "by the newest opset that sard knows, " + finding.message;
    report.findings.push_back(std::move(finding));
  }
}

}  // namespace

CheckReport Check(const Model& model, const CheckOptions& options) {
  Checker checker(model, {}, options);
  checker.structure().CheckModel();
  checker.CheckShapes(model.graph);
  CheckReport report = checker.TakeReport();
  if (report.ok() && !ir::DescribeIfNewer(model).empty()) WarnAsNewest(model, options, report);
  return report;
}

CheckReport Check(const Graph& graph, const CheckContext& context, const CheckOptions& options) {
  const Model model = Surroundings(context, options.registry);
  Checker checker(model, context.outer_values, options);
  checker.structure().CheckGraph(graph, /*is_main=*/context.outer_values.empty());
  checker.CheckShapes(graph);
  return checker.TakeReport();
}

CheckReport Check(const Node& node, const CheckContext& context, const CheckOptions& options) {
  const Model model = Surroundings(context, options.registry);
  // The context's values come last, so that their types count.
  std::vector<ValueInfo> values(node.inputs.begin(), node.inputs.end());
  values.insert(values.end(), context.outer_values.begin(), context.outer_values.end());
  Checker checker(model, std::move(values), options);
  checker.structure().CheckNode(node);
  checker.CheckShapes(node);
  return checker.TakeReport();
}

CheckReport Check(const Function& function, const CheckContext& context,
                  const CheckOptions& options) {
  Model model = Surroundings(context, options.registry);
  model.opsets = context.opsets;
  model.functions = {function};
  Checker checker(model, {}, options);
  checker.structure().CheckFunctions();
  return checker.TakeReport();
}

CheckReport Check(const Attribute& attribute, const CheckContext& context,
                  const CheckOptions& options) {
  const Model model = Surroundings(context, options.registry);
  Checker checker(model, context.outer_values, options);
  checker.structure().CheckAttribute(attribute);
  return checker.TakeReport();
}

CheckReport Check(const ValueInfo& value, const CheckOptions& options) {
  return CheckPart(options, [&](Findings& findings) {
    if (value.name.empty()) findings.AddError("it has no name. Give it one.");
    analysis::CheckType(value.type, /*must_be_complete=*/true, findings);
  });
}

CheckReport Check(const StoredTensor& tensor, const CheckOptions& options) {
  return CheckPart(options, [&](Findings& findings) { analysis::CheckTensor(tensor, findings); });
}

CheckReport Check(const SparseTensor& tensor, const CheckOptions& options) {
  return CheckPart(options,
                   [&](Findings& findings) { analysis::CheckSparseTensor(tensor, findings); });
}

CheckReport Check(const Value& value, const CheckOptions& options) {
  return CheckPart(options, [&](Findings& findings) { analysis::CheckValue(value, findings); });
}

}  // namespace sard
