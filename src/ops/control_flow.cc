#include "ops/control_flow.h"

#include <algorithm>

#include "ops/sequence.h"
#include "ops/type_lists.h"

namespace sard::ops {
namespace {

using Types = std::vector<ValueType>;

// What If and Loop pass along.
Schema& AllowAnyValue(Schema& schema) {
  AllowAllTypes(schema, "V", Since(16))
      .Allow("V", kClassicTypes)
      .Allow("V", kClassicTypes.InSequence(), Since(13));
  for (const int version : schema.versions()) {
    if (version < 16) continue;
    const TypeSet tensors = AllTypesAt(version);
    schema.Allow("V", tensors.InSequence() | (tensors | AllTypesAt(13).InSequence()).InOptional(),
                 Since(version));
  }
  return schema;
}

Signature ReadSignature(const OpNode& node, std::string_view name, int64_t num_inputs,
                        int64_t num_outputs) {
  const Graph& graph = node.GraphAttr(name);
  // Before IR version 4, the initializers are listed as inputs too.
  const auto extra = std::ssize(graph.inputs) - num_inputs;
  if (extra < 0 || extra > std::ssize(graph.initializers) ||
      std::ssize(graph.outputs) != num_outputs) {
    Fail<ModelError>("its {} has {} inputs and {} outputs. Give it {} inputs and {} outputs.", name,
                     graph.inputs.size(), graph.outputs.size(), num_inputs, num_outputs);
  }
  Signature signature;
  for (const ValueInfo& input : graph.inputs) signature.inputs.push_back(input.type);
  for (const ValueInfo& output : graph.outputs) signature.outputs.push_back(output.type);
  return signature;
}

bool IsTrue(const StoredTensor& tensor) {
  return tensor.type == kBool && tensor.data.size() == 1 && tensor.data.data()[0] != 0;
}

// Follows the body's condition back to where it comes from.
bool KeepsCondition(const Node& loop, const Graph& body) {
  std::string_view name = body.outputs[0].name;
  for (auto node = body.nodes.rbegin(); node != body.nodes.rend(); ++node) {
    if (std::find(node->outputs.begin(), node->outputs.end(), name) == node->outputs.end())
      continue;
    if (!CanonicalDomain(node->domain).empty()) return false;
    if (const Attribute* value = node->FindAttribute("value");
        value && node->op_type == "Constant") {
      return !value->tensors.empty() && IsTrue(value->tensors[0]);
    }
    if ((node->op_type != "Identity" && node->op_type != "Cast") || !node->HasInput(0))
      return false;
    name = node->inputs[0];
  }
  for (size_t input = 0; input < body.inputs.size(); ++input) {
    if (body.inputs[input].name == name) return input == 1;
  }
  for (const StoredTensor& initializer : body.initializers) {
    if (initializer.name == name) return IsTrue(initializer);
  }
  return loop.HasInput(1) && loop.inputs[1] == name;
}

// A loop may be given an optional and hand on what is inside, or the reverse.
ValueType AsKind(ValueKind kind, const ValueType& type) {
  if (!type.is_known() || kind == ValueKind::kUnknown || kind == type.kind()) return type;
  if (kind == ValueKind::kOptional) return ValueType::Optional(type);
  return type.kind() == ValueKind::kOptional ? type.item() : type;
}

ValueType Shapeless(const ValueType& type) { return Union(type, {}).value_or(ValueType()); }

// Finds types for the carried values that hold in every iteration, by inferring the body again with
// what changed made unknown.
class FixedPoint {
 public:
  // Inputs from `first_input` are fed by the outputs from `first_output`.
  FixedPoint(const Signature& body, int first_input, int first_output, int count)
      : body_(body), first_input_(first_input), first_output_(first_output), count_(count) {}

  // Gives the body's outputs. Unless the body surely runs, the carried ones cover the initial
  // values too.
  Types Solve(ShapeContext& ctx, Types inputs, bool surely_runs) {
    const std::span<ValueType> carried = std::span(inputs).subspan(first_input_, count_);
    for (int i = 0; i < count_; ++i) {
      carried[i] = AsKind(body_.inputs[first_input_ + i].kind(), carried[i]);
    }
    for (int pass = 1;; ++pass) {
      if (pass == kMaxPasses)
        std::transform(carried.begin(), carried.end(), carried.begin(), Shapeless);
      Types outputs = ctx.InferSubgraph("body", inputs);
      bool changed = false;
      for (int i = 0; i < count_; ++i) changed |= Widen(i, carried[i], outputs[first_output_ + i]);
      if (changed && pass < kMaxPasses) continue;
      for (int i = 0; i < count_ && !surely_runs; ++i) {
        ValueType& output = outputs[first_output_ + i];
        output = AsKind(output.kind(), Merge(carried[i], Shapeless(output)).value_or(carried[i]));
      }
      return outputs;
    }
  }

