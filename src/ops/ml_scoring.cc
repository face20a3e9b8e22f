#include "ops/ml_scoring.h"

namespace sard::ops {
namespace {

Tensor ElementsOf(const Attribute& attribute, const OpNode& node) {
  switch (attribute.type) {
    case AttrType::kInts: return Tensor::Of({std::ssize(attribute.ints)}, attribute.ints);
    case AttrType::kFloats: return Tensor::Of({std::ssize(attribute.floats)}, attribute.floats);
    case AttrType::kStrings: return Tensor::Of({std::ssize(attribute.strings)}, attribute.strings);
    default: {
      const Tensor tensor = node.TensorAttr(attribute.name).ToTensor();
      return tensor.Reshaped({tensor.size()}).Clone();
    }
  }
}

}  // namespace

Scoring Scoring::Parse(const OpNode& node) {
  Scoring scoring;
  scoring.transform = static_cast<Transform>(
      node.Choice("post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}));
  if (!node.op_type().ends_with("Classifier")) return scoring;
  const bool is_tree = node.op_type().starts_with("Tree");
  scoring.labels = RequiredList(
      node, {"classlabels_strings", is_tree ? "classlabels_int64s" : "classlabels_ints"});
  scoring.columns = scoring.labels->size();
  // Trees that saw one class always predict it. ONNX does not say what the others would do.
  if (scoring.columns < (is_tree ? 1 : 2)) {
    Fail<ModelError>("there are {} class labels. List the label of every class.", scoring.columns);
  }
  return scoring;
}

Dim Scoring::Infer(ShapeContext& ctx) const {
  if (ctx.HasRank(0) && ctx.Input(0).rank() != 1 && ctx.Input(0).rank() != 2) {
    Fail<ShapeError>("{} is no table of features. Give it the shape [rows, features].",
                     ctx.DescribeInput(0));
  }
  const Dim rows = NumRows(ctx);
  if (labels) ctx.SetOutput(0, {labels->type(), {rows}});
  ctx.SetDims(labels ? 1 : 0, {rows, columns});
  return ctx.HasRank(0) ? ctx.Input(0).dim(-1) : Dim::Unknown();
}

Schema ClassifierSchema(Schema schema, std::string_view integer_labels) {
  return schema.Domain(kMlDomain)
      .Input("X", "T1")
      .Output("Y", "T2")
      .Output("Z", "tensor(float)")
      .Attr(integer_labels, AttrType::kInts)
      .Attr("classlabels_strings", AttrType::kStrings)
      .Attr("post_transform", "NONE")
      .Allow("T1", kFeatureTypes)
      .Allow("T2", {kInt64, kString});
}

Schema RegressorSchema(Schema schema) {
  return schema.Domain(kMlDomain)
      .Input("X", "T")
      .Output("Y", "tensor(float)")
      .Attr("post_transform", "NONE")
      .Allow("T", kFeatureTypes);
}

Dim NumRows(const ShapeContext& ctx) {
  if (!ctx.HasRank(0)) return Dim::Unknown();
  return ctx.Input(0).rank() < 2 ? 1 : ctx.Input(0).dim(0);
}

std::optional<Tensor> ListAttribute(const OpNode& node,
                                    std::initializer_list<std::string_view> names) {
  std::optional<Tensor> found;
  std::string_view found_name;
  for (const std::string_view name : names) {
    if (!node.Has(name)) continue;
    const Tensor elements = ElementsOf(*node.Find(name), node);
    if (found && elements.size() == 0) continue;
    if (found && found->size() > 0)
      Fail<ModelError>("both {} and {} are set. Keep one of them.", found_name, name);
    found = elements;
    found_name = name;
  }
  return found;
}

Tensor RequiredList(const OpNode& node, std::initializer_list<std::string_view> names) {
  if (std::optional<Tensor> list = ListAttribute(node, names)) return *std::move(list);
  Fail<ModelError>("an attribute is missing. Set {}.",
                   Join(std::vector<std::string>(names.begin(), names.end()), " or "));
}

void CheckLength(std::string_view name, int64_t length, int64_t expected,
                 std::string_view one_for_each) {
  if (length != expected) {
    Fail<ModelError>("{} has {} elements. Give it {}: one for each {}.", name, length, expected,
                     one_for_each);
  }
}

}  // namespace sard::ops
