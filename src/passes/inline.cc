#include "passes/inline.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "ir/function_call.h"
#include "ir/graph_walk.h"
#include "ops/expansion.h"
#include "passes/convert/ir_version.h"
#include "passes/convert/stepper.h"
#include "passes/editor.h"
#include "passes/facts.h"
#include "passes/splice.h"
#include "sard/cancel.h"

namespace sard {
namespace passes {
namespace {

std::string QualifiedName(std::string_view domain, std::string_view name) {
  return Format("{}.{}", CanonicalDomain(domain).empty() ? "ai.onnx" : domain, name);
}

std::vector<Graph*> TopGraphs(Model& model) {
  std::vector<Graph*> graphs = {&model.graph};
  for (TrainingInfo& training : model.training_info) {
    if (training.initialization) graphs.push_back(&*training.initialization);
    if (training.algorithm) graphs.push_back(&*training.algorithm);
  }
  return graphs;
}

// Which nodes to replace.
struct Choice {
  enum Verdict { kKeep, kIfPossible, kExpand };
  // What becomes of an operator whose body is newer than the model.
  enum class Newer { kConvert, kKeep, kNewestDomain };

  std::function<bool(const Function&)> function = [](const Function&) { return true; };
  std::function<Verdict(const Schema&)> schema = [](const Schema&) { return kExpand; };
  Newer newer = Newer::kConvert;
  // If set, only the first node of this name is replaced, and the functions stay.
  std::optional<std::string> node = {};
  std::string prefix = {};
};

class Inliner {
 public:
  Inliner(Model& model, Choice choice, Registry registry, const Limits& limits)
      : model_(model),
        choice_(std::move(choice)),
        registry_(std::move(registry)),
        limits_(limits),
        functions_(model.functions, limits) {}

  // `before` gets a copy of the model if that may change.
  void Run(std::optional<Model>* before = nullptr) {
    std::vector<const std::vector<Node>*> roots;
    for (const Graph* graph : TopGraphs(model_)) roots.push_back(&graph->nodes);
    bool needs_types = false;
    for (const auto* nodes : roots) needs_types |= NeedsTypes(*nodes, model_.opsets);
    if (!needs_types && model_.functions.empty() && !choice_.node) return;
    if (before) *before = model_;
    for (const Function& function : model_.functions) {
      needs_types = needs_types || NeedsTypes(function.nodes, function.opsets) ||
                    FindMisfit(function.nodes, function.opsets, model_.opsets);
      if (!choice_.function(function)) roots.push_back(&function.nodes);
    }
    for (const auto* nodes : roots) functions_.CheckExpansion(*nodes);

    names_.emplace(model_);
    std::optional<Facts> root;
    if (needs_types) root.emplace(model_, registry_, limits_);
    for (Graph* graph : TopGraphs(model_)) {
      std::optional<Facts> facts;
      if (root) facts.emplace(&*root, *graph);
      Walk(*graph, model_.opsets, facts ? &*facts : nullptr, 0);
    }
    if (!choice_.node) {
      RewriteFunctions(root ? &*root : nullptr);
    } else if (!has_expanded_) {
      Fail<InputError>(
          "no call of a function, and no operator with a body, is named {} or has an output of "
          "that name. Name a node of the main graph or of a subgraph.",
          Quoted(*choice_.node));
    }
  }

 private:
  // Where new nodes go.
  struct Site {
    GraphEditor& editor;
    std::vector<Opset>& opsets;
    std::vector<ValueInfo>& value_info;
    Facts* facts;  // Null if no types are needed.
  };

  const Function* Callee(const Node& node) const { return functions_.Find(node); }

  const Function* ChosenCallee(const Node& node) const {
    const Function* function = Callee(node);
    return function && choice_.function(*function) ? function : nullptr;
  }

  std::shared_ptr<const Schema> SchemaOf(const Node& node, const std::vector<Opset>& opsets) const {
    const std::optional<int64_t> opset = ops::ImpliedOpset(opsets, node.domain);
    return opset ? ops::FindSchema(node, *opset, registry_) : nullptr;
  }

  // The opset in which bodies are written.
  int64_t BodyOpset(const std::vector<Opset>& opsets) const {
    if (const auto opset = FindOpset(opsets)) return *opset;
    return FindOpset(model_.opsets).value_or(registry_.NewestOpset().value_or(1));
  }

  // The same for one operator. Nothing if it has no body to use.
  std::optional<int64_t> BodyOpset(const Schema& schema, const std::vector<Opset>& opsets) const {
    const int64_t own = BodyOpset(opsets);
    const std::optional<int64_t> found = ops::FindBodyOpset(schema, own, registry_);
    if (!found || found == own || choice_.newer == Choice::Newer::kConvert) return found;
    if (choice_.newer == Choice::Newer::kKeep) return std::nullopt;
    const int64_t newest = registry_.NewestOpset().value_or(own);
    return schema.FindBody(newest) ? std::optional(newest) : std::nullopt;
  }

