// No shape rule runs before these kernels, so they check their inputs themselves.
#include "ops/control_flow.h"

#include "base/arithmetic.h"
#include "kernel/subgraph_types.h"
#include "ref/copier.h"

namespace sard::ref {
namespace {

using Values = std::vector<Value>;

template <class T>
T OnlyElement(const Value& value, std::string_view what) {
  if (!value.is_tensor() || value.tensor().type() != ElementTypeOf<T>() ||
      value.tensor().size() != 1) {
    Fail<ShapeError>("{} is {}. Make it one {}.", what, ValueType::Of(value), ElementTypeOf<T>());
  }
  return value.tensor().At<T>(0);
}

template <class T>
Tensor OneElement(const Shape& shape, T value) {
  Tensor tensor(ElementTypeOf<T>(), shape);
  *tensor.data<T>() = value;
  return tensor;
}

// A loop may be given an optional and hand on what is inside, or the reverse.
Value AsDeclared(const ValueType& type, const Value& value) {
  if (!type.is_known() || type.kind() == value.kind()) return value;
  if (type.kind() == ValueKind::kOptional) return Value::Optional(value);
  return value.kind() == ValueKind::kOptional && !value.items().empty() ? value.items()[0] : value;
}

Values RunBody(StepContext& ctx, const Values& inputs, int64_t iteration) try {
  return ctx.RunSubgraph("body", inputs);
} catch (Error& error) {
  error.AddPlace(Format("iteration {}", iteration));
  throw;
}

// The types of the outputs of a body that does not run.
std::vector<ValueType> InferBody(const ops::Signature& body, const StepContext& ctx,
                                 const std::vector<ValueType>& inputs) {
  const auto* inference = dynamic_cast<const kernel::SubgraphTypes*>(&ctx);
  if (!inference) Fail<UnsupportedError>("its body runs only in a session.");
  std::vector<ValueType> types = inference->InferSubgraph("body", inputs);
  for (size_t i = 0; i < types.size(); ++i) {
    types[i] = Merge(types[i], body.outputs[i]).value_or(types[i]);
  }
  return types;
}

void SetOutputs(const Values& values, StepContext& ctx) {
  for (int output = 0; output < ctx.num_outputs(); ++output) ctx.SetOutput(output, values[output]);
}

// What the iterations give for the scan outputs, or for the outputs of SequenceMap.
class Collected {
 public:
  explicit Collected(size_t count) : columns_(count) {}

  // Takes the last of the body's outputs.
  void Add(Values& outputs) {
    auto output = outputs.end() - std::ssize(columns_);
    for (Values& column : columns_) column.emplace_back(std::move(output++->tensor()));
  }
  Values& operator[](size_t column) { return columns_[column]; }

