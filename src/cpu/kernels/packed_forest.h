// Decision trees in a form whose descent needs no branch instruction.
//
// Features become integer keys that sort as the floats do, with NaN at one end. Every kind of test
// then becomes one or more of the form `key > threshold`.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "ops/ml_trees.h"

namespace sard::cpu {

// A step down a tree is a chain of two loads and a comparison, which mostly waits. This many
// descents go side by side to fill that wait. Keys are stored as [column, lane].
inline constexpr int kTreeLanes = 16;

// T is float or double.
template <class T>
struct PackedForest {
  using Key = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  static constexpr Key kLowest = std::numeric_limits<Key>::min();
  static constexpr Key kHighest = std::numeric_limits<Key>::max();

  // The next node is `children + (key > threshold)`. A leaf is its own child, and reads column 0,
  // whose keys are all kLowest. That frees its threshold to say where its weights start.
  struct Node {
    Key threshold;
    uint32_t keys;  // The column times kTreeLanes.
    uint32_t children;
  };
  // A feature has two columns if some branches send NaN one way and some the other.
  struct Column {
    int64_t feature;
    Key nan_key;
  };
  // Each of its leaves has `width` weights, for the targets from `first_target` on.
  struct Tree {
    uint32_t root;
    int64_t first_target;
    int64_t width;
  };

  std::vector<Column> columns;  // From column 1 on.
  std::vector<Node> nodes;      // Tree by tree, and level by level.
  std::vector<Tree> trees;
  std::vector<T> weights;

  // Nothing if T cannot hold the weights, or if the result would be much larger than the model, as
  // when trees share nodes or spread few weights over many targets.
  static std::optional<PackedForest> Pack(const ops::TreeEnsemble& op);

  // Neighbouring floats have neighbouring keys, and both zeros have the same.
  static Key KeyOf(T value, Key nan_key) {
    const auto bits = std::bit_cast<Key>(value);
    const Key sign = bits >> (8 * sizeof(Key) - 1);
    return std::isnan(value) ? nan_key : ((bits & kHighest) ^ sign) - sign;
  }
};

}  // namespace sard::cpu