  // The node's schema, if it has a body and is chosen.
  std::shared_ptr<const Schema> ChosenSchema(const Node& node,
                                             const std::vector<Opset>& opsets) const {
    std::shared_ptr<const Schema> schema = SchemaOf(node, opsets);
    const bool is_chosen = schema && choice_.schema(*schema) != Choice::kKeep &&
                           BodyOpset(*schema, opsets) && !Callee(node);
    return is_chosen ? schema : nullptr;
  }

  bool NeedsTypes(const std::vector<Node>& nodes, const std::vector<Opset>& opsets) const {
    bool found = false;
    ir::ForEachNode(nodes, [&](const Node& node) { found = found || ChosenSchema(node, opsets); });
    return found;
  }

  // A node that would mean something else under `target`.
  const Node* FindMisfit(const std::vector<Node>& nodes, const std::vector<Opset>& own,
                         const std::vector<Opset>& target) const {
    const Node* misfit = nullptr;
    ir::ForEachNode(nodes, [&](const Node& node) {
      const auto from = FindOpset(own, node.domain), to = FindOpset(target, node.domain);
      if (misfit || !from || !to || from == to || Callee(node)) return;
      const auto before = SchemaOf(node, own), after = SchemaOf(node, target);
      if (!before || !after || before->since_version() != after->since_version()) misfit = &node;
    });
    return misfit;
  }

  void Walk(Graph& graph, std::vector<Opset>& opsets, Facts* facts, int depth) {
    if (facts) ir::SortNodes(graph.nodes);
    std::vector<ValueInfo> declared;  // Inference refers to the old ones until the end.
    GraphEditor editor(graph, names_->values);
    editor.Rebuild(
        [&](Node& node) { Place(std::move(node), {editor, opsets, declared, facts}, depth); });
    graph.value_info.insert(graph.value_info.end(), declared.begin(), declared.end());
  }

  void Place(Node node, const Site& site, int depth) {
    CheckCancelled();
    if (depth > limits_.max_depth) {
      Fail<LimitError>(
          "bodies and subgraphs are nested more than {} deep at {}. Remove the recursion, or raise "
          "the limit max_depth.",
          limits_.max_depth, ir::DescribeNode(node));
    }
    if (std::optional<std::vector<Node>> body = Expand(node, site)) {
      if (site.facts) ir::SortNodes(*body);
      for (Node& step : *body) Place(std::move(step), site, depth + 1);
      return;
    }
    if (++num_nodes_ > limits_.max_nodes) {
      Fail<LimitError>("inlining makes more than {} nodes. Raise the limit max_nodes.",
                       limits_.max_nodes);
    }
    const auto walk = [&](Graph& graph, Facts* facts) {
      Walk(graph, site.opsets, facts, depth + 1);
    };
    if (site.facts) {
      site.facts->EnterSubgraphs(node, site.opsets,
                                 [&](Graph& graph, Facts& facts) { walk(graph, &facts); });
      site.facts->Learn(node, site.opsets);
    } else {
      ir::ForEachSubgraph(node, [&](Graph& graph) { walk(graph, nullptr); });
    }
    site.editor.Add(std::move(node));
  }

  std::optional<std::vector<Node>> Expand(const Node& node, const Site& site) {
    if (choice_.node) {
      const bool is_named = node.name == *choice_.node ||
                            std::count(node.outputs.begin(), node.outputs.end(), *choice_.node) > 0;
      if (has_expanded_ || !is_named) return std::nullopt;
    }
    try {
      const Function* function = ChosenCallee(node);
      auto body = function ? ExpandFunction(*function, node, site) : ExpandOperator(node, site);
      has_expanded_ |= body.has_value();
      return body;
    } catch (Error& error) {
      error.AddPlace(ir::DescribeNode(node));
      throw;
    }
  }

  std::optional<std::vector<Node>> ExpandFunction(const Function& function, const Node& call,
                                                  const Site& site) {
    // A reference that finds no value falls back on the callee's default, which only a call can do.
    if (HasReferences(call) && !function.attribute_defaults.empty()) return std::nullopt;
    std::vector<Node> body = Instantiate(function, call, Prefix(call), *names_, site.value_info);
    Import(body, function.opsets, site.opsets);
    if (!FindMisfit(function.nodes, function.opsets, site.opsets)) return body;
    // The types are in hand unless two functions disagree on a domain that the model lacked.
    if (ir::HasSubgraphs(call) || !site.facts) {
      Fail<UnsupportedError>(
          "{} imports other opsets than its caller, and cannot be converted here. Convert the "
          "model first.",
          ir::DescribeFunction(function));
    }
    ConvertBody(body, function, site);
    return body;
  }

