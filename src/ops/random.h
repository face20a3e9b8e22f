// Operators that draw random numbers. A node with a `seed` draws the same ones in every run.
#pragma once

#include "ops/operator.h"

namespace sard::ops {

// RandomNormal, RandomUniform and their Like forms.
struct Random {
  bool normal;
  // A sample is offset + scale * (a standard normal, or a uniform from 0 up to 1).
  double offset;
  double scale;
  std::optional<Shape> shape;  // Otherwise that of the input.
  ElementType type;            // kUndefined for that of the input.
  std::optional<uint64_t> seed;

  static std::vector<Schema> Describe();
  static Random Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  bool IsRandom() const { return true; }
};

struct Bernoulli {
  ElementType type;  // kUndefined for that of the input.
  std::optional<uint64_t> seed;

  static Schema Describe();
  static Bernoulli Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  bool IsRandom() const { return true; }
};

struct Multinomial {
  ElementType type;
  int64_t sample_size;
  std::optional<uint64_t> seed;

  static Schema Describe();
  static Multinomial Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  bool IsRandom() const { return true; }
};

// Unless it trains, this copies its input.
struct Dropout {
  enum class Training { kNever, kAlways, kByInput };  // The last means as input 2 says.

  Training training;
  float ratio;  // Unless input 1 gives it.
  std::optional<uint64_t> seed;

  static Schema Describe();
  static Dropout Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  bool IsRandom() const { return training != Training::kNever; }
};

using RandomOps = OpList<Random, Bernoulli, Multinomial, Dropout>;

}  // namespace sard::ops
