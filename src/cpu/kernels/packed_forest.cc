#include "cpu/kernels/packed_forest.h"

#include <algorithm>
#include <unordered_map>

namespace sard::cpu {
namespace {

using Trees = ops::TreeEnsemble;

template <class T>
class Packer {
 public:
  using Forest = PackedForest<T>;
  using Key = typename Forest::Key;
  using Node = typename Forest::Node;

  explicit Packer(const Trees& op) : op_(op), seen_(op.branches.size()) {
    size_t size = op.roots.size() + op.branches.size() + op.votes.size() + op.leaf_starts.size();
    for (const std::vector<double>& set : op.sets) size += set.size();
    budget_ = std::min<size_t>(16 * size + 4096, INT32_MAX / kTreeLanes);
  }

  std::optional<Forest> Pack() {
    for (const Trees::Vote& vote : op_.votes) {
      if (static_cast<T>(vote.weight) != vote.weight) return std::nullopt;
    }
    for (const Trees::Link root : op_.roots) {
      if (!AddTree(root)) return std::nullopt;
    }
    return std::move(forest_);
  }

 private:
  struct Pending {
    uint32_t slot;
    Trees::Link link;
  };

  bool AddTree(Trees::Link root) {
    const uint32_t first = NewSlots(1);
    pending_.assign(1, {first, root});
    std::vector<Pending> leaves;
    for (size_t next = 0; next < pending_.size(); ++next) {
      const auto [slot, link] = pending_[next];
      if (link < 0) {
        leaves.push_back({slot, link});
      } else if (seen_[link] > first) {
        // A shared branch is copied, but its children are not.
        forest_.nodes[slot] = forest_.nodes[seen_[link] - 1];
      } else {
        AddBranch(slot, op_.branches[link]);
        seen_[link] = slot + 1;
      }
      if (forest_.nodes.size() > budget_) return false;
    }
    return AddLeaves(first, leaves);
  }

  bool AddLeaves(uint32_t root, const std::vector<Pending>& leaves) {
    int64_t first = op_.num_targets, end = 0;
    for (const Pending& leaf : leaves) {
      for (const Trees::Vote& vote : op_.VotesOf(leaf.link)) {
        first = std::min(first, vote.target);
        end = std::max(end, vote.target + 1);
        if (++votes_visited_ > budget_) return false;
      }
    }
    first = std::min(first, end);
    forest_.trees.push_back({root, first, end - first});
    for (const Pending& leaf : leaves) {
      const size_t start = forest_.weights.size();
      if (start + (end - first) > budget_) return false;
      forest_.nodes[leaf.slot] = {static_cast<Key>(start), 0, leaf.slot};
      forest_.weights.resize(start + (end - first));
      for (const Trees::Vote& vote : op_.VotesOf(leaf.link)) {
        forest_.weights[start + (vote.target - first)] += static_cast<T>(vote.weight);
      }
    }
    return true;
  }

  // The key of the largest T that is below `value`, or with `or_equal` not above it.
  static Key KeyBelow(double value, bool or_equal) {
    const auto nearest = static_cast<T>(value);
    return Forest::KeyOf(nearest, 0) - (or_equal ? nearest > value : nearest >= value);
  }

  // Sets `cuts_` to the keys after which the outcome flips. Returns the outcome for the lowest
  // keys.
  bool FindCuts(const Trees::Branch& branch) {
    using enum Trees::Test;
    const Trees::Test test = branch.test;
    cuts_.clear();
    const std::span<const double> values =
        test == kMember ? std::span(op_.sets[branch.set]) : std::span(&branch.threshold, 1);
    for (size_t i = 0; i < values.size(); ++i) {
      if (std::isnan(values[i])) return test == kNotEqual;
      if (i > 0 && values[i] == values[i - 1]) continue;
      if (test != kLessEqual && test != kGreater) cuts_.push_back(KeyBelow(values[i], false));
      if (test != kLess && test != kGreaterEqual) cuts_.push_back(KeyBelow(values[i], true));
    }
    return test == kLessEqual || test == kLess || test == kNotEqual;
  }

  void AddBranch(uint32_t slot, const Trees::Branch& branch) {
    const bool lowest_passes = FindCuts(branch);
    const bool nan_is_low =
        (branch.nan_passes || branch.test == Trees::Test::kNotEqual) == lowest_passes;
    // If both ends have the same outcome, NaN may need a cut of its own, above infinity.
    if (!nan_is_low && cuts_.size() % 2 == 0) cuts_.push_back(Forest::kHighest - 1);
    if (cuts_.empty()) cuts_.push_back(Forest::kHighest);
    const Trees::Link even = lowest_passes ? branch.if_true : branch.if_false;
    const Trees::Link odd = lowest_passes ? branch.if_false : branch.if_true;
    Bisect(slot, ColumnOf(branch.feature, nan_is_low) * kTreeLanes, 0, cuts_.size(), even, odd);
  }

  // A binary search among the cuts from `first` up to `last`. It ends at the link for an even or an
  // odd number of cuts below the key.
  void Bisect(uint32_t slot, uint32_t keys, size_t first, size_t last, Trees::Link even,
              Trees::Link odd) {
    if (first == last) return pending_.push_back({slot, first % 2 == 0 ? even : odd});
    const size_t middle = (first + last) / 2;
    const uint32_t children = NewSlots(2);
    forest_.nodes[slot] = {cuts_[middle], keys, children};
    Bisect(children, keys, first, middle, even, odd);
    Bisect(children + 1, keys, middle + 1, last, even, odd);
  }

  uint32_t ColumnOf(int64_t feature, bool nan_is_low) {
    uint32_t& column = columns_[nan_is_low ? ~feature : feature];
    if (column == 0) {
      forest_.columns.push_back({feature, nan_is_low ? Forest::kLowest : Forest::kHighest});
      column = static_cast<uint32_t>(forest_.columns.size());
    }
    return column;
  }

  uint32_t NewSlots(int count) {
    forest_.nodes.resize(forest_.nodes.size() + count);
    return static_cast<uint32_t>(forest_.nodes.size() - count);
  }

  const Trees& op_;
  Forest forest_;
  size_t budget_;
  size_t votes_visited_ = 0;
  std::vector<uint32_t> seen_;  // For each branch, 1 + the slot that it was last put in, or 0.
  std::vector<Pending> pending_;
  std::vector<Key> cuts_;
  std::unordered_map<int64_t, uint32_t> columns_;
};

}  // namespace

template <class T>
std::optional<PackedForest<T>> PackedForest<T>::Pack(const Trees& op) {
  return Packer<T>(op).Pack();
}

template struct PackedForest<float>;
template struct PackedForest<double>;

}  // namespace sard::cpu
