#include "trials/trial_inputs.h"

#include <algorithm>
#include <cmath>

#include "analysis/input_sizes.h"
#include "base/split_mix.h"
#include "ir/graph_walk.h"
#include "passes/edit/editing.h"
#include "sard/random_inputs.h"

namespace sard {
namespace {

using Judge = Trial::Judge;
using Run = FunctionRef<bool(const Trial&)>;

// At size 1, broadcasting and reshaping hide many mistakes.
constexpr int64_t kDefaultSize = 2;

Tensor Mapped(const Tensor& tensor, FunctionRef<double(double element, int64_t index)> change) {
  std::vector<double> elements = tensor.ToVector<double>();
  for (int64_t i = 0; i < tensor.size(); ++i) elements[i] = change(elements[i], i);
  return Tensor::Of(tensor.shape(), elements, tensor.type());
}

// RandomInputs fills masks and lengths with ones.
bool IsAllOnes(const Value& value) {
  if (!value.is_tensor() || value.tensor().size() == 0) return false;
  const ElementType type = value.tensor().type();
  if (!IsFloat(type) && !IsInteger(type) && type != kBool) return false;
  const std::vector<double> elements = value.tensor().ToVector<double>();
  return std::all_of(elements.begin(), elements.end(), [](double x) { return x == 1; });
}

bool HoldsFloatData(const Value& value) {
  return value.is_tensor() && IsFloat(value.tensor().type()) && !IsAllOnes(value);
}

// Each row of a mask hides another run of its positions. A boolean one hides all of its first row.
Tensor WithGaps(const Tensor& mask, uint64_t seed) {
  const int64_t length = mask.shape().back();
  return Mapped(mask, [&](double, int64_t i) {
    if (mask.type() == kBool && i < length && mask.size() > length) return 0.0;
    const uint64_t last = (static_cast<uint64_t>(i / length) + seed) % length;
    return static_cast<uint64_t>(i % length) <= last ? 1.0 : 0.0;
  });
}

Feeds DrawForTypes(Model model, const analysis::InputTypes& types,
                   const RandomInputOptions& options) {
  for (ValueInfo& input : model.graph.inputs) {
    if (const auto found = types.find(input.name); found != types.end()) input.type = found->second;
  }
  return RandomInputs(model, options);
}

// An open size that the operators do not tie to others.
struct FreeAxis {
  Dim symbol;
  size_t group;  // The first free axis of the same declared name.
  int64_t usual;
  bool is_batch;
};

class SizeTrials {
 public:
  SizeTrials(const Model& model, const Feeds& usual, const VerifyOptions& options, Run run)
      : model_(model), options_(options), run_(run), types_(analysis::SeparateAxes(model.graph)) {
    for (const ValueInfo& input : model.graph.inputs) {
      const auto type = types_.find(input.name);
      if (type == types_.end() || !input.type.has_rank()) continue;
      Dims dims = type->second.dims();
      for (int axis = 0; axis < input.type.rank(); ++axis) {
        if (options.inputs.contains(input.name) ||
            options.dims.contains(ToString(input.type.dim(axis)))) {
          dims[axis] = usual.at(input.name).tensor().shape()[axis];
        }
      }
      type->second.set_dims(std::move(dims));
    }
    analysis::SolveEqualSizes(
        {.model = &model, .registry = options.registry, .limits = options.limits}, model.graph,
        types_);
    FindFreeAxes(usual);
  }

  // Returns the largest inputs that the model took, if any.
  std::optional<Feeds> RunAll() {
    if (axes_.empty()) return std::nullopt;
    // Sizes of one name part ways first all at once, and else one name at a time.
    const bool all_differ = Try([](const FreeAxis&, size_t i) { return 3 + i % 7; });
    if (!all_differ) Try([](const FreeAxis& axis, size_t) { return 3 + axis.group % 7; });
    constexpr size_t kMostGroups = 4;
    for (size_t group = 0, count = 0; group < axes_.size() && count < kMostGroups; ++group) {
      if (axes_[group].group != group) continue;
      ++count;
      const auto with = [&](int64_t first, int64_t rest) {
        return Try([&](const FreeAxis& axis, size_t i) {
          return axis.group != group ? axis.usual : i == group ? first : rest;
        });
      };
      with(0, 0);
      const auto is_later = [&](const FreeAxis& axis) { return axis.group == group; };
      if (std::none_of(axes_.begin() + static_cast<int64_t>(group) + 1, axes_.end(), is_later))
        continue;
      if (!all_differ) with(3, 4);
      with(3, 1);  // They may meet only by broadcasting.
      with(1, 3);
    }
    Try([](const FreeAxis&, size_t) { return 1; });
    // Tiled kernels start at about this size.
    constexpr int64_t kLarge = 12;
    Try([&](const FreeAxis& axis, size_t) { return axis.is_batch ? axis.usual : kLarge; });
    return last_;
  }

