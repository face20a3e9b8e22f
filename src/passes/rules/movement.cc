// Merging nodes that only move data.
#include "ops/movement.h"

#include <algorithm>
#include <numeric>

#include "ops/reshape.h"
#include "passes/rules.h"

namespace sard::passes {
namespace {

std::optional<Patch> MergeTransposes(const GraphView& graph, const Node& root) {
  const auto outer = graph.Match<ops::Transpose>(&root);
  if (!outer) return std::nullopt;
  const auto inner = graph.ProducerAs<ops::Transpose>(outer.input(0));
  if (!inner || !graph.Type(inner.output()).has_rank()) return std::nullopt;
  const int rank = graph.Type(inner.output()).rank();
  std::vector<int64_t> perm(rank);
  for (int axis = 0; axis < rank; ++axis) {
    perm[axis] = inner->SourceAxis(outer->SourceAxis(axis, rank), rank);
  }
  if (std::is_sorted(perm.begin(), perm.end())) {
    return Bypass("cancel transposes", root, inner.input(0));
  }
  if (!graph.OnlyReader(inner.output())) return std::nullopt;
  Patch patch("merge transposes");
  patch.Replace(outer.output(),
                patch.Add("Transpose", {inner.input(0)}, {Attribute("perm", std::move(perm))}));
  return patch;
}

// The axes of size 1 that `longer` has beyond `shorter`, if nothing else differs.
std::optional<std::vector<int64_t>> ExtraOnes(const ValueType& longer, const ValueType& shorter) {
  if (!longer.has_rank() || !shorter.has_rank()) return std::nullopt;
  std::vector<int64_t> axes;
  int matched = 0;
  for (int axis = 0; axis < longer.rank(); ++axis) {
    if (matched < shorter.rank() && longer.dim(axis) == shorter.dim(matched)) {
      ++matched;
    } else if (longer.dim(axis).Is(1)) {
      axes.push_back(axis);
    } else {
      return std::nullopt;
    }
  }
  return matched == shorter.rank() ? std::optional(axes) : std::nullopt;
}

// Whether a Reshape's target means the same for another input: a 0 would copy one of its sizes.
bool TargetSuits(const GraphView& graph, const Matched<ops::Reshape>& reshape,
                 const ValueType& other) {
  if (!reshape.node->HasInput(1)) return false;
  if (reshape->allow_zero) return true;
  const std::optional<Dims>& target = graph.FactOf(reshape.input(1)).values;
  if (!target) return false;
  const ValueType& input = graph.Type(reshape.input(0));
  for (int axis = 0; axis < std::ssize(*target); ++axis) {
    const bool same_copy =
        axis < std::min(input.rank(), other.rank()) && input.dim(axis) == other.dim(axis);
    if (!same_copy && !SurelyDifferent((*target)[axis], 0)) return false;
  }
  return true;
}

// Any two of Reshape, Flatten, Squeeze and Unsqueeze.
std::optional<Patch> MergeViews(const GraphView& graph, const Node& root) {
  if (!IsView(graph, &root)) return std::nullopt;
  const Node* inner = graph.Producer(root.inputs[0]);
  if (!IsView(graph, inner)) return std::nullopt;
  const std::string& source = inner->inputs[0];
  const ValueType& from = graph.Type(source);
  const ValueType& to = graph.Type(root.outputs[0]);
  if (SameDims(from, to)) return Bypass("cancel reshapes", root, source);
  if (!graph.OnlyReader(root.inputs[0])) return std::nullopt;

  Patch patch("merge reshapes");
  if (auto added = ExtraOnes(to, from)) {
    patch.Replace(root.outputs[0], AddWithAxes(patch, graph, "Unsqueeze", source, *added));
  } else if (auto removed = ExtraOnes(from, to)) {
    patch.Replace(root.outputs[0], AddWithAxes(patch, graph, "Squeeze", source, *removed));
  } else if (const auto target = ConstantTarget(graph, root, from)) {
    patch.Replace(root.outputs[0], patch.Add("Reshape", {source, patch.Ints(*target)}));
  } else if (const auto reshape = graph.Match<ops::Reshape>(&root);
             reshape && TargetSuits(graph, reshape, from)) {
    return WithInputs(patch.label(), root, {source, root.inputs[1]});
  } else {
    return std::nullopt;
  }
  return patch;
}

struct Cut {
  int64_t axis, start, end, step;
};

// With the axes counted from the front.
std::optional<std::vector<Cut>> CutsOf(const GraphView& graph, const Matched<ops::Slice>& slice) {
  const ValueType& input = graph.Type(slice.input(0));
  const auto starts = ListOf(graph, *slice.node, 1, slice->starts);
  if (!starts || !input.has_rank()) return std::nullopt;
  std::vector<int64_t> first_axes(starts->size());
  std::iota(first_axes.begin(), first_axes.end(), 0);
  const auto ends = ListOf(graph, *slice.node, 2, slice->ends);
  const auto axes = ListOf(graph, *slice.node, 3, slice->axes, first_axes);
  const auto steps = ListOf(graph, *slice.node, 4, {}, std::vector<int64_t>(starts->size(), 1));
  if (!ends || !axes || !steps) return std::nullopt;
  std::vector<Cut> cuts;
  for (size_t i = 0; i < starts->size(); ++i) {
    cuts.push_back(
        {NormalizeAxis(axes->at(i), input.rank()), starts->at(i), ends->at(i), steps->at(i)});
  }
  return cuts;
}

// Two cuts of one axis are one if both count forwards from the front.
bool Narrow(Cut& first, const Cut& second) {
  if (first.step != 1 || std::min({first.start, first.end, second.start, second.end}) < 0 ||
      second.step < 1) {
    return false;
  }
  const auto shifted = [&](int64_t index) {
    return first.start + std::min(index, INT64_MAX - first.start);
  };
  first = {first.axis, shifted(second.start), std::min(first.end, shifted(second.end)),
           second.step};
  return true;
}

std::optional<Patch> MergeSlices(const GraphView& graph, const Node& root) {
  const auto outer = graph.Match<ops::Slice>(&root);
  if (!outer) return std::nullopt;
  const auto inner = graph.ProducerAs<ops::Slice>(outer.input(0));
  if (!inner) return std::nullopt;
  std::optional<std::vector<Cut>> cuts = CutsOf(graph, inner);
  const std::optional<std::vector<Cut>> later = CutsOf(graph, outer);
  if (!cuts || !later) return std::nullopt;
  for (const Cut& cut : *later) {
    const auto same_axis = std::find_if(cuts->begin(), cuts->end(),
                                        [&](const Cut& other) { return other.axis == cut.axis; });
    if (same_axis == cuts->end()) {
      cuts->push_back(cut);
    } else if (!Narrow(*same_axis, cut)) {
      return std::nullopt;
    }
  }
  const auto list = [&](int64_t Cut::* field) {
    std::vector<int64_t> values;
    for (const Cut& cut : *cuts) values.push_back(cut.*field);
    return values;
  };
  Patch patch("merge slices");
  Node merged("Slice", {inner.input(0)}, {});
  if (graph.opset() < 10) {
    merged.attributes = {
        {"starts", list(&Cut::start)}, {"ends", list(&Cut::end)}, {"axes", list(&Cut::axis)}};
  } else {
    for (const auto field : {&Cut::start, &Cut::end, &Cut::axis, &Cut::step}) {
      merged.inputs.push_back(patch.Ints(list(field)));
    }
  }
  patch.Replace(outer.output(), patch.AddNode(std::move(merged))[0]);
  return patch;
}

// Drops empty inputs, and takes over those of a Concat along the same axis.
std::optional<Patch> MergeConcats(const GraphView& graph, const Node& root) {
  // A chain of n would be copied n times over, so it is merged only up to this many inputs.
  constexpr size_t kMaxInputs = 64;
  const auto concat = graph.Match<ops::Concat>(&root);
  if (!concat || !graph.Type(concat.output()).has_rank()) return std::nullopt;
  const int rank = graph.Type(concat.output()).rank();
  const int axis = NormalizeAxis(concat->axis, rank);
  std::vector<std::string> inputs;
  for (const std::string& input : root.inputs) {
    const auto inner = graph.SoleProducerAs<ops::Concat>(input);
    if (inner && NormalizeAxis(inner->axis, rank) == axis &&
        inner.node->inputs.size() < kMaxInputs) {
      inputs.insert(inputs.end(), inner.node->inputs.begin(), inner.node->inputs.end());
    } else if (const ValueType& type = graph.Type(input);
               type.rank() != rank || !type.dim(axis).Is(0)) {
      inputs.push_back(input);
    }
  }
  if (inputs.empty() || inputs == root.inputs) return std::nullopt;
  return WithInputs("merge concatenations", root, std::move(inputs));
}

}  // namespace

void AddMovementRules(Rules& rules) {
  rules.insert(rules.end(), {MergeTransposes, MergeViews, MergeSlices, MergeConcats});
}

}  // namespace sard::passes