 private:
  // The last pass assumes no shapes, which always holds. Nesting multiplies the passes, but
  // InferSubgraph bounds the visits to each graph.
  static constexpr int kMaxPasses = 5;

  bool Widen(int index, ValueType& carried, const ValueType& output) {
    const ValueType next = AsKind(carried.kind(), output);
    const std::optional<ValueType> both = Union(carried, next);
    if (!both) {
      Fail<ShapeError>("carried value {} enters the body as {} but leaves as {}. Keep its type.",
                       index, carried, output);
    }
    if (Covers(carried, next)) return false;
    both->MapDims([&](const Dim& size) {
      if (size.has_unknown() && !Mentions(carried, size)) varying_.push_back(size);
      return size;
    });
    carried = *both;
    return true;
  }

  static bool Mentions(const ValueType& type, const Dim& size) {
    return std::find(type.dims().begin(), type.dims().end(), size) != type.dims().end() ||
           (type.item().is_known() && Mentions(type.item(), size));
  }

  bool Covers(const ValueType& wide, const ValueType& type) const {
    if (wide.item().is_known()) return Covers(wide.item(), type.item());
    if (!wide.has_rank()) return true;
    if (!type.has_rank() || type.rank() != wide.rank()) return false;
    for (int axis = 0; axis < wide.rank(); ++axis) {
      const Dim& size = wide.dim(axis);
      if (size == type.dim(axis)) continue;
      if (std::find(varying_.begin(), varying_.end(), size) == varying_.end()) return false;
    }
    return true;
  }

