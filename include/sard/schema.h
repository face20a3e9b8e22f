// The description of an operator, for ONNX's own and for yours.
#pragma once

#include <climits>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

#include "sard/model.h"
#include "sard/node_builder.h"
#include "sard/type_set.h"

namespace sard {

class KernelContext;
class OpNode;
class Schema;
class ShapeContext;
namespace ops {
class Operator;
}

// The versions of an operator to which a part of its schema belongs.
struct Versions {
  int since = 0;
  int before = INT_MAX;
  bool Contains(int64_t version) const { return version >= since && version < before; }
};
constexpr Versions Since(int version) { return {.since = version}; }
constexpr Versions Before(int version) { return {.before = version}; }
constexpr Versions Between(int since, int before) { return {.since = since, .before = before}; }

// These combine with `|`.
enum PortFlags : unsigned {
  kSingle = 0,
  kOptional = 1,
  kVariadic = 2,       // One or more, of the same type.
  kHeterogeneous = 4,  // With kVariadic: the types may differ.
  kMayBeEmpty = 8,     // With kVariadic: none is allowed too.
  kDifferentiable = 16,
  kNotDifferentiable = 32,
};

// One of an operator's inputs or outputs.
struct Port {
  std::string name;
  std::string type;  // A constraint's name, such as "T", or one type, such as "tensor(int64)".
  unsigned flags = kSingle;
  int min_arity = 1;  // For a variadic port.
  Versions versions = {};
  std::string doc = {};
  TypeSet allowed = {};  // Filled in by the registry.
};

struct AttributeSpec {
  std::string name;
  AttributeType type = AttributeType::kUndefined;
  bool required = false;
  std::optional<Attribute> default_value = {};
  Versions versions = {};
  std::string doc = {};
};

struct TypeConstraint {
  std::string name;
  TypeSet allowed;
  Versions versions = {};
};

// What a function body is built from, and where its nodes go. The body reads the node's own input
// names, and uses operators of `opset()`.
class SARD_API BodyBuilder : public NodeBuilder {
 public:
  BodyBuilder(const OpNode& node, std::vector<ValueType> input_types, int64_t opset,
              std::string prefix);

  const OpNode& node() const { return *node_; }
  int64_t opset() const { return opset_; }
  // An empty name if the input is left out.
  std::string Input(int index) const;
  // As much as inference knows. A body that needs more throws an UnsupportedError.
  const ValueType& InputType(int index) const;
  void SetOutput(int index, std::string value);
  const std::vector<std::string>& outputs() const { return outputs_; }

 private:
  const OpNode* node_;
  std::vector<ValueType> input_types_;
  int64_t opset_;
  std::vector<std::string> outputs_;
};

// One schema describes all versions of an operator: each part says to which versions it belongs.
// A Registry hands out schemas of a single version, which hold only that version's parts.
class SARD_API Schema {
 public:
  using ShapeRule = std::function<void(const OpNode&, ShapeContext&)>;
  using KernelFunction = std::function<void(const OpNode&, KernelContext&)>;
  using BodyFunction = std::function<void(BodyBuilder&)>;
  using CountRule = std::function<bool(int num_inputs, int num_outputs)>;
  using Parser = std::unique_ptr<const ops::Operator> (*)(const OpNode&);

  SARD_VALUE_TYPE(Schema);
  // `versions` are the opsets in which the operator appeared or changed, in rising order.
  Schema(std::string_view name, std::vector<int> versions, std::string_view doc = "",
         std::source_location location = std::source_location::current());

  Schema& Domain(std::string_view domain);
  Schema& Input(std::string_view name, std::string_view type, unsigned flags = kSingle,
                Versions versions = {});
  Schema& Output(std::string_view name, std::string_view type, unsigned flags = kSingle,
                 Versions versions = {});
  Schema& Input(Port port);
  Schema& Output(Port port);
  // Adds to what the constraint allows.
  Schema& Allow(std::string_view constraint, const TypeSet& types, Versions versions = {});

  // An optional attribute with a default, which also gives its type.
  Schema& Attr(std::string_view name, int default_value, Versions versions = {});
  Schema& Attr(std::string_view name, double default_value, Versions versions = {});
  Schema& Attr(std::string_view name, const char* default_value, Versions versions = {});
  Schema& Attr(Attribute default_value, Versions versions = {});
  // An optional attribute with no default.
  Schema& Attr(std::string_view name, AttributeType type, Versions versions = {});
  Schema& RequiredAttr(std::string_view name, AttributeType type, Versions versions = {});
  Schema& Attr(AttributeSpec spec);
  Schema& AllowUncheckedAttributes();