 private:
  void FindFreeAxes(const Feeds& usual) {
    const analysis::InputTypes own = analysis::SeparateAxes(model_.graph);
    StringMap<size_t> groups;
    for (const ValueInfo& input : model_.graph.inputs) {
      for (int axis = 0; own.contains(input.name) && axis < input.type.rank(); ++axis) {
        const Dim& size = types_.at(input.name).dim(axis);
        if (size.is_number() || size != own.at(input.name).dim(axis)) continue;
        const Dim& declared = input.type.dim(axis);
        const size_t group =
            groups.emplace(ToString(declared.is_symbol() ? declared : size), axes_.size())
                .first->second;
        axes_.push_back({size, group, usual.at(input.name).tensor().shape()[axis],
                         axis == 0 && input.type.rank() > 1});
      }
    }
  }

  template <class SizeOf>
  bool Try(const SizeOf& size_of) {
    std::unordered_map<Dim, int64_t, analysis::DimHash> sizes;
    bool is_usual = true;
    for (size_t i = 0; i < axes_.size(); ++i) {
      is_usual &=
          (sizes[axes_[i].symbol] = static_cast<int64_t>(size_of(axes_[i], i))) == axes_[i].usual;
    }
    return Try(sizes, is_usual);
  }

  bool Try(const std::unordered_map<Dim, int64_t, analysis::DimHash>& sizes, bool is_usual) {
    last_.reset();
    if (is_usual) return true;
    analysis::InputTypes types = types_;
    std::vector<std::string> shown;
    constexpr size_t kMostShown = 4;
    for (const ValueInfo& input : model_.graph.inputs) {
      const auto type = types.find(input.name);
      if (type == types.end() || type->second.shape()) continue;
      type->second = type->second.MapDims([&](const Dim& size) {
        return size.Substitute(
            [&](const Dim& symbol) { return std::optional<Dim>(sizes.at(symbol)); });
      });
      if (shown.size() < kMostShown)
        shown.push_back(Format("{} as {}", Quoted(input.name), type->second.dims()));
    }
    Trial trial{"with " + Join(shown), {}};
    try {
      trial.feeds = DrawForTypes(model_, types,
                                 {.seed = options_.seed,
                                  .dims = options_.dims,
                                  .default_size = kDefaultSize,
                                  .given = options_.inputs,
                                  .limits = options_.limits});
    } catch (const LimitError&) {
      return false;
    }
    if (run_(trial)) last_ = std::move(trial.feeds);
    return last_.has_value();
  }

