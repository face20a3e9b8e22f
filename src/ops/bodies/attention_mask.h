// For the body of Attention: which keys each query sees, and how the others are kept out.
#pragma once

#include "ops/bodies/emitter.h"

namespace sard::ops {

class AttentionMask {
 public:
  // Both are [batch, heads, length, size], and the key has its past in front.
  AttentionMask(Emitter& e, const Term& query, const Term& key);

  // Adds the mask to the scores, and gives hidden keys -inf whatever their score was.
  Term Apply(const Term& scores) const;
  // Zeroes the rows of the queries that see no key.
  Term Blank(const Term& rows) const;
  // weights * values, in which a hidden value does not count even if it is NaN or infinite.
  Term Mix(const Term& weights, const Term& values) const;

 private:
  void ReadMask(const Term& query, const Term& key);
  void LimitPositions(const Term& query);
  void Require(const Term& condition, bool differs_by_query);

  Emitter& e_;
  Term bias_;     // Of a mask that is not bool.
  Term visible_;  // It broadcasts to the scores. It is left out if nothing is hidden.
  Term keys_;     // Their count, as a vector of one.
  bool differs_by_query_ = false;
  bool may_hide_all_ = false;
};

}  // namespace sard::ops
