// ONNX Runtime's quantised operators, in the forms that standard quantised graphs have.
#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "ops/bodies/contrib_body.h"
#include "ops/window.h"

namespace sard::ops {
namespace {

// The input at `index`, whose scale and zero point follow it.
Term Dequantized(Emitter& e, size_t index, std::vector<Attribute> axis = {}) {
  Term x = e.Op("DequantizeLinear", {e.Input(index), e.Input(index + 1), e.Input(index + 2)},
                std::move(axis));
  x.type = e.Input(index).type;
  x.type.set_element_type(kFloat32);
  return x;
}

// With the scale at `index`. If no zero point follows it, the type is that of input 0.
Term Quantized(Emitter& e, const Term& y, size_t index) {
  const Term zero = e.Input(index + 1) ? e.Input(index + 1) : e.Like(0, e.Input(0));
  return e.Op("QuantizeLinear", {y, e.Input(index), zero});
}

Term SameInStandard(Emitter& e) {
  return e.Op(e.node().op_type(), e.Inputs(), Forward(e, {"axis"}));
}

std::string FloatName(const Emitter& e) {
  return e.node().op_type().substr(std::string_view("QLinear").size());
}

Term QLinearBinary(Emitter& e) {
  return Quantized(e, e.Op(FloatName(e), {Dequantized(e, 0), Dequantized(e, 3)}), 6);
}

Term QLinearUnary(Emitter& e) {
  return Quantized(e, e.Op(FloatName(e), {Dequantized(e, 0)}, Forward(e, {"alpha"})), 3);
}

Term QLinearSoftmax(Emitter& e) {
  const Term x = Dequantized(e, 0);
  if (e.node().Int("opset") >= 13 || e.node().Int("axis") == -1) {
    return Quantized(e, e.Op("Softmax", {x}, Forward(e, {"axis"})), 3);
  }
  const Term rows = e.Op("Softmax", {e.Op("Flatten", {x}, Forward(e, {"axis"}))});
  return Quantized(e, e.ReshapeExactly(rows, e.Shape(e.Input(0))), 3);
}

Term QLinearReduceMean(Emitter& e) {
  const bool keepdims = e.node().Int("keepdims") != 0;
  return Quantized(e, e.Reduce("ReduceMean", Dequantized(e, 0), e.node().Ints("axes"), keepdims),
                   3);
}

// Applies `step`, which wants the channels first, to an image that may have them last.
Term OnImage(Emitter& e, const Term& x, bool channels_last, FunctionRef<Term(const Term&)> step) {
  if (!channels_last || x.rank() <= 2) return step(x);
  IntList there = Sequence(0, x.rank() - 1), back = Sequence(1, x.rank());
  there.insert(there.begin() + 1, x.rank() - 1);
  back[0] = 0;
  back.push_back(1);
  return e.Transpose(step(e.Transpose(x, there)), back);
}

// ONNX Runtime's own pools differ from the standard ones in ceil mode: it holds under VALID too,
// and an average that counts the padding also counts what the last window overhangs.
std::vector<Attribute> WindowAttributes(const Emitter& e) {
  std::vector<Attribute> attributes =
      Forward(e, {"count_include_pad", "dilations", "group", "kernel_shape", "strides"});
  const Window window = Window::Parse(e.node());
  const int rank = window.rank().value_or(0);
  if (e.node().Int("ceil_mode", 0) == 0 || window.pads_to_same() || window.kernel_shape.empty()) {
    for (Attribute& given : Forward(e, {"auto_pad", "pads"}))
      attributes.push_back(std::move(given));
    return attributes;
  }
  IntList pads = window.pads.empty() ? IntList(2 * window.kernel_shape.size()) : window.pads;
  if (e.node().Int("count_include_pad", 0) == 0) {
    attributes.emplace_back("ceil_mode", 1);
  } else {
    for (int axis = 0; axis < rank; ++axis) {
      int64_t& end = pads[rank + axis];
      end = std::min(end + window.stride(axis), window.kernel_shape[axis]) - 1;
    }
  }
  attributes.emplace_back("pads", std::move(pads));
  return attributes;
}

Term QLinearPool(Emitter& e) {
  const auto pool = [&](const Term& x) { return e.Op(FloatName(e), {x}, WindowAttributes(e)); };
  return Quantized(e, OnImage(e, Dequantized(e, 0), e.node().Int("channels_last") != 0, pool), 3);
}

Term NhwcMaxPool(Emitter& e) {
  return OnImage(e, e.Input(0), /*channels_last=*/true,
                 [&](const Term& x) { return e.Op("MaxPool", {x}, WindowAttributes(e)); });
}

Term QLinearConv(Emitter& e) {
  return OnImage(e, e.Input(0), e.node().Int("channels_last") != 0, [&](const Term& x) {
    Terms inputs = e.Inputs();
    inputs[0] = x;
    return e.Add(Node("QLinearConv", {}, {}, WindowAttributes(e)), inputs, 1)[0];
  });
}

Term QLinearConcat(Emitter& e) {
  const size_t count = e.node().node().inputs.size();
  if (count % 3 != 2) {
    Fail<ModelError>(
        "it has {} inputs. Give a scale and a zero point, then each tensor with its own.", count);
  }
  Terms parts;
  for (size_t i = 2; i < count; i += 3) parts.push_back(Dequantized(e, i));
  return Quantized(e, e.Concat(parts, e.node().Int("axis")), 0);
}

Term QLinearWhere(Emitter& e) {
  return Quantized(e, e.Op("Where", {e.Input(0), Dequantized(e, 1), Dequantized(e, 4)}), 7);
}

Term QGemm(Emitter& e) {
  enum { kA, kAScale, kAZero, kB, kBScale, kBZero, kC, kYScale, kYZero };
  CheckPaired(e.node(), kYScale, kYZero);
  Terms inputs = {Dequantized(e, kA),
                  Dequantized(e, kB, {{"axis", e.node().Int("transB") != 0 ? 0 : 1}})};
  if (const Term c = e.Input(kC)) {
    const Term scale = e.Input(kAScale) * e.Input(kBScale);
    const bool is_row = c.type.rank() == 1 && SurelyDifferent(c.dim(0), 1);
    inputs.push_back(is_row ? e.Op("DequantizeLinear", {c, scale}, {{"axis", 0}})
                            : e.Cast(c, kFloat32) * scale);
  }
  std::vector<Attribute> attributes = Forward(e, {"alpha", "transA", "transB"});
  attributes.emplace_back("beta", e.node().Float("alpha"));  // C is in the product's units.
  const Term y = e.Op("Gemm", inputs, std::move(attributes));
  return e.Input(kYScale) ? Quantized(e, y, kYScale) : y;
}

Term MatMulIntegerToFloat(Emitter& e) {
  const Terms operands = {e.Input(0), e.Input(1), e.Input(4), e.Input(5)};
  return PlusIfGiven(ScaledProduct(e, operands, e.Input(2), e.Input(3)), e.Input(6));
}

Term DynamicQuantizeMatMul(Emitter& e) {
  Terms a = e.Add(Node("DynamicQuantizeLinear", {}, {}), {e.Input(0)}, 3);
  a[1].type = ValueType(kFloat32);
  return PlusIfGiven(ScaledProduct(e, {a[0], e.Input(1), a[2], e.Input(3)}, a[1], e.Input(2)),
                     e.Input(4));
}

// ONNX Runtime also rounds the input and each state to 8 bits. Here they stay as they are.
Term DynamicQuantizeLSTM(Emitter& e) {
  Terms inputs = e.Inputs();
  inputs.resize(8);
  for (const size_t index : {1, 2}) {
    const auto per_row = [&](const Term& x) { return e.Reshape(e.Cast(x, kFloat32), {0, -1, 1}); };
    const Term steps = e.Cast(e.Transpose(inputs[index], {0, 2, 1}), kFloat32);
    const Term centred = steps - per_row(e.Input(7 + 2 * index));
    inputs[index] = centred * per_row(e.Input(6 + 2 * index));
  }
  const Terms outputs = e.Add(Node("LSTM", {}, {}, e.node().node().attributes), inputs, 3);
  for (const size_t index : {1, 2}) e.SetOutput(index, outputs[index]);
  return outputs[0];
}

// What the 16 codes of FP4 and of NF4 stand for, in units of a block's largest magnitude.
constexpr std::array<std::array<double, 16>, 2> kCodeBooks = {
    {{0, 1 / 192.0, 8 / 12.0, 1, 4 / 12.0, 6 / 12.0, 2 / 12.0, 3 / 12.0, -0.0, -1 / 192.0,
      -8 / 12.0, -1, -4 / 12.0, -6 / 12.0, -2 / 12.0, -3 / 12.0},
     {-1, -0.69619280, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.09105004, 0,
      0.07958030, 0.16093020, 0.24611230, 0.33791524, 0.44070983, 0.56261700, 0.72295684, 1}}};

Term MatMulBnb4(Emitter& e) {
  const int64_t kind = e.node().Int("quant_type"), block = PositiveInt(e.node(), "block_size");
  if (kind != 0 && kind != 1) Fail<ModelError>("quant_type is {}. Use 0 (FP4) or 1 (NF4).", kind);
  if (block % 2 != 0) Fail<ModelError>("block_size is {}. Use an even size.", block);
  const int64_t rows = PositiveInt(e.node(), "N"), columns = PositiveInt(e.node(), "K");
  const int64_t count = CheckedMul(rows, columns), blocks = (count - 1) / block + 1;
  const int64_t bytes = (count - 1) / 2 + 1, spare = CheckedMul(blocks, block / 2) - bytes;

  Term codes = e.Cast(e.Reshape(e.Input(1), {bytes}), kInt32);
  if (spare > 0) codes = e.Op("Pad", {codes, e.Ints({0, spare})});
  codes = e.Reshape(codes, {blocks, block / 2, 1});
  Terms halves;
  for (const int shift : {4, 0}) {
    std::vector<double> table(256);
    for (size_t byte = 0; byte < table.size(); ++byte) {
      table[byte] = kCodeBooks[kind][(byte >> shift) % 16];
    }
    halves.push_back(e.Gather(e.Constant(Tensor::Of({256}, table, kFloat32)), codes));
  }
  const Term units = e.Concat(halves, 2);
  Term weights = units * e.Reshape(e.Cast(e.Input(2), kFloat32), {blocks, 1, 1});
  if (count % block != 0) weights = e.Slice(e.Reshape(weights, {-1}), 0, 0, count);
  weights = e.CastLike(e.Reshape(weights, {rows, columns}), e.Input(0));
  if (e.node().Int("transB") != 0) weights = e.Transpose(weights, {1, 0});
  return e.Op("MatMul", {e.Input(0), weights});
}

Schema& AddQuantization(Schema& schema, const std::string& name, unsigned zero_flags = kOptional,
                        std::string_view type = "T") {
  return schema.Input(name + "_scale", "tensor(float)")
      .Input(name + "_zero_point", type, zero_flags);
}

// `inputs` each have a scale and a zero point, and then those of the output follow.
Schema QLinear(std::string_view float_name, std::initializer_list<const char*> inputs) {
  Schema schema = ContribSchema(Format("QLinear{}", float_name),
                                Format("{} with quantized inputs and output.", float_name));
  if (float_name == "Where") schema.Input("condition", "tensor(bool)");
  for (const char* input : inputs) AddQuantization(schema.Input(input, "T"), input);
  return AddQuantization(schema, "output", float_name == "Where" ? kSingle : kOptional)
      .Output("output", "T")
      .Allow("T", kByteTypes);
}

void DefineStatic(Registry& registry) {
  constexpr TypeSet kNarrow = kByteTypes | TypeSet{kInt16, kUInt16, kInt4, kUInt4};
  Define(registry,
         ContribSchema("QuantizeLinear", "The standard operator, with more types in old opsets.")
             .Input("x", "T1")
             .Input("y_scale", "T1")
             .Input("y_zero_point", "T2", kOptional)
             .Output("y", "T2")
             .Allow("T1", {kFloat32, kFloat16})
             .Allow("T2", kNarrow)
             .Attr("axis", AttrType::kInt),
         SameInStandard);
  Define(registry,
         ContribSchema("DequantizeLinear", "The standard operator, with more types in old opsets.")
             .Input("x", "T1")
             .Input("x_scale", "T2")
             .Input("x_zero_point", "T1", kOptional)
             .Output("y", "T2")
             .Allow("T1", kNarrow | kInt32)
             .Allow("T2", {kFloat32, kFloat16})
             .Attr("axis", AttrType::kInt),
         SameInStandard);
  Define(registry, QLinear("Add", {"A", "B"}), QLinearBinary);
  Define(registry, QLinear("Mul", {"A", "B"}), QLinearBinary);
  Define(registry, QLinear("Sigmoid", {"X"}), QLinearUnary);
  Define(registry, QLinear("LeakyRelu", {"X"}).Attr("alpha", 0.01), QLinearUnary);
  Define(registry, QLinear("Softmax", {"X"}).Attr("axis", -1).RequiredAttr("opset", AttrType::kInt),
         QLinearSoftmax);
  Define(registry,
         QLinear("ReduceMean", {"X"})
             .RequiredAttr("axes", AttrType::kInts)
             .RequiredAttr("keepdims", AttrType::kInt),
         QLinearReduceMean);
  Define(registry, QLinear("Where", {"X", "Y"}), QLinearWhere);
  Schema concat = ContribSchema("QLinearConcat", "Concat with quantized inputs and output.");
  Define(registry,
         AddQuantization(concat, "Y", kSingle)
             .Input("inputs", "TV", kVariadic | kHeterogeneous)
             .Output("Y", "T")
             .Allow("T", kByteTypes)
             .Allow("TV", kByteTypes | kFloat32)
             .RequiredAttr("axis", AttrType::kInt),
         QLinearConcat);
  Schema gemm = ContribSchema("QGemm", "Gemm of quantized inputs, whose output may be quantized.");
  AddQuantization(gemm.Input("A", "TA"), "a", kSingle, "TA");
  AddQuantization(gemm.Input("B", "TB"), "b", kSingle, "TB");
  Define(registry,
         gemm.Input("C", "tensor(int32)", kOptional)
             .Input("y_scale", "tensor(float)", kOptional)
             .Input("y_zero_point", "TYZ", kOptional)
             .Output("Y", "TY")
             .Allow("TA", kByteTypes)
             .Allow("TB", kByteTypes)
             .Allow("TYZ", kByteTypes)
             .Allow("TY", kByteTypes | kFloat32)
             .Attr("alpha", 1.0)
             .Attr("transA", 0)
             .Attr("transB", 0),
         QGemm);
}

void DefineWindows(Registry& registry) {
  const auto windowed = [](Schema schema) {
    return schema.Attr("auto_pad", "NOTSET")
        .Attr("pads", AttrType::kInts)
        .Attr("strides", AttrType::kInts);
  };
  const auto pool = [&](Schema schema) {
    return windowed(std::move(schema))
        .Attr("ceil_mode", 0)
        .RequiredAttr("kernel_shape", AttrType::kInts);
  };
  Define(registry, QLinear("GlobalAveragePool", {"X"}).Attr("channels_last", 0), QLinearPool);
  Define(registry,
         pool(QLinear("AveragePool", {"X"})).Attr("channels_last", 0).Attr("count_include_pad", 0),
         QLinearPool);
  Define(registry,
         pool(ContribSchema("NhwcMaxPool", "MaxPool of bytes, with the channels last."))
             .Input("x", "T")
             .Output("y", "T")
             .Allow("T", kByteTypes)
             .Attr("dilations", AttrType::kInts),
         NhwcMaxPool);
  Schema conv =
      windowed(ContribSchema("QLinearConv", "The standard operator, whose channels may be last."));
  AddQuantization(conv.Input("x", "T1"), "x", kSingle, "T1");
  AddQuantization(conv.Input("w", "T2"), "w", kSingle, "T2");
  Define(registry,
         AddQuantization(conv, "y", kSingle, "T3")
             .Input("B", "tensor(int32)", kOptional)
             .Output("y", "T3")
             .Allow("T1", kByteTypes)
             .Allow("T2", kByteTypes)
             .Allow("T3", kByteTypes)
             .Attr("channels_last", 0)
             .Attr("dilations", AttrType::kInts)
             .Attr("group", 1)
             .Attr("kernel_shape", AttrType::kInts),
         QLinearConv);
}

void DefineDynamic(Registry& registry) {
  Define(registry,
         ContribSchema("MatMulIntegerToFloat", "MatMulInteger, scaled to floats, plus a bias.")
             .Input("A", "T1")
             .Input("B", "T2")
             .Input("a_scale", "T3")
             .Input("b_scale", "T3")
             .Input("a_zero_point", "T1", kOptional)
             .Input("b_zero_point", "T2", kOptional)
             .Input("bias", "T3", kOptional)
             .Output("Y", "T3")
             .Allow("T1", kByteTypes)
             .Allow("T2", kByteTypes)
             .Allow("T3", {kFloat32, kFloat16}),
         MatMulIntegerToFloat);
  Schema product =
      ContribSchema("DynamicQuantizeMatMul", "DynamicQuantizeLinear, then MatMulIntegerToFloat.");
  Define(registry,
         AddQuantization(product.Input("A", "tensor(float)").Input("B", "T"), "b")
             .Input("bias", "tensor(float)", kOptional)
             .Output("Y", "tensor(float)")
             .Allow("T", kByteTypes),
         DynamicQuantizeMatMul);
  Schema lstm = ContribSchema("DynamicQuantizeLSTM", "LSTM with transposed, quantized weights.");
  lstm.Input("X", "T")
      .Input("W", "T2")
      .Input("R", "T2")
      .Input("B", "T", kOptional)
      .Input("sequence_lens", "tensor(int32)", kOptional);
  for (const char* name : {"initial_h", "initial_c", "P"}) lstm.Input(name, "T", kOptional);
  for (const char* name : {"W", "R"}) AddQuantization(lstm, name, kSingle, "T2");
  for (const char* name : {"Y", "Y_h", "Y_c"}) lstm.Output(name, "T", kOptional);
  Define(registry,
         lstm.Allow("T", kFloat32)
             .Allow("T2", kByteTypes)
             .Attr("activation_alpha", AttrType::kFloats)
             .Attr("activation_beta", AttrType::kFloats)
             .Attr("activations", AttrType::kStrings)
             .Attr("clip", AttrType::kFloat)
             .Attr("direction", "forward")
             .Attr("hidden_size", AttrType::kInt)
             .Attr("input_forget", 0),
         DynamicQuantizeLSTM);
  Define(registry,
         ContribSchema("MatMulBnb4", "MatMul with blocks of weights in the 4-bit FP4 or NF4 code.")
             .Input("A", "T")
             .Input("B", "tensor(uint8)")
             .Input("absmax", "T")
             .Output("Y", "T")
             .Allow("T", kContribFloats)
             .RequiredAttr("K", AttrType::kInt)
             .RequiredAttr("N", AttrType::kInt)
             .RequiredAttr("block_size", AttrType::kInt)
             .RequiredAttr("quant_type", AttrType::kInt)
             .Attr("training_mode", 0)
             .Attr("transB", 1),
         MatMulBnb4);
}

[[maybe_unused]] const bool kAdded =
    AddBuiltInOps(DefineStatic) && AddBuiltInOps(DefineWindows) && AddBuiltInOps(DefineDynamic);

}  // namespace
}  // namespace sard::ops
