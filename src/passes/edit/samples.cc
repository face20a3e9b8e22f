#include "passes/edit/samples.h"

#include <algorithm>

#include "ir/graph_walk.h"
#include "ir/names.h"
#include "ops/control_flow.h"
#include "ops/elementwise.h"
#include "ops/generators.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/reshape.h"
#include "ops/resize.h"
#include "passes/edit/axis_flow.h"
#include "passes/inline.h"
#include "sym/polynomial.h"

namespace sard::passes {
namespace {

using analysis::Fact;
using analysis::Scope;

// Where the samples lie in a tensor: its axis has the size outer * batch * inner.
struct Lane {
  int axis;
  Dim outer = 1;
  bool is_uniform = false;  // The elements are the same all along the axis, so any `outer` is true.
  Dim step = 0;  // Sample n's elements are n * step larger than alone, as indices into a batch are.

  bool Matches(const Lane& other) const {
    return axis == other.axis && (outer == other.outer || is_uniform || other.is_uniform);
  }
};

// How a value depends on the batch: not at all, through a lane, or as a number that counts it.
struct Role {
  std::optional<Lane> lane = {};
  bool counts = false;

  bool is_plain() const { return !lane && !counts; }
};
using Roles = std::vector<Role>;

constexpr char kMixes[] = "it may combine the samples of a batch, or treat them differently";
constexpr char kCounts[] = "its result would depend on how many samples there are";

[[noreturn]] void Refuse(const std::string& place, std::string_view cause) {
  Fail<UnsupportedError>(
      "{}: {}, so another batch size would change the answers. Keep the size, or export the model "
      "again with a dynamic batch.",
      place, cause);
}

class SampleTracer {
 public:
  explicit SampleTracer(const Dim& batch) : batch_(batch), counting_{batch} {}

  void TraceMain(const Graph& graph, const Scope& scope) {
    Roles inputs;
    for (const ValueInfo& input : graph.inputs) {
      const Dims& dims = scope.Find(input.name)->type.dims();
      const auto found = std::find(dims.begin(), dims.end(), batch_);
      Role& role = inputs.emplace_back();
      if (found != dims.end()) role.lane = Lane{static_cast<int>(found - dims.begin())};
      for (const Dim& size : dims) input_sizes_.insert(size);
    }
    const Roles outputs = Trace(graph, scope, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::string place = "output " + Quoted(graph.outputs[i].name);
      const std::optional<Lane>& lane = outputs[i].lane;
      if (outputs[i].counts || (lane && !lane->step.Is(0))) Refuse(place, "it counts the samples");
      if (lane && !lane->outer.Is(1)) Refuse(place, "it would interleave the samples on one axis");
      const ValueType& type = lane ? scope.Find(graph.outputs[i].name)->type : ValueType();
      if (type.is_tensor() && lane->axis > 0 && type.dim(lane->axis) != batch_) {
        Refuse(place, "it would join the samples into one row");
      }
    }
  }

 private:
  Roles Trace(const Graph& graph, const Scope& scope, const Roles& inputs) {
    ir::ForEachDefinition(graph, [&](const std::string& name) { roles_.erase(name); });
    for (size_t i = 0; i < inputs.size(); ++i) roles_[graph.inputs.at(i).name] = inputs[i];
    for (const Node& node : graph.nodes) {
      bool is_plain = true;
      ir::ForEachRead(node, [&](const std::string& name) { is_plain &= roles_[name].is_plain(); });
      if (is_plain) continue;
      const Roles outputs = Visit(node, scope);
      for (size_t i = 0; i < outputs.size(); ++i) {
        if (node.HasOutput(i)) roles_[node.outputs[i]] = outputs[i];
      }
    }
    Roles outputs;
    for (const ValueInfo& output : graph.outputs) outputs.push_back(roles_[output.name]);
    return outputs;
  }

