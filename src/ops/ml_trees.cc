#include "ops/ml_trees.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

namespace sard::ops {
namespace {

using Link = TreeEnsemble::Link;
using Test = TreeEnsemble::Test;

std::vector<int64_t> Column(const OpNode& node, const std::string& name, int64_t length,
                            std::string_view item) {
  std::vector<int64_t> values = node.Ints(name);
  CheckLength(name, std::ssize(values), length, item);
  return values;
}

// Since version 3, a list of floats may be a tensor instead, which can hold doubles.
std::vector<double> Reals(const OpNode& node, const std::string& name) {
  const std::optional<Tensor> list = ListAttribute(node, {name, name + "_as_tensor"});
  return list ? list->ToVector<double>() : std::vector<double>();
}

int64_t CheckedIndex(std::string_view name, int64_t index, int64_t count) {
  if (index < 0 || index >= count) {
    Fail<ModelError>("{} holds {}, which is out of range. Use a number from 0 to {}.", name, index,
                     count - 1);
  }
  return index;
}

// The attributes that say what each node compares. Both layouts have them.
class Comparisons {
 public:
  Comparisons(const OpNode& node, const std::string& thresholds, int64_t count)
      : features_(Column(node, "nodes_featureids", count, "node")),
        thresholds_(Reals(node, thresholds)),
        nan_passes_(node.Ints("nodes_missing_value_tracks_true")) {
    if (nan_passes_.empty()) nan_passes_.resize(count);
    CheckLength(thresholds, std::ssize(thresholds_), count, "node");
    CheckLength("nodes_missing_value_tracks_true", std::ssize(nan_passes_), count, "node");
  }

  TreeEnsemble::Branch At(int64_t i, Test test) const {
    return {.test = test,
            .nan_passes = nan_passes_[i] != 0,
            .feature = CheckedIndex("nodes_featureids", features_[i], INT64_MAX),
            .threshold = thresholds_[i]};
  }

 private:
  std::vector<int64_t> features_;
  std::vector<double> thresholds_;
  std::vector<int64_t> nan_passes_;
};

std::vector<std::vector<double>> ParseSets(const OpNode& node) {
  std::vector<std::vector<double>> sets(1);
  for (const double value : Reals(node, "membership_values")) {
    if (std::isnan(value)) {
      sets.emplace_back();
    } else {
      sets.back().push_back(value);
    }
  }
  if (sets.back().empty()) sets.pop_back();
  for (std::vector<double>& set : sets) std::sort(set.begin(), set.end());
  return sets;
}

// TreeEnsemble lists branches and leaves apart, and refers to them by position.
void ParseByPosition(const OpNode& node, TreeEnsemble& op) {
  const std::vector<int64_t> modes = RequiredList(node, {"nodes_modes"}).ToVector<int64_t>();
  const std::vector<double> weights = Reals(node, "leaf_weights");
  const int64_t count = std::ssize(modes), leaves = std::ssize(weights);
  const auto links = [&](const std::string& side) {
    const std::string name = "nodes_" + side + "nodeids";
    std::vector<Link> ids = Column(node, name, count, "node");
    const std::vector<int64_t> is_leaf = Column(node, "nodes_" + side + "leafs", count, "node");
    for (int64_t i = 0; i < count; ++i) {
      ids[i] = is_leaf[i] ? ~CheckedIndex(name, ids[i], leaves) : CheckedIndex(name, ids[i], count);
    }
    return ids;
  };
  const std::vector<Link> if_true = links("true"), if_false = links("false");
  const Comparisons comparisons(node, "nodes_splits", count);
  int64_t num_sets = 0;
  for (int64_t i = 0; i < count; ++i) {
    const auto test = static_cast<Test>(CheckedIndex("nodes_modes", modes[i], 7));
    TreeEnsemble::Branch& branch = op.branches.emplace_back(comparisons.At(i, test));
    if (test == Test::kMember) branch.set = num_sets++;
    branch.if_true = if_true[i];
    branch.if_false = if_false[i];
  }
  op.sets = ParseSets(node);
  if (std::ssize(op.sets) != num_sets) {
    Fail<ModelError>(
        "membership_values has {} sets, but {} nodes test membership. End each node's set with "
        "NaN.",
        op.sets.size(), num_sets);
  }
  const std::vector<int64_t> targets = Column(node, "leaf_targetids", leaves, "leaf");
  for (int64_t i = 0; i < leaves; ++i) op.votes.push_back({targets[i], weights[i]});
  op.leaf_starts.resize(leaves + 1);
  std::iota(op.leaf_starts.begin(), op.leaf_starts.end(), 0);
  for (const int64_t root : node.Ints("tree_roots"))
    op.roots.push_back(CheckedIndex("tree_roots", root, count));
}

// Finds a node's position in the lists by the ids of its tree and itself.
class NodeIds {
 public:
  NodeIds(const std::vector<int64_t>& trees, const std::vector<int64_t>& ids) {
    for (int64_t i = 0; i < std::ssize(ids); ++i) entries_.push_back({trees[i], ids[i], i});
    if (!std::is_sorted(entries_.begin(), entries_.end()))
      std::sort(entries_.begin(), entries_.end());
    for (size_t i = 1; i < entries_.size(); ++i) {
      if (entries_[i][0] == entries_[i - 1][0] && entries_[i][1] == entries_[i - 1][1]) {
        Fail<ModelError>("tree {} has two nodes with the id {}. Give each its own.", entries_[i][0],
                         entries_[i][1]);
      }
    }
  }

