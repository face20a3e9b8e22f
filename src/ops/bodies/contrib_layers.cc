// ONNX Runtime's fused activations, normalisations and products.
#include <algorithm>
#include <iterator>

#include "ops/bodies/contrib_body.h"

namespace sard::ops {
namespace {

// Gelu, BiasGelu and FastGelu.
Term Gelu(Emitter& e) {
  const char* curve = e.node().op_type() == "FastGelu" ? "tanh" : "none";
  return e.Op("Gelu", {PlusIfGiven(e.Input(0), e.Input(1))}, {{"approximate", curve}});
}

Term QuickGelu(Emitter& e) {
  const Term x = e.Input(0);
  const float alpha = e.node().Float("alpha");
  return x * e.Op("Sigmoid", {alpha == 1 ? x : x * alpha});
}

Term BiasSplitGelu(Emitter& e) {
  const Terms halves = e.Add(Node("Split", {}, {}, {{"axis", -1}, {"num_outputs", 2}}),
                             {e.Input(0) + e.Input(1)}, 2);
  return halves[0] * e.Op("Gelu", {halves[1]});
}

Term GemmFastGelu(Emitter& e) {
  const Term product = e.Op("MatMul", {e.Input(0), e.Input(1)});
  return e.Op("Gelu", {PlusIfGiven(product, e.Input(2))}, {{"approximate", "tanh"}});
}

Term InverseRootMeanSquare(Emitter& e, const Term& x, const IntList& axes) {
  const Term mean = e.Reduce("ReduceMean", x * x, axes);
  return e.Op("Reciprocal", {e.Op("Sqrt", {mean + e.node().Float("epsilon")})});
}

// Sets outputs 1 and 2 to the statistics.
Term Standardize(Emitter& e, const Term& x, const Term& scale, const Term& shift) {
  const Node node("LayerNormalization", {}, {}, Forward(e, {"axis", "epsilon", "stash_type"}));
  Terms results = e.Add(node, {x, scale, shift}, e.HasOutput(1) || e.HasOutput(2) ? 3 : 1);
  for (size_t i = 1; i < results.size(); ++i) e.SetOutput(i, results[i]);
  results[0].type = ValueType(x.type.element_type());
  return results[0];
}

Term LayerNormalization(Emitter& e) {
  const Term x = e.Input(0), scale = e.Input(1), shift = e.Input(2);
  if (x.type.element_type() == scale.type.element_type()) return Standardize(e, x, scale, shift);
  const bool is_double = x.element_type() == kFloat64 || scale.element_type() == kFloat64;
  const auto wide = [&](const Term& y) {
    return y ? e.Cast(y, is_double ? kFloat64 : kFloat32) : y;
  };
  const Terms inputs = {wide(x), wide(scale), wide(shift)};
  return e.CastLike(Standardize(e, inputs[0], inputs[1], inputs[2]), scale);
}

Term SimplifiedLayerNormalization(Emitter& e) {
  const Term x = e.Input(0);
  if (e.HasOutput(1)) {
    const IntList axes = Sequence(x.Axis(e.node().Int("axis")), x.rank());
    e.SetOutput(1, InverseRootMeanSquare(e, e.Cast(x, kFloat32), axes));
  }
  return e.Op("RMSNormalization", e.Inputs(), Forward(e, {"axis", "epsilon", "stash_type"}));
}

// The bias goes first, where it can join the product that made the input.
Term SkipSum(Emitter& e, const Term& bias) {
  Term sum = PlusIfGiven(e.Input(0), bias) + e.Input(1);
  e.SetOutput(3, sum);
  return sum;
}

Term SkipLayerNormalization(Emitter& e) {
  return Standardize(e, SkipSum(e, e.Input(4)), e.Input(2), e.Input(3));
}

Term SkipSimplifiedLayerNormalization(Emitter& e) {
  const Term sum = SkipSum(e, e.Input(3));
  if (e.HasOutput(1) || e.HasOutput(2)) {
    const Term inverse = InverseRootMeanSquare(e, e.Cast(sum, kFloat32), {-1});
    if (e.HasOutput(1)) e.SetOutput(1, e.Zeros(e.Shape(inverse), kFloat32));
    e.SetOutput(2, inverse);
  }
  return e.Op("RMSNormalization", {sum, e.Input(2)}, Forward(e, {"epsilon"}));
}

// In the quantised kind, the scales of the five weights follow the mask, and then their zero
// points.
Term EmbedLayerNormalization(Emitter& e) {
  enum {
    kIds,
    kSegments,
    kWordTable,
    kPositionTable,
    kSegmentTable,
    kScale,
    kShift,
    kMask,
    kPlaces
  };
  CheckPaired(e.node(), kSegments, kSegmentTable);
  const Term ids = e.Input(kIds), mask = e.Input(kMask);
  const bool is_quantized = e.node().op_type().starts_with('Q');
  const auto read = [&](size_t index, const Term& rows) {
    Term x = rows ? e.Gather(e.Input(index), rows) : e.Input(index);
    if (!is_quantized) return x;
    return e.Op("DequantizeLinear", {x, e.Input(index + 6), e.Input(index + 11)});
  };
  const bool has_places = !is_quantized && e.Input(kPlaces);
  Term sum = read(kWordTable, ids);
  sum = sum + read(kPositionTable, has_places ? e.Input(kPlaces) : e.Iota(e.Size(ids, 1)));
  if (e.Input(kSegments)) sum = sum + read(kSegmentTable, e.Input(kSegments));
  e.SetOutput(2, sum);
  if (e.HasOutput(1) && mask) {
    const Term ones = e.Cast(e.Test("Equal", {mask, e.Like(1, mask)}), kInt32);
    e.SetOutput(1, e.Reduce("ReduceSum", ones, {1}, false));
  } else if (e.HasOutput(1)) {
    e.SetOutput(1, e.Zeros(e.Size(ids, 0), kInt32));
  }
  return e.Op("LayerNormalization", {sum, read(kScale, {}), read(kShift, {})},
              Forward(e, {"epsilon"}));
}

// A standard operator that a fused one may name, and the attributes that it takes.
struct Activation {
  std::string_view name;
  std::string_view first = {};
  std::string_view second = {};
};
constexpr Activation kActivations[] = {{"Celu", "alpha"},
                                       {"Clip"},
                                       {"Elu", "alpha"},
                                       {"HardSigmoid", "alpha", "beta"},
                                       {"HardSwish"},
                                       {"LeakyRelu", "alpha"},
                                       {"Relu"},
                                       {"Selu", "alpha", "gamma"},
                                       {"Sigmoid"},
                                       {"Softplus"},
                                       {"Softsign"},
                                       {"Tanh"},
                                       {"ThresholdedRelu", "alpha"}};

// FusedConv lists the parameters, and FusedGemm names them.
Term Activated(Emitter& e, const Term& x) {
  const std::string name = e.node().Has("activation") ? e.node().String("activation") : "";
  if (name.empty()) return x;
  const auto* found = std::find_if(std::begin(kActivations), std::end(kActivations),
                                   [&](const Activation& known) { return known.name == name; });
  if (found == std::end(kActivations)) {
    std::vector<std::string> names;
    for (const Activation& known : kActivations) names.emplace_back(known.name);
    Fail<UnsupportedError>("the activation is {}. Use one of {}.", Quoted(name), Join(names));
  }
  const std::vector<float> listed = e.node().Floats("activation_params");
  if (name == "Clip") {
    if (listed.size() != 2) Fail<ModelError>("Clip needs two activation_params. Give both bounds.");
    return e.Op(name, {x, e.Like(listed[0], x), e.Like(listed[1], x)});
  }
  std::vector<Attribute> attributes;
  size_t position = 0;
  for (const std::string_view parameter : {found->first, found->second}) {
    if (parameter.empty()) break;
    const std::string own = Format("activation_{}", parameter);
    if (position < listed.size() || e.node().Has(own)) {
      attributes.emplace_back(std::string(parameter),
                              position < listed.size() ? listed[position] : e.node().Float(own));
    }
    ++position;
  }
  return e.Op(name, {x}, std::move(attributes));
}

Term FusedConv(Emitter& e) {
  const Term y =
      e.Op("Conv", {e.Input(0), e.Input(1), e.Input(2)},
           Forward(e, {"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"}));
  return Activated(e, PlusIfGiven(y, e.Input(3)));
}

Term FusedGemm(Emitter& e) {
  return Activated(e, e.Op("Gemm", e.Inputs(), Forward(e, {"alpha", "beta", "transA", "transB"})));
}

Term FusedMatMul(Emitter& e) {
  const auto operand = [&](const Term& x, std::string_view swaps, std::string_view rotates) {
    const bool swap = e.node().Int(swaps) != 0, rotate = e.node().Int(rotates, 0) != 0;
    if ((!swap && !rotate) || x.rank() < 2) return x;
    IntList order = Sequence(0, x.rank());
    // The rows come from the front, and go behind the batch axes.
    if (rotate) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    if (swap) std::swap(order.end()[-1], order.end()[-2]);
    return e.Transpose(x, std::move(order));
  };
  const Term product = e.Op("MatMul", {operand(e.Input(0), "transA", "transBatchA"),
                                       operand(e.Input(1), "transB", "transBatchB")});
  return e.node().Float("alpha") == 1 ? product : product * e.node().Float("alpha");
}

void DefineActivations(Registry& registry) {
  Define(registry, FloatSchema("Gelu", "Gelu, by the error function.", "X", "Y"), Gelu);
  Define(registry, FloatSchema("BiasGelu", "Gelu of a sum.", "A", "C").Input("B", "T"), Gelu);
  Define(registry,
         FloatSchema("FastGelu", "Gelu of a sum, by tanh.", "X", "Y").Input("bias", "T", kOptional),
         Gelu);
  Define(registry,
         FloatSchema("QuickGelu", "x * sigmoid(alpha * x).", "X", "Y").Attr("alpha", 1.702),
         QuickGelu);
  Define(
      registry,
      FloatSchema("BiasSplitGelu", "The first half of a sum, times Gelu of the second.", "X", "Y")
          .Input("bias", "T"),
      BiasSplitGelu);
}

void DefineNormalizations(Registry& registry) {
  const auto over_rows = [](std::string_view name, std::string_view doc) {
    return ContribSchema(name, doc)
        .Input("X", "T")
        .Input("scale", "V")
        .Output("Y", "V")
        .Allow("T", kAllFloats)
        .Allow("V", kAllFloats)
        .Attr("axis", -1)
        .Attr("epsilon", 1e-5)
        .Attr("stash_type", 1);
  };
  Define(registry,
         over_rows("LayerNormalization", "Stands for the default domain's before opset 17.")
             .Input("B", "V", kOptional)
             .Output("Mean", "tensor(float)", kOptional)
             .Output("InvStdDev", "tensor(float)", kOptional),
         LayerNormalization);
  Define(registry,
         over_rows("SimplifiedLayerNormalization", "RMSNormalization. Also in the default domain.")
             .Output("inv_std_var", "tensor(float)", kOptional),
         SimplifiedLayerNormalization);

  const auto with_skip = [](std::string_view name, std::string_view doc) {
    return FloatSchema(name, doc, "input", "output")
        .Input("skip", "T")
        .Input("gamma", "T")
        .Output("mean", "tensor(float)", kOptional)
        .Output("inv_std_var", "tensor(float)", kOptional)
        .Output("input_skip_bias_sum", "T", kOptional)
        .Attr("epsilon", 1e-12);
  };
  Define(registry,
         with_skip("SkipLayerNormalization", "LayerNormalization of a sum.")
             .Input("beta", "T", kOptional)
             .Input("bias", "T", kOptional),
         SkipLayerNormalization);
  Define(registry,
         with_skip("SkipSimplifiedLayerNormalization", "RMSNormalization of a sum.")
             .Input("bias", "T", kOptional),
         SkipSimplifiedLayerNormalization);
}

void DefineEmbeddings(Registry& registry) {
  const auto add_weights = [](Schema& schema, std::string_view suffix, std::string_view type) {
    for (const std::string_view name :
         {"word_embedding", "position_embedding", "segment_embedding", "gamma", "beta"}) {
      schema.Input(Format("{}{}", name, suffix), type,
                   name.starts_with("segment") ? kOptional : kSingle);
    }
  };
  const auto begin = [&](std::string_view name, std::string_view doc, std::string_view type) {
    Schema schema = ContribSchema(name, doc);
    add_weights(schema.Input("input_ids", "T1").Input("segment_ids", "T1", kOptional), "", type);
    return schema.Input("mask", "T1", kOptional)
        .Output("output", "T")
        .Output("mask_index", "T1", kOptional)
        .Allow("T", kContribFloats)
        .Allow("T1", kInt32)
        .Attr("epsilon", 1e-12)
        .Attr("mask_index_type", AttrType::kInt);
  };
  Define(registry,
         begin("EmbedLayerNormalization",
               "LayerNormalization of the sum of word, position and segment embeddings.", "T")
             .Input("position_ids", "T1", kOptional)
             .Output("embedding_sum", "T", kOptional),
         EmbedLayerNormalization);
  Schema quantized =
      begin("QEmbedLayerNormalization", "EmbedLayerNormalization with quantized weights.", "T2");
  add_weights(quantized, "_scale", "T");
  add_weights(quantized, "_zero_point", "T2");
  Define(registry, quantized.Allow("T2", kByteTypes), EmbedLayerNormalization);
}

void DefineProducts(Registry& registry) {
  Define(registry,
         FloatSchema("FusedConv", "Conv, plus Z, then an activation.", "X", "Y")
             .Input("W", "T")
             .Input("B", "T", kOptional)
             .Input("Z", "T", kOptional)
             .Attr("activation", AttrType::kString)
             .Attr("activation_params", AttrType::kFloats)
             .Attr("auto_pad", "NOTSET")
             .Attr("dilations", AttrType::kInts)
             .Attr("group", 1)
             .Attr("kernel_shape", AttrType::kInts)
             .Attr("pads", AttrType::kInts)
             .Attr("strides", AttrType::kInts),
         FusedConv);
  const auto product = [](std::string_view name, std::string_view doc) {
    return FloatSchema(name, doc, "A", "Y")
        .Input("B", "T")
        .Attr("alpha", 1.0)
        .Attr("transA", 0)
        .Attr("transB", 0);
  };
  Define(registry,
         product("FusedGemm", "Gemm, then an activation.")
             .Input("C", "T", kOptional)
             .Attr("activation", AttrType::kString)
             .Attr("activation_alpha", AttrType::kFloat)
             .Attr("activation_beta", AttrType::kFloat)
             .Attr("activation_gamma", AttrType::kFloat)
             .Attr("beta", 1.0),
         FusedGemm);
  Define(registry,
         product("FusedMatMul", "A scaled MatMul of operands that may be transposed.")
             .Attr("transBatchA", 0)
             .Attr("transBatchB", 0),
         FusedMatMul);
  Define(registry, product("TransposeMatMul", "The old name of FusedMatMul."), FusedMatMul);
  Define(registry,
         FloatSchema("GemmFastGelu", "FastGelu of a MatMul.", "X", "Y")
             .Input("W", "T")
             .Input("bias", "T", kOptional),
         GemmFastGelu);
}

[[maybe_unused]] const bool kAdded =
    AddBuiltInOps(DefineActivations) && AddBuiltInOps(DefineNormalizations) &&
    AddBuiltInOps(DefineEmbeddings) && AddBuiltInOps(DefineProducts);

}  // namespace
}  // namespace sard::ops
