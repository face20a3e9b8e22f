// com.microsoft's MoE and QMoE: each token passes through the few experts that score highest for
// it.
#pragma once

#include <array>
#include <span>

#include "base/arithmetic.h"
#include "ops/operator.h"

namespace sard::ops {

// An expert is two layers with an activation between them. The input is [..., hidden], and the
// scores are [tokens, experts].
struct MixtureOfExperts {
  enum Inputs { kX, kScores, kMixingWeights = 14 };
  // The last two are gated: the first layer gives two numbers for each that the second reads.
  enum class Activation { kRelu, kGelu, kSilu, kIdentity, kSquaredRelu, kSwiGlu, kGeGlu };

  // The places of a layer's inputs. Its weights are [experts, outputs, inputs]. In QMoE they are
  // codes, which fill each byte from its low bits up, as the zero points do.
  struct Layer {
    int weights;
    int bias;
    int scales = 0;  // [experts, outputs, blocks], or without blocks [experts, outputs].
    int zero_points = 0;
    int bits = 0;  // 0 for floats.

    int64_t Depth(const Shape& shape) const { return bits == 0 ? shape[2] : shape[2] * 8 / bits; }
  };
  struct Choice {
    int64_t expert;
    double weight;
  };

  std::array<Layer, 2> layers;
  int64_t block_size;  // 0 if each output has one scale.
  int64_t k;
  bool normalizes;  // Whether the chosen experts' weights add up to 1.
  Activation activation;
  bool interleaved;  // Gates alternate with what they gate, rather than all coming first.
  float alpha;       // These three are for kSwiGlu.
  float beta;
  float limit;

  static std::vector<Schema> Describe();
  static MixtureOfExperts Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;

  bool is_gated() const { return activation >= Activation::kSwiGlu; }
  int64_t Blocks(int64_t depth) const { return block_size == 0 ? 1 : DivideUp(depth, block_size); }
  // Writes one token's k choices. `mixing` is its row of kMixingWeights, or null.
  void Route(std::span<const float> scores, const float* mixing, Choice* choices) const;
  // Element `i` of the `size` that the second layer reads, from what the first gave.
  template <class T>
  double Activated(const T* sums, int64_t i, int64_t size) const {
    if (!is_gated()) return Activate(sums[i], 1);
    return interleaved ? Activate(sums[2 * i], sums[2 * i + 1]) : Activate(sums[i], sums[size + i]);
  }
  double Activate(double x, double gated) const;
};

using MixtureOfExpertsOps = OpList<MixtureOfExperts>;

}  // namespace sard::ops