  bool Varies(const Dim& size) const {
    const Dims symbols = size.Symbols();
    return std::any_of(symbols.begin(), symbols.end(),
                       [&](const Dim& symbol) { return counting_.contains(symbol); });
  }
  int64_t CountVarying(const Dims& sizes) const {
    return std::count_if(sizes.begin(), sizes.end(), [&](const Dim& size) { return Varies(size); });
  }
  bool Divides(const Dim& part, const Dim& whole) const {
    const std::optional<Dim> quotient = sym::DivideExactly(whole, part);
    return quotient && !Varies(*quotient);
  }

  Roles Visit(const Node& node, const Scope& scope) {
    const AxisFlow flow(node, scope);
    if (!flow.op()) Refuse(ir::DescribeNode(node), "nothing tells what it does with a batch");
    Roles inputs, outputs(node.outputs.size());
    for (const std::string& name : node.inputs) inputs.push_back(roles_[name]);
    if (ir::HasSubgraphs(node)) return VisitSubgraphs(node, flow, scope, inputs);
    const bool has_lane =
        std::any_of(inputs.begin(), inputs.end(), [](const Role& role) { return role.lane; });
    for (int i = 0; i < std::ssize(outputs); ++i) {
      if (!node.HasOutput(i)) continue;
      const Fact& made = *scope.Find(node.outputs[i]);
      if (flow.Is<ops::ShapeOf, ops::Size>() ||
          (!has_lane && CountVarying(made.type.dims()) == 0)) {
        outputs[i].counts = Counts(node, flow, made);
        continue;
      }
      CheckCountsAreSizes(node, flow, inputs);
      const std::optional<Lane> lane =
          has_lane ? Follow(flow, inputs, made.type, i) : Start(flow, made.type);
      const bool fits = lane && (made.type.is_tensor() ? CountVarying(made.type.dims()) == 1
                                                       : node.op_type == "ZipMap");
      if (!fits) Refuse(ir::DescribeNode(node), has_lane ? kMixes : kCounts);
      outputs[i].lane = lane;
    }
    return outputs;
  }

  // For the result of arithmetic on sizes. What it loses track of may count the samples too.
  bool Counts(const Node& node, const AxisFlow& flow, const Fact& made) {
    if (!made.values) return true;
    Dims given;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const Fact& input = flow.Input(i);
      for (const Dim& size : input.values.value_or(input.type.dims())) {
        for (Dim& symbol : size.Symbols()) given.push_back(std::move(symbol));
      }
    }
    for (const Dim& value : *made.values) {
      for (const Dim& symbol : value.Symbols()) {
        if (std::find(given.begin(), given.end(), symbol) == given.end() && symbol.has_unknown() &&
            !input_sizes_.contains(symbol)) {
          counting_.insert(symbol);
        }
      }
    }
    return CountVarying(*made.values) > 0;
  }

  // The count of samples may say how large a tensor is, but not what it holds.
  void CheckCountsAreSizes(const Node& node, const AxisFlow& flow, const Roles& inputs) const {
    const auto* resize = flow.op()->As<ops::Resize>();
    const int sizes = resize ? resize->sizes_input
                      : flow.Is<ops::Reshape, ops::Expand, ops::Tile, ops::Range>() ? 1
                      : flow.Is<ops::Slice>()                                       ? 2
                      : flow.Is<ops::ConstantOfShape>()                             ? 0
                                                                                    : -1;
    const auto is_lost = [&](const Dim& size) {
      return Varies(size.Substitute([&](const Dim& symbol) {
        return symbol == batch_ ? std::optional<Dim>(1) : std::nullopt;
      }));
    };
    for (int i = 0; i < std::ssize(inputs); ++i) {
      const std::optional<Dims>& values = flow.Input(i).values;
      if (inputs[i].counts &&
          (i != sizes || !values || std::any_of(values->begin(), values->end(), is_lost))) {
        Refuse(ir::DescribeNode(node), kCounts);
      }
    }
  }

