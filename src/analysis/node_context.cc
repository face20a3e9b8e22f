#include "analysis/node_context.h"

#include <algorithm>

#include "analysis/constants.h"

namespace sard::analysis {
namespace {

// A loop's rule infers its body until the shapes settle, which is exponential in nested loops.
// Once the repeats have cost this many times the first visits, a body's shapes are given up.
constexpr int64_t kMostRepeats = 64;

}  // namespace

Scope::NodeContext::NodeContext(Scope& scope, const Node& node, std::vector<Fault>& inner_faults)
    : ShapeContext(node), scope_(&scope), inner_faults_(&inner_faults) {
  inputs_.reserve(node.inputs.size());
  for (const std::string& name : node.inputs) {
    inputs_.push_back(name.empty() ? nullptr : scope.Find(name));
    if (!name.empty() && !inputs_.back()) {
      Fail<ModelError>(
          "it reads {}, which no input, initializer or earlier node defines. Define it, or "
          "correct the name.",
          Quoted(name));
    }
  }
}

Scope::Work& Scope::NodeContext::work() { return scope_->work_ ? *scope_->work_ : own_work_; }

const Tensor* Scope::NodeContext::ConstantOfInput(int index) {
  if (!inputs_[index]->constant) return nullptr;
  constants_.resize(inputs_.size());
  std::optional<Tensor>& tensor = constants_[index];
  if (!tensor) tensor = ReadConstant(*inputs_[index]);
  return tensor ? &*tensor : nullptr;
}

const Dims* Scope::NodeContext::SymbolsOfInput(int index) {
  const std::optional<Dims>& values = inputs_[index]->values;
  return values ? &*values : nullptr;
}

void Scope::NodeContext::RunInside(Scope& inner, const std::string& place,
                                   const std::vector<Node>& nodes,
                                   FunctionRef<void()> declare_sources,
                                   FunctionRef<void()> read_outputs) {
  inner.work_ = &work();
  try {
    declare_sources();
    inner.VisitAll(nodes);
    read_outputs();
  } catch (Error& error) {
    // A limit is about the whole nest, and a path through all of it would bury the cause.
    if (error.kind() != ErrorKind::kLimit) error.AddPlace(place);
    throw;
  }
  inner.work_ = nullptr;
  const bool reported =
      std::find(faulty_places_.begin(), faulty_places_.end(), place) != faulty_places_.end();
  if (inner.faults_.empty() || reported) return;
  faulty_places_.push_back(place);
  for (Fault fault : inner.faults_) {
    fault.path.insert(fault.path.begin(), place);
    inner_faults_->push_back(std::move(fault));
  }
}

std::vector<ValueType> Scope::NodeContext::InferSubgraph(std::string_view attribute,
                                                         const std::vector<ValueType>& inputs) {
  const Attribute* holder = node().FindAttribute(attribute);
  if (!holder || holder->graphs.empty()) {
    Fail<ModelError>("attribute {} holds no graph. Give it one.", Quoted(attribute));
  }
  const Graph& graph = holder->graphs[0];
  scope_->inner_.erase(&graph);
  const bool repeats =
      std::erase_if(subgraph_flops_, [&](const auto& entry) { return entry.first == &graph; }) > 0;

  std::vector<ValueType> outputs;
  if (repeats && work().repeated_nodes > kMostRepeats * work().nodes) {
    for (const ValueInfo& output : graph.outputs) outputs.push_back(WithoutSizes(output.type));
    subgraph_flops_.emplace_back(&graph, Dim::Unknown());
    return outputs;
  }
  const auto inner = std::make_shared<Scope>(scope_->Nested());
  const auto read_outputs = [&] {
    for (const ValueInfo& output : graph.outputs) {
      const ValueType found = inner->OutputFact(output.name).type;
      outputs.push_back(Merge(found, WithoutSizes(output.type)).value_or(found));
    }
  };
  work().open_repeats += repeats ? 1 : 0;
  RunInside(
      *inner, Format("attribute {}", Quoted(attribute)), graph.nodes,
      [&] { inner->DeclareSources(graph, &inputs); }, read_outputs);
  work().open_repeats -= repeats ? 1 : 0;
  subgraph_flops_.emplace_back(&graph, inner->TakeFlops());
  if (scope_->environment().keeps_subgraphs) scope_->inner_[&graph] = inner;
  return outputs;
}

// For a Loop this is the most that its trip count allows.
Dim Scope::NodeContext::TripCount() {
  if (node().op_type == "If") return 1;
  if (node().op_type == "Loop") {
    const std::optional<Dims> count = Values(0);
    return count && count->size() == 1 ? Max((*count)[0], 0) : Dim::Unknown();
  }
  const bool scans_first_axis = node().op_type == "Scan" &&
                                !node().FindAttribute("scan_input_axes") &&
                                FindOpset(*scope_->opsets_) > 8;
  const ValueType& last = Input(num_inputs() - 1);
  return scans_first_axis && last.rank() > 0 ? last.dim(0) : Dim::Unknown();
}

Dim Scope::NodeContext::SubgraphFlops() {
  Dim most = 0;
  for (const auto& [graph, flops] : subgraph_flops_) most = Max(most, flops);
  return most * TripCount();
}

}  // namespace sard::analysis
