// GroupQueryAttention has kernels of its own, so this body serves only to rewrite files.
#include "ops/group_query_attention.h"

#include <cmath>

#include "base/arithmetic.h"
#include "ops/bodies/contrib_body.h"

namespace sard::ops {
namespace {

// The terms that differ from sample to sample have 4 axes, as the scores do.
class GroupQueryBody {
 public:
  using Op = GroupQueryAttention;

  explicit GroupQueryBody(Emitter& e)
      : e_(e),
        op_(Op::Parse(e.node())),
        query_(e.Input(Op::kQuery)),
        length_(e.Size(query_, 1)),
        keys_(e.Input(Op::kKey) ? e.Size(e.Input(Op::kKey), 1) : length_),
        size_(e.Size(query_, 2) /
              e.Int(e.Input(Op::kKey) ? op_.query_heads
                                      : CheckedAdd(op_.query_heads, CheckedMul(op_.key_heads, 2)))),
        capacity_(e.Input(Op::kPastKey) ? e.Size(e.Input(Op::kPastKey), 2) : e.Ints({0})),
        longest_(e.Reshape(e.Cast(e.Input(Op::kTotalLength), kInt64), {1})),
        total_(PerSample(Op::kLastPositions) + 1) {
    if (e.Input(Op::kQueryLengths)) {
      queries_ = PerSample(Op::kQueryLengths);
      start_ = total_ - queries_;
    } else {
      is_first_ = e.Test("Equal", {length_, longest_});
      start_ = e.Where(is_first_, e.Int(0), total_ - length_);
    }
    places_ = start_ + e.Unsqueeze(e.Iota(length_), {1});
    past_ = e.Where(keys_ > 0, start_, total_);
    end_ = queries_ || op_.slides ? total_ : past_ + keys_;
    room_ = e.Op("Max", {capacity_, op_.slides ? e.Ints({op_.window}) : longest_});
    origin_ = Origin(past_);
    span_ = op_.slides ? e.Op("Min", {longest_, capacity_ + length_}) : longest_;
  }

  Term Emit() {
    Terms qkv = {query_, e_.Input(Op::kKey), e_.Input(Op::kValue)};
    if (!qkv[1]) {
      qkv =
          SplitThree(e_, query_, e_.Ints({op_.query_heads, op_.key_heads, op_.key_heads}) * size_);
    }
    for (int i = 0; i < 3; ++i) {
      const Term heads = e_.Ints({0, 0, i == 0 ? op_.query_heads : op_.key_heads});
      qkv[i] = SwapMiddle(e_, e_.Op("Reshape", {qkv[i], e_.Concat({heads, size_})}));
      if (i < 2 && e_.Input(Op::kQueryNorm)) {
        qkv[i] = e_.Op("RMSNormalization", {qkv[i], e_.Input(Op::kQueryNorm + i)},
                       {{"epsilon", i == 0 ? op_.query_epsilon : op_.key_epsilon}});
      }
      if (i < 2 && op_.rotary) qkv[i] = Turned(qkv[i], i == 0 ? length_ : keys_);
      if (i > 0) qkv[i] = Appended(i - 1, qkv[i]);
    }
    Term bias = Bias();
    if (op_.smooth || e_.Input(Op::kSinks)) AddSink(qkv, bias);
    Node node("Attention", {}, {}, Forward(e_, {"softcap"}));
    if (op_.scale) node.SetAttribute({"scale", *op_.scale});
    Term y = e_.Add(std::move(node), {qkv[0], qkv[1], qkv[2], bias}, 1)[0];
    if (queries_) y = e_.Where(places_ < total_, y, e_.Like(0, query_));
    return HeadsLast(e_, y);
  }

 private:
  Term PerSample(int input) { return e_.Reshape(e_.Cast(e_.Input(input), kInt64), {-1, 1, 1, 1}); }

  // As GroupQueryAttention::Origin, but false if the cache does not slide.
  Term Origin(const Term& count) {
    if (!op_.slides) return {};
    const Term step = room_ - e_.Int(op_.window - 1);
    return (e_.Op("Max", {count - room_, e_.Int(0)}) + step - 1) / step * step;
  }

  Term Turned(const Term& x, const Term& count) {
    Term positions = e_.Squeeze(queries_ ? e_.Op("Min", {places_, total_ - 1}) : places_, {1, 3});
    if (const Term given = e_.Input(Op::kPositions)) {
      const Term first = e_.Gather(e_.Reshape(given, {-1}), e_.Int(0));
      positions = is_first_ ? e_.Where(is_first_, positions + first, given) : given;
    }
    const Term cosines = e_.Input(Op::kCosines);
    return e_.Op("RotaryEmbedding",
                 {x, cosines, e_.Input(Op::kSines), Span(e_, positions, 1, e_.Ints({0}), count)},
                 {{"interleaved", int{op_.interleaved}},
                  {"rotary_embedding_dim", CheckedMul(cosines.size(1), 2)}});
  }

