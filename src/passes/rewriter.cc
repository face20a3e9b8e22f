#include "passes/rewriter.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <tuple>

#include "analysis/constants.h"
#include "ir/graph_walk.h"
#include "passes/editor.h"
#include "passes/value_facts.h"
#include "sard/cancel.h"

namespace sard::passes {
namespace {

using analysis::Fact;
using analysis::Scope;
using Origin = IndexedValue::Origin;
using Stages = std::span<const std::vector<Rule>>;

// No name in a real model starts with a control character, so a patch's own stand apart.
constexpr char kPatchPrefix[] = "\x01";

// What a Constant node holds, if it is in the usual attribute.
const StoredTensor* TensorOfConstantNode(const Node& node) {
  if (!IsStandard(node, "Constant") || node.attributes.size() != 1 || node.outputs.size() != 1) {
    return nullptr;
  }
  const Attribute& value = node.attributes[0];
  return value.name == "value" && value.tensors.size() == 1 ? value.tensors.data() : nullptr;
}

Scope ScopeOfSources(const Graph& graph, const analysis::Environment& environment,
                     const Scope* outer, const std::vector<ValueType>* input_types) {
  Scope scope(environment, outer);
  scope.DeclareSources(graph, input_types);
  return scope;
}

// What the rewriters of a model's graphs share.
struct Shared {
  const analysis::Environment* environment;
  const analysis::Environment nested = analysis::InsideSubgraph(*environment);
  const PatchListener* on_patch;
  ir::UniqueNames value_names;
};

// Applies rules to one graph, and keeps what is known of its values up to date. It holds the
// graph's constants from its construction until Finish.
class GraphRewriter final : public GraphView {
 public:
  GraphRewriter(Graph& graph, Shared& shared, const Scope* outer = nullptr,
                const std::vector<ValueType>* input_types = nullptr);

  // Subgraphs get them all in one visit, at the end. Returns whether any patch applied.
  bool RunStages(Stages stages);
  void Finish();

  int64_t opset() const override { return opset_; }
  const Fact& FactOf(std::string_view value) const override {
    const Fact* fact = scope_.Find(value);
    return fact ? *fact : nothing_known_;
  }
  const Node* Producer(std::string_view value) const override { return Find(value).producer; }
  std::span<const Node* const> Readers(std::string_view value) const override {
    return Find(value).readers;
  }
  const Node* OnlyReader(std::string_view value) const override { return Find(value).OnlyReader(); }
  bool IsOutput(std::string_view value) const override { return Find(value).is_output; }
  bool IsInitializer(std::string_view value) const override {
    return Find(value).origin == Origin::kConstant;
  }
  bool Precedes(std::string_view a, std::string_view b) const override {
    return Find(a).position() < Find(b).position();
  }
  const ops::Operator* OperatorOf(const Node& node) const override {
    return IndexedNode::Of(node).op.get();
  }

 private:
  // How a patch is to be applied.
  struct Plan {
    ir::Renames takeovers;  // From an output of the patch to the old name that it takes over.
    std::vector<std::pair<std::string, std::string>> redirects;  // The other replacements.
  };

  const IndexedValue& Find(std::string_view name) const { return index_.Find(name); }

  void TakeConstants();
  void AddConstant(IndexedValue& value, Fact fact);
  void Infer(IndexedNode& node);
  void Learn(const IndexedValue& value, Fact known, const Fact& other);

  void Enqueue(IndexedNode& node);
  void EnqueueReaders(const IndexedValue& value, bool stale);
  bool Sweep(const std::vector<Rule>& rules);
  bool RewriteSubgraphs(IndexedNode& node, Stages stages);

  std::optional<Plan> PlanFor(Patch& patch) const;
  bool Apply(Patch& patch, IndexedNode& root);
  void Redirect(IndexedValue& old_value, IndexedValue& new_value);
  void Detach(IndexedValue& value);
  void RemoveIfUnused(IndexedNode& node);
  void RemoveUnused();

  Graph& graph_;
  Shared& shared_;
  const bool is_main_;
  const int64_t opset_;
  Scope scope_;
  GraphEditor editor_;
  GraphIndex& index_ = editor_.StartIndex();
  ir::UniqueNames node_names_;
  std::vector<IndexedValue*> constants_;  // In order. It may list one twice, or one that is gone.
  const Fact nothing_known_ = {};

