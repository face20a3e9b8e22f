#include "sard/convert.h"

#include <algorithm>

#include "ir/graph_walk.h"
#include "ops/expansion.h"
#include "passes/convert/ir_version.h"
#include "passes/convert/stepper.h"
#include "passes/pruning.h"
#include "sard/inline.h"

namespace sard {
namespace passes {
namespace {

constexpr int64_t kOldestWayDown = 7;

class ModelConverter {
 public:
  ModelConverter(Model model, int64_t target, const ConvertOptions& options)
      : model_(std::move(model)),
        target_(target),
        domain_(CanonicalDomain(options.domain)),
        names_(model_),
        root_(model_, options.registry, options.limits) {}

  // Converts the functions knowing nothing of their calls. Gives those for which that fails.
  std::vector<std::string> ConvertFunctions() {
    std::vector<std::string> failed;
    for (Function& function : model_.functions) {
      if (!FindOpset(function.opsets, domain_)) continue;
      ir::SortNodes(function.nodes);
      Graph body;
      body.nodes = std::move(function.nodes);
      for (const std::string& output : function.outputs) body.outputs.emplace_back(output);
      body.value_info = std::move(function.value_info);
      for (const std::string& input : function.inputs) body.inputs.emplace_back(input);
      Facts facts(&root_, body);
      const Sweeper sweeper(body);
      if (!ConvertNodes(body, Holder::kFunction, function.opsets, domain_, target_, facts, names_)
               .empty()) {
        failed.push_back(
            Format("{}.{}", function.domain.empty() ? "ai.onnx" : function.domain, function.name));
      }
      sweeper.Sweep(body);
      function.nodes = std::move(body.nodes);
      function.value_info = std::move(body.value_info);
      SetOpset(function.opsets, domain_, target_);
    }
    return failed;
  }

  Model ConvertGraphs() && {
    ir::SortNodes(model_.graph.nodes);
    Facts facts(&root_, model_.graph);
    // Training may read any value of the main graph.
    ConvertGraph(model_.graph, facts, model_.training_info.empty());
    for (TrainingInfo& training : model_.training_info) {
      for (std::optional<Graph>* graph : {&training.initialization, &training.algorithm}) {
        if (!*graph) continue;
        ir::SortNodes((*graph)->nodes);
        Facts inner(&facts, **graph);
        ConvertGraph(**graph, inner, false);
      }
    }
    if (!refusals_.empty()) Refuse();
    SetOpset(model_.opsets, domain_, target_);
    FitIrVersion(model_);
    return std::move(model_);
  }

 private:
  void ConvertGraph(Graph& graph, Facts& facts, bool sweeps) {
    const Sweeper sweeper(graph);
    for (Refusal& refusal :
         ConvertNodes(graph, Holder::kGraph, model_.opsets, domain_, target_, facts, names_)) {
      refusals_.push_back(std::move(refusal));
    }
    if (sweeps) sweeper.Sweep(graph);
  }

  [[noreturn]] void Refuse() const {
    const int64_t source = FindOpset(model_.opsets, domain_).value_or(target_);
    const bool goes_down = target_ < source;
    int64_t nearest = target_;
    std::string list;
    for (const Refusal& refusal : refusals_) {
      nearest =
          goes_down ? std::max(nearest, refusal.last_opset) : std::min(nearest, refusal.last_opset);
      list += Format("\n  {}", refusal.message);
    }
    Fail<UnsupportedError>(
        "{} node(s) cannot be expressed in opset {}:{}\nThe {} opset that would work is {}. "
        "Convert to that, or replace these nodes.",
        refusals_.size(), target_, list, goes_down ? "lowest" : "highest", nearest);
  }

