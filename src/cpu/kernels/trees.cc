// Tree ensembles that add up their leaves. Each row adds its trees in order, in double, so its
// result depends neither on the other rows nor on the threads.
#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/partition.h"
#include "cpu/kernels/packed_forest.h"
#include "kernel/kernel.h"
#include "ref/ml_trees.h"

namespace sard::cpu {
namespace {

// A block of rows keeps its keys and totals in the L2 cache. A run of trees stays in L1, if they
// are small, while all those rows pass through it.
constexpr int64_t kTreeRunBytes = 16 << 10;
constexpr double kCostOfADescent = 100;
// Writing the lanes out lets them live in registers.
constexpr auto kAllLanes = std::make_integer_sequence<int, kTreeLanes>();

template <class T>
class TreeKernel final : public kernel::SimpleKernel {
 public:
  TreeKernel(const ops::TreeEnsemble& op, PackedForest<T> forest)
      : op_(op),
        forest_(std::move(forest)),
        group_keys_((std::ssize(forest_.columns) + 1) * kTreeLanes) {}

  std::string_view name() const override { return "trees"; }

  void Run(StepContext& ctx) const override {
    const Tensor& x = ctx.Input(0);
    const int64_t rows = ref::NumRows(x);
    if (rows == 0) return;
    const int64_t key_bytes = group_keys_ * sizeof(Key);
    const int64_t group_bytes =
        CheckedAdd(key_bytes, CheckedMul(op_.scoring.columns, kTreeLanes * sizeof(double)));
    const Tasks tasks =
        Partition({.rows = {.size = rows,
                            .unit = kTreeLanes,
                            .overhead = kTreeLanes,  // For reading the trees again.
                            .cached_bytes = group_bytes / kTreeLanes},
                   .cost = kCostOfADescent * static_cast<double>(forest_.trees.size())},
                  ctx.pool());
    const int64_t block_groups = DivideUp(tasks.rows().longest(), kTreeLanes);
    const int64_t block_bytes = block_groups * group_bytes;
    std::byte* scratch = ctx.Scratch(block_bytes * tasks.threads());
    const ref::ScoreWriter writer(op_.scoring, ctx);
    tasks.Run(ctx.pool(), [&](const Task& task) {
      auto* keys = reinterpret_cast<Key*>(scratch + task.thread * block_bytes);
      auto* totals = reinterpret_cast<double*>(keys + block_groups * group_keys_);
      const int64_t first = task.rows.begin, count = task.rows.size();
      MakeKeys(x.data<T>() + first * x.shape().back(), x.shape().back(), count, keys);
      AddUpTrees(keys, count, totals);
      for (int64_t row = 0; row < count; ++row) {
        ref::FinishTreeRow(op_, totals + row * op_.scoring.columns, first + row, writer);
      }
    });
  }

 private:
  using Forest = PackedForest<T>;
  using Key = typename Forest::Key;
  using Node = typename Forest::Node;
  using Tree = typename Forest::Tree;

  int64_t KeysOfRow(int64_t row) const { return row / kTreeLanes * group_keys_ + row % kTreeLanes; }

  void MakeKeys(const T* x, int64_t features, int64_t rows, Key* keys) const {
    for (int64_t row = 0; row < rows; ++row, x += features) {
      Key* key = keys + KeysOfRow(row);
      *key = Forest::kLowest;
      for (const auto& column : forest_.columns) {
        key += kTreeLanes;
        *key = Forest::KeyOf(x[column.feature], column.nan_key);
      }
    }
  }

  // Moves each lane from its node to a leaf. With a stride of 0, all lanes read the same row.
  template <int kStride, int... kLane>
  void Descend(const Key* keys, const Node** lanes, std::integer_sequence<int, kLane...>) const {
    const Node* nodes = forest_.nodes.data();
    const auto step = [nodes](const Node* node, const Key* own) {
      return nodes + (node->children + (own[node->keys] > node->threshold));
    };
    const Node* at[] = {lanes[kLane]...};
    while ((at[kLane]->keys | ...) != 0)
      ((at[kLane] = step(at[kLane], keys + kLane * kStride)), ...);
    ((lanes[kLane] = at[kLane]), ...);
  }

