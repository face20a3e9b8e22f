// Arithmetic on shapes. Inference knows the elements of these small tensors as symbols, so the
// rules look at what a chain of nodes computes, never at how.
#include <algorithm>
#include <memory>
#include <unordered_map>

#include "ops/movement.h"
#include "ops/reshape.h"
#include "passes/rules.h"

namespace sard::passes {
namespace {

std::optional<Patch> MakeReshapeTargetConstant(const GraphView& graph, const Node& root) {
  if (!graph.Match<ops::Reshape>(&root) || !root.HasInput(1) || graph.Constant(root.inputs[1])) {
    return std::nullopt;
  }
  const auto target = ConstantTarget(graph, root, graph.Type(root.inputs[0]));
  if (!target) return std::nullopt;
  Patch patch("make a Reshape's target constant");
  patch.Replace(root.outputs[0], patch.Add("Reshape", {root.inputs[0], patch.Ints(*target)}));
  return patch;
}

// A 1 in the target keeps the input's size.
std::optional<Patch> MakeExpandTargetConstant(const GraphView& graph, const Node& root) {
  if (!graph.Match<ops::Expand>(&root) || graph.Constant(root.inputs[1])) return std::nullopt;
  const std::optional<Dims>& wanted = graph.FactOf(root.inputs[1]).values;
  if (!wanted) return std::nullopt;
  const ValueType& input = graph.Type(root.inputs[0]);
  std::vector<int64_t> target;
  int axis = input.rank() - static_cast<int>(wanted->size());
  for (const Dim& size : *wanted) {
    const bool kept = axis >= 0 && input.dim(axis) == size;
    if (!kept && !size.is_number()) return std::nullopt;
    target.push_back(kept ? 1 : size.number());
    ++axis;
  }
  Patch patch("make an Expand's target constant");
  patch.Replace(root.outputs[0], patch.Add("Expand", {root.inputs[0], patch.Ints(target)}));
  return patch;
}

// Remembers the earliest value that holds each list of symbols. An entry may have gone from the
// graph, or belong to another one, so each is checked before it is used.
class SymbolHolders {
 public:
  std::optional<Patch> Simplify(const GraphView& graph, const Node& root) {
    if (root.outputs.size() != 1) return std::nullopt;
    const std::string& output = root.outputs[0];
    const analysis::Fact& fact = graph.FactOf(output);
    if (!fact.values || fact.values->empty() || !fact.type.shape()) return std::nullopt;
    if (const std::string* holder = FindHolder(graph, fact.type, *fact.values, output)) {
      return Bypass("share a computed shape", root, *holder);
    }
    holders_[Hash(fact.type, *fact.values)] = output;
    if (graph.Match<ops::ShapeOf>(&root)) {
      for (const Dim& size : *fact.values) {
        if (!size.is_number() && !FindShape(graph, size, output)) shapes_[size.Hash()] = output;
      }
    }
    if (fact.type.element_type() != kInt64 || fact.type.rank() != 1) return std::nullopt;
    const bool selects = bool(graph.Match<ops::Where>(&root));
    if (!selects && !graph.Match<ops::Concat>(&root) && !graph.Match<ops::Unsqueeze>(&root)) {
      return std::nullopt;
    }
    Patch patch("shorten shape arithmetic");
    std::optional<std::string> made = GatherFromShape(graph, *fact.values, output, patch);
    if (!made && selects) made = Concatenate(graph, *fact.values, output, patch);
    if (!made) return std::nullopt;
    patch.Replace(output, *made);
    return patch;
  }

 private:
  static size_t Hash(const ValueType& type, const Dims& values) {
    size_t hash = MixHash(static_cast<size_t>(type.element_type()), type.rank());
    for (const Dim& value : values) hash = MixHash(hash, value.Hash());
    return hash;
  }

  static const Dims* ValuesBefore(const GraphView& graph, const std::string& name,
                                  const std::string& reader) {
    const std::optional<Dims>& values = graph.FactOf(name).values;
    return values && graph.Producer(name) && graph.Precedes(name, reader) ? &*values : nullptr;
  }

  const std::string* FindHolder(const GraphView& graph, const ValueType& type, const Dims& values,
                                const std::string& reader) const {
    const auto found = holders_.find(Hash(type, values));
    if (found == holders_.end()) return nullptr;
    const Dims* held = ValuesBefore(graph, found->second, reader);
    return held && *held == values && graph.Type(found->second) == type ? &found->second : nullptr;
  }