 private:
  std::vector<Values> columns_;
};

ElementType KnownElementType(const ValueType& type) {
  if (type.element_type() == kUndefined) {
    Fail<UnsupportedError>(
        "the body never runs, and nothing tells the type of an output. Declare it in the body.");
  }
  return type.element_type();
}

// Stacks `count` elements that the body never gave. Sizes that only a run would tell are 0.
Tensor ZerosLike(const ValueType& element, int64_t axis, int64_t count, const StepContext& ctx) {
  Shape shape;
  for (const Dim& size : element.dims()) shape.push_back(size.is_number() ? size.number() : 0);
  shape = WithAxis(shape, element.has_rank() ? axis : 0, count);
  const ElementType type = KnownElementType(element);
  ctx.CheckMemory(CheckedMul(shape.NumElements(), static_cast<int64_t>(ElementSize(type))));
  return {type, shape};
}

std::vector<ValueType> TypesOf(const Values& values) {
  std::vector<ValueType> types;
  for (const Value& value : values) types.push_back(ValueType::Of(value));
  return types;
}

void Run(const ops::If&, StepContext& ctx) {
  const bool condition = OnlyElement<bool>(ctx.InputValue(0), "the condition");
  SetOutputs(ctx.RunSubgraph(condition ? "then_branch" : "else_branch", {}), ctx);
}
SARD_REFERENCE_KERNEL(If);

void Run(const ops::Loop& op, StepContext& ctx) {
  const bool counted = ctx.HasInput(0), conditional = ctx.HasInput(1);
  if (!counted && !conditional) {
    Fail<RunError>("it has neither a trip count nor a condition, so it never ends. Give it one.");
  }
  const int64_t limit = counted ? OnlyElement<int64_t>(ctx.InputValue(0), "M") : INT64_MAX;
  bool condition = !conditional || OnlyElement<bool>(ctx.InputValue(1), "the condition");
  Values inputs(2 + op.num_carried), results(ctx.num_outputs());
  for (int i = 0; i < op.num_carried; ++i) {
    results[i] = AsDeclared(op.body.outputs[1 + i], ctx.InputValue(2 + i));
  }
  const auto prepare = [&](int64_t trip) {
    inputs[0] = OneElement(op.CounterShape(0), trip);
    inputs[1] = OneElement(op.CounterShape(1), condition);
    for (int i = 0; i < op.num_carried; ++i) {
      inputs[2 + i] = AsDeclared(op.body.inputs[2 + i], results[i]);
    }
  };
  Collected scans(ctx.num_outputs() - op.num_carried);
  int64_t trip = 0;
  // Without the input, ONNX has the loop ignore the body's condition.
  for (; trip < limit && (condition || !conditional); ++trip) {
    prepare(trip);
    Values outputs = RunBody(ctx, inputs, trip);
    condition = OnlyElement<bool>(outputs[0], "the body's condition");
    std::move(outputs.begin() + 1, outputs.begin() + 1 + op.num_carried, results.begin());
    scans.Add(outputs);
  }
  std::vector<ValueType> types;
  if (trip == 0 && op.num_carried < ctx.num_outputs()) {
    prepare(0);
    types = InferBody(op.body, ctx, TypesOf(inputs));
  }
  for (int i = op.num_carried; i < ctx.num_outputs(); ++i) {
    results[i] =
        trip == 0 ? ZerosLike(types[1 + i], 0, 0, ctx) : Stack(scans[i - op.num_carried], 0, ctx);
  }
  SetOutputs(results, ctx);
}
SARD_REFERENCE_KERNEL(Loop);

// The size that some inputs share, each on its own axis.
class SharedSize {
 public:
  explicit SharedSize(std::string_view what) : what_(what) {}

  void Add(int64_t size) {
    if (size_ >= 0 && size != size_) {
      Fail<ShapeError>("{} are {} and {}. Make them equal.", what_, size_, size);
    }
    size_ = size;
  }
  void Add(const Tensor& tensor, int64_t axis) {
    Add(tensor.shape()[CheckedAxis(axis, tensor.rank())]);
  }
  int64_t size() const { return size_; }

 private:
  std::string_view what_;
  int64_t size_ = -1;
};

// The types of the body's outputs, for operands of these types, which have no batch axis.
std::vector<ValueType> InferScanBody(const ops::Scan& op, std::vector<ValueType> types,
                                     StepContext& ctx) {
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    Dims dims = types[op.num_states + i].dims();
    dims.erase(dims.begin() + CheckedAxis(op.inputs[i].axis, static_cast<int>(dims.size())));
    types[op.num_states + i].set_dims(std::move(dims));
  }
  return InferBody(op.body, ctx, types);
}

// Scans the first `steps` of `length` positions, and pads the scan outputs with zeros.
Values ScanOnce(const ops::Scan& op, const Values& operands, int64_t steps, int64_t length,
                StepContext& ctx) {
  Values inputs = operands;
  Collected scans(op.outputs.size());
  for (int64_t step = 0; step < steps; ++step) {
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      const Tensor& whole = operands[op.num_states + i].tensor();
      inputs[op.num_states + i] = SliceAt(whole, NormalizeAxis(op.inputs[i].axis, whole.rank()),
                                          op.inputs[i].backward ? steps - 1 - step : step);
    }
    Values outputs = RunBody(ctx, inputs, step);
    std::move(outputs.begin(), outputs.begin() + op.num_states, inputs.begin());
    scans.Add(outputs);
  }
  std::vector<ValueType> types;
  if (steps == 0 && !op.outputs.empty()) types = InferScanBody(op, TypesOf(operands), ctx);
  Values results(inputs.begin(), inputs.begin() + op.num_states);
  for (size_t i = 0; i < op.outputs.size(); ++i) {
    if (steps == 0) {
      results.emplace_back(ZerosLike(types[op.num_states + i], op.outputs[i].axis, length, ctx));
      continue;
    }
    Values& elements = scans[i];
    if (op.outputs[i].backward) std::reverse(elements.begin(), elements.end());
    if (steps < length) {
      elements.resize(length, Tensor(elements[0].element_type(), elements[0].tensor().shape()));
    }
    results.emplace_back(Stack(elements, op.outputs[i].axis, ctx));
  }
  return results;
}

