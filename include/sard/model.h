// An ONNX model as plain values. Copies are deep, but share the bytes of weights.
//
// Each `unknown_fields` holds, in the wire format, what has no member here: fields from a newer
// ONNX, device configurations, and fields that a file spells out although they are empty. Saving
// writes them back, so a load and a save lose nothing.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sard/stored_tensor.h"
#include "sard/value_type.h"

namespace sard {

struct Graph;

// The numbers are those of ONNX's AttributeProto.AttributeType.
enum class AttributeType : int32_t {
  kUndefined = 0,
  kFloat = 1,
  kInt = 2,
  kString = 3,
  kTensor = 4,
  kGraph = 5,
  kFloats = 6,
  kInts = 7,
  kStrings = 8,
  kTensors = 9,
  kGraphs = 10,
  kSparseTensor = 11,
  kSparseTensors = 12,
  kType = 13,
  kTypes = 14,
};

SARD_API std::string ToString(AttributeType type);  // As in ONNX's text syntax: "int", "floats".
SARD_API std::optional<AttributeType> ParseAttributeType(std::string_view name);

// A single value is a list of one. Writers that leave out zeros give a list of none.
struct SARD_API Attribute {
  SARD_VALUE_TYPE(Attribute);
  Attribute(std::string name, int value);
  Attribute(std::string name, int64_t value);
  Attribute(std::string name, double value);  // ONNX stores a float.
  Attribute(std::string name, const char* value);
  Attribute(std::string name, std::string value);
  Attribute(std::string name, StoredTensor value);
  Attribute(std::string name, SparseTensor value);
  Attribute(std::string name, Graph value);
  Attribute(std::string name, ValueType value);
  Attribute(std::string name, std::vector<int64_t> values);
  Attribute(std::string name, std::vector<float> values);
  Attribute(std::string name, std::vector<std::string> values);

  std::string name;
  AttributeType type = AttributeType::kUndefined;
  std::vector<int64_t> ints;
  std::vector<float> floats;
  std::vector<std::string> strings;
  std::vector<StoredTensor> tensors;
  std::vector<SparseTensor> sparse_tensors;
  std::vector<Graph> graphs;
  std::vector<ValueType> types;
  // In a function's body: the function's attribute that gives this one its value.
  std::string reference;
  std::string doc;
  std::string unknown_fields;
};

struct SARD_API Node {
  SARD_VALUE_TYPE(Node);
  Node(std::string op_type, std::vector<std::string> inputs, std::vector<std::string> outputs,
       std::vector<Attribute> attributes = {}, std::string domain = "");

  const Attribute* FindAttribute(std::string_view attribute_name) const;
  Attribute* FindAttribute(std::string_view attribute_name);
  // Replaces one of the same name.
  void SetAttribute(Attribute attribute);
  void RemoveAttribute(std::string_view attribute_name);
  // An empty name, or none at all, stands for an optional input or output that is left out.
  bool HasInput(size_t index) const { return index < inputs.size() && !inputs[index].empty(); }
  bool HasOutput(size_t index) const { return index < outputs.size() && !outputs[index].empty(); }

  std::string op_type;
  std::string domain;
  std::string overload;
  std::string name;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Attribute> attributes;
  std::string doc;
  Metadata metadata;
  std::string unknown_fields;
};

struct SARD_API ValueInfo {
  SARD_VALUE_TYPE(ValueInfo);
  ValueInfo(std::string name, ValueType type = {});

  std::string name;
  ValueType type;
  std::string doc;
  Metadata metadata;
  std::string unknown_fields;
};

struct QuantizationAnnotation {
  std::string tensor_name;
  Metadata parameter_tensors;
  std::string unknown_fields;
};

struct SARD_API Graph {
  SARD_VALUE_TYPE(Graph);

  std::string name;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<Node> nodes;
  std::vector<StoredTensor> initializers;
  std::vector<SparseTensor> sparse_initializers;
  std::vector<ValueInfo> value_info;
  std::vector<QuantizationAnnotation> quantization_annotations;
  std::string doc;
  Metadata metadata;
  std::string unknown_fields;
};

struct Opset {
  std::string domain;
  int64_t version = 0;
  std::string unknown_fields = {};
};

// "ai.onnx" is another spelling of the default domain, "".
constexpr std::string_view CanonicalDomain(std::string_view domain) {
  return domain == "ai.onnx" ? std::string_view() : domain;
}
SARD_API std::optional<int64_t> FindOpset(const std::vector<Opset>& opsets,
                                          std::string_view domain = "");

struct SARD_API Function {
  SARD_VALUE_TYPE(Function);

  std::string name;
  std::string domain;
  std::string overload;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::string> attributes;        // Those with no default.
  std::vector<Attribute> attribute_defaults;  // The others.
  std::vector<Node> nodes;
  std::vector<Opset> opsets;
  std::vector<ValueInfo> value_info;
  std::string doc;
  Metadata metadata;
  std::string unknown_fields;
};

struct TrainingInfo {
  std::optional<Graph> initialization;
  std::optional<Graph> algorithm;
  Metadata initialization_bindings;
  Metadata update_bindings;
  std::string unknown_fields;
};

struct SARD_API Model {
  SARD_VALUE_TYPE(Model);

  // The local function that `node` calls, if any.
  const Function* FindFunction(const Node& node) const;

  int64_t ir_version = 0;
  std::vector<Opset> opsets;
  Graph graph;
  std::vector<Function> functions;
  std::vector<TrainingInfo> training_info;
  std::string producer_name;
  std::string producer_version;
  std::string domain;
  int64_t model_version = 0;
  std::string doc;
  Metadata metadata;
  std::string unknown_fields;
};

}  // namespace sard
