// The parts of a model, its types and its values.
#include "codec.h"
#include "sard/edit.h"
#include "sard/serialize.h"
#include "sard/text.h"

namespace sard::java {
namespace {

using Size = const Dim&;
using Type = const ValueType&;

template <class Part>
void AddText(Operations& ops, Name part) {
  ops.Add("print " + part, [](const Part& x, int64_t max_elements) {
    return ToText(x, {.max_elements = max_elements});
  });
  ops.Add("parse " + part, [](Name text) { return ParseText<Part>(text); });
}

template <class Part>
void AddWireFormat(Operations& ops, Name part) {
  ops.Add("serialize " + part, [](const Part& x) { return Serialize(x); });
  ops.Add("copy " + part, [](Part& x) { return std::move(x); });
  ops.Add("deserialize " + part, [](const Bytes& bytes) { return Deserialize<Part>(bytes); });
}

template <class Part>
void AddBothFormats(Operations& ops, Name part) {
  AddText<Part>(ops, part);
  AddWireFormat<Part>(ops, part);
}

void AddFormats(Operations& ops) {
  AddText<Model>(ops, "Model");
  AddBothFormats<Graph>(ops, "Graph");
  AddBothFormats<Node>(ops, "Node");
  AddBothFormats<Attribute>(ops, "Attribute");
  AddBothFormats<Function>(ops, "Function");
  AddBothFormats<StoredTensor>(ops, "StoredTensor");
  AddBothFormats<ValueType>(ops, "ValueType");
  AddWireFormat<ValueInfo>(ops, "ValueInfo");
  AddWireFormat<SparseTensor>(ops, "SparseTensor");
  ops.Add("serialize Model", [](const Model& model) { return SerializeModel(model); });
  ops.Add("copy Model", [](Model& model) { return std::move(model); });
  ops.Add("deserialize Model", [](const Bytes& bytes) { return LoadModel(bytes); });
  ops.Add("serialize Value", [](const Value& value) { return SerializeValue(value); });
  ops.Add("deserialize Value",
          [](const Bytes& bytes, ValueKind kind) { return DeserializeValue(bytes, kind); });
  ops.Add("loadFile", [](Name path, const Limits& limits, bool copy, bool assumes) {
    return LoadModel(path, {.limits = limits, .copy = copy, .assume_newest_opset = assumes});
  });
  ops.Add("loadBytes", [](const Bytes& bytes, Name folder, const Limits& limits) {
    return LoadModel(bytes, {folder, limits});
  });
  ops.Add("save", [](const Model& model, Name path, WeightStorage weights) {
    SaveModel(model, path, {weights});
  });
}

void AddShapes(Operations& ops) {
  ops.Add("unknownDim", [] { return Dim::Unknown(); });
  ops.Add("parseDim", [](Name text) { return Dim::Parse(text); });
  ops.Add("printDim", [](Size a) { return ToString(a); });
  ops.Add("hashDim", [](Size a) { return a.Hash(); });
  ops.Add("equalDims", [](Size a, Size b) { return a == b; });
  ops.Add("plus", [](Size a, Size b) { return a + b; });
  ops.Add("minus", [](Size a, Size b) { return a - b; });
  ops.Add("times", [](Size a, Size b) { return a * b; });
  ops.Add("floorDiv", [](Size a, Size b) { return FloorDiv(a, b); });
  ops.Add("mod", [](Size a, Size b) { return Mod(a, b); });
  ops.Add("min", [](Size a, Size b) { return Min(a, b); });
  ops.Add("max", [](Size a, Size b) { return Max(a, b); });
  ops.Add("unifyDims", [](Size a, Size b) { return UnifyDim(a, b); });
  ops.Add("describeType", [](Type type) { return ToString(type); });
  ops.Add("merge", [](Type a, Type b) { return Merge(a, b); });
  ops.Add("union", [](Type a, Type b) { return Union(a, b); });
  ops.Add("freshSymbols", [](const Model& model, Name prefix, int count) {
    SymbolMaker maker(model);
    Dims symbols;
    while (std::ssize(symbols) < count) symbols.push_back(maker.Make(prefix));
    return symbols;
  });
}

}  // namespace

void AddModelOperations(Operations& ops) {
  AddFormats(ops);
  AddShapes(ops);
  ops.Add("limits", [] { return Limits(); });
  ops.Add("printElementType", [](ElementType type) { return ToString(type); });
  ops.Add("parseElementType", [](Name name) { return ParseElementType(name); });
  ops.Add("printAttributeType", [](AttributeType type) { return ToString(type); });
  ops.Add("parseAttributeType", [](Name name) { return ParseAttributeType(name); });
  ops.Add("cast", [](const Tensor& tensor, ElementType type) { return tensor.Cast(type); });
  ops.Add("store", [](const Tensor& tensor, Name name) { return StoredTensor(tensor, name); });
  ops.Add("toTensor", [](const StoredTensor& tensor) { return tensor.ToTensor(); });
  ops.Add("toDense", [](const SparseTensor& tensor) { return tensor.ToDense(); });
  ops.Add("join", [](Model& first, Model& second, const Metadata& connections, Name prefix) {
    return JoinModels(std::move(first), std::move(second), {connections, prefix});
  });
  ops.Add("extract", [](Model& model, Names inputs, Names outputs) {
    Extract(model, inputs, outputs);
    return std::move(model);
  });
  ops.Add("freezeWeights", [](Model& model) {
    FreezeWeights(model);
    return std::move(model);
  });
  ops.Add("rename", [](Model& model, const std::map<std::string, std::string>& names) {
    Rename(model, names);
    return std::move(model);
  });
  ops.Add("releases", [] { return std::vector(OnnxReleases().begin(), OnnxReleases().end()); });
  ops.Add("minimumIrVersion",
          [](const std::vector<Opset>& opsets) { return MinimumIrVersion(opsets); });
}

}  // namespace sard::java
