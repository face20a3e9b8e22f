// Fourier transforms and their windows. A signal's last axis holds a real, or a real and an
// imaginary part.
#pragma once

#include "ops/operator.h"

namespace sard::ops {

struct Dft {
  int64_t axis;  // Unless input 2 gives it.
  bool inverse;
  bool onesided;

  static Schema Describe();
  static Dft Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

struct Stft {
  bool onesided;

  static Schema Describe();
  static Stft Parse(const OpNode& node) { return {node.Int("onesided") != 0}; }
  void Infer(ShapeContext& ctx) const;
};

// BlackmanWindow, HammingWindow and HannWindow: a0 - a1 * cos(t) + a2 * cos(2t).
struct CosineWindow {
  double a0;
  double a1;
  double a2;
  bool periodic;
  ElementType type;

  static std::vector<Schema> Describe();
  static CosineWindow Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

struct MelWeightMatrix {
  ElementType type;

  static Schema Describe();
  static MelWeightMatrix Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

using SignalOps = OpList<Dft, Stft, CosineWindow, MelWeightMatrix>;

}  // namespace sard::ops
