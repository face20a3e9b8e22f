// One node's passage between two neighbouring opsets, where its meaning or form changed.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "ops/bodies/emitter.h"
#include "passes/facts.h"
#include "passes/splice.h"

namespace sard::passes {

using ops::IntList;
using ops::Sequence;
using ops::Term;
using ops::Terms;

// A rule does one of three things. It edits `draft()` into the form of the target opset, perhaps
// with new nodes in front. Or it also puts nodes behind, with EmitDraft and SetOutput. Or it
// replaces the node, with SetOutput alone or UseBody.
//
// New nodes are written in the newer of the two opsets, and are converted in their turn. Those that
// compute constants are folded, so a rule need not treat constant inputs apart.
class Step : public ops::Emitter {
 public:
  // `nodes` receives the new nodes.
  Step(const OpNode& node, int64_t opset, const Facts& facts, ir::ModelNames& names,
       std::vector<Node>& nodes);

  Node& draft() { return draft_; }
  void Set(Attribute attribute) { draft_.SetAttribute(std::move(attribute)); }
  void Remove(std::initializer_list<std::string_view> attributes);
  void SetInput(size_t index, const Term& value);
  void KeepInputs(size_t count);
  // Puts the draft here, and gives its outputs.
  Terms EmitDraft(size_t num_outputs = 1);
  void UseBody() { uses_body_ = true; }

  // What is known of the node's own output.
  Term Output(size_t index);
  // An input's elements, if they are known before a run.
  std::optional<Tensor> Known(size_t index) const;
  // The same, or a refusal.
  Tensor Required(size_t index) const;
  // The elements of a small integer input, which may be symbols, or null.
  const Dims* Symbols(size_t index) const;
  const Facts& facts() const { return facts_; }

  bool uses_body() const { return uses_body_; }
  // Ends the nodes so that they make the node's outputs. Gives the place of the draft among them.
  std::optional<size_t> Finish();

 private:
  const Facts& facts_;
  Node draft_;
  std::optional<size_t> draft_place_;
  bool uses_body_ = false;
};

// The tensor that a fact describes in full, if it does.
std::optional<Tensor> TensorOf(const analysis::Fact& fact);

struct Change {
  using Rule = void (*)(Step&);

  std::initializer_list<std::string_view> op_types;
  int version;  // The change is between this opset and the one before.
  // Null where the general rules are enough.
  Rule up;
  Rule down;
};

// Call this from a static initialiser.
bool AddChanges(std::string_view domain, std::initializer_list<Change> changes);
Change::Rule FindRule(std::string_view domain, std::string_view op_type, int64_t from, int64_t to);

}  // namespace sard::passes