  // For a tensor that is made to the size of the batch.
  std::optional<Lane> Start(const AxisFlow& flow, const ValueType& made) const {
    const Dims& dims = made.dims();
    const auto size =
        std::find_if(dims.begin(), dims.end(), [&](const Dim& each) { return Varies(each); });
    if (!Divides(batch_, *size)) return std::nullopt;
    const auto axis = static_cast<int>(size - dims.begin());
    if (flow.Is<ops::Expand, ops::ConstantOfShape>()) return Lane{.axis = axis, .is_uniform = true};
    if (flow.Is<ops::Tile>()) return Lane{axis};
    const bool numbers_samples =
        flow.Is<ops::Range>() && *size == batch_ && flow.Input(2).values == Dims{1};
    return numbers_samples ? std::optional(Lane{.axis = 0, .step = 1}) : std::nullopt;
  }

  // A view keeps the order of the elements, and so the count of blocks in front of the samples.
  std::optional<Lane> ThroughView(const Lane& lane, const Dims& from, const Dims& to) const {
    const Dim blocks = Product(from, 0, lane.axis) * lane.outer;
    for (int axis = 0; axis < std::ssize(to); ++axis) {
      if (!Varies(to[axis])) continue;
      const std::optional<Dim> outer = sym::DivideExactly(blocks, Product(to, 0, axis));
      if (!outer || !Divides(*outer * batch_, to[axis])) break;
      return Lane{.axis = axis, .outer = *outer, .step = lane.step};
    }
    return std::nullopt;
  }

  // What becomes of the step of one input. Nothing if the samples' numbers would reach the answers.
  static std::optional<Dim> NextStep(const AxisFlow& flow, int input, const Dim& step) {
    if (step.Is(0) || flow.Is<ops::Expand, ops::Transpose>()) return step;
    const auto* binary = flow.op()->As<ops::Binary>();
    if (binary && binary->fn == ops::Binary::Fn::kAdd) return step;
    if (!binary || binary->fn != ops::Binary::Fn::kMul) return std::nullopt;
    const std::optional<Dims>& factor = flow.Input(1 - input).values;
    return factor && factor->size() == 1 ? std::optional(step * factor->front()) : std::nullopt;
  }

  // Exporters index a batch by flattening it, and adding each sample's offset to the indices.
  std::optional<Lane> ThroughOffsets(const AxisFlow& flow, const Lane& data,
                                     const Lane& indices) const {
    const ValueType& table = flow.Input(0).type;
    if (NormalizeAxis(flow.op()->As<ops::Gather>()->axis, table.rank()) != data.axis ||
        !data.outer.Is(1) || !data.step.Is(0) || table.dim(data.axis) != indices.step * batch_) {
      return std::nullopt;
    }
    return Lane{data.axis + indices.axis, indices.outer};
  }

  std::optional<Lane> Follow(const AxisFlow& flow, const Roles& inputs, const ValueType& made,
                             int output) const {
    if (flow.op()->IsView() && inputs[0].lane) {
      return ThroughView(*inputs[0].lane, flow.Input(0).type.dims(), made.dims());
    }
    if (flow.Is<ops::Gather>() && inputs[0].lane && inputs[1].lane) {
      return ThroughOffsets(flow, *inputs[0].lane, *inputs[1].lane);
    }
    std::optional<Lane> result;
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (!inputs[i].lane) continue;
      Lane lane = *inputs[i].lane;
      const ValueType& type = flow.Input(i).type;
      if (lane.axis >= type.rank()) return std::nullopt;
      const std::optional<int> axis = flow.OutputAxis(i, lane.axis, output);
      const std::optional<Dim> step = NextStep(flow, i, lane.step);
      if (!axis || !step) return std::nullopt;
      if (made.is_tensor() && (*axis >= made.rank() || made.dim(*axis) != type.dim(lane.axis))) {
        return std::nullopt;
      }
      lane.axis = *axis;
      if (result && !result->Matches(lane)) return std::nullopt;
      lane.step = *step + (result ? result->step : 0);
      if (result && !result->is_uniform) lane = {lane.axis, result->outer, false, lane.step};
      result = lane;
    }
    // These read a table by the position of each index, so both must have the batch.
    if (flow.Is<ops::GatherElements, ops::ScatterElements>() &&
        !(inputs[0].lane && inputs[1].lane)) {
      return std::nullopt;
    }
    return result;
  }