  void AddLeaf(const Tree& tree, const Node& leaf, double* totals) const {
    const T* weights = forest_.weights.data() + leaf.threshold;
    totals += tree.first_target;
    if (tree.width == 1) {
      *totals += *weights;
    } else {
      for (int64_t k = 0; k < tree.width; ++k) totals[k] += weights[k];
    }
  }

  // The lanes are rows.
  void AddTreeToGroup(Tree tree, const Key* keys, double* totals) const {
    const Node* lanes[kTreeLanes];
    std::fill_n(lanes, kTreeLanes, &forest_.nodes[tree.root]);
    Descend<1>(keys, lanes, kAllLanes);
    const int64_t columns = op_.scoring.columns;
    for (int lane = 0; lane < kTreeLanes; ++lane)
      AddLeaf(tree, *lanes[lane], totals + lane * columns);
  }

  // The lanes are trees. Spare lanes repeat the last tree.
  void AddTreesToRow(const Key* keys, double* totals) const {
    const std::vector<Tree>& trees = forest_.trees;
    for (size_t first = 0; first < trees.size(); first += kTreeLanes) {
      const size_t count = std::min<size_t>(kTreeLanes, trees.size() - first);
      const Node* lanes[kTreeLanes];
      for (size_t lane = 0; lane < kTreeLanes; ++lane) {
        lanes[lane] = &forest_.nodes[trees[first + std::min(lane, count - 1)].root];
      }
      Descend<0>(keys, lanes, kAllLanes);
      for (size_t lane = 0; lane < count; ++lane)
        AddLeaf(trees[first + lane], *lanes[lane], totals);
    }
  }

  void AddUpTrees(const Key* keys, int64_t rows, double* totals) const {
    const std::vector<Tree>& trees = forest_.trees;
    const int64_t columns = op_.scoring.columns, grouped = rows / kTreeLanes * kTreeLanes;
    std::fill_n(totals, rows * columns, 0);
    for (size_t first = 0, end = 0; grouped > 0 && first < trees.size(); first = end) {
      while (end < trees.size() &&
             (trees[end].root - trees[first].root) * sizeof(Node) < kTreeRunBytes)
        ++end;
      for (int64_t row = 0; row < grouped; row += kTreeLanes) {
        for (size_t tree = first; tree < end; ++tree) {
          AddTreeToGroup(trees[tree], keys + KeysOfRow(row), totals + row * columns);
        }
      }
    }
    for (int64_t row = grouped; row < rows; ++row)
      AddTreesToRow(keys + KeysOfRow(row), totals + row * columns);
  }

  const ops::TreeEnsemble& op_;
  Forest forest_;
  int64_t group_keys_;  // For one group of kTreeLanes rows.
};

template <class T>
std::unique_ptr<kernel::Kernel> MakeFor(const ops::TreeEnsemble& op) {
  std::optional<PackedForest<T>> forest = PackedForest<T>::Pack(op);
  return forest ? std::make_unique<TreeKernel<T>>(op, *std::move(forest)) : nullptr;
}

std::unique_ptr<kernel::Kernel> MakeTrees(const kernel::Request& request) {
  using enum ops::TreeEnsemble::Aggregate;
  const auto& op = *request.op.As<ops::TreeEnsemble>();
  if (op.aggregate != kSum && op.aggregate != kAverage) return nullptr;
  const ElementType type = request.input_types[0].element_type();
  return type == kFloat32 ? MakeFor<float>(op) : type == kFloat64 ? MakeFor<double>(op) : nullptr;
}
SARD_TUNED_KERNEL(ops::TreeEnsemble, MakeTrees);

}  // namespace
}  // namespace sard::cpu