  void ConvertBody(std::vector<Node>& body, const Function& function, const Site& site) {
    Graph graph;
    graph.nodes = std::move(body);
    ir::SortNodes(graph.nodes);
    std::vector<Opset> opsets = function.opsets;
    Facts facts(site.facts);
    for (const Opset& own : function.opsets) {
      const std::string domain(CanonicalDomain(own.domain));
      const std::optional<int64_t> target = FindOpset(site.opsets, domain);
      if (!target || !FindMisfit(graph.nodes, {own}, site.opsets)) continue;
      const std::vector<Refusal> refusals =
          ConvertNodes(graph, Holder::kFunction, opsets, domain, *target, facts, *names_);
      if (!refusals.empty()) {
        Fail<UnsupportedError>(
            "{} has opset {} and cannot be converted to its caller's opset {}: {} Convert the "
            "model to opset {} first.",
            ir::DescribeFunction(function), own.version, *target, refusals[0].message, own.version);
      }
      SetOpset(opsets, domain, *target);
    }
    body = std::move(graph.nodes);
  }

  std::optional<std::vector<Node>> ExpandOperator(const Node& node, const Site& site) {
    const auto schema = site.facts ? ChosenSchema(node, site.opsets) : nullptr;
    if (!schema || HasReferences(node)) return std::nullopt;
    ops::Operator::Parse(node, schema);  // The body trusts what this checks.
    const int64_t opset = BodyOpset(*schema, site.opsets).value_or(0);
    try {
      std::vector<Node> body = Instantiate(*schema->FindBody(opset), OpNode(node, *schema),
                                           site.facts->CheckedInputTypes(node, site.opsets), opset,
                                           Prefix(node), *names_);
      Import(body, {}, site.opsets);
      if (opset != BodyOpset(site.opsets)) FitNewerBody(body, opset, node, site);
      return body;
    } catch (const UnsupportedError&) {
      if (choice_.schema(*schema) == Choice::kExpand) throw;
      return std::nullopt;
    }
  }

  void FitNewerBody(std::vector<Node>& body, int64_t opset, const Node& call, const Site& site) {
    const int64_t target = BodyOpset(site.opsets);
    if (choice_.newer == Choice::Newer::kNewestDomain) {
      // Rewrites know constants by the default domain, whose Constant takes integers from opset 9.
      ir::ForEachNode(body, [&](Node& node) {
        if (node.op_type != "Constant" || target < 9) node.domain = ops::kNewestDomain;
      });
      return;
    }
    Facts facts(site.facts);
    Graph graph;
    graph.nodes = std::move(body);
    const std::vector<Refusal> refusals =
        ConvertNodes(graph, Holder::kGraph, {{"", opset}}, "", target, facts, *names_);
    if (!refusals.empty()) {
      Fail<UnsupportedError>("its body cannot be expressed in opset {}: {} Use opset {} or later.",
                             target, refusals[0].message, refusals[0].last_opset);
    }
    for (const std::string& output : call.outputs) {
      if (!output.empty()) graph.outputs.emplace_back(output);
    }
    ir::RemoveUnused(graph);
    if (!graph.initializers.empty()) {
      Fail<UnsupportedError>("its body needs integer constants. Use opset 9 or later.");
    }
    body = std::move(graph.nodes);
  }

  std::string Prefix(const Node& node) const {
    return choice_.node ? choice_.prefix : PrefixFor(node);
  }

  // Adds to `target` the domains that the nodes use.
  void Import(const std::vector<Node>& nodes, const std::vector<Opset>& own,
              std::vector<Opset>& target) const {
    ir::ForEachNode(nodes, [&](const Node& node) {
      if (FindOpset(target, node.domain)) return;
      const std::string domain(CanonicalDomain(node.domain));
      std::optional<int64_t> version = FindOpset(own, domain);
      if (!version) version = FindOpset(model_.opsets, domain);
      if (!version) version = registry_.NewestOpset(domain);
      target.push_back({domain, version.value_or(1)});
    });
  }

