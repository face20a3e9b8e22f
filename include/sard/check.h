// The checker, which finds all faults of a model in one pass.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sard/error.h"
#include "sard/limits.h"
#include "sard/model.h"
#include "sard/registry.h"
#include "sard/value.h"

namespace sard {

enum class Severity {
  kWarning,  // Legal, but suspect.
  kError,
};

struct Finding {
  Severity severity;
  ErrorKind kind;
  // From the outside in, such as: node "loop" (Loop), attribute "body", node "add" (Add). Empty for
  // the part that was checked itself.
  std::vector<std::string> path;
  std::string message;  // The cause and the remedy.
};

SARD_API std::string ToString(Severity severity);       // "warning", "error"
SARD_API std::string ToString(const Finding& finding);  // "error: place: message"

struct SARD_API CheckReport {
  int64_t Count(Severity severity) const;
  bool ok() const { return Count(Severity::kError) == 0; }
  // Throws the first error's class, with a message that lists the errors.
  void ThrowIfFaulty() const;

  std::vector<Finding> findings;  // Errors first.
};

struct CheckOptions {
  // Whether to infer types and shapes as well, or to check the structure alone.
  bool shapes = true;
  // Whether an operator of a custom domain with no schema is an error, rather than a warning.
  bool requires_schemas = false;
  Registry registry = Registry::Global();
  Limits limits = {};
};

// What a part needs to know of the model around it.
struct CheckContext {
  std::vector<Opset> opsets = {};  // If empty, the newest of each domain.
  int64_t ir_version = 0;          // If 0, the newest.
  // The values that enclosing graphs define, for a subgraph or a node with subgraphs.
  std::vector<ValueInfo> outer_values = {};
};

// None of these throws on a fault, and none reads weights.
SARD_API CheckReport Check(const Model& model, const CheckOptions& options = {});
SARD_API CheckReport Check(const Graph& graph, const CheckContext& context = {},
                           const CheckOptions& options = {});
// An input that is not among the outer values is taken to be defined, with an unknown type.
SARD_API CheckReport Check(const Node& node, const CheckContext& context = {},
                           const CheckOptions& options = {});
// Also checks that the function's opsets suit those of the context, if it has any.
SARD_API CheckReport Check(const Function& function, const CheckContext& context = {},
                           const CheckOptions& options = {});
SARD_API CheckReport Check(const Attribute& attribute, const CheckContext& context = {},
                           const CheckOptions& options = {});
// As an input or output of a main graph, which needs a type.
SARD_API CheckReport Check(const ValueInfo& value, const CheckOptions& options = {});
SARD_API CheckReport Check(const StoredTensor& tensor, const CheckOptions& options = {});
SARD_API CheckReport Check(const SparseTensor& tensor, const CheckOptions& options = {});
// A sequence, a map or an optional.
SARD_API CheckReport Check(const Value& value, const CheckOptions& options = {});

}  // namespace sard