  static bool Same(const Role& a, const Role& b) {
    if (a.is_plain() || b.is_plain()) return a.is_plain() && b.is_plain();
    return a.lane && b.lane && a.lane->Matches(*b.lane) && a.lane->step == b.lane->step;
  }

  static Role Stacked(Role role, int64_t axis, int rank) {
    if (role.lane && NormalizeAxis(axis, rank) <= role.lane->axis) ++role.lane->axis;
    return role;
  }

  Roles VisitSubgraphs(const Node& node, const AxisFlow& flow, const Scope& scope, Roles inputs) {
    const auto require = [&](bool holds) {
      if (!holds) Refuse(ir::DescribeNode(node), kMixes);
    };
    const auto* loop = flow.op()->As<ops::Loop>();
    const auto* scan = flow.op()->As<ops::Scan>();
    require(flow.Is<ops::If>() || loop || (scan && !scan->batched));
    if (loop) inputs.resize(2 + loop->num_carried);
    const int first = scan ? 0 : loop ? 2 : 1;  // The inputs before it steer all samples at once.
    const int carried = scan ? scan->num_states : loop ? loop->num_carried : 0;
    for (int i = 0; i < std::ssize(inputs); ++i) {
      require(i < first ? inputs[i].is_plain() : !inputs[i].counts);
      std::optional<Lane>& lane = inputs[i].lane;
      if (lane) lane->is_uniform = false;
      if (!lane || i < first + carried) continue;
      const int walked = NormalizeAxis(scan->inputs[i - carried].axis, flow.Input(i).type.rank());
      require(walked != lane->axis);
      lane->axis -= walked < lane->axis ? 1 : 0;
    }
    std::optional<Roles> outputs;
    ir::ForEachSubgraph(node, [&](const Graph& graph) {
      const Scope* inner = scope.Inner(graph);
      if (!inner) return;  // The branch is never taken.
      Roles given = Trace(graph, *inner, loop || scan ? inputs : Roles());
      for (size_t i = 0; i < given.size(); ++i) {
        require(!given[i].counts && (!outputs || Same((*outputs)[i], given[i])));
        if (outputs && given[i].lane && given[i].lane->is_uniform) given[i] = (*outputs)[i];
      }
      outputs = std::move(given);
    });
    require(outputs && (!loop || outputs->front().is_plain()));
    Roles result(outputs->begin() + (loop ? 1 : 0), outputs->end());
    for (int i = 0; i < std::ssize(result); ++i) {
      const int rank = node.HasOutput(i) ? scope.Find(node.outputs[i])->type.rank() : 0;
      if (i < carried) {
        require(Same(inputs[first + i], result[i]));
        result[i] = inputs[first + i];
      } else if (loop || scan) {
        result[i] = Stacked(result[i], scan ? scan->outputs[i - carried].axis : 0, rank);
      }
      require(!result[i].lane || !node.HasOutput(i) || result[i].lane->axis < rank);
    }
    return result;
  }

  Dim batch_;
  std::unordered_set<Dim, analysis::DimHash> counting_;  // The symbols that depend on the batch.
  std::unordered_set<Dim, analysis::DimHash> input_sizes_;
  StringMap<Role> roles_;
};

}  // namespace

void CheckSamplesStayApart(Model model, const Dim& batch) {
  // Functions and the bodies of operators show what they do only once they are inlined.
  model.ir_version = std::max<int64_t>(model.ir_version, 3);
  if (model.opsets.empty()) model.opsets.push_back({"", 1});
  InlineForEngine(model, Registry::Global(), {});
  ir::RemoveUnused(model.graph);
  ExpandNewerBodies(model, Registry::Global(), {});
  ir::RenameShadowingValues(model.graph);
  const analysis::Environment environment =
      analysis::Describing({.model = &model, .lenient = true, .keeps_subgraphs = true});
  Scope scope(environment);
  scope.DeclareSources(model.graph);
  scope.VisitAll(model.graph.nodes);
  SampleTracer(batch).TraceMain(model.graph, scope);
}

}  // namespace sard::passes
