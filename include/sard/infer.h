// Shape inference: the type and the symbolic shape of every value, before any run.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "sard/error.h"
#include "sard/limits.h"
#include "sard/model.h"
#include "sard/registry.h"

namespace sard {

struct InferOptions {
  // Strict inference throws at the first fault or unknown operator. Lenient inference goes on: the
  // outputs of a faulty node are unknown, and those of an unknown operator are as declared.
  bool strict = false;
  // Sizes for named dimensions of the inputs. A name that no input has is an InputError.
  std::map<std::string, int64_t> dims = {};
  Registry registry = Registry::Global();
  Limits limits = {};
};

// What is known of one value.
struct InferredValue {
  ValueType type;
  // The elements of a small integer or bool tensor, which may be symbols.
  std::optional<Dims> values = {};
  // The elements of a constant, or of a small tensor that is computed from constants alone.
  std::optional<StoredTensor> constant = {};
};

// A node that lenient inference went past.
struct InferenceGap {
  ErrorKind kind;
  std::string message;  // With the path to the node.
  bool is_unknown_operator;
};

struct InferenceSummary {
  int64_t num_values = 0;  // The outputs of nodes, in subgraphs too.
  int64_t num_exact = 0;   // Those whose every size is a number or follows from the inputs' sizes.
  std::vector<InferenceGap> gaps;
};

// Where a value's shape came from, or where it was lost.
struct Explanation {
  struct Step {
    std::string value;
    ValueType type;
    std::optional<Dims> values;
    std::string source;  // Such as: node "conv1" (Conv) of "x" (float[1, 3, h, w]), ...
  };

  // From the origin to the value that was asked about.
  std::vector<Step> steps;
  // Why the first step's shape is not exact. Empty if the value's shape is exact.
  std::string loss;
};

SARD_API std::string ToString(const Explanation& explanation);

// The result of inferring a model, which stays unchanged and must outlive this object.
class SARD_API Inference {
 public:
  explicit Inference(const Model& model, const InferOptions& options = {});

  // These look in the main graph first, and then in subgraphs. An unknown name is an InputError.
  InferredValue Get(std::string_view value) const;
  Explanation Explain(std::string_view value) const;

  std::vector<InferenceGap> gaps() const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

// Replaces the value_info of the graph and its subgraphs, refines the types of their outputs, and
// writes `options.dims` into the inputs. A size that depends on data gets a fresh name. If this
// throws, the model is as it was.
SARD_API InferenceSummary InferShapes(Model& model, const InferOptions& options = {});
// The same for a graph that belongs to no model.
SARD_API InferenceSummary InferShapes(Graph& graph, const std::vector<Opset>& opsets,
                                      const InferOptions& options = {});

// The outputs of one node. `inputs` has each value that the node or its subgraphs read, by name.
SARD_API std::vector<InferredValue> InferNode(const Node& node,
                                              const std::map<std::string, InferredValue>& inputs,
                                              const std::vector<Opset>& opsets,
                                              const InferOptions& options = {.strict = true});
// The outputs of a call. An input with no value is left out. `callees` are the local functions
// that the body calls.
SARD_API std::vector<InferredValue> InferCall(
    const Function& function, const std::vector<std::optional<InferredValue>>& inputs,
    const std::vector<Attribute>& attributes = {}, const std::vector<Function>& callees = {},
    const InferOptions& options = {.strict = true});

// Makes symbols whose names a model does not use, alone or in an expression.
class SARD_API SymbolMaker {
 public:
  SymbolMaker() = default;
  explicit SymbolMaker(const Model& model);

  // Keeps clear of this graph's names too.
  void Avoid(const Graph& graph);
  void Avoid(const ValueType& type);
  Dim Make(std::string_view prefix = "unknown_");

 private:
  std::unordered_set<std::string> taken_;
  int64_t next_ = 0;
};

}  // namespace sard