  int64_t Find(std::string_view attribute, int64_t tree, int64_t id) const {
    const auto found = std::lower_bound(entries_.begin(), entries_.end(), Entry{tree, id, 0});
    if (found == entries_.end() || (*found)[0] != tree || (*found)[1] != id) {
      Fail<ModelError>(
          "{} names node {} of tree {}, but there is none. Use an id from nodes_nodeids.",
          attribute, id, tree);
    }
    return (*found)[2];
  }

  // The root of a tree is its first node that is no other's child.
  std::vector<int64_t> Roots(const std::vector<bool>& is_child) const {
    std::vector<int64_t> roots;
    for (size_t i = 0; i < entries_.size();) {
      const int64_t tree = entries_[i][0];
      int64_t root = INT64_MAX;
      for (; i < entries_.size() && entries_[i][0] == tree; ++i) {
        if (!is_child[entries_[i][2]]) root = std::min(root, entries_[i][2]);
      }
      if (root == INT64_MAX)
        Fail<ModelError>(
            "tree {} has no root, as its nodes form a cycle. Make every path end in a leaf.", tree);
      roots.push_back(root);
    }
    return roots;
  }

 private:
  using Entry = std::array<int64_t, 3>;  // Tree, id, position.
  std::vector<Entry> entries_;
};

Test ParseTest(const std::string& mode) {
  constexpr std::string_view kModes[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                         "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  const auto* found = std::find(std::begin(kModes), std::end(kModes), mode);
  if (found == std::end(kModes)) {
    Fail<ModelError>("nodes_modes holds {}. Use LEAF or one of: {}.", Quoted(mode),
                     Join(std::vector<std::string>(kModes, std::end(kModes))));
  }
  return static_cast<Test>(found - kModes);
}

void ParseVotes(const OpNode& node, const NodeIds& ids, const std::vector<Link>& links,
                TreeEnsemble& op) {
  const std::string prefix = op.scoring.labels ? "class_" : "target_",
                    ids_name = prefix + "nodeids";
  const std::vector<double> weights = Reals(node, prefix + "weights");
  const int64_t count = std::ssize(weights);
  const std::vector<int64_t> trees = Column(node, prefix + "treeids", count, "weight");
  const std::vector<int64_t> targets = Column(node, prefix + "ids", count, "weight");
  std::vector<Link> owners = Column(node, ids_name, count, "weight");
  // A counting sort by leaf. Old converters also give weights to branches, where they never count.
  for (int64_t i = 0; i < count; ++i) {
    owners[i] = links[ids.Find(ids_name, trees[i], owners[i])];
    if (owners[i] < 0) ++op.leaf_starts[~owners[i]];
  }
  std::partial_sum(op.leaf_starts.begin(), op.leaf_starts.end(), op.leaf_starts.begin());
  op.votes.resize(op.leaf_starts.back());
  for (int64_t i = count - 1; i >= 0; --i) {
    if (owners[i] < 0) op.votes[--op.leaf_starts[~owners[i]]] = {targets[i], weights[i]};
  }
}

// The older operators list all nodes together, and refer to them by id.
void ParseById(const OpNode& node, TreeEnsemble& op) {
  const std::vector<std::string> modes = node.Strings("nodes_modes");
  const int64_t count = std::ssize(modes);
  const std::vector<int64_t> trees = Column(node, "nodes_treeids", count, "node");
  const std::vector<int64_t> true_ids = Column(node, "nodes_truenodeids", count, "node");
  const std::vector<int64_t> false_ids = Column(node, "nodes_falsenodeids", count, "node");
  const NodeIds ids(trees, Column(node, "nodes_nodeids", count, "node"));
  const Comparisons comparisons(node, "nodes_values", count);
  std::vector<Link> links;
  int64_t leaves = 0, branches = 0;
  for (const std::string& mode : modes) links.push_back(mode == "LEAF" ? ~leaves++ : branches++);
  std::vector<bool> is_child(count);
  for (int64_t i = 0; i < count; ++i) {
    if (links[i] < 0) continue;
    const auto child = [&](std::string_view attribute, int64_t id) {
      const int64_t position = ids.Find(attribute, trees[i], id);
      is_child[position] = true;
      return links[position];
    };
    TreeEnsemble::Branch& branch = op.branches.emplace_back(comparisons.At(i, ParseTest(modes[i])));
    branch.if_true = child("nodes_truenodeids", true_ids[i]);
    branch.if_false = child("nodes_falsenodeids", false_ids[i]);
  }
  for (const int64_t root : ids.Roots(is_child)) op.roots.push_back(links[root]);
  op.leaf_starts.resize(leaves + 1);
  ParseVotes(node, ids, links, op);
}

// Takes away branches that have no parent left. Any that remain are on or below a cycle.
void CheckNoCycle(const TreeEnsemble& op) {
  std::vector<int64_t> parents(op.branches.size()), free;
  for (const TreeEnsemble::Branch& branch : op.branches) {
    for (const Link child : {branch.if_true, branch.if_false}) {
      if (child >= 0) ++parents[child];
    }
  }
  for (int64_t i = 0; i < std::ssize(parents); ++i) {
    if (parents[i] == 0) free.push_back(i);
  }
  for (size_t next = 0; next < free.size(); ++next) {
    const TreeEnsemble::Branch& branch = op.branches[free[next]];
    for (const Link child : {branch.if_true, branch.if_false}) {
      if (child >= 0 && --parents[child] == 0) free.push_back(child);
    }
  }
  if (free.size() < parents.size()) {
    Fail<ModelError>("{} nodes are on or below a cycle. Make every path end in a leaf.",
                     parents.size() - free.size());
  }
}

// With two classes, converters give weights to one class alone, and mean them as the score of the
// second. It is a probability if it cannot be negative and no transform makes one of it.
void PairUpIfBinary(TreeEnsemble& op) {
  if (op.num_targets != 2 || op.votes.empty()) return;
  const int64_t target = op.votes[0].target;
  bool is_probability = op.scoring.transform == Scoring::Transform::kNone ||
                        op.scoring.transform == Scoring::Transform::kProbit;
  for (const TreeEnsemble::Vote& vote : op.votes) {
    if (vote.target != target) return;
    is_probability &= vote.weight >= 0;
  }
  op.scoring.pair = is_probability ? Scoring::Pair::kComplement : Scoring::Pair::kNegated;
  for (TreeEnsemble::Vote& vote : op.votes) vote.target = 0;
  if (op.base_values.size() == 2) op.base_values = {op.base_values[target]};
  op.num_targets = 1;
}

Schema WithNodesById(Schema schema, const std::string& prefix) {
  for (const char* name :
       {"nodes_treeids", "nodes_nodeids", "nodes_featureids", "nodes_truenodeids",
        "nodes_falsenodeids", "nodes_missing_value_tracks_true"}) {
    schema.Attr(name, AttrType::kInts);
  }
  for (const char* name : {"treeids", "nodeids", "ids"})
    schema.Attr(prefix + name, AttrType::kInts);
  const std::string reals[] = {"base_values", "nodes_hitrates", "nodes_values", prefix + "weights"};
  for (const std::string& name : reals) {
    schema.Attr(name, AttrType::kFloats).Attr(name + "_as_tensor", AttrType::kTensor, Since(3));
  }
  return schema.Attr("nodes_modes", AttrType::kStrings).Deprecated(Since(5));
}

}  // namespace

std::vector<Schema> TreeEnsemble::Describe() {
  Schema newest("TreeEnsemble", {5}, "Combines the leaves that a row reaches in decision trees.");
  for (const char* name : {"tree_roots", "leaf_targetids", "nodes_featureids", "nodes_truenodeids",
                           "nodes_trueleafs", "nodes_falsenodeids", "nodes_falseleafs"}) {
    newest.RequiredAttr(name, AttrType::kInts);
  }
  for (const char* name : {"leaf_weights", "nodes_modes", "nodes_splits"})
    newest.RequiredAttr(name, AttrType::kTensor);
  return {newest.Domain(kMlDomain)
              .Input("X", "T")
              .Output("Y", "T")
              .Attr("aggregate_function", 1)
              .Attr("membership_values", AttrType::kTensor)
              .Attr("n_targets", AttrType::kInt)
              .Attr("nodes_hitrates", AttrType::kTensor)
              .Attr("nodes_missing_value_tracks_true", AttrType::kInts)
              .Attr("post_transform", 0)
              .Allow("T", kFloatTypes),
          WithNodesById(ClassifierSchema(Schema("TreeEnsembleClassifier", {1, 3, 5},
                                                "Classifies by the votes of decision trees."),
                                         "classlabels_int64s"),
                        "class_"),
          WithNodesById(RegressorSchema(Schema("TreeEnsembleRegressor", {1, 3, 5},
                                               "Predicts values with decision trees.")),
                        "target_")
              .Attr("aggregate_function", "SUM")
              .Attr("n_targets", AttrType::kInt)};
}

TreeEnsemble TreeEnsemble::Parse(const OpNode& node) {
  TreeEnsemble op;
  if (node.op_type() == "TreeEnsemble") {
    op.scoring.transform = static_cast<Scoring::Transform>(
        CheckedIndex("post_transform", node.Int("post_transform"), 5));
    op.aggregate = static_cast<Aggregate>(
        CheckedIndex("aggregate_function", node.Int("aggregate_function"), 4));
    ParseByPosition(node, op);
  } else {
    op.scoring = Scoring::Parse(node);
    if (!op.scoring.labels) {
      op.aggregate = static_cast<Aggregate>(
          node.Choice("aggregate_function", {"AVERAGE", "SUM", "MIN", "MAX"}));
    }
    ParseById(node, op);
  }
  CheckNoCycle(op);
  for (const Branch& branch : op.branches)
    op.num_features = std::max(op.num_features, branch.feature + 1);

  if (!op.scoring.labels) op.scoring.columns = node.Int("n_targets", 1);
  op.num_targets = op.scoring.columns;
  if (op.num_targets < 1) Fail<ModelError>("n_targets is {}. Use 1 or more.", op.num_targets);
  for (const Vote& vote : op.votes)
    CheckedIndex("a leaf's id of a class or target", vote.target, op.num_targets);
  op.base_values = Reals(node, "base_values");
  if (op.scoring.labels) PairUpIfBinary(op);
  if (!op.base_values.empty())
    CheckLength("base_values", std::ssize(op.base_values), op.num_targets, "class or target");
  return op;
}

void TreeEnsemble::Infer(ShapeContext& ctx) const {
  if (scoring.Infer(ctx).UpperBound() < num_features) {
    Fail<ShapeError>(
        "the trees read feature {}, which {} does not have. Pass at least {} features.",
        num_features - 1, ctx.DescribeInput(0), num_features);
  }
}

// As if the trees were balanced: a comparison for each level, and an addition.
Dim TreeEnsemble::Flops(const ShapeContext& ctx) const {
  if (roots.empty()) return 0;
  const auto depth = static_cast<int64_t>(std::bit_width(branches.size() / roots.size()));
  return NumRows(ctx) * (std::ssize(roots) * (depth + 1));
}

SARD_REGISTER_OPS(MlTreeOps);

}  // namespace sard::ops
