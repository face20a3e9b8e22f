#include "ops/bodies/emitter.h"

#include <algorithm>
#include <iterator>

#include "base/string_map.h"
#include "ir/graph_walk.h"
#include "ops/built_in.h"

namespace sard::ops {
namespace {

[[noreturn]] void FailUnknown(std::string_view what, const Term& term) {
  Fail<UnsupportedError>(
      "its rewrite needs the {} of {}, which cannot be inferred. Declare or fix that in the model.",
      what, Quoted(term.name));
}

Term Typed(Term term, ElementType type) {
  term.type = ValueType(type);
  return term;
}

// Gives every name that the graph defines a new one, in nested graphs too.
void RenameAll(Graph& graph, StringMap<std::string> names,
               const std::function<std::string()>& new_name) {
  ir::ForEachDefinition(graph, [&](const std::string& name) { names[name] = new_name(); });
  const auto rename = [&](std::string& name) {
    if (const auto found = names.find(name); found != names.end()) name = found->second;
  };
  for (auto* values : {&graph.inputs, &graph.outputs, &graph.value_info}) {
    for (ValueInfo& value : *values) rename(value.name);
  }
  for (StoredTensor& tensor : graph.initializers) rename(tensor.name);
  for (SparseTensor& tensor : graph.sparse_initializers) rename(tensor.values.name);
  for (Node& node : graph.nodes) {
    for (std::string& input : node.inputs) rename(input);
    for (std::string& output : node.outputs) rename(output);
    ir::ForEachSubgraph(node, [&](Graph& inner) { RenameAll(inner, names, new_name); });
  }
}

}  // namespace

ElementType Term::element_type() const {
  if (type.element_type() == kUndefined) FailUnknown("element type", *this);
  return type.element_type();
}

int Term::rank() const {
  if (!type.has_rank()) FailUnknown("rank", *this);
  return type.rank();
}

int64_t Term::size(int axis) const {
  if (!dim(axis).is_number()) FailUnknown(Format("size of axis {}", axis), *this);
  return dim(axis).number();
}

int Term::Axis(int64_t axis) const {
  if (axis < -rank() || axis >= rank()) {
    Fail<ShapeError>("the axis is {}, but {} is {}. Use an axis from {} to {}.", axis, Quoted(name),
                     type, -rank(), rank() - 1);
  }
  return static_cast<int>(axis < 0 ? axis + rank() : axis);
}

Dim Term::dim(int axis) const { return type.has_rank() ? type.dim(axis) : Dim::Unknown(); }

Term operator+(const Term& a, const Term& b) { return a.emitter->Op("Add", {a, b}); }
Term operator-(const Term& a, const Term& b) { return a.emitter->Op("Sub", {a, b}); }
Term operator*(const Term& a, const Term& b) { return a.emitter->Op("Mul", {a, b}); }
Term operator/(const Term& a, const Term& b) { return a.emitter->Op("Div", {a, b}); }
Term operator<(const Term& a, const Term& b) { return a.emitter->Test("Less", {a, b}); }
Term operator+(const Term& a, double b) { return a + a.emitter->Like(b, a); }
Term operator-(const Term& a, double b) { return a - a.emitter->Like(b, a); }
Term operator*(const Term& a, double b) { return a * a.emitter->Like(b, a); }
Term operator/(const Term& a, double b) { return a / a.emitter->Like(b, a); }
Term operator<(const Term& a, double b) { return a < a.emitter->Like(b, a); }
Term operator>(const Term& a, double b) { return a.emitter->Like(b, a) < a; }

Emitter::Emitter(const OpNode& node, std::vector<ValueType> input_types, int64_t opset,
                 std::vector<Node>& nodes, std::function<std::string()> new_name)
    : node_(node),
      input_types_(std::move(input_types)),
      opset_(opset),
      nodes_(nodes),
      new_name_(std::move(new_name)),
      outputs_(node.node().outputs.size()) {}

Term Emitter::Input(size_t index) {
  if (!node_.node().HasInput(index)) return {};
  return {this, node_.node().inputs[index],
          index < input_types_.size() ? input_types_[index] : ValueType()};
}

Terms Emitter::Inputs() {
  Terms inputs;
  for (size_t i = 0; i < node_.node().inputs.size(); ++i) inputs.push_back(Input(i));
  return inputs;
}

void Emitter::SetOutput(size_t index, const Term& value) {
  if (HasOutput(index)) outputs_[index] = value.name;
}

Terms Emitter::Add(Node node, const Terms& inputs, size_t num_outputs) {
  node.inputs.clear();
  for (const Term& input : inputs) node.inputs.push_back(input.name);
  while (!node.inputs.empty() && node.inputs.back().empty()) node.inputs.pop_back();
  node.outputs.clear();
  Terms outputs;
  for (size_t i = 0; i < num_outputs; ++i) {
    outputs.push_back({this, node.outputs.emplace_back(new_name_())});
  }
  nodes_.push_back(std::move(node));
  return outputs;
}

Term Emitter::Op(std::string op_type, const Terms& inputs, std::vector<Attribute> attributes) {
  return Typed(Add(Node(std::move(op_type), {}, {}, std::move(attributes)), inputs, 1)[0],
               inputs.empty() ? kUndefined : inputs[0].type.element_type());
}

Term Emitter::Test(std::string op_type, const Terms& inputs) {
  return Typed(Op(std::move(op_type), inputs), kBool);
}

Term Emitter::Constant(const Tensor& value) {
  return Typed(Op("Constant", {}, {{"value", StoredTensor(value)}}), value.type());
}

Term Emitter::Ints(const IntList& values) {
  return Constant(Tensor::Of({static_cast<int64_t>(values.size())}, values));
}

Term Emitter::Int(int64_t value) { return Constant(Tensor::Of<int64_t>({}, {value})); }

Term Emitter::Number(double value, ElementType type) {
  return Constant(Tensor::Of<double>({}, {value}, type));
}

Term Emitter::Like(double value, const Term& other) {
  const ElementType type = other.type.element_type();
  return CastLike(Number(value, type == kUndefined ? kFloat64 : type), other);
}

Term Emitter::Cast(const Term& x, ElementType type) {
  if (x.type.element_type() == type) return x;
  return Typed(Op("Cast", {x}, {{"to", static_cast<int>(type)}}), type);
}

Term Emitter::CastLike(const Term& x, const Term& other) {
  if (other.type.element_type() != kUndefined || opset_ < 15) return Cast(x, other.element_type());
  return Typed(Op("CastLike", {x, other}), kUndefined);
}

Term Emitter::Where(const Term& condition, const Term& yes, const Term& no) {
  return Typed(Op("Where", {condition, yes, no}), yes.type.element_type());
}

Term Emitter::WithAxes(std::string op_type, const Term& x, const IntList& axes, int input_since,
                       std::vector<Attribute> attributes) {
  Terms inputs = {x};
  if (!axes.empty() && opset_ >= input_since) inputs.push_back(Ints(axes));
  if (!axes.empty() && opset_ < input_since) attributes.emplace_back("axes", axes);
  return Op(std::move(op_type), inputs, std::move(attributes));
}

Term Emitter::Reduce(std::string op_type, const Term& x, const IntList& axes, bool keepdims) {
  const int input_since = op_type == "ReduceSum" ? 13 : 18;
  return WithAxes(std::move(op_type), x, axes, input_since, {{"keepdims", int{keepdims}}});
}

Term Emitter::Unsqueeze(const Term& x, const IntList& axes) {
  return axes.empty() ? x : WithAxes("Unsqueeze", x, axes, 13);
}

Term Emitter::Squeeze(const Term& x, const IntList& axes) {
  return axes.empty() ? x : WithAxes("Squeeze", x, axes, 13);
}

Term Emitter::Transpose(const Term& x, IntList permutation) {
  if (std::is_sorted(permutation.begin(), permutation.end())) return x;
  return Op("Transpose", {x}, {{"perm", std::move(permutation)}});
}

Term Emitter::Concat(const Terms& parts, int64_t axis) {
  return Op("Concat", parts, {{"axis", axis}});
}

Term Emitter::Slice(const Term& x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  return Op("Slice",
            {x, Ints({start}), Ints({end}), Ints({axis}), step == 1 ? Term() : Ints({step})});
}

Term Emitter::Gather(const Term& x, const Term& indices, int64_t axis) {
  return Op("Gather", {x, indices}, {{"axis", axis}});
}

Term Emitter::Reshape(const Term& x, const IntList& shape) {
  return Op("Reshape", {x, Ints(shape)});
}

Term Emitter::ReshapeExactly(const Term& x, const Term& shape) {
  if (opset_ >= 14) return Op("Reshape", {x, shape}, {{"allowzero", 1}});
  return Op("Reshape", {EmptyWhereZero(x, shape), shape});
}

Term Emitter::EmptyWhereZero(const Term& x, const Term& shape) {
  return Op("Expand", {Reshape(x, {-1}), Cast(Cast(shape, kBool), kInt64)});
}

Term Emitter::Zeros(const Term& shape, ElementType type) {
  return Op("Expand", {Constant(Tensor(type, {})), shape});
}

Term Emitter::Shape(const Term& x) {
  if (const auto shape = x.type.shape()) return Ints(shape->ToVector());
  return Typed(Op("Shape", {x}), kInt64);
}

Term Emitter::Size(const Term& x, int axis) {
  if (x.dim(axis).is_number()) return Ints({x.size(axis)});
  return Gather(Shape(x), Ints({x.type.has_rank() ? x.Axis(axis) : axis}));
}

Term Emitter::Iota(const Term& count) { return Op("Range", {Int(0), Squeeze(count, {0}), Int(1)}); }

Graph Emitter::Subgraph(std::string name, const std::vector<ValueType>& input_types,
                        FunctionRef<Terms(const Terms&)> build) {
  Graph graph;
  graph.name = std::move(name);
  Terms inputs;
  for (const ValueType& type : input_types) {
    inputs.push_back({this, new_name_(), type});
    graph.inputs.emplace_back(inputs.back().name, type);
  }
  std::swap(graph.nodes, nodes_);
  for (const Term& output : build(inputs)) {
    const bool is_typed = output.type.element_type() != kUndefined || !output.type.is_tensor();
    graph.outputs.emplace_back(output.name, is_typed ? output.type : ValueType());
  }
  std::swap(graph.nodes, nodes_);
  return graph;
}

Terms Emitter::Embed(const Graph& graph, const Terms& arguments) {
  if (graph.inputs.size() != arguments.size() || graph.outputs.empty()) {
    Fail<ModelError>("graph {} has {} inputs and {} outputs. Give it {} inputs, and an output.",
                     Quoted(graph.name), graph.inputs.size(), graph.outputs.size(),
                     arguments.size());
  }
  Graph copy = graph;
  RenameAll(copy, {}, new_name_);
  for (size_t i = 0; i < arguments.size(); ++i) {
    nodes_.push_back(Node("Identity", {arguments[i].name}, {copy.inputs[i].name}));
  }
  for (const StoredTensor& tensor : copy.initializers) {
    nodes_.push_back(Node("Constant", {}, {tensor.name}, {{"value", tensor}}));
  }
  for (const SparseTensor& tensor : copy.sparse_initializers) {
    nodes_.push_back(Node("Constant", {}, {tensor.values.name}, {{"sparse_value", tensor}}));
  }
  std::move(copy.nodes.begin(), copy.nodes.end(), std::back_inserter(nodes_));
  Terms outputs;
  for (const ValueInfo& output : copy.outputs) {
    outputs.push_back({this, output.name, ValueType(output.type.element_type())});
  }
  return outputs;
}

IntList Sequence(int64_t first, int64_t last) {
  IntList values;
  for (int64_t value = first; value < last; ++value) values.push_back(value);
  return values;
}

Schema::BodyFunction BodyOf(Term (*formula)(Emitter&)) {
  return [formula](BodyBuilder& builder) {
    const Node& node = builder.node().node();
    std::vector<ValueType> types(node.inputs.size());
    for (size_t i = 0; i < types.size(); ++i) types[i] = builder.InputType(static_cast<int>(i));
    Emitter emitter(builder.node(), std::move(types), builder.opset(), builder.nodes(),
                    [&] { return builder.NewName(); });
    emitter.SetOutput(0, formula(emitter));
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.HasOutput(i)) builder.SetOutput(static_cast<int>(i), emitter.outputs()[i]);
    }
  };
}

bool AddBodies(std::initializer_list<BodyEntry> bodies) {
  for (const BodyEntry& entry : bodies) {
    AddBuiltInBody(entry.domain, entry.op_type, BodyOf(entry.formula), Since(entry.since));
  }
  return true;
}

}  // namespace sard::ops