  const Signature& body_;
  int first_input_;
  int first_output_;
  int count_;
  Dims varying_;  // The unknowns that stand for a different size in each iteration.
};

// The type of `count` elements stacked along a new axis.
ValueType Stacked(const ShapeContext& ctx, const ValueType& element, int64_t axis,
                  const Dim& count) {
  if (element.is_known() && !element.is_tensor()) {
    Fail<ShapeError>("the body gives {} for a scan output. Only tensors can be stacked.", element);
  }
  if (!element.has_rank()) return ValueType(element.element_type());
  Dims dims = element.dims();
  dims.insert(dims.begin() + ctx.Axis("the axis of a scan output", axis, element.rank() + 1),
              count);
  return {element.element_type(), std::move(dims)};
}

// Takes an axis out of a tensor's type, and checks its size against `count`.
ValueType Unstacked(const ShapeContext& ctx, const ValueType& type, int64_t axis, Dim& count,
                    std::string_view what) {
  if (!type.has_rank()) return type;
  const int removed = ctx.Axis("the axis of a scan input", axis, type.rank());
  Dims dims = type.dims();
  count = ctx.Unify(count, dims[removed], what);
  dims.erase(dims.begin() + removed);
  return {type.element_type(), std::move(dims)};
}

std::vector<Scan::Walk> ReadWalks(const OpNode& node, std::string_view axes_name,
                                  std::string_view directions_name, int64_t count) {
  const auto read = [&](std::string_view name) {
    std::vector<int64_t> list = node.Ints(name);
    if (!list.empty() && std::ssize(list) != count) {
      Fail<ModelError>("{} is {}. Give it {} entries.", name, list, count);
    }
    list.resize(count);
    return list;
  };
  const std::vector<int64_t> axes = read(axes_name), directions = read(directions_name);
  std::vector<Scan::Walk> walks;
  for (int64_t i = 0; i < count; ++i) {
    if (directions[i] != 0 && directions[i] != 1) {
      Fail<ModelError>("{} is {}. Use 0 for forward and 1 for backward.", directions_name,
                       directions);
    }
    walks.push_back({axes[i], directions[i] == 1});
  }
  return walks;
}

// The one element of an input, if it is known.
std::optional<Dim> SingleValue(ShapeContext& ctx, int input) {
  ctx.CheckSingleElement(input);
  const std::optional<Dims> values = ctx.Values(input);
  if (!values || values->size() != 1) return std::nullopt;
  return values->front();
}

}  // namespace

Schema If::Describe() {
  Schema schema("If", {1, 11, 13, 16, 19, 21, 23, 24, 25},
                "Runs one of two subgraphs, as a condition says.");
  return AllowAnyValue(schema)
      .Allow("B", kBool)
      .Input("cond", "B")
      .Output("outputs", "V", kVariadic | kHeterogeneous)
      .RequiredAttr("then_branch", AttrType::kGraph)
      .RequiredAttr("else_branch", AttrType::kGraph);
}

If If::Parse(const OpNode& node) {
  ReadSignature(node, "then_branch", 0, std::ssize(node.node().outputs));
  ReadSignature(node, "else_branch", 0, std::ssize(node.node().outputs));
  return {};
}

void If::Infer(ShapeContext& ctx) const {
  // A branch that is not taken need not fit the shapes: guarding it is often the point of the If.
  const std::optional<Dim> condition = SingleValue(ctx, 0);
  const bool may_be_true = !condition || !condition->Is(0);
  const bool may_be_false = !condition || !SurelyDifferent(*condition, 0);
  const Types first = ctx.InferSubgraph(may_be_true ? "then_branch" : "else_branch", {});
  const Types second = may_be_true && may_be_false ? ctx.InferSubgraph("else_branch", {}) : first;
  for (int output = 0; output < ctx.num_outputs(); ++output) {
    std::optional<ValueType> either = Union(first[output], second[output]);
    if (!either) {
      Fail<ShapeError>("output {} is {} in then_branch but {} in else_branch. Give both one type.",
                       output, first[output], second[output]);
    }
    ctx.SetOutput(output, std::move(*either));
  }
}

Schema Loop::Describe() {
  Schema schema("Loop", {1, 11, 13, 16, 19, 21, 23, 24, 25},
                "Runs a subgraph a number of times, or while a condition holds.");
  return AllowAnyValue(schema)
      .Allow("I", kInt64)
      .Allow("B", kBool)
      .Input("M", "I", kOptional)
      .Input("cond", "B", kOptional)
      .Input("v_initial", "V", kVariadic | kHeterogeneous, Before(11))
      .Input("v_initial", "V", kVariadic | kHeterogeneous | kMayBeEmpty, Since(11))
      .Output("v_final_and_scan_outputs", "V", kVariadic | kHeterogeneous)
      .RequiredAttr("body", AttrType::kGraph);
}

Loop Loop::Parse(const OpNode& node) {
  const int num_carried = std::max(static_cast<int>(node.node().inputs.size()) - 2, 0);
  const int64_t num_outputs = std::ssize(node.node().outputs);
  if (num_outputs < num_carried) {
    Fail<ModelError>("it carries {} values, but has {} outputs. Give it an output for each.",
                     num_carried, num_outputs);
  }
  return {.body = ReadSignature(node, "body", 2 + num_carried, 1 + num_outputs),
          .num_carried = num_carried,
          .keeps_condition = KeepsCondition(node.node(), node.GraphAttr("body"))};
}

void Loop::Infer(ShapeContext& ctx) const {
  const std::optional<Dim> limit = SingleValue(ctx, 0);
  const std::optional<Dim> condition = SingleValue(ctx, 1);
  const bool starts = !ctx.HasInput(1) || (condition && SurelyDifferent(*condition, 0));
  Dim trips = Dim::Unknown();
  if ((condition && condition->Is(0)) || (limit && limit->UpperBound() <= 0)) {
    trips = 0;
  } else if (limit && starts && (!ctx.HasInput(1) || keeps_condition)) {
    trips = Max(*limit, 0);
  }
  const bool surely_runs = starts && (!ctx.HasInput(0) || (limit && limit->LowerBound() > 0));

  Types inputs = {{kInt64, ToDims(CounterShape(0))}, {kBool, ToDims(CounterShape(1))}};
  for (int i = 0; i < num_carried; ++i) inputs.push_back(ctx.Input(2 + i));
  const Types outputs = FixedPoint(body, 2, 1, num_carried).Solve(ctx, inputs, surely_runs);
  if (!Merge(outputs[0], ValueType(kBool))) {
    Fail<ShapeError>("the body's first output is {}. Make it the condition, a bool.", outputs[0]);
  }
  for (int i = 0; i < ctx.num_outputs(); ++i) {
    const ValueType& type = outputs[1 + i];
    ctx.SetOutput(i, i < num_carried ? type : Stacked(ctx, WithFreshUnknowns(type), 0, trips));
  }
}

Schema Scan::Describe() {
  Schema schema("Scan", {8, 9, 11, 16, 19, 21, 23, 24, 25},
                "Runs a subgraph on each slice of some tensors, and carries states along.");
  return AllowAllTypes(schema, "V")
      .Allow("I", kInt64, Before(9))
      .Input("sequence_lens", "I", kOptional, Before(9))
      .Input("initial_state_and_scan_inputs", "V", kVariadic | kHeterogeneous)
      .Output("final_state_and_scan_outputs", "V", kVariadic | kHeterogeneous)
      .RequiredAttr("body", AttrType::kGraph)
      .RequiredAttr("num_scan_inputs", AttrType::kInt)
      .Attr("directions", AttrType::kInts, Before(9))
      .Attr("scan_input_axes", AttrType::kInts, Since(9))
      .Attr("scan_input_directions", AttrType::kInts, Since(9))
      .Attr("scan_output_axes", AttrType::kInts, Since(9))
      .Attr("scan_output_directions", AttrType::kInts, Since(9));
}

Scan Scan::Parse(const OpNode& node) {
  const bool batched = node.version() < 9;
  const int64_t num_inputs = std::ssize(node.node().inputs) - batched;
  const int64_t num_outputs = std::ssize(node.node().outputs);
  const int64_t scanned = node.Int("num_scan_inputs");
  const int64_t least = std::max<int64_t>(1, num_inputs - num_outputs);
  if (scanned < least || scanned > num_inputs) {
    Fail<ModelError>("num_scan_inputs is {}, with {} inputs and {} outputs. Make it {} to {}.",
                     scanned, num_inputs, num_outputs, least, num_inputs);
  }
  const auto num_states = static_cast<int>(num_inputs - scanned);
  return {.body = ReadSignature(node, "body", num_inputs, num_outputs),
          .num_states = num_states,
          .batched = batched,
          .inputs = ReadWalks(node, "scan_input_axes",
                              batched ? "directions" : "scan_input_directions", scanned),
          .outputs = ReadWalks(node, "scan_output_axes", "scan_output_directions",
                               num_outputs - num_states)};
}

void Scan::Infer(ShapeContext& ctx) const {
  Dim batch = Dim::Unknown(), length = Dim::Unknown();
  if (batched && ctx.HasInput(0)) batch = ctx.InputDims(0, 1)[0];
  Types types;
  for (int i = 0; i + batched < ctx.num_inputs(); ++i) {
    ValueType type = ctx.Input(i + batched);
    if (batched) type = Unstacked(ctx, type, 0, batch, "the batch sizes of the inputs");
    if (i >= num_states) {
      type = Unstacked(ctx, type, inputs[i - num_states].axis, length,
                       "the lengths of the scan inputs");
    }
    types.push_back(std::move(type));
  }
  const bool surely_runs = !batched && length.LowerBound() > 0;
  types = FixedPoint(body, 0, 0, num_states).Solve(ctx, types, surely_runs);
  for (int i = 0; i < ctx.num_outputs(); ++i) {
    ValueType type = types[i];
    if (i >= num_states) {
      type = Stacked(ctx, WithFreshUnknowns(type), outputs[i - num_states].axis, length);
    }
    ctx.SetOutput(i, batched ? Stacked(ctx, type, 0, batch) : type);
  }
}

Schema SequenceMap::Describe() {
  return Schema("SequenceMap", {17}, "Runs a subgraph on each item of some sequences.")
      .Allow("S", kClassicTypes.InSequence())
      .Allow("V", kClassicTypes | kClassicTypes.InSequence())
      .Input("input_sequence", "S")
      .Input("additional_inputs", "V", kVariadic | kHeterogeneous | kMayBeEmpty)
      .Output("out_sequence", "S", kVariadic | kHeterogeneous)
      .RequiredAttr("body", AttrType::kGraph);
}

SequenceMap SequenceMap::Parse(const OpNode& node) {
  return {
      ReadSignature(node, "body", std::ssize(node.node().inputs), std::ssize(node.node().outputs))};
}

void SequenceMap::Infer(ShapeContext& ctx) const {
  Types types;
  for (int input = 0; input < ctx.num_inputs(); ++input) {
    const ValueType& type = ctx.Input(input);
    types.push_back(type.is_tensor() ? type : WithFreshUnknowns(type.item()));
  }
  types = ctx.InferSubgraph("body", types);
  for (int output = 0; output < ctx.num_outputs(); ++output) {
    ctx.SetOutput(output, ValueType::Sequence(types[output]));
  }
}

SARD_REGISTER_OPS(ControlFlowOps);

}  // namespace sard::ops
