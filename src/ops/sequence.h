// Operators on sequences and optionals. In a run, a rule does not see the shapes of a sequence's
// items, so the kernels check those.
#pragma once

#include "ops/operator.h"

namespace sard::ops {

// An unknown in the type of a sequence's items stands for a different size in each. So an item that
// is taken out gets unknowns of its own.
ValueType WithFreshUnknowns(const ValueType& type);

struct SequenceEmpty {
  ElementType type;

  static Schema Describe();
  static SequenceEmpty Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const { ctx.SetOutput(0, ValueType::Sequence(ValueType(type))); }
};

struct SequenceConstruct {
  static Schema Describe();
  static SequenceConstruct Parse(const OpNode&) { return {}; }
  void Infer(ShapeContext& ctx) const;
};

struct SequenceInsert {
  static Schema Describe();
  static SequenceInsert Parse(const OpNode&) { return {}; }
  void Infer(ShapeContext& ctx) const;
};

struct SequenceAt {
  static Schema Describe();
  static SequenceAt Parse(const OpNode&) { return {}; }
  void Infer(ShapeContext& ctx) const;
};

struct SequenceErase {
  static Schema Describe();
  static SequenceErase Parse(const OpNode&) { return {}; }
  void Infer(ShapeContext& ctx) const;
};

struct SequenceLength {
  static Schema Describe();
  static SequenceLength Parse(const OpNode&) { return {}; }
  void Infer(ShapeContext& ctx) const { ctx.SetDims(0, {}); }
};

struct SplitToSequence {
  int64_t axis;
  bool drops_axis;  // Only if the node gives no sizes, so that each is 1.

  static Schema Describe();
  static SplitToSequence Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

struct ConcatFromSequence {
  int64_t axis;
  bool new_axis;

  static Schema Describe();
  static ConcatFromSequence Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

// The operator Optional.
struct MakeOptional {
  ValueType type;  // What it would hold, if it has no input.

  static Schema Describe();
  static MakeOptional Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

struct OptionalHasElement {
  static Schema Describe();
  static OptionalHasElement Parse(const OpNode&) { return {}; }
  void Infer(ShapeContext& ctx) const { ctx.SetDims(0, {}); }
  void Propagate(ShapeContext& ctx) const;
};

struct OptionalGetElement {
  static Schema Describe();
  static OptionalGetElement Parse(const OpNode&) { return {}; }
  void Infer(ShapeContext& ctx) const;
};

using SequenceOps = OpList<SequenceEmpty, SequenceConstruct, SequenceInsert, SequenceAt,
                           SequenceErase, SequenceLength, SplitToSequence, ConcatFromSequence,
                           MakeOptional, OptionalHasElement, OptionalGetElement>;

}  // namespace sard::ops
