// Calls of local functions: finding the callee, sizing the call, and binding its arguments.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "sard/limits.h"
#include "sard/model.h"

namespace sard::ir {

// For messages: function "local.Gelu", or "local.Gelu:overload".
std::string DescribeFunction(const Function& function);

// An index of a model's functions, which must stay as they are while it is in use.
class FunctionTable {
 public:
  FunctionTable(const std::vector<Function>& functions, const Limits& limits);

  // The function that the node calls, or null. Of two with the same name, the first counts.
  const Function* Find(const Node& node) const;

  // How many nodes there would be, in subgraphs too, if every call were inlined. The time is linear
  // in the size of the model. Throws a ModelError on recursion, and a LimitError if the calls nest
  // too deep or the count is past the limit.
  int64_t CheckExpansion(const std::vector<Node>& nodes);
  int64_t CheckExpansion(const Function& function);

 private:
  // The counts are doubles, as their products can pass 2**64.
  struct Size {
    double nodes = 0;
    int depth = 0;  // Of the calls inside.
    // How often each of the enclosing function's attributes is copied. It may be a graph.
    std::unordered_map<std::string_view, double> copies;
  };

  void Add(const std::vector<Node>& nodes, double times, int depth, Size& size);
  void Add(const Attribute& attribute, double times, int depth, Size& size);
  const Size& Measure(const Function& function, int depth);

  int max_depth_;
  int64_t max_nodes_;
  // By name, overload and domain.
  std::map<std::array<std::string_view, 3>, const Function*> by_name_;
  std::unordered_map<const Function*, Size> sizes_;
  std::vector<const Function*> open_calls_;
};

// Throws if the call has more inputs or outputs than the function.
void CheckArity(const Function& function, const Node& call);

// `body` is a copy of the function's nodes. Each attribute in it that is a reference, in subgraphs
// too, gets the call's value or else the function's default, and is dropped if there is neither.
// Graphs that come from the call are left as they are, so rename the body's values first.
void BindAttributes(std::vector<Node>& body, const Function& function, const Node& call);

// The function's nodes as this call runs them: attributes are bound, and an input that the call
// leaves out is left out wherever it is read. Values keep the function's names.
std::vector<Node> BoundBody(const Function& function, const Node& call);

}  // namespace sard::ir
