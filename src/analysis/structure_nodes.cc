// The rules about one node: its attributes, and its operator or function.
#include <algorithm>

#include "analysis/inference.h"
#include "analysis/structure.h"
#include "ir/graph_walk.h"
#include "ir/newest_versions.h"

namespace sard::analysis {
namespace {

bool Declares(const Function& function, const std::string& name) {
  return std::count(function.attributes.begin(), function.attributes.end(), name) > 0 ||
         std::any_of(function.attribute_defaults.begin(), function.attribute_defaults.end(),
                     [&](const Attribute& fallback) { return fallback.name == name; });
}

std::string DescribeAttribute(const Attribute& attribute) {
  return Format("attribute {}", Quoted(attribute.name));
}

}  // namespace

void StructureChecker::CheckNode(const Node& node) {
  bool sound = true;
  const auto check = [&] {
    for (const std::string& name : node.inputs) sound &= name.empty() || Read(name);
    const bool has_sound_attributes = CheckAttributes(node);
    const int64_t before = findings_->num_errors();
    if (node.op_type.empty()) {
      findings_->AddError("it has no op_type. Name its operator.");
    } else if (node.inputs.empty() && node.outputs.empty()) {
      findings_->AddError("it has neither inputs nor outputs. Remove it.");
    } else if (const Function* callee = functions_.Find(node)) {
      CheckCall(node, *callee);
    } else {
      sound &= CheckAgainstSchema(node, has_sound_attributes);
    }
    sound &= has_sound_attributes && findings_->num_errors() == before;
  };
  findings_->Within([&] { return ir::DescribeNode(node); }, check);
  if (!sound) faulty_nodes_.insert(&node);
}

void StructureChecker::CheckAttribute(const Attribute& attribute) {
  CheckAttributeContents(attribute, *findings_);
  for (const Graph& graph : attribute.graphs) CheckGraph(graph, /*is_main=*/false);
}

// A fault inside a subgraph does not count, as the rest of the subgraph can still be inferred.
bool StructureChecker::CheckAttributes(const Node& node) {
  bool sound = true;
  std::unordered_set<std::string_view> seen;
  for (const Attribute& attribute : node.attributes) {
    const auto describe = [&] { return DescribeAttribute(attribute); };
    sound &= findings_->Within(describe, [&] {
      if (node.attributes.size() > 1 && !seen.insert(attribute.name).second) {
        findings_->AddError("it is given twice. Remove one.");
      }
      CheckAttributeContents(attribute, *findings_);
      if (attribute.reference.empty()) return;
      if (!function_) {
        findings_->AddError(
            Format("it refers to {}, but the node is in no function. Give it a value.",
                   Quoted(attribute.reference)));
      } else if (!Declares(*function_, attribute.reference)) {
        findings_->AddWarning(
            Format("it refers to {}, which the function does not declare. Declare it.",
                   Quoted(attribute.reference)));
      }
    });
    for (const Graph& graph : attribute.graphs) {
      findings_->Within(describe, [&] { CheckGraph(graph, /*is_main=*/false); });
    }
  }
  return sound;
}

static void CheckImported(const Node& node, const std::vector<Opset>& opsets, Findings& findings) {
  if (FindOpset(opsets, node.domain)) return;
  findings.AddOnce(Severity::kError, ErrorKind::kModel,
                   Format("no opset is imported for its domain {}. Add one to opset_import.",
                          Quoted(node.domain)));
}

void StructureChecker::CheckCall(const Node& node, const Function& callee) {
  const std::vector<Opset>& opsets = function_ ? function_->opsets : model_->opsets;
  CheckImported(node, opsets, *findings_);
  try {
    ir::CheckArity(callee, node);
  } catch (const Error& error) {
    findings_->AddError(error.what());
  }
  for (const Attribute& attribute : node.attributes) {
    if (Declares(callee, attribute.name)) continue;
    findings_->AddWarning(Format("{} declares no {}. Remove it, or correct the name.",
                                 ir::DescribeFunction(callee), DescribeAttribute(attribute)));
  }
}

// Returns false if the node cannot be inferred for a reason that is reported elsewhere.
bool StructureChecker::CheckAgainstSchema(const Node& node, bool has_sound_attributes) {
  const std::vector<Opset>& opsets = function_ ? function_->opsets : OpsetsOf(*model_);
  if (!function_ && opsets.empty()) return false;
  std::shared_ptr<const Schema> schema;
  try {
    schema = ops::ResolveSchema(node, opsets, options_->registry);
  } catch (const Error& error) {
    const bool is_newer =
        !ir::DescribeIfNewer(Opset{node.domain, FindOpset(opsets, node.domain).value_or(1)})
             .empty();
    const bool tolerated = error.kind() == ErrorKind::kUnsupported &&
                           (is_newer || !IsStandardDomain(node.domain)) &&
                           !options_->requires_schemas;
    findings_->AddOnce(tolerated ? Severity::kWarning : Severity::kError, error.kind(),
                       error.what());
    return true;
  }
  CheckImported(node, opsets, *findings_);
  if (schema->domain() != CanonicalDomain(node.domain)) {
    findings_->AddOnce(
        Severity::kWarning, ErrorKind::kModel,
        Format("{} is ONNX Runtime's own operator, and not in this opset of ONNX. For "
               "other tools, rewrite it with `sard convert --standard`.",
               schema->name()));
  }
  if (schema->deprecated()) {
    findings_->AddError(
        Format("{} is deprecated since opset {}. Use its successor, or an older opset.",
               schema->name(), schema->since_version()));
  }
  if (function_) CheckSameVersion(node, *schema);
  if (!has_sound_attributes) return false;

  const auto report_mismatches = [&] {
    const std::vector<std::string> faults = schema->Verify(node);
    for (const std::string& fault : faults) findings_->AddError(fault);
    return !faults.empty();
  };
  // The values of references are judged at each call.
  const auto refers = [](const Attribute& attribute) { return !attribute.reference.empty(); };
  if (std::any_of(node.attributes.begin(), node.attributes.end(), refers)) {
    return !report_mismatches();
  }
  try {
    ops::Operator::Parse(node, schema);
  } catch (const Error& error) {
    if (!report_mismatches()) findings_->Add(Severity::kError, error.kind(), error.what());
  }
  return true;
}

// Inlining puts a body's nodes under the model's opsets, where they must mean the same.
void StructureChecker::CheckSameVersion(const Node& node, const Schema& schema) {
  const std::optional<int64_t> outer = FindOpset(model_->opsets, node.domain);
  const std::optional<int64_t> inner = FindOpset(function_->opsets, node.domain);
  if (!outer || !inner || outer == inner) return;
  const auto other = options_->registry.Find(node.op_type, CanonicalDomain(node.domain), *outer);
  if (other && other->since_version() == schema.since_version()) return;
  findings_->AddOnce(Severity::kError, ErrorKind::kModel,
                     Format("{} imports opset {} and the model opset {}, and {} differs between "
                            "the two. Import the same opset in both.",
                            ir::DescribeFunction(*function_), *inner, *outer, schema.name()));
}

}  // namespace sard::analysis
