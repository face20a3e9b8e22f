// The rules about a model as a whole, its graphs and its names.
#include "analysis/structure.h"

#include <algorithm>
#include <set>
#include <utility>

#include "analysis/inference.h"
#include "ir/graph_walk.h"
#include "ir/newest_versions.h"

namespace sard::analysis {
namespace {

std::string Named(std::string_view what, const std::string& name) {
  return Format("{} {}", what, Quoted(name));
}

void CheckUnique(std::string_view what, const std::vector<std::string>& names, Findings& findings) {
  StringSet seen;
  for (const std::string& name : names) {
    if (seen.insert(name).second) continue;
    findings.AddError(Format("{} is listed twice. Remove or rename one.", Named(what, name)));
  }
}

}  // namespace

StructureChecker::StructureChecker(const Model& model, const std::vector<ValueInfo>& outer_values,
                                   const CheckOptions& options, Findings& findings)
    : model_(&model),
      options_(&options),
      findings_(&findings),
      functions_(model.functions, options.limits) {
  for (const ValueInfo& value : outer_values) outermost_.definitions[value.name] = {};
}

bool StructureChecker::IsFaulty(const Node& node) const {
  return faulty_nodes_.contains(&node) ||
         (!faulty_functions_.empty() && faulty_functions_.contains(functions_.Find(node)));
}

void StructureChecker::CheckModel() {
  CheckHeader();
  // The graphs for training see the values of the main graph.
  CheckGraph(model_->graph, /*is_main=*/true, [&] {
    for (const TrainingInfo& training : model_->training_info) {
      for (const auto* graph : {&training.initialization, &training.algorithm}) {
        if (!graph->has_value()) continue;
        findings_->Within([&] { return Named("training graph", (*graph)->name); },
                          [&] { CheckGraph(**graph, /*is_main=*/false); });
      }
    }
  });
  CheckFunctions();
}

void StructureChecker::CheckHeader() {
  const int64_t version = model_->ir_version;
  if (version < 1) {
    findings_->AddError(
        Format("ir_version is {}. Set it to one from 3 to {}.", version, ir::kNewestIrVersion));
  } else if (version > ir::kNewestIrVersion) {
    findings_->Add(Severity::kWarning, ErrorKind::kUnsupported,
                   Format("ir_version is {}, but the newest whose rules sard knows is {}. To "
                          "check the later ones, upgrade sard.",
                          version, ir::kNewestIrVersion));
  } else if (version < 3 && !model_->opsets.empty()) {
    findings_->AddError(
        Format("ir_version is {}, which has no opset imports. Raise it to 3 or more.", version));
  } else if (version < 8 && !model_->functions.empty()) {
    findings_->AddWarning(
        Format("ir_version is {}, but local functions came with 8. Raise it.", version));
  }
  if (OpsetsOf(*model_).empty()) {
    findings_->AddError("the model imports no opset. Add the one that its operators are from.");
  }
  CheckOpsets(model_->opsets);
  std::vector<std::string> keys;
  for (const auto& [key, value] : model_->metadata) keys.push_back(key);
  CheckUnique("the metadata key", keys, *findings_);
}

void StructureChecker::CheckOpsets(const std::vector<Opset>& opsets) {
  std::unordered_map<std::string_view, int64_t> versions;
  for (const Opset& opset : opsets) {
    // ONNX adds a few opsets a year, so one that is decades ahead is a mistake and not a release.
    constexpr int64_t kFarAhead = 100;
    for (const auto& [domain, newest] : ir::kNewestOpsets) {
      if (CanonicalDomain(opset.domain) != domain || opset.version <= newest + kFarAhead) continue;
      findings_->AddError(
          Format("domain {} is imported with opset {}, which is far past the newest, {}. Correct "
                 "the number.",
                 Quoted(domain.empty() ? "ai.onnx" : domain), opset.version, newest));
    }
    const int64_t first =
        versions.emplace(CanonicalDomain(opset.domain), opset.version).first->second;
    if (first == opset.version) continue;
    findings_->AddError(Format("domain {} is imported with both opset {} and opset {}. Keep one.",
                               Quoted(opset.domain), first, opset.version));
  }
}

void StructureChecker::CheckExpansion(FunctionRef<void()> measure) {
  try {
    if (!findings_->passed_a_limit()) measure();
  } catch (const Error& error) {
    findings_->AddOnce(Severity::kError, error.kind(), error.what());
  }
}

void StructureChecker::CheckFunctions() {
  bool recursive = false;
  for (const Function& function : model_->functions) {
    const bool sound = findings_->Within([&] { return ir::DescribeFunction(function); },
                                         [&] { CheckFunction(function); });
    if (!sound) faulty_functions_.insert(&function);
    Node call(function.name, {}, {}, {}, function.domain);
    call.overload = function.overload;
    if (functions_.Find(call) != &function) {
      findings_->AddError(Format("{} is defined twice. Remove one, or give it an overload.",
                                 ir::DescribeFunction(function)));
    }
  }
  // Every function on a cycle, or above one, would report the same cycle.
  for (const Function& function : model_->functions) {
    const int64_t before = findings_->num_errors();
    if (!recursive) CheckExpansion([&] { functions_.CheckExpansion(function); });
    recursive |= findings_->num_errors() > before;
    if (recursive) faulty_functions_.insert(&function);
  }
  if (!recursive) CheckExpansion([&] { functions_.CheckExpansion(model_->graph.nodes); });
}

void StructureChecker::CheckFunction(const Function& function) {
  if (function.name.empty()) findings_->AddError("it has no name. Give it one.");
  CheckOpsets(function.opsets);
  CheckUnique("input", function.inputs, *findings_);
  CheckUnique("output", function.outputs, *findings_);
  std::vector<std::string> attributes = function.attributes;
  for (const Attribute& fallback : function.attribute_defaults) {
    attributes.push_back(fallback.name);
    findings_->Within([&] { return Named("the default of attribute", fallback.name); },
                      [&] { CheckAttributeContents(fallback, *findings_); });
  }
  CheckUnique("attribute", attributes, *findings_);

  Names names;
  for (const std::string& input : function.inputs) names.definitions[input] = {};
  Names* const outer = std::exchange(names_, &names);
  function_ = &function;
  undefined_.clear();
  CheckBody(function.nodes);
  for (const std::string& output : function.outputs) CheckOutputName(output);
  function_ = nullptr;
  names_ = outer;
}

void StructureChecker::CheckGraph(const Graph& graph, bool is_main) {
  CheckGraph(graph, is_main, [] {});
}

void StructureChecker::CheckGraph(const Graph& graph, bool is_main,
                                  FunctionRef<void()> while_in_scope) {
  if (depth_ > options_->limits.max_depth) {
    return findings_->AddOnce(
        Severity::kError, ErrorKind::kLimit,
        Format("subgraphs nest more than {} deep. Nest them less, or raise the limit max_depth.",
               options_->limits.max_depth));
  }
  const int64_t before = findings_->num_errors();
  if (graph.name.empty()) findings_->AddError("the graph has no name. Give it one.");
  Names names{.outer = names_};
  names_ = &names;
  ++depth_;
  DefineSources(graph, is_main);
  CheckBody(graph.nodes);
  for (const ValueInfo& output : graph.outputs) {
    CheckOutputName(output.name);
    findings_->Within([&] { return Named("output", output.name); },
                      [&] { CheckType(output.type, is_main, *findings_); });
  }
  for (const ValueInfo& value : graph.value_info) {
    findings_->Within([&] { return Named("value_info", value.name); },
                      [&] { CheckType(value.type, false, *findings_); });
  }
  while_in_scope();
  // After an error, a value may be unread only because a name is misspelled.
  if (findings_->num_errors() == before) WarnOfLeftovers(graph, is_main);
  --depth_;
  names_ = names.outer;
}

void StructureChecker::DefineSources(const Graph& graph, bool is_main) {
  auto& definitions = names_->definitions;
  definitions.reserve(graph.inputs.size() + graph.initializers.size() + graph.nodes.size());
  std::unordered_map<std::string_view, const ValueInfo*> inputs;
  for (const ValueInfo& input : graph.inputs) {
    const auto check = [&] {
      if (input.name.empty()) findings_->AddError("it has no name. Give it one.");
      if (!inputs.emplace(input.name, &input).second) {
        findings_->AddError("an earlier input has the same name. Remove or rename one.");
      }
      CheckType(input.type, is_main, *findings_);
    };
    definitions[input.name].is_faulty =
        !findings_->Within([&] { return Named("input", input.name); }, check);
  }
  std::unordered_set<std::string_view> initializers;
  const auto check_name = [&](const std::string& name) {
    if (name.empty()) findings_->AddError("it has no name. Give it one.");
    if (!initializers.insert(name).second) {
      findings_->AddError("an earlier initializer has the same name. Remove or rename one.");
    }
  };
  for (const StoredTensor& tensor : graph.initializers) {
    const auto check = [&] {
      check_name(tensor.name);
      const int64_t before = findings_->num_errors();
      CheckTensor(tensor, *findings_);
      const auto input = inputs.find(tensor.name);
      if (input == inputs.end() && model_->ir_version > 0 && model_->ir_version < 4) {
        findings_->AddOnce(Severity::kError, ErrorKind::kModel,
                           "before IR version 4, every initializer must be an input too. Raise "
                           "ir_version to 4.");
      }
      if (input == inputs.end() || findings_->num_errors() > before) return;
      const ValueType declared = input->second->type.MapDims(
          [](const Dim& dim) { return dim.LowerBound() < 0 ? Dim::Unknown() : dim; });
      if (definitions[tensor.name].is_faulty || Merge(declared, tensor.value_type())) return;
      findings_->Add(Severity::kError, ErrorKind::kShape,
                     Format("it is {}, but the input of that name is {}. Make them agree.",
                            tensor.value_type(), declared));
    };
    const bool sound = findings_->Within([&] { return Named("initializer", tensor.name); }, check);
    // The type of a tensor whose file is missing is still good.
    definitions[tensor.name].is_faulty |= !sound && tensor.data_fault.empty();
  }
  for (const SparseTensor& tensor : graph.sparse_initializers) {
    const auto check = [&] {
      check_name(tensor.values.name);
      CheckSparseTensor(tensor, *findings_);
    };
    definitions[tensor.values.name].is_faulty |=
        !findings_->Within([&] { return Named("sparse initializer", tensor.values.name); }, check);
  }
}

void StructureChecker::CheckBody(const std::vector<Node>& nodes) {
  for (int64_t position = 0; position < std::ssize(nodes); ++position) {
    for (const std::string& name : nodes[position].outputs) {
      if (!name.empty()) names_->definitions.try_emplace(name, Definition{.position = position});
    }
  }
  for (const Node& node : nodes) {
    CheckNode(node);
    if (!findings_->Within([&] { return ir::DescribeNode(node); },
                           [&] { CheckOutputsAreNew(nodes, node); })) {
      faulty_nodes_.insert(&node);
    }
    ++names_->position;
  }
  if (names_->early_read) CheckOrder(nodes);
}

void StructureChecker::CheckOutputsAreNew(const std::vector<Node>& nodes, const Node& node) {
  std::set<std::string_view> own;
  for (const std::string& name : node.outputs) {
    if (name.empty()) continue;
    const int64_t first = names_->definitions.at(name).position;
    std::string other;
    if (first == kSource) {
      other = "an input or an initializer";
    } else if (first != names_->position) {
      const Node& earlier = nodes[first];
      other =
          earlier.name.empty() ? Format("node {} of the graph", first) : ir::DescribeNode(earlier);
      faulty_nodes_.insert(&earlier);
    } else if (node.outputs.size() > 1 && !own.insert(name).second) {
      other = "the node itself";
    }
    for (const Names* outer = names_->outer; outer && other.empty(); outer = outer->outer) {
      const auto found = outer->definitions.find(name);
      if (found != outer->definitions.end() && found->second.position < outer->position) {
        other = "an enclosing graph";
      }
    }
    if (other.empty()) continue;
    findings_->AddError(Format("it defines {}, but so does {}. Give each value a name of its own.",
                               Quoted(name), other));
  }
}

void StructureChecker::CheckOrder(const std::vector<Node>& nodes) {
  const std::vector<size_t> cycle = ir::TopologicalOrder(nodes).cycle;
  if (cycle.empty()) {
    return findings_->Add(
        Severity::kError, ErrorKind::kModel,
        Format("it reads {}, which a later node makes. Sort the nodes topologically, as `sard "
               "optimize` does.",
               Quoted(*names_->early_read)),
        {ir::DescribeNode(nodes[names_->early_reader])});
  }
  constexpr size_t kMostShown = 8;
  std::vector<std::string> steps;
  for (const size_t index : cycle) {
    faulty_nodes_.insert(&nodes[index]);
    if (steps.size() < kMostShown) steps.push_back(ir::DescribeNode(nodes[index]));
  }
  findings_->AddError(
      Format("{} node(s) form a cycle, in which each needs the next: {}{}. Remove one of the "
             "connections, or use a Loop.",
             cycle.size(), Join(steps), cycle.size() > kMostShown ? ", ..." : ""));
}

bool StructureChecker::Read(const std::string& name) {
  Names* too_early = nullptr;
  for (Names* names = names_; names; names = names->outer) {
    const auto found = names->definitions.find(name);
    if (found == names->definitions.end()) continue;
    found->second.is_read = true;
    if (found->second.position < names->position) return !found->second.is_faulty;
    if (!too_early) too_early = names;
  }
  if (too_early && !too_early->early_read) {
    too_early->early_read = &name;
    too_early->early_reader = too_early->position;
  }
  if (!too_early && undefined_.insert(name).second) {
    findings_->AddError(Format(
        "it reads {}, which no input, initializer or node defines. Define it, or correct the "
        "name.{}",
        Quoted(name), Suggest(name)));
  }
  return too_early != nullptr;
}

std::string StructureChecker::Suggest(const std::string& name) {
  if (suggestions_left_ == 0) return "";
  --suggestions_left_;
  std::vector<std::string> known;
  for (const auto& [other, definition] : names_->definitions) {
    if (definition.position < names_->position) known.emplace_back(other);
  }
  std::sort(known.begin(), known.end());
  return DidYouMean(name, known);
}

void StructureChecker::CheckOutputName(const std::string& name) {
  if (const auto own = names_->definitions.find(name);
      !name.empty() && own != names_->definitions.end()) {
    own->second.is_read = true;
    return;
  }
  for (const Names* outer = names_->outer; outer; outer = outer->outer) {
    if (!outer->definitions.contains(name)) continue;
    return findings_->AddError(
        Format("output {} belongs to an enclosing graph. Pass it through an Identity node.",
               Quoted(name)));
  }
  findings_->AddError(
      Format("nothing defines the output {}. Add a node that makes it, or correct the name.{}",
             Quoted(name), Suggest(name)));
}

void StructureChecker::WarnOfLeftovers(const Graph& graph, bool is_main) {
  const auto is_read = [&](const std::string& name) {
    return !name.empty() && names_->definitions.at(name).is_read;
  };
  const auto warn = [&](std::string place, std::string message) {
    findings_->Add(Severity::kWarning, ErrorKind::kModel, std::move(message), {std::move(place)});
  };
  if (is_main && graph.outputs.empty()) findings_->AddWarning("the graph has no outputs. Add one.");
  for (const StoredTensor& tensor : graph.initializers) {
    if (is_read(tensor.name)) continue;
    warn(Named("initializer", tensor.name), "it is unused. Remove it.");
    names_->definitions.at(tensor.name).is_read = true;  // Once is enough, if it is an input too.
  }
  // The inputs of a subgraph are not its own choice.
  for (const ValueInfo& input : graph.inputs) {
    if (is_main && !is_read(input.name))
      warn(Named("input", input.name), "it is unused. Remove it.");
  }
  std::unordered_set<std::string_view> node_names;
  for (const Node& node : graph.nodes) {
    if (std::none_of(node.outputs.begin(), node.outputs.end(), is_read)) {
      warn(ir::DescribeNode(node), "its outputs are unused. Remove it.");
    }
    if (!node.name.empty() && !node_names.insert(node.name).second) {
      warn(ir::DescribeNode(node), "an earlier node has the same name. Rename one.");
    }
  }
  for (const ValueInfo& value : graph.value_info) {
    const Names* names = names_;
    while (names && !names->definitions.contains(value.name)) names = names->outer;
    if (names) continue;
    warn(Named("value_info", value.name), "it is stale: no value has this name. Run `sard infer`.");
  }
}

}  // namespace sard::analysis