  using Job = std::tuple<int64_t, int64_t, IndexedNode*>;
  std::priority_queue<Job, std::vector<Job>, std::greater<>> worklist_;
  std::vector<IndexedNode*> bereft_;  // Nodes that lost a result, for RemoveUnused.
  std::vector<std::string> removed_;  // By the current patch.
  bool has_pruned_ = false;           // Whether any node has gone, in a subgraph too.
};

GraphRewriter::GraphRewriter(Graph& graph, Shared& shared, const Scope* outer,
                             const std::vector<ValueType>* input_types)
    : graph_(graph),
      shared_(shared),
      is_main_(outer == nullptr),
      opset_(FindOpset(shared.environment->model->opsets).value_or(0)),
      scope_(
          ScopeOfSources(graph, outer ? shared.nested : *shared.environment, outer, input_types)),
      editor_(*shared.environment->model, graph, shared.value_names) {
  TakeConstants();
  for (IndexedNode& node : index_.nodes()) {
    Fact constant;
    if (const StoredTensor* tensor = TensorOfConstantNode(node)) {
      constant = analysis::ConstantFact(*tensor);
    } else {
      Infer(node);
      if (node.op && IsStandard(node, "Constant")) constant = FactOf(node.outputs[0]);
    }
    if (constant.constant && node.results[0]) {
      IndexedValue& value = *node.results[0];
      index_.Remove(node);
      AddConstant(value, std::move(constant));
    } else if (!node.name.empty()) {
      node_names_.Reserve(node.name);
    }
  }
  for (IndexedNode& node : index_.nodes()) RemoveIfUnused(node);
  index_.released().insert(index_.released().end(), constants_.begin(), constants_.end());
  RemoveUnused();
}

void GraphRewriter::TakeConstants() {
  std::erase_if(graph_.initializers, [&](const StoredTensor& tensor) {
    IndexedValue& value = index_.Value(tensor.name);
    // A subgraph's inputs go by position, so all of them stay.
    if (!FactOf(tensor.name).constant || (value.origin == Origin::kInput && !is_main_)) {
      value.origin = Origin::kInput;
      return false;
    }
    value.origin = Origin::kConstant;
    constants_.push_back(&value);
    return true;
  });
}

void GraphRewriter::AddConstant(IndexedValue& value, Fact fact) {
  value.origin = Origin::kConstant;
  constants_.push_back(&value);
  scope_.Declare(*value.name, std::move(fact));
}

void GraphRewriter::Finish() {
  if (is_main_) {
    std::erase_if(graph_.inputs, [&](const ValueInfo& input) {
      return Find(input.name).origin != Origin::kInput;
    });
  }
  std::erase_if(graph_.sparse_initializers, [&](const SparseTensor& tensor) {
    const auto names_it = [&](const ValueInfo& input) { return input.name == tensor.values.name; };
    return !Find(tensor.values.name).IsUsed() &&
           std::none_of(graph_.inputs.begin(), graph_.inputs.end(), names_it);
  });
  std::erase_if(graph_.quantization_annotations, [&](const QuantizationAnnotation& annotation) {
    return Find(annotation.tensor_name).origin == Origin::kElsewhere;
  });
  std::erase_if(graph_.value_info,
                [&](const ValueInfo& value) { return Find(value.name).origin != Origin::kNode; });
  for (IndexedValue* value : constants_) {
    if (value->origin != Origin::kConstant) continue;
    index_.Detach(*value);
    StoredTensor tensor = *Constant(*value->name);
    tensor.name = *value->name;
    editor_.AddConstant(std::move(tensor));
  }
  editor_.Finish();
}

void GraphRewriter::Infer(IndexedNode& node) {
  CheckCancelled();
  const bool again = std::exchange(node.stale, false);
  std::vector<Fact> before;
  for (size_t i = 0; again && i < node.outputs.size(); ++i) {
    before.push_back(FactOf(node.outputs[i]));
  }
  try {
    node.op = scope_.Visit(node);
    node.faulty = false;
  } catch (const Error&) {
    CheckCancelled();
    node.op = nullptr;
    node.faulty = true;
  }
  for (size_t i = 0; i < before.size(); ++i) {
    if (node.results[i]) Learn(*node.results[i], std::move(before[i]), FactOf(node.outputs[i]));
  }
}

void GraphRewriter::Learn(const IndexedValue& value, Fact known, const Fact& other) {
  if (Refine(known, other)) EnqueueReaders(value, /*stale=*/true);
  scope_.Declare(*value.name, std::move(known));
}

void GraphRewriter::Enqueue(IndexedNode& node) {
  if (node.alive && !std::exchange(node.queued, true)) {
    worklist_.emplace(node.position, node.serial, &node);
  }
}

void GraphRewriter::EnqueueReaders(const IndexedValue& value, bool stale) {
  for (const Node* reader : value.readers) {
    IndexedNode::Of(*reader).stale |= stale;
    Enqueue(IndexedNode::Of(*reader));
  }
}

// A patch queues its neighbours, but a pattern can span more than those. So the stage ends only
// with a sweep that finds nothing.
bool GraphRewriter::RunStages(Stages stages) {
  bool changed = false;
  for (const std::vector<Rule>& rules : stages.first(stages.size() - 1)) {
    while (Sweep(rules)) changed = true;
  }
  size_t num_entered = 0;  // The nodes whose subgraphs have had these stages.
  for (bool again = true; again; changed |= again) {
    again = Sweep(stages.back());
    for (; num_entered < index_.nodes().size(); ++num_entered) {
      again |= RewriteSubgraphs(index_.nodes()[num_entered], stages);
    }
  }
  return changed;
}

bool GraphRewriter::Sweep(const std::vector<Rule>& rules) {
  for (IndexedNode& node : index_.nodes()) Enqueue(node);
  bool changed = false;
  while (!worklist_.empty()) {
    CheckCancelled();
    IndexedNode& node = *std::get<IndexedNode*>(worklist_.top());
    worklist_.pop();
    node.queued = false;
    if (node.alive && node.stale) Infer(node);
    if (!node.alive || node.faulty) continue;
    for (const Rule& rule : rules) {
      std::optional<Patch> patch = rule(*this, node);
      if (!patch || !Apply(*patch, node)) continue;
      changed = true;
      Enqueue(node);
      break;
    }
  }
  return changed;
}

bool GraphRewriter::RewriteSubgraphs(IndexedNode& node, Stages stages) {
  if (!node.alive || !node.op || !ir::HasSubgraphs(node)) return false;
  const SubgraphProbe probe(node, scope_);
  bool changed = false, pruned = false;
  ir::ForEachSubgraph(node, [&](Graph& subgraph) {
    if (!probe.ScopeOf(subgraph)) return;
    const std::vector<ValueType> input_types = probe.InputTypes(subgraph);
    GraphRewriter inner(subgraph, shared_, &scope_, &input_types);
    changed |= inner.RunStages(stages);
    pruned |= inner.has_pruned_;
    inner.Finish();
  });
  if (!changed && !pruned) return false;  // Listing its reads again would walk the whole nest.
  has_pruned_ |= pruned;
  const size_t num_uses = node.uses.size();
  index_.UpdateUses(node);
  changed |= node.uses.size() != num_uses;
  node.stale |= changed;
  RemoveUnused();
  return changed;
}

// Adds an Identity for each graph output that cannot keep its name otherwise.
std::optional<GraphRewriter::Plan> GraphRewriter::PlanFor(Patch& patch) const {
  StringSet made, replaced, renamed;
  for (const Node& node : patch.nodes()) made.insert(node.outputs.begin(), node.outputs.end());
  Plan plan;
  bool has_effect = false;
  for (const auto& [old_name, new_name] : patch.replacements()) {
    if (old_name.empty() || old_name == new_name) continue;
    const IndexedValue& old_value = Find(old_name);
    const bool replaceable = old_value.producer || old_value.origin == Origin::kConstant;
    if (!replaceable || !replaced.insert(old_name).second) return std::nullopt;
    const bool is_new = made.contains(new_name);
    if (is_new && plan.takeovers.emplace(new_name, old_name).second) {
      has_effect |= old_value.IsUsed();
      continue;
    }
    if (!old_value.IsUsed()) continue;
    const IndexedValue& new_value = Find(new_name);
    if (!old_value.is_output || (!is_new && new_value.producer && !new_value.is_output &&
                                 renamed.insert(new_name).second)) {
      plan.redirects.emplace_back(old_name, new_name);
    } else if (old_value.producer && !IsStandard(*old_value.producer, "Identity")) {
      plan.takeovers.emplace(patch.Add("Identity", {new_name}), old_name);
      has_effect = true;
    }
  }
  if (!has_effect && plan.redirects.empty()) return std::nullopt;
  // Giving a value an output's name ends its own, so those replacements go last.
  std::partition(plan.redirects.begin(), plan.redirects.end(),
                 [&](const auto& redirect) { return !IsOutput(redirect.first); });
  return plan;
}

bool GraphRewriter::Apply(Patch& patch, IndexedNode& root) {
  std::optional<Plan> plan = PlanFor(patch);
  if (!plan) return false;
  Scope trial(scope_.environment(), &scope_);
  std::vector<std::shared_ptr<const ops::Operator>> operators;
  for (const Node& node : patch.nodes()) {
    const StoredTensor* tensor = TensorOfConstantNode(node);
    if (tensor) trial.Declare(node.outputs[0], analysis::ConstantFact(*tensor));
    try {
      operators.push_back(tensor ? nullptr : trial.Visit(node));
    } catch (const Error&) {
      return false;
    }
  }
  int64_t position = root.position;
  for (const auto& [old_name, new_name] : patch.replacements()) {
    if (old_name.empty()) continue;
    const Fact* fact = trial.Find(new_name);
    if (!fact || !Merge(Type(old_name), fact->type)) return false;
    if (Producer(old_name)) position = std::min(position, Find(old_name).position());
  }

  // From here on, the patch applies.
  removed_.clear();
  const std::string root_name = root.name;
  const std::string stem = (root.HasOutput(0) ? root.outputs[0] : root.op_type) + '_';
  ir::Renames& names = plan->takeovers;
  std::vector<IndexedNode*> added;
  for (size_t i = 0; i < patch.nodes().size(); ++i) {
    Node& node = patch.nodes()[i];
    ir::RenameReads(node, names);
    std::vector<const Fact*> facts;
    for (std::string& output : node.outputs) {
      facts.push_back(trial.Find(output));
      if (output.empty()) continue;
      const auto [entry, is_fresh] = names.try_emplace(output);
      if (is_fresh) {
        const bool made_up = output.starts_with(kPatchPrefix);
        entry->second = editor_.NewName(made_up ? stem + node.op_type : output);
      }
      output = entry->second;
      if (!is_fresh) Detach(index_.Value(output));
    }
    if (TensorOfConstantNode(node)) {
      IndexedValue& value = index_.Value(node.outputs[0]);
      EnqueueReaders(value, /*stale=*/!Constant(*value.name));
      AddConstant(value, *facts[0]);
      index_.released().push_back(&value);
      continue;
    }
    IndexedNode& entry = *added.emplace_back(&index_.Add(node, position));
    entry.op = std::move(operators[i]);
    Enqueue(entry);
    for (size_t k = 0; k < entry.results.size(); ++k) {
      IndexedValue* result = entry.results[k];
      if (!result) continue;
      Learn(*result, FactOf(*result->name), *facts[k]);
      index_.RestoreOrder(*result);
      EnqueueReaders(*result, /*stale=*/false);
    }
  }
  for (const auto& [old_name, new_name] : plan->redirects) {
    const auto renamed = names.find(new_name);
    Redirect(index_.Value(old_name),
             index_.Value(renamed == names.end() ? new_name : renamed->second));
  }
  for (IndexedNode* node : added) bereft_.push_back(node);
  std::vector<std::string> wanted_names;
  for (IndexedNode* node : added) wanted_names.push_back(std::exchange(node->name, ""));
  RemoveUnused();
  // Names are given only now that the removed nodes have freed theirs. The last node is the one
  // that stands for the root, so it chooses first.
  for (size_t i = added.size(); i-- > 0;) {
    const std::string& wanted = wanted_names[i].empty() ? root_name : wanted_names[i];
    if (added[i]->alive && !wanted.empty()) added[i]->name = node_names_.Make(wanted);
  }
  if (*shared_.on_patch) (*shared_.on_patch)(patch, removed_);
  return true;
}

void GraphRewriter::Redirect(IndexedValue& old_value, IndexedValue& new_value) {
  Fact known = FactOf(*old_value.name);
  EnqueueReaders(old_value, /*stale=*/Refine(known, FactOf(*new_value.name)));
  if (!old_value.is_output) {
    const bool moves_later = new_value.position() > old_value.position();
    index_.MoveReaders(old_value, new_value);
    if (moves_later) index_.RestoreOrder(new_value);
    index_.released().push_back(&old_value);
    return;
  }
  // The output's name goes to the producer of the new value.
  IndexedNode& producer = *new_value.producer;
  const size_t index = std::find(producer.results.begin(), producer.results.end(), &new_value) -
                       producer.results.begin();
  Detach(old_value);
  index_.Detach(new_value);
  index_.SetResult(producer, index, old_value);
  index_.MoveReaders(new_value, old_value);
  index_.RestoreOrder(old_value);
  scope_.Declare(*old_value.name, std::move(known));
  scope_.Declare(*new_value.name, {});
}

void GraphRewriter::Detach(IndexedValue& value) {
  if (value.producer) bereft_.push_back(value.producer);
  if (value.origin == Origin::kConstant) scope_.Declare(*value.name, {Type(*value.name)});
  index_.Detach(value);
}

void GraphRewriter::RemoveIfUnused(IndexedNode& node) {
  if (!node.alive || node.IsUsed()) return;
  has_pruned_ = true;
  if (!node.outputs.empty()) removed_.push_back(node.outputs[0]);
  if (!node.name.empty()) node_names_.Release(node.name);
  for (const IndexedValue* result : node.results) {
    if (result) scope_.Declare(*result->name, {});
  }
  index_.Remove(node);
}

void GraphRewriter::RemoveUnused() {
  for (IndexedNode* node : bereft_) RemoveIfUnused(*node);
  while (!index_.released().empty()) {
    IndexedValue& value = *index_.released().back();
    index_.released().pop_back();
    if (value.readers.size() == 1) EnqueueReaders(value, /*stale=*/false);
    if (value.IsUsed()) continue;
    if (value.producer) {
      RemoveIfUnused(*value.producer);
    } else if (value.origin == Origin::kConstant) {
      index_.Detach(value);
      scope_.Declare(*value.name, {});  // This frees its memory.
    }
  }
  // A node that lives on for its other outputs needs new names for those that were taken from it.
  for (IndexedNode* node : bereft_) {
    for (size_t i = 0; node->alive && i < node->outputs.size(); ++i) {
      if (!node->HasOutput(i) || node->results[i]) continue;
      IndexedValue& spare = index_.Value(editor_.NewName(node->outputs[i]));
      scope_.Declare(*spare.name, {Type(node->outputs[i])});
      index_.SetResult(*node, i, spare);
    }
  }
  bereft_.clear();
}

}  // namespace

Patch::Patch(std::string label) : NodeBuilder(kPatchPrefix), label_(std::move(label)) {}

void Patch::Replace(std::string old_value, std::string new_value) {
  replacements_.emplace_back(std::move(old_value), std::move(new_value));
}

void Rewrite(Model& model, const analysis::Environment& environment,
             const std::vector<std::vector<Rule>>& stages, const PatchListener& on_patch,
             size_t num_local) {
  analysis::Environment strict = environment;
  strict.lenient = false;
  strict.is_sorted = true;
  // With no name shadowed, renaming one value cannot capture another.
  Shared shared{.environment = &strict,
                .on_patch = &on_patch,
                .value_names = ir::RenameShadowingValues(model.graph)};
  ir::SortNodes(model.graph.nodes);
  GraphRewriter rewriter(model.graph, shared);
  for (size_t i = 0; i + num_local < stages.size(); ++i) rewriter.RunStages({&stages[i], 1});
  if (num_local > 0) rewriter.RunStages(Stages(stages).last(num_local));
  rewriter.Finish();
  CheckCancelled();  // A rule may have taken it for a reason to decline.
}

}  // namespace sard::passes
