// Questions about the values of an inferred model.
#include <algorithm>
#include <deque>
#include <unordered_set>

#include "analysis/model_inference.h"
#include "ir/graph_walk.h"

namespace sard {
namespace {

using analysis::Fact;
using analysis::IsExact;
using analysis::Scope;

// A graph, with the node that makes each of its values. That is null for inputs and initializers.
struct Frame {
  const Scope* scope;
  const Frame* outer;
  const Node* owner;
  StringMap<const Node*> producers;
};

struct Site {
  const Fact& fact() const { return *frame->scope->Find(name); }
  const Node* producer() const { return frame->producers.at(name); }

  std::string name;
  const Frame* frame;
};

std::vector<Site> InputsOf(const Site& site) {
  std::vector<Site> inputs;
  if (!site.producer()) return inputs;
  ir::ForEachRead(*site.producer(), [&](const std::string& name) {
    const Frame* frame = site.frame;
    while (frame && !frame->producers.contains(name)) frame = frame->outer;
    if (frame) inputs.push_back({name, frame});
  });
  return inputs;
}

Dims SymbolsOf(const Fact& fact) {
  const ValueType* type = &fact.type;
  while (type->item().is_known()) type = &type->item();
  Dims sizes = type->dims(), symbols;
  if (fact.values) sizes.insert(sizes.end(), fact.values->begin(), fact.values->end());
  for (const Dim& size : sizes) {
    for (Dim& symbol : size.Symbols()) symbols.push_back(std::move(symbol));
  }
  return symbols;
}

std::optional<Site> FirstWhere(const std::vector<Site>& sites,
                               FunctionRef<bool(const Fact&)> holds) {
  const auto found = std::find_if(sites.begin(), sites.end(),
                                  [&](const Site& site) { return holds(site.fact()); });
  return found == sites.end() ? std::nullopt : std::optional(*found);
}

bool Mentions(const Fact& fact, const Dim& symbol) {
  const Dims symbols = SymbolsOf(fact);
  return std::find(symbols.begin(), symbols.end(), symbol) != symbols.end();
}

// The input that does most to decide an exact shape.
std::optional<Site> SourceOfShape(const Site& site) {
  const Fact& made = site.fact();
  const std::vector<Site> inputs = InputsOf(site);
  const auto same = [&](const Fact& fact) {
    return !fact.constant && fact.type.dims() == made.type.dims() && fact.values == made.values;
  };
  if (auto input = FirstWhere(inputs, same)) return input;
  for (const Dim& symbol : SymbolsOf(made)) {
    auto input = FirstWhere(inputs, [&](const Fact& fact) { return Mentions(fact, symbol); });
    if (input) return input;
  }
  return FirstWhere(inputs, [](const Fact& fact) { return !fact.constant; });
}

const analysis::Fault* FaultOf(const Site& site) {
  for (const analysis::Fault& fault : site.frame->scope->faults()) {
    if (fault.node == site.producer()) return &fault;
  }
  return nullptr;
}

// The input that had lost already what this value lacks.
std::optional<Site> SourceOfLoss(const Site& site) {
  const std::vector<Site> inputs = InputsOf(site);
  const Dims symbols = SymbolsOf(site.fact());
  for (const Dim& symbol : symbols) {
    if (!symbol.has_unknown()) continue;
    auto input = FirstWhere(inputs, [&](const Fact& fact) { return Mentions(fact, symbol); });
    if (input) return input;
  }
  const bool has_rank = site.fact().type.has_rank();
  return FirstWhere(inputs, [&](const Fact& fact) {
    return has_rank ? !fact.type.has_rank() && !IsExact(fact.type) : !IsExact(fact.type);
  });
}

// For a small tensor, such as a list of sizes.
bool LacksElements(const Fact& fact) {
  const auto is_unknown = [](const Dim& value) { return value.has_unknown(); };
  if (fact.values) return std::any_of(fact.values->begin(), fact.values->end(), is_unknown);
  return !fact.constant && !fact.reals;
}

// The way from a node that could not read its sizes back to the step of arithmetic that lost them.
// Empty if they come from data instead.
std::vector<Site> TrailOfLostElements(const Site& site) {
  std::vector<Site> trail;
  std::unordered_set<const Fact*> seen;
  std::optional<Site> next = FirstWhere(InputsOf(site), [](const Fact& fact) {
    return (fact.values || fact.type.element_type() == kInt64) && LacksElements(fact);
  });
  while (next) {
    if (!next->producer() || !next->fact().type.shape() || !seen.insert(&next->fact()).second)
      return {};
    next = FirstWhere(InputsOf(trail.emplace_back(*next)),
                      [](const Fact& fact) { return LacksElements(fact); });
  }
  return trail;
}

std::string ReasonForLoss(const Site& site) {
  const Node* node = site.producer();
  if (!node && site.frame->owner) return "its shape may differ from one iteration to the next.";
  if (!node) return "the input does not declare all its sizes. Give each a number or a name.";
  if (const analysis::Fault* fault = FaultOf(site)) {
    std::vector<std::string> parts(fault->path.begin() + 1, fault->path.end());
    parts.push_back(fault->message);
    return Join(parts, ": ");
  }
  if (ir::HasSubgraphs(*node)) {
    return "it depends on which branch runs, on how often the body runs, or on data inside.";
  }
  std::vector<std::string> unread;
  for (const Site& input : InputsOf(site)) {
    const Fact& fact = input.fact();
    if (LacksElements(fact)) unread.push_back(Quoted(input.name));
  }
  if (unread.empty()) return "the operator's shape rule cannot express it.";
  return Format("it depends on elements that only a run knows, those of {}.", Join(unread, " or "));
}

Explanation::Step StepAt(const Site& site) {
  const Fact& fact = site.fact();
  Explanation::Step step{site.name, fact.type, fact.values, ""};
  if (!site.producer()) {
    step.source = fact.constant       ? "an initializer"
                  : site.frame->owner ? "an input from " + ir::DescribeNode(*site.frame->owner)
                                      : "an input of the model";
    return step;
  }
  constexpr size_t kMostShown = 6;
  std::vector<std::string> inputs;
  for (const Site& input : InputsOf(site)) {
    if (inputs.size() == kMostShown) {
      inputs.emplace_back("...");
      break;
    }
    const std::optional<Dims>& values = input.fact().values;
    inputs.push_back(Format("{} ({}{})", Quoted(input.name), input.fact().type,
                            values ? " = " + ToString(*values) : ""));
  }
  step.source = ir::DescribeNode(*site.producer()) + (inputs.empty() ? "" : " of " + Join(inputs));
  return step;
}

}  // namespace

struct Inference::State {
  State(const Model& model, const InferOptions& options) : inferred(model, model.graph, options) {
    Index(model.graph, inferred.scope, nullptr, nullptr);
  }