  // The output of a Shape node that lists this size.
  const std::string* FindShape(const GraphView& graph, const Dim& size,
                               const std::string& reader) const {
    const auto found = shapes_.find(size.Hash());
    return found != shapes_.end() && ValuesBefore(graph, found->second, reader) ? &found->second
                                                                                : nullptr;
  }

  std::optional<std::string> GatherFromShape(const GraphView& graph, const Dims& values,
                                             const std::string& reader, Patch& patch) const {
    for (const Dim& value : values) {
      const std::string* shape = value.is_number() ? nullptr : FindShape(graph, value, reader);
      if (!shape || graph.Type(*shape).rank() != 1) continue;
      const Dims& sizes = *graph.FactOf(*shape).values;
      std::vector<int64_t> axes;
      for (const Dim& wanted : values) {
        const auto found = std::find(sizes.begin(), sizes.end(), wanted);
        if (found != sizes.end()) axes.push_back(found - sizes.begin());
      }
      if (axes.size() == values.size()) return patch.Add("Gather", {*shape, patch.Ints(axes)});
    }
    return std::nullopt;
  }

  std::optional<std::string> Concatenate(const GraphView& graph, const Dims& values,
                                         const std::string& reader, Patch& patch) const {
    const ValueType single(kInt64, {1});
    std::vector<std::string> parts;
    for (const Dim& value : values) {
      if (value.is_number()) {
        parts.push_back(patch.Ints({value.number()}));
      } else if (const std::string* holder = FindHolder(graph, single, {value}, reader)) {
        parts.push_back(*holder);
      } else if (auto gathered = GatherFromShape(graph, {value}, reader, patch)) {
        parts.push_back(std::move(*gathered));
      } else {
        return std::nullopt;
      }
    }
    return patch.Add("Concat", std::move(parts), {Attribute("axis", 0)});
  }

  std::unordered_map<size_t, std::string> holders_;
  std::unordered_map<size_t, std::string> shapes_;
};

// The sizes that `view` cannot take to be 0 anyway, as they stand beside a -1 in its target.
Dims SizesBesideWildcard(const GraphView& graph, const Node& view) {
  if (!graph.Match<ops::Reshape>(&view) || !view.HasInput(1)) return {};
  const std::optional<Dims>& target = graph.FactOf(view.inputs[1]).values;
  Dims sizes = graph.Type(view.outputs[0]).dims();
  if (!target || target->size() != sizes.size()) return {};
  const auto wildcard = std::find(target->begin(), target->end(), Dim(-1));
  if (wildcard == target->end()) return {};
  sizes.erase(sizes.begin() + (wildcard - target->begin()));
  return sizes;
}

}  // namespace

std::optional<std::vector<int64_t>> ConstantTarget(const GraphView& graph, const Node& view,
                                                   const ValueType& input) {
  const ValueType& output = graph.Type(view.outputs[0]);
  if (!output.has_rank()) return std::nullopt;
  std::vector<int64_t> target;
  for (int axis = 0; axis < output.rank(); ++axis) {
    const Dim& size = output.dim(axis);
    if (size.is_number() && size.number() > 0) {
      target.push_back(size.number());
    } else {
      target.push_back(axis < input.rank() && input.dim(axis) == size ? 0 : -1);
    }
  }
  const auto wildcards = std::count(target.begin(), target.end(), -1);
  if (wildcards == 0) return target;
  if (wildcards > 1) return std::nullopt;
  // A -1 has no one meaning if a size beside it is 0.
  const Dims nonzero = SizesBesideWildcard(graph, view);
  for (int axis = 0; axis < output.rank(); ++axis) {
    const Dim& size = output.dim(axis);
    if (target[axis] == 0 && size.LowerBound() < 1 &&
        std::find(nonzero.begin(), nonzero.end(), size) == nonzero.end()) {
      return std::nullopt;
    }
  }
  return target;
}

void AddShapeRules(Rules& rules) {
  rules.emplace_back(
      [holders = std::make_shared<SymbolHolders>()](const GraphView& graph, const Node& root) {
        return holders->Simplify(graph, root);
      });
  rules.insert(rules.end(), {MakeReshapeTargetConstant, MakeExpandTargetConstant});
}

}  // namespace sard::passes
