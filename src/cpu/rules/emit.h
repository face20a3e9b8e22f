// Putting an operator's struct into the graph as it is, with no attributes to write and parse
// again. Such nodes are of a domain that no file may use.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ops/operator.h"
#include "passes/rewriter.h"

namespace sard::cpu {

// Lets the model's nodes be of that domain.
void AddOwnDomain(Model& model, Registry& registry);

using OperatorMaker = std::function<std::unique_ptr<const ops::Operator>()>;
Node CarryingNode(std::string op_type, OperatorMaker maker, std::vector<std::string> inputs);

// `op_type` is what the profile shows. It is one of the names that emit.cc lists.
template <class Op>
Node NodeOf(std::string op_type, Op op, std::vector<std::string> inputs) {
  return CarryingNode(
      std::move(op_type),
      [op = std::move(op)] {
        return std::unique_ptr<const ops::Operator>(new ops::OperatorOf<Op>(op));
      },
      std::move(inputs));
}

template <class Op>
std::string Emit(passes::Patch& patch, std::string op_type, Op op,
                 std::vector<std::string> inputs) {
  return patch.AddNode(NodeOf(std::move(op_type), std::move(op), std::move(inputs)))[0];
}

}  // namespace sard::cpu
