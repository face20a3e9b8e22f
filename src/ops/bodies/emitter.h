// Writing nodes as formulas, in the form that a given opset wants.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <vector>

#include "base/format.h"
#include "base/function_ref.h"
#include "sard/schema.h"

namespace sard::ops {

class Emitter;
using IntList = std::vector<int64_t>;

// A value in a formula. It is false if it stands for an input that is left out.
struct Term {
  Emitter* emitter = nullptr;
  std::string name = {};
  // Of an input, all that inference knows. Of any other value, just the element type.
  ValueType type = {};

  explicit operator bool() const { return !name.empty(); }
  // These throw an UnsupportedError if inference did not find the answer.
  ElementType element_type() const;
  int rank() const;
  int64_t size(int axis) const;
  // Checks the axis, and counts it from the front.
  int Axis(int64_t axis) const;
  // An unknown, if the size is not known.
  Dim dim(int axis) const;
};
using Terms = std::vector<Term>;

Term operator+(const Term& a, const Term& b);
Term operator-(const Term& a, const Term& b);
Term operator*(const Term& a, const Term& b);
Term operator/(const Term& a, const Term& b);
Term operator<(const Term& a, const Term& b);
// The number takes the term's type.
Term operator+(const Term& a, double b);
Term operator-(const Term& a, double b);
Term operator*(const Term& a, double b);
Term operator/(const Term& a, double b);
Term operator<(const Term& a, double b);
Term operator>(const Term& a, double b);

// Emits the nodes that stand in for one node.
class Emitter {
 public:
  Emitter(const OpNode& node, std::vector<ValueType> input_types, int64_t opset,
          std::vector<Node>& nodes, std::function<std::string()> new_name);
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;

  const OpNode& node() const { return node_; }
  int64_t opset() const { return opset_; }
  Term Input(size_t index);
  Terms Inputs();
  bool HasOutput(size_t index) const { return node_.node().HasOutput(index); }
  // Ignores an output that the node leaves out.
  void SetOutput(size_t index, const Term& value);
  const std::vector<std::string>& outputs() const { return outputs_; }

  // The result has the element type of the first input.
  Term Op(std::string op_type, const Terms& inputs, std::vector<Attribute> attributes = {});
  // The result is bool.
  Term Test(std::string op_type, const Terms& inputs);
  // Adds `node` with these inputs, and new outputs of unknown types.
  Terms Add(Node node, const Terms& inputs, size_t num_outputs);

  Term Constant(const Tensor& value);
  Term Ints(const IntList& values);
  Term Int(int64_t value);
  Term Number(double value, ElementType type);
  Term Like(double value, const Term& other);

  Term Cast(const Term& x, ElementType type);
  Term CastLike(const Term& x, const Term& other);
  Term Where(const Term& condition, const Term& yes, const Term& no);
  // With no axes, over all.
  Term Reduce(std::string op_type, const Term& x, const IntList& axes, bool keepdims = true);
  Term Unsqueeze(const Term& x, const IntList& axes);
  Term Squeeze(const Term& x, const IntList& axes);
  Term Transpose(const Term& x, IntList permutation);
  Term Concat(const Terms& parts, int64_t axis = 0);
  Term Slice(const Term& x, int64_t axis, int64_t start, int64_t end, int64_t step = 1);
  Term Gather(const Term& x, const Term& indices, int64_t axis = 0);
  // Here 0 copies a size, and -1 takes the rest.
  Term Reshape(const Term& x, const IntList& shape);
  // Here 0 is a size like any other, in every opset.
  Term ReshapeExactly(const Term& x, const Term& shape);
  // The elements of `x`, with a size of 0 wherever `shape` has one. A Reshape of this to `shape`
  // means the same with or without allowzero.
  Term EmptyWhereZero(const Term& x, const Term& shape);
  Term Zeros(const Term& shape, ElementType type);

  // These three give int64 vectors, which are constants where the sizes are known.
  Term Shape(const Term& x);
  Term Size(const Term& x, int axis);
  // 0 up to the one element of `count`.
  Term Iota(const Term& count);

  // A graph of the nodes that `build` emits. They may read outer terms.
  Graph Subgraph(std::string name, const std::vector<ValueType>& input_types,
                 FunctionRef<Terms(const Terms&)> build);
  // Emits a copy of the graph's nodes, which reads `arguments`.
  Terms Embed(const Graph& graph, const Terms& arguments);

 protected:
  std::vector<Node>& nodes() { return nodes_; }

 private:
  Term WithAxes(std::string op_type, const Term& x, const IntList& axes, int input_since,
                std::vector<Attribute> attributes = {});

  OpNode node_;
  std::vector<ValueType> input_types_;
  int64_t opset_;
  std::vector<Node>& nodes_;
  std::function<std::string()> new_name_;
  std::vector<std::string> outputs_;
};

// `first` up to `last`.
IntList Sequence(int64_t first, int64_t last);

struct BodyEntry {
  std::string_view op_type;
  int since;  // The first opset in which the body holds.
  // Returns output 0, and sets any others.
  Term (*formula)(Emitter&);
  std::string_view domain = {};
};
// Call this from a static initialiser.
bool AddBodies(std::initializer_list<BodyEntry> bodies);

}  // namespace sard::ops
