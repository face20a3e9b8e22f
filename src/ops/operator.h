// A node, parsed into the plain fields of its operator's struct.
//
// An operator is a struct with
//   static Schema Describe();           or std::vector<Schema>, if it serves several operators
//   static Op Parse(const OpNode&);     which also checks the values of attributes
//   void Infer(ShapeContext&) const;    the shape rule
// and, where they apply,
//   void Propagate(ShapeContext&) const;   the elements of small integer outputs, as symbols
//   Dim Flops(const ShapeContext&) const;  if it is not one for each element of output 0
//   bool IsRandom() const;                 so that it is neither folded nor merged
//   static constexpr bool kIsView = true;  if output 0 is input 0 under another shape
#pragma once

#include <memory>
#include <optional>
#include <typeindex>
#include <utility>
#include <vector>

#include "base/format.h"
#include "sard/registry.h"
#include "sard/schema.h"
#include "sard/shape_context.h"

namespace sard::ops {

// Stands for the newest opset of the default domain. The engine's rewrites use it to bring a newer
// operator into an older model. It never reaches a file.
inline constexpr std::string_view kNewestDomain = "sard.newest";

class Operator {
 public:
  Operator() = default;
  Operator(const Operator&) = delete;
  Operator& operator=(const Operator&) = delete;
  virtual ~Operator();

  // Verifies the node against the schema, and parses it. The result does not refer to the node.
  static std::unique_ptr<const Operator> Parse(const Node& node,
                                               std::shared_ptr<const Schema> schema);
  // Makes `parser` the one that nodes of this schema go through.
  static void SetParser(Schema& schema, Schema::Parser parser) { schema.parser_ = parser; }
  // Whether nodes of this schema can run only by expanding its body.
  static bool NeedsExpansion(const Schema& schema) { return !schema.parser_ && !schema.kernel_; }

  const Schema& schema() const { return *schema_; }
  // Checks the inputs' types against the schema, runs the shape rule, and checks the outputs.
  void Infer(ShapeContext& ctx) const;
  // These follow Infer, on the same context.
  virtual void Propagate(ShapeContext& ctx) const = 0;
  virtual Dim Flops(const ShapeContext& ctx) const = 0;

  virtual bool IsRandom() const = 0;
  virtual bool IsView() const = 0;
  virtual std::type_index type() const = 0;

  // The operator's struct, or null if it is another one.
  template <class Op>
  const Op* As() const {
    return type() == typeid(Op) ? static_cast<const Op*>(fields()) : nullptr;
  }

 protected:
  virtual void ApplyRule(ShapeContext& ctx) const = 0;
  virtual const void* fields() const = 0;
  static Dim OneFlopForEachOutput(const ShapeContext& ctx);

 private:
  std::shared_ptr<const Schema> schema_;
};

// The node's schema under these opsets. Throws, with the remedy, if its domain is not imported or
// there is no such operator in that opset. What only describes a model may read an opset that is
// newer than sard as the newest.
std::shared_ptr<const Schema> ResolveSchema(const Node& node, const std::vector<Opset>& opsets,
                                            const Registry& registry,
                                            bool reads_newer_opsets = false);
// Throws if a node is from an opset that is newer than sard.
void RequireKnownOpsets(const Model& model, const Registry& registry);

// For messages: node "head/probs" (Softmax, opset 13).
std::string DescribeNode(const Node& node, const Schema& schema);

template <class Op>
class OperatorOf final : public Operator {
 public:
  explicit OperatorOf(Op op) : op_(std::move(op)) {}

  static std::unique_ptr<const Operator> Parser(const OpNode& node) {
    return std::unique_ptr<const Operator>(new OperatorOf(Op::Parse(node)));
  }
  void Propagate([[maybe_unused]] ShapeContext& ctx) const override {
    if constexpr (requires { op_.Propagate(ctx); }) op_.Propagate(ctx);
  }
  Dim Flops(const ShapeContext& ctx) const override {
    if constexpr (requires { op_.Flops(ctx); }) {
      return op_.Flops(ctx);
    } else {
      return IsView() ? Dim(0) : OneFlopForEachOutput(ctx);
    }
  }
  bool IsRandom() const override {
    if constexpr (requires { op_.IsRandom(); }) return op_.IsRandom();
    return false;
  }
  bool IsView() const override {
    return requires { Op::kIsView; };
  }
  std::type_index type() const override { return typeid(Op); }

 private:
  void ApplyRule(ShapeContext& ctx) const override { op_.Infer(ctx); }
  const void* fields() const override { return &op_; }

  Op op_;
};

void Register(Registry& registry, Schema schema, Schema::Parser parser);
void Register(Registry& registry, std::vector<Schema> schemas, Schema::Parser parser);

// A header of operators ends with a list of them, and its source file has SARD_REGISTER_OPS(List).
template <class... Ops>
struct OpList {
  static void RegisterIn(Registry& registry) {
    (Register(registry, Ops::Describe(), &OperatorOf<Ops>::Parser), ...);
  }
};

// The global registry calls these on its first use, so loading the library builds no schema.
bool AddBuiltInOps(void (*register_in)(Registry&));

#define SARD_REGISTER_OPS(List) \
  [[maybe_unused]] static const bool k##List##Added = ::sard::ops::AddBuiltInOps(&List::RegisterIn)

// Short names for the definitions of operators.
inline constexpr unsigned kDiff = kDifferentiable;
inline constexpr unsigned kNoDiff = kNotDifferentiable;
using AttrType = AttributeType;

// An operator that a user registered, with its rules and kernel in the schema.
struct Custom {
  Node node;
  Schema schema;

  static Custom Parse(const OpNode& node) { return {node.node(), node.schema()}; }
  void Infer(ShapeContext& ctx) const {
    if (schema.shape_rule()) schema.shape_rule()(OpNode(node, schema), ctx);
  }
  void Propagate(ShapeContext& ctx) const {
    if (schema.propagation_rule()) schema.propagation_rule()(OpNode(node, schema), ctx);
  }
  // Nothing says that a user's kernel gives the same result twice.
  bool IsRandom() const { return true; }
};

}  // namespace sard::ops
