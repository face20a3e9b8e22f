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
  own_work_.depth = scope.depth_;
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
  const bool repeats =
      std::erase_if(subgraph_flops_, [&](const auto& entry) { return entry.first == &graph; }) > 0;
  const std::shared_ptr<Scope> inner =
      Pass(*holder, repeats, [&](Scope& scope) { scope.DeclareSources(graph, &inputs); });
  subgraph_flops_.emplace_back(&graph, inner ? inner->TakeFlops() : Dim::Unknown());
  if (scope_->environment().keeps_subgraphs) scope_->inner_[&graph] = inner;

  std::vector<ValueType> outputs;
  for (const ValueInfo& output : graph.outputs) {
    const ValueType found = inner ? inner->OutputFact(output.name).type : ValueType();
    outputs.push_back(Merge(found, WithoutSizes(output.type)).value_or(found));
  }
  if (node().op_type == "Loop" && CanonicalDomain(node().domain).empty()) {
    SizeScanOutputs(*holder, inputs, outputs);
  }
  return outputs;
}

std::shared_ptr<Scope> Scope::NodeContext::Pass(const Attribute& holder, bool repeats,
                                                FunctionRef<void(Scope&)> declare_sources) {
  if (scope_->depth_ - work().depth >= scope_->environment().subgraph_levels) {
    work().is_cut = true;
    return nullptr;
  }
  if (repeats && (work().is_cut || work().repeated_nodes > kMostRepeats * work().nodes))
    return nullptr;
  const Graph& graph = holder.graphs[0];
  auto inner = std::make_shared<Scope>(scope_->Nested());
  const auto find_outputs = [&] {
    for (const ValueInfo& output : graph.outputs) inner->OutputFact(output.name);
  };
  work().open_repeats += repeats ? 1 : 0;
  RunInside(
      *inner, Format("attribute {}", Quoted(holder.name)), graph.nodes,
      [&] { declare_sources(*inner); }, find_outputs);
  work().open_repeats -= repeats ? 1 : 0;
  return inner;
}

// A scan output has one shape in all iterations, so a size that follows from the iteration's
// number, as that of x[i:i + 1] does, is the one of iteration 0.
void Scope::NodeContext::SizeScanOutputs(const Attribute& holder, std::vector<ValueType> inputs,
                                         std::vector<ValueType>& outputs) {
  // The outputs are the condition, the carried values and the scan outputs.
  const size_t first = inputs.size() - 1;
  const auto is_open = [](const ValueType& type) { return type.has_rank() && !IsExact(type); };
  if (std::none_of(outputs.begin() + std::ssize(inputs) - 1, outputs.end(), is_open)) return;
  for (int i = 2; i < num_inputs(); ++i) {
    if (Input(i).kind() == inputs[i].kind()) inputs[i] = Input(i);
  }
  const Graph& graph = holder.graphs[0];
  const std::shared_ptr<Scope> start = Pass(holder, /*repeats=*/true, [&](Scope& scope) {
    scope.DeclareSources(graph, &inputs);
    scope.Declare(graph.inputs[0].name, PropagatedFact(inputs[0], Dims{0}));
  });
  for (size_t i = first; start && i < outputs.size(); ++i) {
    const ValueType type = start->OutputFact(graph.outputs[i].name).type;
    if (IsExact(type)) outputs[i] = Merge(type, outputs[i]).value_or(outputs[i]);
  }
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
