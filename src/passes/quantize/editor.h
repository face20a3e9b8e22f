// What the quantising passes share: finding layers, and writing a graph anew, node by node.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/thread_pool.h"
#include "passes/names.h"
#include "sard/optimize.h"
#include "sard/quantize_options.h"

namespace sard::passes {

// One model's quantisation.
struct QuantizeJob {
  QuantizeJob(const Model& model, const QuantizeOptions& options);

  bool Excludes(const Node& node) const;
  void Report(std::string_view stage, double done, double total) const;
  // For the pass that writes the result.
  void CountNodes(const Graph& graph);
  void FinishNode() { Report("quantizing", ++nodes_done, num_nodes); }

  const QuantizeOptions& options;
  StringSet excluded;
  UniqueNames names;
  ThreadPool pool;
  std::map<std::string, int64_t> quantized;
  double num_nodes = 0;
  double nodes_done = 0;
};

// A node with constant weights, seen as a matrix with a row for each output channel.
struct WeightedLayer {
  enum class Kind {
    kProduct,  // MatMul or Gemm.
    kConv,
    kTable,  // A Gather of embeddings, each of which counts as a channel.
  };

  int64_t channels() const { return weights->dims[channels_first ? 0 : 1]; }
  int64_t length() const { return Shape(weights->dims).NumElements() / channels(); }
  int64_t taps() const { return kind == Kind::kConv ? length() / weights->dims[1] : 1; }
  // Calls `visit` on several threads, with a copy of each channel's weights.
  void ForEachChannel(ThreadPool& pool,
                      FunctionRef<void(int64_t channel, std::span<float> row)> visit) const;

  Kind kind;
  const StoredTensor* weights;
  ElementType type;  // What the node computes in. The weights may be stored in a narrower one.
  bool channels_first = true;
  const StoredTensor* bias = nullptr;  // One number for each channel.
  Node* bias_adder = nullptr;          // The Add that has its bias, if the node has none.
};

inline bool IsStandard(const Node& node, std::string_view op_type) {
  return node.op_type == op_type && CanonicalDomain(node.domain).empty();
}
inline bool Is16BitFloat(ElementType type) { return type == kFloat16 || type == kBFloat16; }
float NumberOf(const Node& node, std::string_view attribute, float otherwise);
Node CastNode(const std::string& input, const std::string& output, ElementType type);
std::span<const float> FloatsOf(const Tensor& tensor);
// Whether it could be trained weights: it has no NaN, and nothing as large as a mask's -3e38.
bool IsOrdinary(const StoredTensor& constant);
// Whether it has only whole numbers, as ids and positions are, and one is beyond `limit`.
bool HasCountsBeyond(const StoredTensor& constant, float limit);

// The model has been checked, its nodes are in order, its constants are initializers, and no name
// shadows another.
class GraphEditor {
 public:
  GraphEditor(Graph& graph, QuantizeJob& job, GraphEditor* outer = nullptr);

  const Graph& graph() const { return graph_; }
  int depth() const { return outer_ ? outer_->depth() + 1 : 0; }
  bool IsOutput(std::string_view value) const { return outputs_.contains(value); }
  // A float constant of this graph or one around it, or null. In the integer modes it may be one of
  // 16 bits, and `value` may be its Cast to float.
  const StoredTensor* Constant(std::string_view value) const;
  ElementType TypeOfConstant(std::string_view value) const { return Find(value)->type; }
  // The node that has the one use of the value. It must not have been visited yet.
  Node* OnlyReader(std::string_view value) const;
  // The layer without its bias. Nothing for a node that is excluded.
  std::optional<WeightedLayer> WeightsOf(const Node& node) const;
  // Nothing either if the node does more than an integer layer can.
  std::optional<WeightedLayer> LayerOf(const Node& node) const;

  // Calls `visit` with each node in turn, to add what stands for it. `enter` gets the editors of
  // its subgraphs first.
  void Rewrite(FunctionRef<void(Node&)> visit, FunctionRef<void(GraphEditor&)> enter);
  void Add(Node node) { nodes_.push_back(std::move(node)); }
  // These return the name that they made of `name`.
  std::string Add(std::string op_type, std::vector<std::string> inputs, const std::string& name,
                  std::vector<Attribute> attributes = {});
  std::string AddCast(const std::string& input, ElementType type, const std::string& name);
  std::string AddConstant(const Tensor& tensor, const std::string& name);

  // The editor of the graph that has this constant. What is made of a weight is added there, so
  // that branches can share it.
  GraphEditor& OwnerOf(const StoredTensor& constant);
  // Notes of what has been made already. Those of outer graphs are seen too.
  void Remember(const std::string& key, std::vector<std::string> names);
  const std::vector<std::string>* Recall(const std::string& key) const;

 private:
  // A value that is an initializer, or a Cast or a Transpose of one.
  struct Known {
    const StoredTensor* tensor;
    ElementType type;
    bool is_transposed = false;
  };

  const Known* Find(std::string_view value) const;
  void FollowConstant(const Node& node);

  Graph& graph_;
  QuantizeJob& job_;
  GraphEditor* outer_;
  StringSet outputs_;
  StringMap<Known> constants_;
  StringMap<Node*> readers_;  // Null if there are several.
  StringMap<std::vector<std::string>> notes_;
  std::vector<Node> nodes_;
  std::vector<StoredTensor> new_constants_;
};

}  // namespace sard::passes