  const Model& model_;
  const VerifyOptions& options_;
  Run run_;
  analysis::InputTypes types_;
  std::vector<FreeAxis> axes_;
  std::optional<Feeds> last_;
};

void TryRaggedSequences(const Model& model, const Feeds& usual, const VerifyOptions& options,
                        Run run) {
  Trial trial{"with sequences whose items differ in size", usual};
  // Only the sequences are drawn, so that no other input lends its size to a name.
  Model sequences;
  for (const ValueInfo& input : model.graph.inputs) {
    if (input.type.kind() == ValueKind::kSequence && !options.inputs.contains(input.name)) {
      sequences.graph.inputs.push_back(input);
    }
  }
  if (sequences.graph.inputs.empty()) return;
  RandomInputOptions drawing{.seed = options.seed,
                             .dims = options.dims,
                             .default_size = kDefaultSize,
                             .limits = options.limits};
  while (++drawing.default_size < kDefaultSize + 4) {
    ++drawing.seed;
    for (const auto& [name, more] : RandomInputs(sequences, drawing)) {
      Value& items = trial.feeds.at(name);
      if (more.items()[0].is_tensor()) items = items.Appended(more.items()[0].tensor());
    }
  }
  run(trial);
}

// ONNX does not say what these make of a NaN, and rounding to bytes spreads an outlier by design.
bool TakesExtremes(const Model& model) {
  bool takes = true;
  ir::ForEachNode(model.graph.nodes, [&](const Node& node) {
    const std::string& type = node.op_type;
    const Attribute* to = type == "Cast" ? node.FindAttribute("to") : nullptr;
    takes &= type.find("Quantize") == std::string::npos && type != "MatMulNBits" &&
             type != "TopK" && !type.starts_with("Arg") && type != "NonMaxSuppression" &&
             type != "Hardmax" &&
             !(to && !to->ints.empty() && to->ints[0] == static_cast<int64_t>(kFloat16));
  });
  return takes;
}

// By input, a large constant that the model takes from it or adds to it, as for timestamps.
StringMap<std::vector<double>> FindOffsets(const Model& model) {
  const passes::MainTypes types(model);
  StringMap<std::vector<double>> offsets;
  for (const Node& node : model.graph.nodes) {
    if ((node.op_type != "Sub" && node.op_type != "Add") || node.inputs.size() != 2) continue;
    for (const int side : {0, 1}) {
      const analysis::Fact* other = types.scope().Find(node.inputs[1 - side]);
      if (!other || !other->constant || !IsFloat(other->constant->type) || other->type.rank() > 1)
        continue;
      std::vector<double> offset = other->constant->ToTensor().ToVector<double>();
      for (double& each : offset) each *= node.op_type == "Sub" ? 1 : -1;
      const auto is_large = [](double each) { return std::isfinite(each) && std::abs(each) > 100; };
      if (std::any_of(offset.begin(), offset.end(), is_large))
        offsets.emplace(node.inputs[side], std::move(offset));
    }
  }
  return offsets;
}

void TryHardData(const Model& model, const Model& other, const Feeds& calm,
                 const VerifyOptions& options, Run run) {
  using Change = FunctionRef<std::optional<Tensor>(const std::string& name, const Value& value)>;
  const auto attempt = [&](std::string description, Judge judge, Change change) {
    Trial trial{std::move(description), calm, judge, calm};
    bool changed = false;
    for (auto& [name, value] : trial.feeds) {
      std::optional<Tensor> tensor =
          options.inputs.contains(name) ? std::nullopt : change(name, value);
      changed |= tensor.has_value();
      if (tensor) value = *std::move(tensor);
    }
    if (changed) run(trial);
  };
  const auto with_floats = [&](std::string description, Judge judge,
                               FunctionRef<double(double x, bool is_chosen)> change) {
    attempt(std::move(description), judge,
            [&](const std::string&, const Value& value) -> std::optional<Tensor> {
              if (!HoldsFloatData(value)) return std::nullopt;
              return Mapped(value.tensor(), [&](double x, int64_t i) {
                return change(x, i == value.tensor().size() / 3);
              });
            });
  };
  if (TakesExtremes(model) && TakesExtremes(other)) {
    with_floats("with one element of 1e8 in each input", Judge::kUnread,
                [](double x, bool is_chosen) { return is_chosen ? 1e8 : x; });
    with_floats("with a NaN in each input", Judge::kStable,
                [](double x, bool is_chosen) { return is_chosen ? NAN : x; });
  }
  with_floats("with inputs of all zeros", Judge::kStable, [](double, bool) { return 0.0; });
  with_floats("with inputs of all ones", Judge::kStable, [](double, bool) { return 1.0; });
  with_floats("with inputs from 0 to 255", Judge::kFinite,
              [](double x, bool) { return 255 * std::abs(x); });
  const StringMap<std::vector<double>> offsets = FindOffsets(model);
  attempt("with inputs near the constants that offset them", Judge::kAll,
          [&](const std::string& name, const Value& value) -> std::optional<Tensor> {
            const auto found = offsets.find(name);
            if (found == offsets.end() || !HoldsFloatData(value)) return std::nullopt;
            return Mapped(value.tensor(), [&](double x, int64_t i) {
              const double offset = found->second[i % found->second.size()];
              return offset + x * std::max(1.0, std::abs(offset) * 0x1p-20);
            });
          });
  attempt("with masks that hide positions, and lengths of 2", Judge::kStable,
          [&](const std::string&, const Value& value) -> std::optional<Tensor> {
            if (!IsAllOnes(value)) return std::nullopt;
            if (value.tensor().rank() > 1) return WithGaps(value.tensor(), 0);
            return Mapped(value.tensor(), [](double, int64_t) { return 2.0; });
          });
}

}  // namespace

Feeds DrawInputs(const Model& model, const VerifyOptions& options) {
  if (!(options.tolerance >= 0)) {
    Fail<InputError>("the tolerance is {}. Use 0 or more, such as 1e-4.", options.tolerance);
  }
  return RandomInputs(model, {.seed = options.seed,
                              .dims = options.dims,
                              .default_size = kDefaultSize,
                              .given = options.inputs,
                              .limits = options.limits});
}

Feeds Redrawn(const Model& model, const Feeds& feeds, uint64_t seed) {
  analysis::InputTypes types;
  RandomInputOptions options{.seed = seed};
  for (const auto& [name, value] : feeds) {
    if (value.is_tensor()) types[name] = ValueType::Of(value);
    if (!value.is_tensor()) options.given[name] = value;
  }
  Feeds drawn = DrawForTypes(model, types, options);
  for (auto& [name, value] : drawn) {
    if (IsAllOnes(value) && value.tensor().rank() > 1) value = WithGaps(value.tensor(), seed);
  }
  return drawn;
}

Feeds Nudged(const Feeds& feeds, uint64_t seed) {
  Feeds nudged = feeds;
  for (auto& [name, value] : nudged) {
    if (!value.is_tensor() || !IsFloat(value.tensor().type())) continue;
    const double step = BitWidth(value.tensor().type()) < 32 ? 0x1p-8 : 0x1p-20;
    value = Mapped(value.tensor(), [&](double x, int64_t) {
      const double share = std::ldexp(static_cast<double>(NextRandomBits(seed) >> 11), -53);
      return x + std::copysign(std::max(std::abs(x), 1.0), x) * step * share;
    });
  }
  return nudged;
}

void ForEachTrial(const Model& model, const Model& other, const Feeds& usual,
                  const VerifyOptions& options, Run run) {
  TryRaggedSequences(model, usual, options, run);
  const std::optional<Feeds> large = SizeTrials(model, usual, options, run).RunAll();
  TryHardData(model, other, large.value_or(usual), options, run);
}

}  // namespace sard
