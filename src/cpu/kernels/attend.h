// The computation that all attention operators share.
#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "cpu/kernels/tuned.h"
#include "cpu/matrix/matrix.h"
#include "cpu/operators/attention.h"
#include "simd/attention.h"

namespace sard::cpu {

// A tensor read as [batch, heads, positions, features]. Strides count elements, and an axis of size
// 1 has a stride of 0.
struct Heads {
  enum Axis { kBatch, kHead, kPosition, kFeature };

  Heads() = default;
  Heads(const Tensor& tensor, const FusedAttention::Operand& operand);
  // The axes line up at the last, as when they broadcast.
  explicit Heads(const Tensor& tensor);

  // Among the heads that are stored.
  int64_t count() const { return sizes[kBatch] * sizes[kHead]; }
  int64_t Number(int64_t batch, int64_t head) const {
    return batch % sizes[kBatch] * sizes[kHead] + head / repeats % sizes[kHead];
  }
  template <class T = float>
  T* At(int64_t number, int64_t position) const {
    return static_cast<T*>(data) + number / sizes[kHead] * strides[kBatch] +
           number % sizes[kHead] * strides[kHead] + position * strides[kPosition];
  }

  void* data = nullptr;
  int64_t repeats = 1;
  int64_t sizes[4] = {1, 1, 1, 1};
  int64_t strides[4] = {};
};

using ops::KeyRange;

struct AttentionTask {
  enum class Blank {
    kNever,
    // A key whose mask is false or -inf is not read, and a query that sees no key gives zeros.
    kIfHidden,
    kIfNan,  // Weights that are NaN become zeros.
  };

  void AddStep(const ScoreStep& step, const Tensor* mask = nullptr);
  // Scores become cap * tanh(scores / cap).
  void AddCap(float cap);

  Heads q, k, v, y;
  float scale = 1;
  Blank blank = Blank::kNever;
  // The score of one more key, whose value is zero: for each head, or with a stride of 0 for all.
  simd::Operand sinks = {nullptr};
  // If given, the queries from a sample's last key end on get zeros.
  const Tensor* query_ends = nullptr;
  ScoreStep steps[FusedAttention::kMaxSteps];
  Heads masks[FusedAttention::kMaxSteps];
  int num_steps = 0;
};

// Takes a block of queries over a block of keys at a time. The scores stay in the cache from one
// product to the next, and the whole matrix of them never exists.
class Attender {
 public:
  using Visible = FunctionRef<KeyRange(int64_t batch, int64_t query)>;

  // This reads only the task's sizes. The caller allocates `scratch` before Run.
  Attender(const AttentionTask& task, ScratchLayout& scratch, ThreadPool& pool);
  void Run(Visible visible);

 private:
  struct Queries;

  // The numbers of a head's keys and of its values, or the places where they are packed.
  struct Packed {
    int64_t k = -1, v = -1;
  };

  // With enough heads, each thread packs the one that it needs next, which is then in its cache.
  // Otherwise all are packed beforehand, each in the place of its number.
  bool PacksByThread() const { return places_ == pool_.threads(); }
  // It packs them if it must.
  Packed PlaceOfHead(int64_t batch, int64_t head, int thread) const;
  void Pack(int64_t place, Packed wanted) const;
  Queries QueriesOf(int64_t batch, int64_t head, Interval queries, int thread) const;
  void Scale(const Queries& queries) const;
  // The chunks of keys that a few queries see, if they are several. Otherwise none.
  Interval ChunksToShare(Visible visible) const;
  // Takes the softmax of each chunk by itself.
  void AttendToChunks(Interval chunks, Visible visible) const;
  // The same result as Accumulate's, from those of the chunks.
  void JoinChunks(const Queries& queries, Interval chunks, float* totals) const;
  void Attend(const Queries& queries, Interval chunks, Visible visible) const;
  // Leaves the weighted values in the queries' sums. `peaks` and `totals` go on from their start.
  void Accumulate(const Queries& queries, Visible visible, float* peaks, float* totals) const;
  // The same for one query, more slowly, where the sums came out as NaN or infinite. A hidden key
  // may have leaked into them, or they may have overflowed before their division.
  float AccumulateWithCare(const Queries& query, KeyRange range) const;
  void FindHidden(const Queries& query, int64_t first_key, std::span<bool> hidden) const;
  void MixZeros(const Queries& query) const;
  // The running peak and total of a softmax, before any key.
  std::pair<float, float> StartOfSoftmax(int64_t head) const;
  static simd::Vectors VectorsOf(const Heads& heads, const Queries& queries, int64_t first_key,
                                 int64_t count);
  int64_t MaskNumber(int step, const Queries& queries) const;
  void Score(const Queries& queries, int64_t first_key, const simd::Block& scores) const;
  void Adjust(const Queries& queries, int64_t first_key, const simd::Block& scores) const;
  void Mix(const Queries& queries, int64_t first_key, const simd::Block& weights) const;

  const AttentionTask& task_;
  const ScratchLayout& scratch_;
  ThreadPool& pool_;
  Matrix packed_k_, packed_v_;
  bool packs_;
  int64_t places_;
  int64_t query_block_, key_block_, score_stride_;
  ScratchLayout::Part<float> k_part_, v_part_, query_part_, score_part_, sum_part_;
  ScratchLayout::Part<Packed> packed_part_;  // What each place holds.
  // For each query, a peak for each chunk, and for each chunk the sums and then the total.
  ScratchLayout::Part<float> chunk_peaks_ = {}, chunk_sums_ = {};
};

// Turns the first 2 * pairs elements of a head, and copies the rest.
struct Rotation {
  int64_t pairs;
  int64_t size;
  bool interleaved;  // Pairs are neighbours, rather than `pairs` apart.

  void Apply(const float* x, const float* cosines, const float* sines, float* y) const;
};

}  // namespace sard::cpu
