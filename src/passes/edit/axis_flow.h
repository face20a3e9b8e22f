// Along which axes an operator treats each position by itself, and where those axes come out.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "analysis/inference.h"

namespace sard::passes {

class GraphView;

// A node whose inputs `scope` or `graph` knows.
class AxisFlow {
 public:
  AxisFlow(const Node& node, const analysis::Scope& scope);
  AxisFlow(const Node& node, const GraphView& graph);

  // Null for an unknown or faulty operator.
  const ops::Operator* op() const { return op_; }
  template <class... Ops>
  bool Is() const {
    return op_ && (op_->As<Ops>() || ...);
  }
  const analysis::Fact& Input(int index) const;
  // A list that is an attribute in old opsets and an input in new ones. Nothing if it is unknown.
  std::optional<std::vector<int64_t>> List(int input,
                                           const std::optional<std::vector<int64_t>>& attribute,
                                           std::vector<int64_t> absent = {}) const;

  // The axis of the output whose position i reads only position i of this axis of the input,
  // provided that both have one size. Nothing if there is none, or if that is not known.
  std::optional<int> OutputAxis(int input, int axis, int output = 0) const;

 private:
  // These give a negative number for no axis.
  int Aligned(int input, int axis) const;
  int ThroughMovement(int input, int axis) const;
  int ThroughIndexing(int input, int axis) const;
  int ThroughRows(int input, int axis) const;
  int ThroughProduct(int input, int axis) const;
  int ThroughLayer(int input, int axis, int output) const;

  const Node* node_;
  std::function<const analysis::Fact*(const std::string&)> find_;
  std::shared_ptr<const ops::Operator> parsed_;
  const ops::Operator* op_ = nullptr;
};

}  // namespace sard::passes
