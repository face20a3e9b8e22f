#include "ops/bodies/attention_mask.h"

#include <cmath>

#include "ops/attention.h"

namespace sard::ops {

using enum Attention::Inputs;

AttentionMask::AttentionMask(Emitter& e, const Term& query, const Term& key)
    : e_(e), keys_(e.Size(key, 2)) {
  if (e.Input(kMask)) ReadMask(query, key);
  LimitPositions(query);
}

void AttentionMask::Require(const Term& condition, bool differs_by_query) {
  visible_ = visible_ ? e_.Test("And", {visible_, condition}) : condition;
  differs_by_query_ |= differs_by_query;
}

void AttentionMask::ReadMask(const Term& query, const Term& key) {
  const Term given = e_.Input(kMask);
  const bool selects = given.element_type() == kBool;
  Term mask = selects ? given : e_.CastLike(given, query);
  if (e_.node().version() >= 24 && given.rank() > 0 && given.dim(-1) != key.dim(2)) {
    const Term pads = e_.Concat({e_.Ints({0}), keys_ - e_.Size(given, -1)});
    const Term hidden = selects ? e_.Number(0, kBool) : e_.Like(-INFINITY, mask);
    mask = e_.Op("Pad", {mask, pads, hidden, e_.Ints({-1})});
  }
  if (!selects) bias_ = mask;
  Require(selects ? mask : e_.Test("Not", {e_.Test("Equal", {mask, e_.Like(-INFINITY, mask)})}),
          !given.type.has_rank() || (given.rank() > 1 && !given.dim(-2).Is(1)));
  may_hide_all_ = true;
}

void AttentionMask::LimitPositions(const Term& query) {
  const Attention op = Attention::Parse(e_.node());
  if (!e_.Input(kValidLengths) && !op.keys_before && !op.keys_after) return;
  const Term places = e_.Iota(keys_);
  Term lengths;
  if (e_.Input(kValidLengths)) {
    lengths = e_.Unsqueeze(e_.Input(kValidLengths), {1, 2, 3});
    Require(places < lengths, false);
  }
  may_hide_all_ |= lengths || op.keys_before;
  if (!op.keys_before && !op.keys_after) return;
  Term positions = e_.Unsqueeze(e_.Iota(e_.Size(query, 2)), {1});
  if (e_.Input(kPastKey)) {
    positions = positions + e_.Size(e_.Input(kPastKey), 2);
  } else if (lengths) {
    positions = positions + (lengths - e_.Size(query, 2));
  }
  if (op.keys_after) Require(places < positions + e_.Int(*op.keys_after + 1), true);
  if (op.keys_before) Require(positions - e_.Int(*op.keys_before + 1) < places, true);
}

Term AttentionMask::Apply(const Term& scores) const {
  if (!visible_) return scores;
  return e_.Where(visible_, bias_ ? scores + bias_ : scores, e_.Like(-INFINITY, scores));
}

Term AttentionMask::Blank(const Term& rows) const {
  if (!may_hide_all_) return rows;
  const Term flags = e_.Op("Expand", {e_.Cast(visible_, kFloat32), e_.Ints({1})});
  return e_.Where(e_.Reduce("ReduceSum", flags, {-1}) > 0, rows, e_.Like(0, rows));
}

Term AttentionMask::Mix(const Term& weights, const Term& values) const {
  if (!visible_) return e_.Op("MatMul", {weights, values});
  const Term zero = e_.Like(0, values);
  const auto as_scores = [&](const Term& x) {
    return e_.Op("Expand", {x, e_.Concat({e_.Ints({1, 1, 1}), keys_})});
  };
  if (!differs_by_query_) {
    const Term is_read = e_.Transpose(as_scores(visible_), {0, 1, 3, 2});
    return Blank(e_.Op("MatMul", {weights, e_.Where(is_read, values, zero)}));
  }
  // The product takes the finite values. Only if there are others, two more find who sees them.
  const Term is_odd = e_.Test("IsNaN", {values - values});  // NOLINT(*-redundant-expression)
  const Term y = Blank(e_.Op("MatMul", {weights, e_.Where(is_odd, zero, values)}));
  const auto branch = [&](std::string name, FunctionRef<Term()> result) {
    return e_.Subgraph(std::move(name), {}, [&](const Terms&) { return Terms{result()}; });
  };
  Graph finite = branch("finite", [&] { return e_.Op("Identity", {y}); });
  Graph odd = branch("not_finite", [&] {
    const Term seen = as_scores(e_.Cast(visible_, kFloat32));
    // NaN counts as both infinities, whose sum it is.
    const auto reached = [&](double infinity, const Term& falls_short) {
      const Term flags = e_.Cast(e_.Test("Not", {falls_short}), kFloat32);
      return e_.Where(e_.Op("MatMul", {seen, flags}) > 0, e_.Like(infinity, y), zero);
    };
    const Term above = reached(INFINITY, values < INFINITY);
    return y + above + reached(-INFINITY, values > -INFINITY);
  });
  const Term any = e_.Reduce("ReduceSum", e_.Cast(is_odd, kFloat32), {}, false) > 0;
  Term result =
      e_.Op("If", {any}, {{"then_branch", std::move(odd)}, {"else_branch", std::move(finite)}});
  result.type = y.type;
  return result;
}

}  // namespace sard::ops
