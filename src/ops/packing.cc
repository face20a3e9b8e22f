#include "ops/packing.h"

#include <bit>

#include "base/arithmetic.h"
#include "ops/checks.h"

namespace sard::ops {
namespace {

constexpr DequantizePacked::Format kFormats[] = {
    {"gguf:q4_0", 32, 18},     {"gguf:q4_1", 32, 20},     {"gguf:q5_0", 32, 22},
    {"gguf:q5_1", 32, 24},     {"gguf:q8_0", 32, 34},     {"gguf:q8_1", 32, 36},
    {"gguf:q2_k", 256, 84},    {"gguf:q3_k", 256, 110},   {"gguf:q4_k", 256, 144},
    {"gguf:q5_k", 256, 176},   {"gguf:q6_k", 256, 210},   {"gguf:q8_k", 256, 292},
    {"gguf:iq2_xxs", 256, 66}, {"gguf:iq2_xs", 256, 74},  {"gguf:iq3_xxs", 256, 98},
    {"gguf:iq1_s", 256, 50},   {"gguf:iq4_nl", 32, 18},   {"gguf:iq3_s", 256, 110},
    {"gguf:iq2_s", 256, 82},   {"gguf:iq4_xs", 256, 136}, {"gguf:iq1_m", 256, 56},
    {"gguf:tq1_0", 256, 54},   {"gguf:tq2_0", 256, 66},   {"gguf:mxfp4", 32, 17},
    {"gguf:nvfp4", 64, 36},    {"gguf:q1_0", 128, 18},    {"gguf:q2_0", 64, 18},
};

Schema WithGroups(Schema schema) {
  return schema.Allow("T", kUInt8)
      .Allow("TStorage", {kUInt8, kUInt32})
      .Attr("axis", -1)
      .Attr("bits", AttrType::kInt)
      .Attr("group_size", AttrType::kInt)
      .Attr("radix", AttrType::kInt);
}

int64_t IntWithin(const OpNode& node, std::string_view name, int64_t low, int64_t high) {
  const int64_t value = node.Int(name);
  if (value < low || value > high)
    Fail<ModelError>("{} is {}. Use {} to {}.", name, value, low, high);
  return value;
}

DequantizePacked::Format FormatNamed(const std::string& name) {
  std::vector<std::string> known;
  for (const DequantizePacked::Format& format : kFormats) {
    if (format.name == name) return format;
    known.emplace_back(format.name);
  }
  Fail<ModelError>("format is {}. Use one of: {}.", Quoted(name), Join(known));
}

}  // namespace

CodeGroups CodeGroups::Parse(const OpNode& node) {
  if (node.Has("bits") == node.Has("radix") || node.Has("radix") != node.Has("group_size")) {
    Fail<ModelError>(
        "it does not say how large a code is. Give bits, or else radix and group_size.");
  }
  const bool is_binary = node.Has("bits");
  const int64_t radix =
      is_binary ? 1 << IntWithin(node, "bits", 1, 8) : IntWithin(node, "radix", 2, 256);
  const int64_t size = is_binary ? 1 : PositiveInt(node, "group_size");
  int64_t combinations = 1;
  for (int64_t i = 0; i < size; ++i) {
    if (combinations > INT64_MAX / radix) {
      Fail<ModelError>("{} codes of radix {} do not fit 63 bits. Use a group_size of at most {}.",
                       size, radix, i);
    }
    combinations *= radix;
  }
  return {radix, size, static_cast<int>(std::bit_width(static_cast<uint64_t>(combinations - 1)))};
}

Dim CodeGroups::WordCount(const Dim& codes, ElementType word) const {
  return CeilDiv(CeilDiv(codes, size) * bits, BitWidth(word));
}

Schema Pack::Describe() {
  return WithGroups({"Pack", {29}, "Packs small codes into words, along an axis."})
      .Input("X", "T")
      .Output("Y", "TStorage")
      .Attr("output_type", static_cast<int>(kUInt8));
}

Pack Pack::Parse(const OpNode& node) {
  const ElementType word = node.Type("output_type");
  if (word != kUInt8 && word != kUInt32)
    Fail<ModelError>("output_type is {}. Use uint8 or uint32.", word);
  return {CodeGroups::Parse(node), node.Int("axis"), word};
}

void Pack::Infer(ShapeContext& ctx) const {
  ctx.SetElementType(0, word);
  if (!ctx.HasRank(0)) return;
  Dims dims = ctx.Input(0).dims();
  Dim& length = dims[ctx.Axis("axis", axis, ctx.Input(0).rank())];
  length = groups.WordCount(length, word);
  ctx.SetDims(0, std::move(dims));
}

Schema Unpack::Describe() {
  return WithGroups({"Unpack", {29}, "Takes the small codes out of words, along an axis."})
      .Input("X", "TStorage")
      .Input("count", "tensor(int64)")
      .Output("Y", "T");
}

void Unpack::Infer(ShapeContext& ctx) const {
  ctx.InputDims(1, 0);
  if (!ctx.HasRank(0)) return;
  const std::optional<Dims> given = ctx.Values(1);
  const Dim count = given ? CheckNotNegative(given->at(0), "count") : Dim::Unknown();
  Dims dims = ctx.Input(0).dims();
  const int along = ctx.Axis("axis", axis, ctx.Input(0).rank());
  if (const ElementType word = ctx.Input(0).element_type(); word != kUndefined) {
    ctx.Unify(dims[along], groups.WordCount(count, word),
              "the words of X and the words that count needs");
  }
  dims[along] = count;
  ctx.SetDims(0, std::move(dims));
}

Schema DequantizePacked::Describe() {
  return Schema("DequantizePacked", {29}, "Decodes weights from a block format of GGUF.")
      .Input("x", "tensor(uint8)")
      .Output("y", "T")
      .Allow("T", kAllFloats)
      .RequiredAttr("format", AttrType::kString)
      .RequiredAttr("shape", AttrType::kInts)
      .Attr("output_dtype", static_cast<int>(kFloat32));
}

DequantizePacked DequantizePacked::Parse(const OpNode& node) {
  DequantizePacked op = {FormatNamed(node.String("format")), node.Ints("shape"),
                         node.Type("output_dtype")};
  if (op.shape.empty() || op.shape.back() % op.format.elements != 0) {
    Fail<ModelError>("shape is {}, but {} has blocks of {}. End the shape with a multiple of that.",
                     op.shape, op.format.name, op.format.elements);
  }
  if (op.type == kUndefined) Fail<ModelError>("output_dtype is 0. Use a float type, such as 1.");
  return op;
}

void DequantizePacked::Infer(ShapeContext& ctx) const {
  const Shape sizes(shape);
  CheckDims(ctx, 0, {CheckedMul(sizes.NumElements() / format.elements, format.bytes)});
  ctx.SetOutput(0, {type, ToDims(sizes)});
}

SARD_REGISTER_OPS(PackingOps);

}  // namespace sard::ops
