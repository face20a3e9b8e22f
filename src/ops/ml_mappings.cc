#include "ops/ml_mappings.h"

#include <bit>
#include <cmath>
#include <numeric>

#include "ops/ml_scoring.h"
#include "tensor/convert.h"

namespace sard::ops {
namespace {

Tensor DefaultValue(const OpNode& node, ElementType type) {
  if (const std::optional<Tensor> given = ListAttribute(node, {"default_tensor"})) {
    if (given->type() != type || given->size() != 1) {
      Fail<ModelError>("default_tensor is {}{}. Give it one element of the values' type, {}.",
                       given->type(), given->shape(), type);
    }
    return *given;
  }
  if (type == kString) return Tensor::Of<std::string>({}, {node.String("default_string")});
  if (IsFloat(type)) return Tensor::Of<float>({}, {node.Float("default_float")}, type);
  return Tensor::Of<int64_t>({}, {node.Int("default_int64")}, type);
}

LabelEncoder::Table MakeTable(const OpNode& node, const Tensor& keys, const Tensor& values) {
  CheckLength("the list of values", values.size(), keys.size(), "key");
  Tensor all(values.type(), {values.size() + 1});
  CopyElements(values, 0, all, 0, values.size());
  CopyElements(DefaultValue(node, values.type()), 0, all, values.size());
  return {KeyIndex(keys), all};
}

void CheckKeyType(const ShapeContext& ctx, ElementType listed) {
  const ElementType type = ctx.Input(0).element_type();
  if (type != kUndefined && (type == kString) != (listed == kString)) {
    Fail<ShapeError>("the attribute lists {} keys, which {} cannot match. List keys of its type.",
                     listed, ctx.DescribeInput(0));
  }
}

}  // namespace

KeyIndex::KeyIndex(const Tensor& keys) : type_(keys.type()), size_(keys.size()) {
  for (int64_t i = 0; i < size_; ++i) {
    positions_[type_ == kString ? keys.data<std::string>()[i] : NumberKey(keys, i)] = i;
  }
}

int64_t KeyIndex::Find(const Tensor& tensor, int64_t element) const {
  if (!IsFloat(type_) && IsFloat(tensor.type()) && !std::isfinite(tensor.At<double>(element)))
    return -1;
  const auto found = type_ == kString ? positions_.find(tensor.data<std::string>()[element])
                                      : positions_.find(NumberKey(tensor, element));
  return found == positions_.end() ? -1 : found->second;
}

std::string KeyIndex::NumberKey(const Tensor& tensor, int64_t element) const {
  auto bits = tensor.At<int64_t>(element);
  if (IsFloat(type_)) {
    const double value = tensor.At<double>(element);
    bits = std::isnan(value) ? -1 : value == 0 ? 0 : std::bit_cast<int64_t>(value);
  }
  return {reinterpret_cast<const char*>(&bits), sizeof(bits)};
}

std::vector<Schema> LabelEncoder::Describe() {
  std::vector<Schema> schemas = {
      Schema("LabelEncoder", {1, 2, 4}, "Replaces each element by its value in a table.")
          .Attr("classes_strings", AttrType::kStrings, Before(2))
          .Attr("default_float", -0.0, Since(2))
          .Attr("default_tensor", AttrType::kTensor, Since(4)),
      Schema("CategoryMapper", {1}, "Maps strings to integers, or back, by a table.")
          .Attr("cats_int64s", AttrType::kInts)
          .Attr("cats_strings", AttrType::kStrings)};
  for (const std::string side : {"keys_", "values_"}) {
    schemas[0]
        .Attr(side + "floats", AttrType::kFloats, Since(2))
        .Attr(side + "int64s", AttrType::kInts, Since(2))
        .Attr(side + "strings", AttrType::kStrings, Since(2))
        .Attr(side + "tensor", AttrType::kTensor, Since(4));
  }
  for (Schema& schema : schemas) {
    schema.Domain(kMlDomain)
        .Input("X", "T1")
        .Output("Y", "T2")
        .Attr("default_int64", -1)
        .Attr("default_string", "_Unused");
    for (const char* type : {"T1", "T2"}) {
      schema.Allow(type, {kInt64, kString})
          .Allow(type, kFloat32, Since(2))
          .Allow(type, {kFloat64, kInt16, kInt32}, Since(4));
    }
  }
  return schemas;
}

LabelEncoder LabelEncoder::Parse(const OpNode& node) {
  if (node.version() >= 2) {
    return {{MakeTable(
        node, RequiredList(node, {"keys_strings", "keys_int64s", "keys_floats", "keys_tensor"}),
        RequiredList(node,
                     {"values_strings", "values_int64s", "values_floats", "values_tensor"}))}};
  }
  const bool numbered = node.op_type() == "LabelEncoder";
  const Tensor strings = RequiredList(node, {numbered ? "classes_strings" : "cats_strings"});
  Tensor numbers = numbered ? Tensor(kInt64, strings.shape()) : RequiredList(node, {"cats_int64s"});
  if (numbered) std::iota(numbers.data<int64_t>(), numbers.data<int64_t>() + numbers.size(), 0);
  return {{MakeTable(node, strings, numbers), MakeTable(node, numbers, strings)}};
}

const LabelEncoder::Table* LabelEncoder::TableFor(ElementType type) const {
  for (const Table& table : tables) {
    const ElementType keys = table.keys.type();
    if (IsFloat(keys) == IsFloat(type) && IsInteger(keys) == IsInteger(type)) return &table;
  }
  return nullptr;
}

void LabelEncoder::Infer(ShapeContext& ctx) const {
  ctx.CopyDims(0, 0);
  const ElementType type = ctx.Input(0).element_type();
  if (type == kUndefined && tables.size() > 1) return;
  const Table* table = type == kUndefined ? tables.data() : TableFor(type);
  if (!table) {
    Fail<ShapeError>("the keys are of type {}, which {} cannot match. Cast the input.",
                     tables[0].keys.type(), ctx.DescribeInput(0));
  }
  ctx.SetElementType(0, table->values.type());
}

Schema OneHotEncoder::Describe() {
  return Schema("OneHotEncoder", {1},
                "Spreads each category over a new last axis, as one 1 among 0s.")
      .Domain(kMlDomain)
      .Input("X", "T")
      .Output("Y", "tensor(float)")
      .Attr("cats_int64s", AttrType::kInts)
      .Attr("cats_strings", AttrType::kStrings)
      .Attr("zeros", 1)
      .Allow("T", kFeatureTypes | kString);
}

OneHotEncoder OneHotEncoder::Parse(const OpNode& node) {
  const Tensor categories = RequiredList(node, {"cats_strings", "cats_int64s"});
  if (categories.size() == 0) Fail<ModelError>("there are no categories. List at least one.");
  return {KeyIndex(categories), node.Int("zeros") != 0};
}

void OneHotEncoder::Infer(ShapeContext& ctx) const {
  CheckKeyType(ctx, categories.type());
  if (!ctx.HasRank(0)) return;
  Dims dims = ctx.Input(0).dims();
  dims.emplace_back(categories.size());
  ctx.SetDims(0, std::move(dims));
}

Schema DictVectorizer::Describe() {
  return Schema("DictVectorizer", {1}, "Lays out a map's values as a row, in a vocabulary's order.")
      .Domain(kMlDomain)
      .Input("X", "T1")
      .Output("Y", "T2")
      .Attr("int64_vocabulary", AttrType::kInts)
      .Attr("string_vocabulary", AttrType::kStrings)
      .Allow("T1", TypeSet{kFloat32, kFloat64, kString}.InMap(kInt64))
      .Allow("T1", TypeSet{kFloat32, kFloat64, kInt64}.InMap(kString))
      .Allow("T2", {kFloat32, kFloat64, kInt64, kString});
}

DictVectorizer DictVectorizer::Parse(const OpNode& node) {
  return {RequiredList(node, {"string_vocabulary", "int64_vocabulary"})};
}

void DictVectorizer::Infer(ShapeContext& ctx) const {
  CheckKeyType(ctx, vocabulary.type());
  ctx.SetOutput(0, {ctx.Input(0).item().element_type(), {1, vocabulary.size()}});
}

Schema CastMap::Describe() {
  return Schema("CastMap", {1}, "Lays out a map's values as a row, in the order of their keys.")
      .Domain(kMlDomain)
      .Input("X", "T1")
      .Output("Y", "T2")
      .Attr("cast_to", "TO_FLOAT")
      .Attr("map_form", "DENSE")
      .Attr("max_map", 1)
      .Allow("T1", TypeSet{kFloat32, kString}.InMap(kInt64))
      .Allow("T2", {kFloat32, kInt64, kString});
}

CastMap CastMap::Parse(const OpNode& node) {
  constexpr ElementType kTypes[] = {kFloat32, kString, kInt64};
  CastMap op{kTypes[node.Choice("cast_to", {"TO_FLOAT", "TO_STRING", "TO_INT64"})]};
  if (node.Choice("map_form", {"DENSE", "SPARSE"}) == 1) op.width = node.Int("max_map");
  if (op.width && *op.width < 1) Fail<ModelError>("max_map is {}. Use 1 or more.", *op.width);
  return op;
}

void CastMap::Infer(ShapeContext& ctx) const {
  ctx.SetOutput(0, {type, {1, width ? *width : Dim::Unknown()}});
}

Schema ZipMap::Describe() {
  return Schema("ZipMap", {1}, "Turns each row of scores into a map from labels to scores.")
      .Domain(kMlDomain)
      .Input("X", "tensor(float)")
      .Output("Z", "T")
      .Attr("classlabels_int64s", AttrType::kInts)
      .Attr("classlabels_strings", AttrType::kStrings)
      .Allow("T",
             (TypeSet(kFloat32).InMap(kInt64) | TypeSet(kFloat32).InMap(kString)).InSequence());
}

ZipMap ZipMap::Parse(const OpNode& node) {
  ZipMap op{RequiredList(node, {"classlabels_strings", "classlabels_int64s"})};
  if (op.labels.size() == 0) Fail<ModelError>("there are no class labels. List at least one.");
  return op;
}

void ZipMap::Infer(ShapeContext& ctx) const {
  const ValueType& x = ctx.Input(0);
  if (x.has_rank() && (x.rank() < 1 || x.rank() > 2 || SurelyDifferent(x.dim(-1), labels.size()))) {
    Fail<ShapeError>("{} does not have one score for each label. Give it the shape [rows, {}].",
                     ctx.DescribeInput(0), labels.size());
  }
  ctx.SetOutput(0, ValueType::Sequence(ValueType::Map(labels.type(), {kFloat32, {}})));
}

SARD_REGISTER_OPS(MlMappingOps);

}  // namespace sard::ops
