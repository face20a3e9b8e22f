#include "sard/model.h"

#include <algorithm>
#include <cctype>

#include "base/format.h"

namespace sard {
namespace {

constexpr std::string_view kAttributeTypeNames[] = {
    "undefined",      "float",      "int",        "string",  "tensor", "graph",
    "floats",         "ints",       "strings",    "tensors", "graphs", "sparse_tensor",
    "sparse_tensors", "type_proto", "type_protos"};

}  // namespace

std::string ToString(AttributeType type) {
  const auto index = static_cast<size_t>(type);
  if (index >= std::size(kAttributeTypeNames)) return Format("type {}", static_cast<int>(type));
  return std::string(kAttributeTypeNames[index]);
}

std::optional<AttributeType> ParseAttributeType(std::string_view name) {
  const auto same = [](unsigned char given, char lower) { return std::tolower(given) == lower; };
  for (const std::string_view& known : kAttributeTypeNames) {
    if (std::equal(name.begin(), name.end(), known.begin(), known.end(), same)) {
      return static_cast<AttributeType>(&known - kAttributeTypeNames);
    }
  }
  return std::nullopt;
}

SARD_DEFINE_VALUE_TYPE(Attribute);
SARD_DEFINE_VALUE_TYPE(Node);
SARD_DEFINE_VALUE_TYPE(ValueInfo);
SARD_DEFINE_VALUE_TYPE(Graph);
SARD_DEFINE_VALUE_TYPE(Function);
SARD_DEFINE_VALUE_TYPE(Model);

Attribute::Attribute(std::string name, int value) : Attribute(std::move(name), int64_t{value}) {}
Attribute::Attribute(std::string name, int64_t value)
    : name(std::move(name)), type(AttributeType::kInt), ints{value} {}
Attribute::Attribute(std::string name, double value)
    : name(std::move(name)), type(AttributeType::kFloat), floats{static_cast<float>(value)} {}
Attribute::Attribute(std::string name, const char* value)
    : Attribute(std::move(name), std::string(value)) {}
Attribute::Attribute(std::string name, std::string value)
    : name(std::move(name)), type(AttributeType::kString), strings{std::move(value)} {}
Attribute::Attribute(std::string name, StoredTensor value)
    : name(std::move(name)), type(AttributeType::kTensor), tensors{std::move(value)} {}
Attribute::Attribute(std::string name, SparseTensor value)
    : name(std::move(name)), type(AttributeType::kSparseTensor), sparse_tensors{std::move(value)} {}
Attribute::Attribute(std::string name, Graph value)
    : name(std::move(name)), type(AttributeType::kGraph) {
  graphs.push_back(std::move(value));
}
Attribute::Attribute(std::string name, ValueType value)
    : name(std::move(name)), type(AttributeType::kType), types{std::move(value)} {}
Attribute::Attribute(std::string name, std::vector<int64_t> values)
    : name(std::move(name)), type(AttributeType::kInts), ints(std::move(values)) {}
Attribute::Attribute(std::string name, std::vector<float> values)
    : name(std::move(name)), type(AttributeType::kFloats), floats(std::move(values)) {}
Attribute::Attribute(std::string name, std::vector<std::string> values)
    : name(std::move(name)), type(AttributeType::kStrings), strings(std::move(values)) {}

Node::Node(std::string op_type, std::vector<std::string> inputs, std::vector<std::string> outputs,
           std::vector<Attribute> attributes, std::string domain)
    : op_type(std::move(op_type)),
      domain(std::move(domain)),
      inputs(std::move(inputs)),
      outputs(std::move(outputs)),
      attributes(std::move(attributes)) {}

const Attribute* Node::FindAttribute(std::string_view attribute_name) const {
  return const_cast<Node*>(this)->FindAttribute(attribute_name);
}

Attribute* Node::FindAttribute(std::string_view attribute_name) {
  for (Attribute& attribute : attributes) {
    if (attribute.name == attribute_name) return &attribute;
  }
  return nullptr;
}

void Node::SetAttribute(Attribute attribute) {
  Attribute* existing = FindAttribute(attribute.name);
  (existing ? *existing : attributes.emplace_back()) = std::move(attribute);
}

void Node::RemoveAttribute(std::string_view attribute_name) {
  if (const Attribute* existing = FindAttribute(attribute_name)) {
    attributes.erase(attributes.begin() + (existing - attributes.data()));
  }
}

ValueInfo::ValueInfo(std::string name, ValueType type)
    : name(std::move(name)), type(std::move(type)) {}

std::optional<int64_t> FindOpset(const std::vector<Opset>& opsets, std::string_view domain) {
  // If a domain is imported twice, ONNX binds its nodes to the highest version.
  std::optional<int64_t> version;
  for (const Opset& opset : opsets) {
    if (CanonicalDomain(opset.domain) == CanonicalDomain(domain)) {
      version = std::max(version.value_or(opset.version), opset.version);
    }
  }
  return version;
}

const Function* Model::FindFunction(const Node& node) const {
  for (const Function& function : functions) {
    if (function.name == node.op_type && function.overload == node.overload &&
        CanonicalDomain(function.domain) == CanonicalDomain(node.domain)) {
      return &function;
    }
  }
  return nullptr;
}

}  // namespace sard