  // Inlines within the functions that stay, and drops the others.
  void RewriteFunctions(const Facts* root) {
    std::vector<const Function*> pending;
    std::vector<std::optional<Function>> kept(model_.functions.size());
    const auto keep = [&](const Function& function) {
      std::optional<Function>& copy = kept[&function - model_.functions.data()];
      if (copy) return;
      copy = function;
      pending.push_back(&function);
    };
    for (const Function& function : model_.functions) {
      if (!choice_.function(function)) keep(function);
    }
    const auto keep_callee = [&](const Node& node) {
      if (const Function* callee = Callee(node)) keep(*callee);
    };
    for (const Graph* graph : TopGraphs(model_)) ir::ForEachNode(graph->nodes, keep_callee);
    while (!pending.empty()) {
      Function& function = *kept[pending.back() - model_.functions.data()];
      pending.pop_back();
      std::optional<Facts> facts;
      if (root) facts.emplace(root);
      Graph body;
      body.nodes = std::move(function.nodes);
      Walk(body, function.opsets, facts ? &*facts : nullptr, 0);
      function.nodes = std::move(body.nodes);
      function.value_info.insert(function.value_info.end(), body.value_info.begin(),
                                 body.value_info.end());
      ir::ForEachNode(function.nodes, keep_callee);
    }

    StringSet idle_domains;
    for (const Function& function : model_.functions) idle_domains.insert(function.domain);
    model_.functions.clear();
    for (std::optional<Function>& function : kept) {
      if (!function) continue;
      idle_domains.erase(function->domain);
      model_.functions.push_back(std::move(*function));
    }
    for (const Graph* graph : TopGraphs(model_)) {
      ir::ForEachNode(graph->nodes, [&](const Node& node) { idle_domains.erase(node.domain); });
    }
    std::erase_if(model_.opsets, [&](const Opset& opset) {
      return idle_domains.contains(opset.domain) && !CanonicalDomain(opset.domain).empty();
    });
  }

  Model& model_;
  Choice choice_;
  Registry registry_;
  Limits limits_;
  ir::FunctionTable functions_;
  std::optional<ir::ModelNames> names_;
  int64_t num_nodes_ = 0;
  bool has_expanded_ = false;
};

void CheckNames(const Model& model, const InlineOptions& options) {
  if (options.only.empty()) return;
  std::vector<std::string> known;
  for (const Function& function : model.functions) {
    known.insert(known.end(), {function.name, QualifiedName(function.domain, function.name)});
  }
  const int64_t opset =
      FindOpset(model.opsets).value_or(options.registry.NewestOpset().value_or(1));
  for (const auto& schema : options.registry.List(true)) {
    if (!ops::FindBodyOpset(*schema, opset, options.registry)) continue;
    known.insert(known.end(), {schema->name(), QualifiedName(schema->domain(), schema->name())});
  }
  const StringSet lookup(known.begin(), known.end());
  for (const std::string& name : options.only) {
    if (lookup.contains(name)) continue;
    Fail<InputError>("{} is neither a function of the model nor an operator with a body.{}",
                     Quoted(name), DidYouMean(name, known));
  }
}

Choice::Verdict IfItHasNoKernel(const Schema& schema) {
  return ops::Operator::NeedsExpansion(schema) ? Choice::kExpand : Choice::kKeep;
}

}  // namespace

void ExpandNewerBodies(Model& model, const Registry& registry, const Limits& limits) {
  const Choice choice = {.schema = IfItHasNoKernel, .newer = Choice::Newer::kNewestDomain};
  Inliner(model, choice, registry, limits).Run();
}

std::optional<Model> InlineForEngine(Model& model, const Registry& registry, const Limits& limits) {
  std::optional<Model> before;
  Inliner(model, {.schema = IfItHasNoKernel, .newer = Choice::Newer::kKeep}, registry, limits)
      .Run(&before);
  for (Node& node : model.graph.nodes) {
    ir::ForEachSubgraph(node, [](Graph& subgraph) { KeepInitializersConstant(subgraph); });
  }
  return before;
}

}  // namespace passes

void Inline(Model& model, const InlineOptions& options) {
  using passes::Choice;
  ops::RequireKnownOpsets(model, options.registry);
  passes::CheckNames(model, options);
  const StringSet only(options.only.begin(), options.only.end());
  const auto is_named = [&](const std::string& domain, const std::string& name) {
    return only.contains(name) || only.contains(passes::QualifiedName(domain, name));
  };
  const auto wants = [&](const Function& function) {
    return only.empty() || is_named(function.domain, function.name);
  };
  const auto verdict = [&](const Schema& schema) {
    if (is_named(schema.domain(), schema.name())) return Choice::kExpand;
    return options.operators ? Choice::kIfPossible : Choice::kKeep;
  };
  Model result = model;
  passes::Inliner(result, {.function = wants, .schema = verdict}, options.registry, options.limits)
      .Run();
  model = std::move(result);
}

void ExpandCall(Model& model, std::string_view node, std::string_view prefix,
                const Registry& registry, const Limits& limits) {
  Model result = model;
  passes::Inliner(result, {.node = std::string(node), .prefix = std::string(prefix)}, registry,
                  limits)
      .Run();
  model = std::move(result);
}

}  // namespace sard
