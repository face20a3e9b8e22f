#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "sard/model.h"

namespace sard {

// What a shape rule reads and writes. Static inference gives it symbols, and a run gives it
// numbers. Before the rule is called, the inputs' types have been checked against the schema, and
// each output whose constraint decides its element type has that type. Methods that check throw a
// ShapeError.
class SARD_API ShapeContext {
 public:
  ShapeContext(const ShapeContext&) = delete;
  ShapeContext& operator=(const ShapeContext&) = delete;
  virtual ~ShapeContext();

  const Node& node() const { return *node_; }
  int num_inputs() const { return static_cast<int>(node_->inputs.size()); }
  int num_outputs() const { return static_cast<int>(node_->outputs.size()); }
  bool HasInput(int index) const { return node_->HasInput(index); }
  bool HasOutput(int index) const { return node_->HasOutput(index); }

  // An unknown type if the input is left out.
  const ValueType& Input(int index) const;
  bool HasRank(int index) const { return Input(index).has_rank(); }
  // Checks that the input has this rank. If its rank is unknown, gives that many unknowns.
  Dims InputDims(int index, int rank) const;
  // The input's elements, if they are known. A run knows all, and calls the rule again when the
  // elements of an input that it read have changed. So read only small ones.
  const Tensor* Constant(int index);
  // The elements of a small integer or bool input, which may be symbols. Nothing if they are
  // unknown or the input is left out.
  std::optional<Dims> Values(int index);
  // The same, if all are numbers.
  std::optional<std::vector<int64_t>> Ints(int index);
  // The input's elements as sizes, with unknowns where only their count is known.
  std::optional<Dims> ShapeFromValues(int index);

  // These ignore an output that the node leaves out. An output whose shape stays open in a run is
  // sized by the kernel.
  void SetOutput(int index, ValueType type);
  void SetDims(int index, Dims dims);
  void SetElementType(int index, ElementType type);
  // Gives the output the input's dims, if they are known.
  void CopyDims(int input, int output);
  // For a propagation rule: the elements of a small integer or bool output.
  void SetValues(int index, Dims values);
  const ValueType& Output(int index) const { return outputs_.at(index); }
  const std::optional<Dims>& OutputValues(int index) const { return values_.at(index); }

  // The types of the outputs of a graph attribute, given those of its inputs.
  virtual std::vector<ValueType> InferSubgraph(std::string_view attribute,
                                               const std::vector<ValueType>& inputs);

  // Checks that `axis` is from -rank to rank - 1, and counts it from the front.
  int Axis(std::string_view name, int64_t axis, int rank) const;
  // The same for a list, which may not name an axis twice.
  std::vector<int> Axes(std::string_view name, const std::vector<int64_t>& axes, int rank) const;
  // Checks that two sizes can be equal. `what` names them, as in "the channel counts".
  Dim Unify(const Dim& a, const Dim& b, std::string_view what) const;
  // NumPy's broadcasting.
  Dims Broadcast(const Dims& a, const Dims& b) const;
  // Broadcasts all inputs together. Nothing if the rank of one is unknown.
  std::optional<Dims> BroadcastInputs() const;
  // Checks that the input, if present, broadcasts to `target` without growing it.
  void CheckBroadcastsTo(int index, const Dims& target) const;
  // Checks that the input, if present, has exactly one element.
  void CheckSingleElement(int index) const;
  // For messages: input "x" (float[batch, 3]).
  std::string DescribeInput(int index) const;

 protected:
  explicit ShapeContext(const Node& node);

  // These are called only for inputs that are present.
  virtual const ValueType& TypeOfInput(int index) const = 0;
  virtual const Tensor* ConstantOfInput(int index) = 0;
  virtual const Dims* SymbolsOfInput(int index);

 private:
  const Node* node_;
  std::vector<ValueType> outputs_;
  std::vector<std::optional<Dims>> values_;
};

}  // namespace sard