  // Gives these flags to the ports of these names. In ONNX, most operators came to say whether they
  // are differentiable only at opset 13.
  Schema& Mark(std::initializer_list<std::string_view> ports, unsigned flags,
               Versions versions = {});
  Schema& Deprecated(Versions versions = {});
  Schema& Experimental();
  Schema& Counts(CountRule rule, Versions versions = {});

  Schema& Infer(ShapeRule rule);
  // Runs after the shape rule, to say with SetValues what small integer outputs hold.
  Schema& Propagate(ShapeRule rule);
  Schema& Kernel(KernelFunction kernel);
  // Defines the operator by others, for models of these opsets of the default domain. An operator
  // with a body needs no shape rule and no kernel.
  Schema& Body(BodyFunction body, Versions opsets = {});
  Schema& Body(Function body, Versions opsets = {});

  const std::string& name() const { return name_; }
  const std::string& domain() const { return domain_; }
  const std::string& doc() const { return doc_; }
  const std::source_location& location() const { return location_; }
  const std::vector<int>& versions() const { return versions_; }
  int since_version() const { return since_version_; }
  bool deprecated() const { return deprecated_ && deprecated_->Contains(since_version_); }
  bool experimental() const { return experimental_; }
  bool allows_unchecked_attributes() const { return unchecked_attributes_; }
  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  const std::vector<AttributeSpec>& attributes() const { return attributes_; }
  const std::vector<TypeConstraint>& constraints() const { return constraints_; }
  const AttributeSpec* FindAttribute(std::string_view name) const;
  int min_inputs() const;
  int max_inputs() const;  // INT_MAX if there is no limit.
  int min_outputs() const;
  int max_outputs() const;

  const ShapeRule& shape_rule() const { return shape_rule_; }
  const ShapeRule& propagation_rule() const { return propagation_rule_; }
  const KernelFunction& kernel() const { return kernel_; }
  const BodyFunction* FindBody(int64_t opset) const;

  // The schema as it stands in `opset`, which is not below the first version.
  Schema At(int64_t opset) const;
  // One message for each way in which the node's counts and attributes break this schema.
  std::vector<std::string> Verify(const Node& node) const;

 private:
  friend class ops::Operator;

  struct PortMark {
    std::string port;
    unsigned flags;
    Versions versions;
  };

  std::string name_;
  std::string domain_;
  std::string doc_;
  std::source_location location_;
  std::vector<int> versions_;
  int since_version_ = 0;
  std::optional<Versions> deprecated_;
  bool experimental_ = false;
  bool unchecked_attributes_ = false;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<PortMark> marks_;
  std::vector<AttributeSpec> attributes_;
  std::vector<TypeConstraint> constraints_;
  std::vector<std::pair<Versions, CountRule>> count_rules_;
  std::vector<std::pair<Versions, BodyFunction>> bodies_;
  ShapeRule shape_rule_;
  ShapeRule propagation_rule_;
  KernelFunction kernel_;
  Parser parser_ = nullptr;
};

// A node seen through its schema, which supplies the defaults of attributes.
class SARD_API OpNode {
 public:
  OpNode(const Node& node, const Schema& schema) : node_(&node), schema_(&schema) {}

  const Node& node() const { return *node_; }
  const Schema& schema() const { return *schema_; }
  const std::string& op_type() const { return schema_->name(); }
  int version() const { return schema_->since_version(); }

  // The node's attribute, else the default, else null.
  const Attribute* Find(std::string_view name) const;
  bool Has(std::string_view name) const { return Find(name) != nullptr; }

  // These throw if there is neither an attribute nor a default.
  int64_t Int(std::string_view name) const;
  float Float(std::string_view name) const;
  std::string String(std::string_view name) const;
  const StoredTensor& TensorAttr(std::string_view name) const;
  const Graph& GraphAttr(std::string_view name) const;
  // These serve where only some versions have the attribute.
  int64_t Int(std::string_view name, int64_t otherwise) const;
  float Float(std::string_view name, float otherwise) const;
  // These give an empty list if there is none.
  std::vector<int64_t> Ints(std::string_view name) const;
  std::vector<float> Floats(std::string_view name) const;
  std::vector<std::string> Strings(std::string_view name) const;

  // The position of a string attribute among `choices`, or 0 if there is none. Throws on any other
  // text.
  int Choice(std::string_view name, std::initializer_list<std::string_view> choices) const;
  // An integer attribute that names an element type, or kUndefined if there is none or it is 0.
  ElementType Type(std::string_view name) const;

 private:
  const Attribute& Get(std::string_view name) const;

  const Node* node_;
  const Schema* schema_;
};

}  // namespace sard