  // Sets the present keys (0) or values (1), and gives those that the queries may see.
  Term Appended(int which, const Term& vectors) {
    Term all = Encoded(which, vectors);
    if (const Term past = e_.Input(Op::kPastKey + which)) all = e_.Concat({past, all}, 2);
    all = e_.Op("Pad", {all, e_.Ints({0, 0, 0, 0, 0, 0, 1, 0})});
    if (op_.slides) {
      if (e_.HasOutput(Op::kPresentKey + which)) {
        e_.SetOutput(Op::kPresentKey + which, Rows(all, Origin(total_), room_));
      }
      return Decoded(which, Rows(all, origin_, span_));
    }
    const Term present = Rows(all, {}, room_);
    e_.SetOutput(Op::kPresentKey + which, present);
    return Decoded(which, Span(e_, present, 2, e_.Ints({0}), span_));
  }

  // `count` tokens from place `first` on. `all` has the past, the new rows, and a row of zeros.
  Term Rows(const Term& all, const Term& first, const Term& count) {
    const Term places = PlusIfGiven(e_.Unsqueeze(e_.Iota(count), {1}), first);
    const Term fresh = e_.Where(places < end_, places - past_, keys_) + capacity_;
    const Term rows = e_.Where(places < past_, origin_ ? places - origin_ : places, fresh);
    const Term width = op_.cache_bits == 4 ? size_ / 2 : size_;
    const Term shape = e_.Concat({e_.Ints({op_.key_heads, 1}), width});
    return e_.Op("GatherElements", {all, e_.Op("Expand", {rows, shape})}, {{"axis", 2}});
  }

  Term Scales(int which) {
    const int64_t heads = op_.per_channel[which] ? op_.key_heads : 1;
    return e_.Reshape(e_.Input(Op::kKeyScale + which), {heads, 1, -1});
  }

  Term Encoded(int which, const Term& x) {
    if (op_.cache_bits == 0) return x;
    const double bound = 1 << (op_.cache_bits - 1);
    Term codes = e_.Op("Round", {e_.Cast(x, kFloat32) / Scales(which)});
    codes = e_.Op("Clip", {codes, e_.Like(-bound, codes), e_.Like(bound - 1, codes)});
    if (op_.cache_bits == 8) return e_.Cast(codes, kInt8);
    codes = codes + bound;
    const Term low = e_.Slice(codes, 3, 0, INT64_MAX, 2);
    return e_.Cast(low + e_.Slice(codes, 3, 1, INT64_MAX, 2) * 16, kUInt8);
  }

  Term Decoded(int which, const Term& rows) {
    if (op_.cache_bits == 0) return rows;
    const Term codes = op_.cache_bits == 8 ? e_.Cast(rows, kFloat32) : Unpacked(e_, rows, 4, 4) - 8;
    return e_.CastLike(codes * Scales(which), query_);
  }

  // Padding sees what the last token sees, as some engines give NaN for a query that sees nothing.
  Term Bias() {
    const Term keys = PlusIfGiven(e_.Iota(span_), origin_), last = total_ - 1;
    const Term own =
        op_.causal ? e_.Op("Min", {places_, last}) : e_.Op("Expand", {last, e_.Shape(places_)});
    Term hidden = own < keys;
    if (op_.window > 0) hidden = e_.Test("Or", {hidden, keys < own - e_.Int(op_.window - 1)});
    Term seen = e_.Input(Op::kBias);
    if (!seen) {
      seen = e_.Like(0, query_);
    } else if (op_.slides) {
      seen = e_.Op("Expand", {seen, e_.Shape(total_)});
      const Term shape = e_.Concat({e_.Slice(e_.Shape(seen), 0, 0, 3), span_});
      const Term columns = e_.Op("Expand", {e_.Op("Min", {keys, last}), shape});
      seen = e_.Op("GatherElements", {seen, columns}, {{"axis", 3}});
    } else {
      seen = Span(e_, seen, 3, e_.Ints({0}), span_);
    }
    return e_.Where(hidden, e_.Like(-INFINITY, query_), seen);
  }

  // A key of zeros scores 0, so the bias alone weighs it.
  void AddSink(Terms& qkv, Term& bias) {
    const Term one_more = e_.Ints({0, 0, 0, 0, 0, 0, 1, 0});
    for (const size_t i : {1, 2}) qkv[i] = e_.Op("Pad", {qkv[i], one_more});
    bias = e_.Op("Pad", {bias, e_.Ints({0, 0, 0, 0, 0, 0, 0, 1})});
    const Term sinks = e_.Input(Op::kSinks);
    if (!sinks) return;
    const Term is_sink = e_.Test("Equal", {e_.Iota(span_ + 1), span_});
    bias = e_.Where(is_sink, e_.Unsqueeze(sinks, {1, 2}), bias);
  }

  Emitter& e_;
  Op op_;
  Term query_;
  Term length_;
  Term keys_;  // How many are new.
  Term size_;
  Term capacity_;  // Of the past cache, and of the present one.
  Term room_;
  Term longest_;
  // These follow GroupQueryAttention::Tokens. `queries_` is false unless the node counts them.
  Term total_;
  Term queries_;
  Term start_;
  Term past_;
  Term origin_;
  Term end_;     // Of the new keys.
  Term places_;  // Of the queries.
  Term span_;    // How many keys they are scored against.
  Term is_first_;
};

[[maybe_unused]] const bool kAdded =
    AddBodies({{"GroupQueryAttention", kContribBodyOpset,
                [](Emitter& e) { return GroupQueryBody(e).Emit(); }, kContribDomain}});

}  // namespace
}  // namespace sard::ops
