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

void Scope::NodeContext::ReplaceInputs(const std::vector<Fact>& facts) {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i]) inputs_[i] = &facts[i];
  }
}

bool Scope::NodeContext::IsSizeOfAxis(const Dim& value) const {
  for (const Scope* scope = scope_; scope; scope = scope->outer_) {
    if (scope->axis_sizes_.contains(value)) return true;
  }
  return false;
}

bool Scope::NodeContext::Assume(const ops::Bound& bound) const {
  return scope_->environment().assumes && scope_->environment().assumes(bound);
}

void Scope::NodeContext::NoteEqual(const Dim& a, const Dim& b) const {
  // A subgraph need not run.
  if (scope_->environment().on_equal && !scope_->in_subgraph_) scope_->environment().on_equal(a, b);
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
  ReportFaults(inner, place);
}

// A loop's last pass is the one that holds in every iteration, so it overrules the earlier ones.
void Scope::NodeContext::ReportFaults(const Scope& inner, const std::string& place) {
  std::vector<Fault>& faults = *inner_faults_;
  const auto is_here = [&](const Fault& fault) { return fault.path[0] == place; };
  std::erase_if(faults, [&](const Fault& fault) { return fault.is_avoidable && is_here(fault); });
  if (std::any_of(faults.begin(), faults.end(), is_here)) return;
  for (Fault fault : inner.faults_) {
    fault.path.insert(fault.path.begin(), place);
    faults.push_back(std::move(fault));
  }
}

bool Scope::NodeContext::MayTakeEitherBranch() {
  if (node().op_type != "If" || !CanonicalDomain(node().domain).empty()) return false;
  const std::optional<Dims> condition = Values(0);
  return !condition || condition->size() != 1 || !condition->front().is_number();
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
  // If neither branch fits, no run can avoid the fault.
  const auto misfits = [](const Fault& fault) {
    return fault.is_avoidable && fault.path.size() == 1;
  };
  if (inner && !scope_->is_avoidable_ && MayTakeEitherBranch()) {
    const auto fault = std::find_if(inner->faults_.begin(), inner->faults_.end(), misfits);
    if (fault != inner->faults_.end() && ++misfit_branches_ == 2) {
      inner_faults_->clear();
      Fail<ShapeError>("neither branch fits. Attribute {}: {}: {}", Quoted(attribute),
                       fault->path[0], fault->message);
    }
  }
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
  const bool gains_little = work().is_cut && scope_->depth_ > work().depth;
  if (repeats && (gains_little || work().repeated_nodes > kMostRepeats * work().nodes))
    return nullptr;
  const Graph& graph = holder.graphs[0];
  auto inner = std::make_shared<Scope>(scope_->Nested());
  inner->in_subgraph_ = true;
  inner->is_avoidable_ |= MayTakeEitherBranch();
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
