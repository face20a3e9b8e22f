#include "passes/edit/size_repair.h"

#include <algorithm>
#include <numeric>

#include "analysis/constants.h"
#include "ir/graph_walk.h"
#include "ops/generators.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/recurrent.h"
#include "ops/reshape.h"
#include "ops/resize.h"
#include "passes/edit/axis_flow.h"
#include "passes/editor.h"
#include "passes/pruning.h"
#include "tensor/index.h"

namespace sard::passes {
namespace {

bool Divides(const Dim& part, const Dim& whole) {
  return !part.Is(0) && FloorDiv(whole, part) * part == whole;
}

// The axis of a Reshape's output in which an axis of its input starts. Sizes of 1 leave a choice.
// Then a size most likely keeps its axis, else joins one that it equals, else leads a merged one.
std::optional<int> AxisAfterReshape(const Dims& input, int axis, const Dims& output) {
  const int rank = static_cast<int>(output.size());
  const Dim before = Product(input, 0, axis);
  std::vector<int> starts;
  for (int j = 0; j < rank; ++j) {
    if (Product(output, 0, j) == before) starts.push_back(j);
  }
  if (starts.empty()) {
    for (int j = rank - 1; j >= 0; --j) {
      if (Divides(Product(output, 0, j), before)) return j;
    }
    return std::nullopt;
  }
  for (const int j : starts) {
    if (j == axis && (output[j] == input[axis] || j + 1 < rank)) return j;
  }
  for (const int j : starts) {
    if (output[j] == input[axis]) return j;
  }
  // From [steps, 1, features] to [steps, features], the 1 joins the rows.
  const bool joins_rows = input[axis].Is(1) && starts.back() == rank - 1 && rank > 1;
  return starts.back() - joins_rows;
}

bool RepeatsAlong(const StoredTensor& constant, int axis) {
  if (constant.type == kString) return false;
  const Tensor tensor = constant.ToTensor();
  const AxisSplit split(tensor.shape(), axis);
  const int64_t row = split.inner * static_cast<int64_t>(ElementSize(tensor.type()));
  for (int64_t block = 0; block < split.outer; ++block) {
    const std::byte* first = tensor.bytes() + block * split.length * row;
    if (!std::equal(first + row, first + split.length * row, first)) return false;
  }
  return true;
}

std::vector<int64_t> Iota(size_t count) {
  std::vector<int64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

class SizeRepair {
 public:
  SizeRepair(Model& model, const std::vector<SizeChange>& changes)
      : model_(model),
        changes_(changes),
        environment_(analysis::Describing({.model = &model, .lenient = true})),
        scope_(environment_),
        names_(model.graph),
        editor_(model, model.graph, names_) {}

  void Run(const MainTypes& before) {
    scope_.DeclareSources(model_.graph);
    editor_.Rebuild([&](Node& node) {
      const AxisFlow flow(node, scope_);
      stem_ = node.HasOutput(0) ? node.outputs[0] : node.op_type;
      if (flow.Is<ops::Reshape>()) {
        scope_.Visit(node);
        if (const auto target = RepairedTarget(node, before.Of(stem_))) SetTarget(node, *target);
      } else if (flow.Is<ops::Flatten>()) {
        KeepRows(node, flow);
      } else if (flow.Is<ops::Slice>()) {
        OpenEnds(node, flow);
      } else if (flow.Is<ops::Resize, ops::Expand>()) {
        KeepBatchInSizes(node, flow);
      } else {
        StretchOperands(node, flow);
      }
      scope_.Visit(node);
      NoteFills(node, flow);
      if (flow.op() && flow.op()->IsView())
        NoteMerge(flow.Input(0).type.dims(), FactOf(stem_).type.dims());
      editor_.Add(std::move(node));
    });
  }

 private:
  Dim AtOldSizes(const Dim& size) const {
    return size.Substitute([&](const Dim& symbol) -> std::optional<Dim> {
      for (const SizeChange& change : changes_) {
        if (change.symbol == symbol) return change.old_size;
      }
      return std::nullopt;
    });
  }

  bool Varies(const Dim& size) const { return AtOldSizes(size) != size; }
  const analysis::Fact& FactOf(const std::string& name) const {
    const analysis::Fact* fact = scope_.Find(name);
    return fact ? *fact : unknown_;
  }

  bool HoldsSamples(const Dim& size) const {
    const Dims symbols = size.Symbols();
    return std::any_of(changes_.begin(), changes_.end(), [&](const SizeChange& change) {
      return change.counts_samples &&
             std::find(symbols.begin(), symbols.end(), change.symbol) != symbols.end();
    });
  }

  std::string Ints(const std::vector<int64_t>& values, ElementType type = kInt64) {
    const Tensor tensor = Tensor::Of({std::ssize(values)}, values, type);
    std::string name = editor_.AddConstant(tensor, stem_ + "_shape");
    scope_.Declare(name, analysis::ConstantFact(tensor));
    return name;
  }

  std::string Add(const std::string& op_type, std::vector<std::string> inputs,
                  std::vector<Attribute> attributes = {}) {
    const Node node(op_type, std::move(inputs), {editor_.NewName(stem_ + "_" + op_type)},
                    std::move(attributes));
    scope_.Visit(node);
    editor_.Add(node);
    return node.outputs[0];
  }

  // A list of `length` sizes, with the size of an axis of `like` in place of one entry.
  std::string WithSize(const std::string& list, size_t length, int entry, const std::string& like,
                       int axis) {
    std::vector<int64_t> picks = Iota(length);
    picks[entry] = static_cast<int64_t>(length) + axis;
    return Add("Gather",
               {Add("Concat", {list, Add("Shape", {like})}, {Attribute("axis", 0)}), Ints(picks)});
  }

  // With a batch of 1, a Flatten of all axes is one of all but the batch.
  void KeepRows(Node& node, const AxisFlow& flow) const {
    const Dims& sizes = flow.Input(0).type.dims();
    if (flow.op()->As<ops::Flatten>()->axis == 0 && !sizes.empty() && HoldsSamples(sizes[0]) &&
        AtOldSizes(sizes[0]).Is(1)) {
      node.SetAttribute({"axis", 1});
    }
  }

  // A trace writes x[:] as a cut that ends at the size which the axis had.
  void OpenEnds(Node& node, const AxisFlow& flow) {
    const auto& slice = *flow.op()->As<ops::Slice>();
    const ValueType& input = flow.Input(0).type;
    const auto starts = flow.List(1, slice.starts);
    auto ends = flow.List(2, slice.ends);
    if (!starts || !ends || starts->size() != ends->size()) return;
    const auto axes = flow.List(3, slice.axes, Iota(ends->size()));
    const auto steps = flow.List(4, {}, std::vector<int64_t>(ends->size(), 1));
    if (!axes || !steps || axes->size() != ends->size() || steps->size() != ends->size()) return;
    const ElementType type = slice.ends ? kInt64 : flow.Input(2).type.element_type();
    bool changed = false;
    for (size_t i = 0; i < ends->size(); ++i) {
      if ((*axes)[i] < -input.rank() || (*axes)[i] >= input.rank() || (*steps)[i] < 1) continue;
      const Dim& size = input.dim(static_cast<int>((*axes)[i]));
      const Dim was = AtOldSizes(size);
      int64_t& end = (*ends)[i];
      if (was == size || !was.is_number() || end >= INT32_MAX) continue;
      if (HoldsSamples(size) ? end < was.number() : end != was.number()) continue;
      if ((*starts)[i] < 0 || (*starts)[i] >= (*steps)[i]) {
        Fail<UnsupportedError>(
            "{}: it cuts axis {} from {} to its old size, {}, and nothing tells how that should "
            "follow a new size. Export the model again with that axis dynamic.",
            ir::DescribeNode(node), (*axes)[i], (*starts)[i], was);
      }
      end = type == kInt32 ? INT32_MAX : INT64_MAX;
      changed = true;
    }
    if (changed && slice.ends) node.SetAttribute({"ends", *ends});
    if (changed && !slice.ends) node.inputs[2] = Ints(*ends, type);
  }

  // With the old batch among its sizes, a Resize would blend the samples into one.
  void KeepBatchInSizes(Node& node, const AxisFlow& flow) {
    const auto* resize = flow.op()->As<ops::Resize>();
    const int port = resize ? resize->sizes_input : 1;
    const ValueType& input = flow.Input(0).type;
    const Dims sizes = flow.Input(port).values.value_or(Dims());
    for (int i = 0; i < std::ssize(sizes); ++i) {
      int axis = input.rank() - static_cast<int>(sizes.size()) + i;
      if (resize && resize->axes.size() == sizes.size())
        axis = NormalizeAxis(resize->axes[i], input.rank());
      if (axis < 0 || axis >= input.rank() || !HoldsSamples(input.dim(axis))) continue;
      if (sizes[i] != AtOldSizes(input.dim(axis)) || (!resize && sizes[i].Is(1))) continue;
      node.inputs[port] = WithSize(node.inputs[port], sizes.size(), i, node.inputs[0], axis);
    }
  }

  // Remembers the axes along which a computed value repeats, as bits.
  void NoteFills(const Node& node, const AxisFlow& flow) {
    if (flow.Is<ops::ConstantOfShape>()) fills_[stem_] = ~uint64_t{0};
    if (!flow.op() || !node.HasOutput(0) || !flow.Input(0).type.has_rank()) return;
    const Dims& from = flow.Input(0).type.dims();
    if (flow.Is<ops::Expand, ops::Tile>()) {
      const int rank = FactOf(stem_).type.rank(), added = rank - static_cast<int>(from.size());
      for (int axis = 0; added >= 0 && axis < std::min(rank, 64); ++axis) {
        if (axis < added || from[axis - added].Is(1)) fills_[stem_] |= uint64_t{1} << axis;
      }
    } else if (flow.Is<ops::Slice, ops::Identity>() && fills_.contains(node.inputs[0])) {
      const uint64_t axes = fills_.at(node.inputs[0]);
      fills_[stem_] = axes;
    }
  }

  bool Repeats(const std::string& value, int axis) const {
    if (const auto& constant = FactOf(value).constant) return RepeatsAlong(*constant, axis);
    return axis < 64 && fills_.contains(value) && (fills_.at(value) >> axis & 1) != 0;
  }

  // A class token, or a first state, is the same for each sample, and was made for the old batch.
  void StretchOperands(Node& node, const AxisFlow& flow) {
    const int num_inputs = static_cast<int>(node.inputs.size());
    for (int lead = 0; lead < num_inputs; ++lead) {
      const Dims sizes = flow.Input(lead).type.dims();
      const auto size = std::find_if(sizes.begin(), sizes.end(),
                                     [&](const Dim& each) { return HoldsSamples(each); });
      if (size == sizes.end()) continue;
      const auto lead_axis = static_cast<int>(size - sizes.begin());
      const std::optional<int> shared = flow.OutputAxis(lead, lead_axis);
      for (int other = 0; shared && other < num_inputs; ++other) {
        const Dims own = flow.Input(other).type.dims();
        for (int axis = 0; axis < std::ssize(own); ++axis) {
          if (own[axis] != AtOldSizes(*size) || flow.OutputAxis(other, axis) != shared) continue;
          std::string& value = node.inputs[other];
          if (!own[axis].Is(1)) {
            if (!Repeats(value, axis)) continue;
            value = Add("Gather", {value, Ints({0})}, {Attribute("axis", axis)});
          }
          if (!flow.Is<ops::Concat, ops::Recurrent, ops::GatherElements, ops::ScatterElements>() &&
              node.op_type != "GridSample")
            continue;
          const std::string ones = Ints(std::vector<int64_t>(own.size(), 1));
          const std::string repeats =
              WithSize(ones, own.size(), axis, node.inputs[lead], lead_axis);
          value = Add(FindOpset(model_.opsets) >= 8 ? "Expand" : "Tile", {value, repeats});
        }
      }
      return;
    }
  }

  // How many times the samples repeat along a merged axis of this size.
  Dim OuterOf(const Dim& size) const {
    const auto found = outers_.find(size);
    return found == outers_.end() ? 1 : found->second;
  }

  void NoteMerge(const Dims& from, const Dims& to) {
    const auto blocks = [&](const Dims& dims) {
      return std::find_if(dims.begin(), dims.end(),
                          [&](const Dim& size) { return HoldsSamples(size); }) -
             dims.begin();
    };
    const auto i = static_cast<int>(blocks(from)), j = static_cast<int>(blocks(to));
    if (i == std::ssize(from) || j == std::ssize(to)) return;
    const Dim outer = FloorDiv(Product(from, 0, i) * OuterOf(from[i]), Product(to, 0, j));
    if (!outer.Is(0) && Divides(outer, to[j])) outers_[to[j]] = outer;
  }

  // Whether an axis that the Reshape used to leave alone now keeps its old size.
  bool HasBakedSize(const Dims& input, const Dims& output) const {
    for (size_t axis = 0; axis < std::min(input.size(), output.size()); ++axis) {
      if (AtOldSizes(input[axis]) != AtOldSizes(output[axis])) break;
      if (input[axis] != output[axis] && Varies(input[axis])) return true;
    }
    return !input.empty() && Varies(input[0]) && !Varies(output[0]) && OuterOf(input[0]).Is(1);
  }

  std::optional<std::vector<int64_t>> RepairedTarget(const Node& node, const ValueType& was) const {
    const ValueType& input = FactOf(node.inputs[0]).type;
    const bool is_known = !node.HasInput(1) || FactOf(node.inputs[1]).values;
    if (!is_known || !input.has_rank() || !was.has_rank()) return std::nullopt;
    const Dims old_input = input.MapDims([&](const Dim& size) { return AtOldSizes(size); }).dims();
    // A target may follow the new sizes as it is, unless a -1 hides a baked size, as in [1, -1].
    const ValueType& output = FactOf(node.outputs[0]).type;
    const bool follows = output.rank() > 0 && Product(output.dims()) == Product(input.dims()) &&
                         !HasBakedSize(input.dims(), output.dims());
    if (follows || old_input == input.dims()) return std::nullopt;

    std::vector<int64_t> target;
    for (int j = 0; j < was.rank(); ++j) {
      const bool copies = j < input.rank() && old_input[j] == was.dim(j);
      target.push_back(was.dim(j).is_number() ? was.dim(j).number() : copies ? 0 : -1);
    }
    std::vector<int> arrivals(was.rank());
    bool placed = true;
    for (int axis = 0; placed && axis < input.rank(); ++axis) {
      if (old_input[axis] == input.dim(axis)) continue;
      // In [steps*batch, features], the samples start after the steps.
      const Dim outer = OuterOf(input.dim(axis));
      Dims parted = old_input;
      if (!outer.Is(1)) {
        parted[axis] = FloorDiv(parted[axis], outer);
        parted.insert(parted.begin() + axis, outer);
      }
      const std::optional<int> j =
          AxisAfterReshape(parted, axis + (outer.Is(1) ? 0 : 1), was.dims());
      placed = j.has_value();
      if (!placed) break;
      const bool copies = arrivals[*j]++ == 0 && *j == axis && was.dim(axis) == old_input[axis];
      target[*j] = copies ? 0 : -1;
    }
    if (!placed || std::count(target.begin(), target.end(), -1) > 1) {
      Fail<UnsupportedError>(
          "{}: no constant target takes {} to what was {}. Change one size at a time, or export "
          "the model again with dynamic axes.",
          ir::DescribeNode(node), input.dims(), was.dims());
    }
    return target;
  }

  void SetTarget(Node& node, const std::vector<int64_t>& target) {
    node.RemoveAttribute("allowzero");
    if (!node.HasInput(1)) return node.SetAttribute({"shape", target});
    node.inputs[1] = Ints(target);
  }

  const Model& model_;
  const std::vector<SizeChange>& changes_;
  analysis::Environment environment_;
  analysis::Scope scope_;
  ir::UniqueNames names_;
  GraphEditor editor_;
  std::string stem_;  // The first output of the node in hand.
  StringMap<uint64_t> fills_;
  std::unordered_map<Dim, Dim, analysis::DimHash> outers_;
  analysis::Fact unknown_;
};

}  // namespace

void RepairSizes(Model& model, const std::vector<SizeChange>& changes, const MainTypes& before) {
  const Sweeper sweeper(model.graph);
  SizeRepair(model, changes).Run(before);
  sweeper.Sweep(model.graph, ListedWeights(model));
}

}  // namespace sard::passes