  Model model_;
  int64_t target_;
  std::string domain_;
  ir::ModelNames names_;
  Facts root_;
  std::vector<Refusal> refusals_;
};

int64_t CountFaults(const Model& model, const ConvertOptions& options) {
  const Facts root(model, options.registry, options.limits);
  Facts facts(&root, model.graph);
  int64_t faults = 0;
  for (const size_t index : ir::TopologicalOrder(model.graph.nodes).order) {
    faults += facts.Learn(model.graph.nodes[index], model.opsets).empty() ? 0 : 1;
  }
  return faults;
}

void CheckRequest(const Model& model, int64_t opset, const ConvertOptions& options) {
  const std::string_view domain = CanonicalDomain(options.domain);
  if (!domain.empty() && domain != "ai.onnx.ml") {
    Fail<InputError>("the domain is {}. Convert \"ai.onnx\" or \"ai.onnx.ml\".", Quoted(domain));
  }
  const int64_t newest = options.registry.NewestOpset(domain).value_or(0);
  const int64_t oldest =
      domain.empty() ? std::clamp<int64_t>(FindOpset(model.opsets).value_or(1), 1, kOldestWayDown)
                     : 1;
  if (opset < oldest || opset > newest) {
    Fail<InputError>("cannot convert to opset {}. Choose one from {} to {}.", opset, oldest,
                     newest);
  }
}

void ForEachContribNode(const Model& model, const Registry& registry,
                        FunctionRef<void(const Node&, const Schema*)> visit) {
  const ir::FunctionTable functions(model.functions, {});
  const auto search = [&](const std::vector<Node>& nodes, const std::vector<Opset>& opsets) {
    ir::ForEachNode(nodes, [&](const Node& node) {
      const auto schema =
          ops::FindSchema(node, FindOpset(opsets, node.domain).value_or(1), registry);
      const bool is_contrib = (schema ? schema->domain() : node.domain) == ops::kContribDomain;
      if (is_contrib && !functions.Find(node)) visit(node, schema.get());
    });
  };
  search(model.graph.nodes, model.opsets);
  for (const Function& function : model.functions) search(function.nodes, function.opsets);
}

// No engine runs these in a later opset, so they are rewritten whatever the options say.
void RewriteWithdrawnNodes(Model& model, const ConvertOptions& options) {
  InlineOptions request = {.registry = options.registry, .limits = options.limits};
  ForEachContribNode(model, options.registry, [&](const Node& node, const Schema* schema) {
    if (!schema || !ops::IsWithdrawn(node.op_type)) return;
    request.only.push_back(Format("{}.{}", ops::kContribDomain, node.op_type));
  });
  if (!request.only.empty()) Inline(model, request);
}

void RewriteContribNodes(Model& model, const ConvertOptions& options) {
  InlineOptions request = {.registry = options.registry, .limits = options.limits};
  // Only its calls give the types in a function.
  bool is_in_function = false;
  StringSet names;
  Model functions;
  functions.functions = model.functions;
  ForEachContribNode(functions, options.registry,
                     [&](const Node&, const Schema*) { is_in_function = true; });
  if (is_in_function) Inline(model, request);
  ForEachContribNode(model, options.registry, [&](const Node& node, const Schema* schema) {
    if (!schema ||
        !ops::FindBodyOpset(*schema, FindOpset(model.opsets).value_or(1), options.registry)) {
      Fail<UnsupportedError>(
          "{} has no rewrite in standard operators. Replace it, or convert only the opset.",
          ir::DescribeNode(node));
    }
    names.insert(Format("{}.{}", ops::kContribDomain, node.op_type));
  });
  request.only.assign(names.begin(), names.end());
  if (!names.empty()) Inline(model, request);
  const auto is_contrib = [](const auto& item) { return item.domain == ops::kContribDomain; };
  if (std::none_of(model.functions.begin(), model.functions.end(), is_contrib)) {
    std::erase_if(model.opsets, is_contrib);
  }
  FitIrVersion(model);
}

}  // namespace
}  // namespace passes

void Convert(Model& model, int64_t opset, const ConvertOptions& options) {
  ops::RequireKnownOpsets(model, options.registry);
  passes::CheckRequest(model, opset, options);
  // A function whose conversion depends on its calls is inlined, and then all starts again.
  Model source = model;
  source.opsets = analysis::OpsetsOf(model);
  ir::SortNodes(source.graph.nodes);
  while (true) {
    passes::ModelConverter converter(source, opset, options);
    const std::vector<std::string> failed = converter.ConvertFunctions();
    if (failed.empty()) {
      Model result = std::move(converter).ConvertGraphs();
      // Only the calls show whether the types in a function suit the new opset.
      if (source.functions.empty() ||
          passes::CountFaults(result, options) <= passes::CountFaults(source, options)) {
        if (options.standard) passes::RewriteContribNodes(result, options);
        if (FindOpset(result.opsets) >= 10) passes::RewriteWithdrawnNodes(result, options);
        model = std::move(result);
        return;
      }
    }
    const size_t num_functions = source.functions.size();
    Inline(source, {.only = failed, .registry = options.registry, .limits = options.limits});
    if (source.functions.size() == num_functions) {
      Inline(source, {.registry = options.registry, .limits = options.limits});
    }
  }
}

}  // namespace sard
