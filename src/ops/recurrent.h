// Recurrent layers.
#pragma once

#include <optional>
#include <vector>

#include "ops/operator.h"

namespace sard::ops {

// RNN, GRU and LSTM. The gates are stacked in the weights in the order z r h for GRU, and i o f c
// for LSTM, whose peepholes are i o f. Past a sequence's length Y is zero, and so is the final
// state of a sequence of length 0.
struct Recurrent {
  enum class Kind { kRnn, kGru, kLstm };
  enum class Direction { kForward, kReverse, kBidirectional };
  enum Inputs { kX, kW, kR, kBias, kLengths, kInitialH, kInitialC, kPeepholes };

  struct Activation {
    enum class Kind {
      kRelu,
      kTanh,
      kSigmoid,
      kAffine,
      kLeakyRelu,
      kThresholdedRelu,
      kScaledTanh,
      kHardSigmoid,
      kElu,
      kSoftsign,
      kSoftplus,
    };

    Kind kind;
    float alpha = 0;
    float beta = 0;
  };

  Kind kind;
  Direction direction;
  std::optional<int64_t> hidden_size;
  // For each direction in turn: f for RNN, f g for GRU, and f g h for LSTM.
  std::vector<Activation> activations;
  std::optional<float> clip;  // Bounds the input of each gate's activation.
  bool batch_first;
  bool linear_before_reset;
  bool couples_input_forget;  // The forget gate is 1 minus the input gate.

  static std::vector<Schema> Describe();
  static Recurrent Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;

  int num_directions() const { return direction == Direction::kBidirectional ? 2 : 1; }
  int num_gates() const { return kind == Kind::kRnn ? 1 : kind == Kind::kGru ? 3 : 4; }
  int activations_per_direction() const { return static_cast<int>(kind) + 1; }
  bool RunsBackwards(int index) const { return index == 1 || direction == Direction::kReverse; }
  // Whether these are tanh for RNN, and otherwise sigmoid for f and tanh for the rest.
  bool HasDefaultActivations() const;
};

using RecurrentOps = OpList<Recurrent>;

}  // namespace sard::ops
