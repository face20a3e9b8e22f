// Finding the layers that can be quantised, and their weights.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "passes/editor.h"
#include "passes/quantize/job.h"

namespace sard::passes {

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
  const Node* bias_adder = nullptr;    // The Add that has its bias, if the node has none.
};

inline bool Is16BitFloat(ElementType type) { return type == kFloat16 || type == kBFloat16; }
float NumberOf(const Node& node, std::string_view attribute, float otherwise);
Node CastNode(const std::string& input, const std::string& output, ElementType type);
std::span<const float> FloatsOf(const Tensor& tensor);
// Whether it could be trained weights: it has no NaN, and nothing as large as a mask's -3e38.
bool IsOrdinary(const StoredTensor& constant);
// Whether it has only whole numbers, as ids and positions are, and one is beyond `limit`.
bool HasCountsBeyond(const StoredTensor& constant, float limit);

// An editor that knows the weights. The model has been checked, its nodes are in order, its
// constants are initializers, and no name shadows another.
class LayerEditor : public GraphEditor {
 public:
  LayerEditor(Graph& graph, QuantizeJob& job, LayerEditor* outer = nullptr);

  int depth() const { return outer_ ? outer_->depth() + 1 : 0; }
  // A float constant of this graph or one around it, or null. In the integer modes it may be one of
  // 16 bits, and `value` may be its Cast to float.
  const StoredTensor* Constant(std::string_view value) const;
  ElementType TypeOfConstant(std::string_view value) const { return FindConstant(value)->type; }
  // Whether, before any edit, more than one node of its own graph read these weights.
  bool IsShared(std::string_view value) const { return FindConstant(value)->is_shared; }
  // The layer without its bias. Nothing for a node that is excluded.
  std::optional<WeightedLayer> WeightsOf(const Node& node) const;
  // Nothing either if the node does more than an integer layer can.
  std::optional<WeightedLayer> LayerOf(const Node& node) const;

  // Rebuild, in which `enter` gets the editors of a node's subgraphs before `visit` gets the node.
  void RebuildAll(FunctionRef<void(Node&)> visit, FunctionRef<void(LayerEditor&)> enter);
  std::string AddCast(const std::string& input, ElementType type, const std::string& name);

  // The editor of the graph that has this constant. What is made of a weight is added there, so
  // that branches can share it.
  LayerEditor& OwnerOf(const StoredTensor& constant);
  // Notes of what has been made already. Those of outer graphs are seen too.
  void Remember(const std::string& key, std::vector<std::string> names);
  const std::vector<std::string>* Recall(const std::string& key) const;

 private:
  // A value that is an initializer, or a Cast or a Transpose of one.
  struct Known {
    const StoredTensor* tensor;
    ElementType type;
    bool is_shared;
    bool is_transposed = false;
  };

  const Known* FindConstant(std::string_view value) const;
  void FollowConstant(const Node& node);

  QuantizeJob& job_;
  LayerEditor* outer_;
  StringMap<Known> constants_;
  StringMap<std::vector<std::string>> notes_;
};

}  // namespace sard::passes