  void Index(const Graph& graph, const Scope& scope, const Frame* outer, const Node* owner) {
    Frame& frame = frames.emplace_back(Frame{&scope, outer, owner, {}});
    ir::ForEachDefinition(graph, [&](const std::string& name) { frame.producers[name] = nullptr; });
    for (const Node& node : graph.nodes) {
      for (const std::string& name : node.outputs) {
        if (!name.empty()) frame.producers[name] = &node;
      }
      ir::ForEachSubgraph(node, [&](const Graph& subgraph) {
        if (const Scope* inner = scope.Inner(subgraph)) Index(subgraph, *inner, &frame, &node);
      });
    }
  }

  Site Locate(std::string_view name) const {
    for (const Frame& frame : frames) {
      if (frame.producers.contains(name)) return {std::string(name), &frame};
    }
    std::vector<std::string> known;
    for (const Frame& frame : frames) {
      for (const auto& [other, producer] : frame.producers) known.push_back(other);
    }
    std::sort(known.begin(), known.end());
    Fail<InputError>("the model has no value named {}. Name an input or a node's output.{}",
                     Quoted(name), DidYouMean(name, known));
  }

  analysis::InferredGraph inferred;
  std::deque<Frame> frames;
};

Inference::Inference(const Model& model, const InferOptions& options)
    : state_(std::make_shared<State>(model, options)) {}

InferredValue Inference::Get(std::string_view value) const {
  return analysis::ToPublic(state_->Locate(value).fact());
}

std::vector<InferenceGap> Inference::gaps() const {
  return analysis::GapsOf(state_->inferred.scope);
}

Explanation Inference::Explain(std::string_view value) const {
  Site site = state_->Locate(value);
  const bool exact = IsExact(site.fact().type);
  Explanation explanation;
  std::unordered_set<const Fact*> seen;  // A faulty graph may have a cycle.
  for (;;) {
    std::optional<Site> source = exact ? SourceOfShape(site) : SourceOfLoss(site);
    if (!seen.insert(&site.fact()).second) source.reset();
    // Nodes that only pass a shape on are left out.
    if (!source || explanation.steps.empty() ||
        source->fact().type.dims() != site.fact().type.dims() ||
        source->fact().values != site.fact().values) {
      explanation.steps.push_back(StepAt(site));
    }
    if (!source) break;
    site = *std::move(source);
  }
  if (!exact) {
    const std::vector<Site> trail = FaultOf(site) ? std::vector<Site>() : TrailOfLostElements(site);
    for (const Site& step : trail) explanation.steps.push_back(StepAt(step));
    explanation.loss = trail.empty() || FaultOf(trail.back())
                           ? ReasonForLoss(trail.empty() ? site : trail.back())
                           : "its elements serve as sizes, but no expression gives them exactly.";
  }
  std::reverse(explanation.steps.begin(), explanation.steps.end());
  return explanation;
}

std::string ToString(const Explanation& explanation) {
  std::string text;
  for (const Explanation::Step& step : explanation.steps) {
    text += Format("{}: {}{}\n    {}\n", Quoted(step.value), step.type,
                   step.values ? " = " + ToString(*step.values) : "", step.source);
    if (&step == explanation.steps.data() && !explanation.loss.empty()) {
      text += Format("    The shape is lost here: {}\n", explanation.loss);
    }
  }
  return text;
}

}  // namespace sard