Values ScanEmptyBatch(const ops::Scan& op, const Values& operands, int64_t length,
                      StepContext& ctx) {
  std::vector<ValueType> types = TypesOf(operands);
  for (ValueType& type : types) type.set_dims({type.dims().begin() + 1, type.dims().end()});
  types = InferScanBody(op, types, ctx);
  Values results(operands.begin(), operands.begin() + op.num_states);
  for (size_t i = op.num_states; i < types.size(); ++i) {
    const Tensor sample = ZerosLike(types[i], 0, 0, ctx);
    Shape shape = WithAxis(sample.shape(), 0, 0);
    shape[1] = length;
    results.emplace_back(Tensor(sample.type(), shape));
  }
  return results;
}

Values ScanBatch(const ops::Scan& op, const Values& operands, int64_t length, StepContext& ctx) {
  SharedSize batch("the batch sizes of the inputs");
  for (const Value& operand : operands) batch.Add(operand.tensor(), 0);
  if (ctx.HasInput(0)) batch.Add(ctx.Input(0).size());
  if (batch.size() == 0) return ScanEmptyBatch(op, operands, length, ctx);
  Collected samples(ctx.num_outputs());
  for (int64_t sample = 0; sample < batch.size(); ++sample) {
    Values slices;
    for (const Value& operand : operands) slices.emplace_back(SliceAt(operand.tensor(), 0, sample));
    const int64_t steps = ctx.HasInput(0) ? LengthOfSample(ctx.Input(0), sample, length) : length;
    Values outputs = ScanOnce(op, slices, steps, length, ctx);
    samples.Add(outputs);
  }
  Values results(ctx.num_outputs());
  for (size_t i = 0; i < results.size(); ++i) results[i] = Stack(samples[i], 0, ctx);
  return results;
}

void Run(const ops::Scan& op, StepContext& ctx) {
  Values operands;
  for (int input = op.batched; input < ctx.num_inputs(); ++input) {
    operands.emplace_back(ctx.Input(input));
  }
  SharedSize length("the lengths of the scan inputs");
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    length.Add(operands[op.num_states + i].tensor(), op.batched ? 1 : op.inputs[i].axis);
  }
  SetOutputs(op.batched ? ScanBatch(op, operands, length.size(), ctx)
                        : ScanOnce(op, operands, length.size(), length.size(), ctx),
             ctx);
}
SARD_REFERENCE_KERNEL(Scan);

void Run(const ops::SequenceMap& op, StepContext& ctx) {
  if (ctx.InputValue(0).kind() != ValueKind::kSequence) {
    Fail<ShapeError>("input 0 is {}. Give a sequence.", ValueType::Of(ctx.InputValue(0)));
  }
  SharedSize length("the lengths of the sequences");
  Values inputs(ctx.num_inputs());
  for (int i = 0; i < ctx.num_inputs(); ++i) {
    inputs[i] = ctx.InputValue(i);
    if (!inputs[i].is_tensor()) length.Add(std::ssize(inputs[i].items()));
  }
  std::vector<ValueType> types(ctx.num_outputs());
  if (length.size() == 0) {
    types = TypesOf(inputs);
    for (ValueType& type : types) type = type.is_tensor() ? type : ValueType(type.item());
    types = InferBody(op.body, ctx, types);
  }
  Collected results(ctx.num_outputs());
  for (int64_t item = 0; item < length.size(); ++item) {
    for (int i = 0; i < ctx.num_inputs(); ++i) {
      if (!ctx.InputValue(i).is_tensor()) inputs[i] = ctx.InputValue(i).items()[item];
    }
    Values outputs = RunBody(ctx, inputs, item);
    results.Add(outputs);
  }
  for (int i = 0; i < ctx.num_outputs(); ++i) {
    ctx.SetOutput(i, Value::Sequence(std::move(results[i]), types[i].element_type()));
  }
}
SARD_REFERENCE_KERNEL(SequenceMap);

}  // namespace
}  // namespace sard::ref
