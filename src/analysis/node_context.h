// The inside of a Scope: what a shape rule sees of one node.
#pragma once

#include <string>
#include <vector>

#include "analysis/inference.h"
#include "base/function_ref.h"

namespace sard::analysis {

// What has been spent on one node of an outermost scope, with all that is nested in it.
struct Scope::Work {
  int depth = 0;  // Of that scope.
  int64_t nodes = 0;
  int64_t repeated_nodes = 0;  // Visits after the first, which `nodes` leaves out.
  int open_repeats = 0;
  bool is_cut = false;  // Whether a subgraph was too deep to infer. Repeats would then gain little.
};

class Scope::NodeContext final : public ShapeContext, public ops::SizeReasoning {
 public:
  // Throws if an input is not defined.
  NodeContext(Scope& scope, const Node& node, std::vector<Fault>& inner_faults);

  // Null for an input that is left out.
  const std::vector<const Fact*>& inputs() const { return inputs_; }
  std::vector<ValueType> InferSubgraph(std::string_view attribute,
                                       const std::vector<ValueType>& inputs) override;
  // Infers a subgraph or a body in `inner`. Its faults, thrown or collected, get `place`.
  void RunInside(Scope& inner, const std::string& place, const std::vector<Node>& nodes,
                 FunctionRef<void()> declare_sources, FunctionRef<void()> read_outputs);
  // The floating-point operations of the subgraphs, as often as they run.
  Dim SubgraphFlops();
  // Shows the rule other facts in place of the inputs' own. They must outlive the context's use.
  void ReplaceInputs(const std::vector<Fact>& facts);

  bool IsSizeOfAxis(const Dim& value) const override;
  bool Assume(const ops::Bound& bound) const override;
  void NoteEqual(const Dim& a, const Dim& b) const override;

 private:
  const ValueType& TypeOfInput(int index) const override { return inputs_[index]->type; }
  const Tensor* ConstantOfInput(int index) override;
  const Dims* SymbolsOfInput(int index) override;
  // One pass over the attribute's graph. Null if it is too deep, or one repeat too many.
  std::shared_ptr<Scope> Pass(const Attribute& holder, bool repeats,
                              FunctionRef<void(Scope&)> declare_sources);
  void SizeScanOutputs(const Attribute& holder, std::vector<ValueType> inputs,
                       std::vector<ValueType>& outputs);
  bool MayTakeEitherBranch();
  void ReportFaults(const Scope& inner, const std::string& place);
  Dim TripCount();
  Work& work();

  Scope* scope_;
  std::vector<const Fact*> inputs_;
  std::vector<std::optional<Tensor>> constants_;
  std::vector<Fault>* inner_faults_;
  std::vector<std::pair<const Graph*, Dim>> subgraph_flops_;
  int misfit_branches_ = 0;
  Work own_work_;
};

}  // namespace sard::analysis
