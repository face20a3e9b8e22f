// Changing the sizes of a model's inputs.
#include <algorithm>

#include "ir/graph_walk.h"
#include "passes/edit/axis_flow.h"
#include "passes/edit/editing.h"
#include "passes/edit/samples.h"
#include "passes/edit/size_repair.h"
#include "sard/edit.h"

namespace sard {
namespace {

using passes::SizeChange;

void ForgetInnerSizes(Graph& graph) {
  graph.value_info.clear();
  ir::ForEachNode(graph.nodes, [](Node& node) {
    ir::ForEachSubgraph(node, [](Graph& subgraph) {
      subgraph.value_info.clear();
      for (std::vector<ValueInfo>* values : {&subgraph.inputs, &subgraph.outputs}) {
        for (ValueInfo& value : *values) {
          value.type = value.type.MapDims([](const Dim&) { return Dim::Unknown(); });
        }
      }
    });
  });
}

void SubstituteInInputs(Graph& graph, const std::vector<SizeChange>& changes,
                        FunctionRef<Dim(const SizeChange&)> size_of) {
  for (ValueInfo& input : graph.inputs) {
    input.type = input.type.MapDims([&](const Dim& size) {
      const auto found =
          std::find_if(changes.begin(), changes.end(),
                       [&](const SizeChange& change) { return change.symbol == size; });
      return found == changes.end() ? size : size_of(*found);
    });
  }
}

// Throws if inference finds a fault in `after` at a node that had none in `before`.
void CheckNoNewFault(const passes::MainTypes& before, const Model& after, std::string_view when) {
  StringSet known;
  for (const analysis::Fault& fault : before.scope().faults()) known.insert(Join(fault.path));
  const passes::MainTypes types(after);
  for (const analysis::Fault& fault : types.scope().faults()) {
    if (known.contains(Join(fault.path))) continue;
    Fail<ShapeError>("the graph does not work {}: {}: {} Keep the old size, or export it again.",
                     when, Join(fault.path), fault.message);
  }
}

void CheckSize(const Dim& size, const std::string& name) {
  if (size.is_number() && size.number() < 0) {
    Fail<InputError>("a size for {} is {}. Use 0 or more, or a name.", Quoted(name), size);
  }
}

// With `is_batch`, each size that changes counts samples. Otherwise only one that was 1 does: a
// graph that was traced for one position has no way to relate several.
void ChangeShapes(Model& model, const std::map<std::string, Dims>& shapes, bool is_batch) {
  Model result = passes::CopyForEditing(model);
  const passes::MainTypes before(model);
  std::vector<SizeChange> changes;
  std::vector<std::pair<ValueType*, int>> open_axes;
  const passes::Ports inputs(result.graph.inputs, "input");
  for (const auto& [name, wanted] : shapes) {
    ValueType& type = inputs.At(name).type;
    if (!type.is_tensor() || (type.has_rank() && type.rank() != std::ssize(wanted))) {
      Fail<InputError>("input {} is {}, so it cannot have the shape {}. Give a size for each axis.",
                       Quoted(name), type, wanted);
    }
    Dims dims = wanted;
    for (int axis = 0; axis < std::ssize(dims); ++axis) {
      CheckSize(dims[axis], name);
      const Dim old_size = type.has_rank() ? type.dim(axis) : -1;
      if (!old_size.is_number() || old_size.number() < 0) {
        if (is_batch || !dims[axis].is_number()) open_axes.emplace_back(&type, axis);
        continue;
      }
      if (old_size == dims[axis]) continue;
      auto change = std::find_if(changes.begin(), changes.end(), [&](const SizeChange& other) {
        return old_size.Is(other.old_size) && other.new_size == dims[axis];
      });
      if (change == changes.end()) {
        const Dim symbol = Dim::Symbol(Format("changed_size_{}", changes.size()));
        change = changes.insert(
            change, {symbol, old_size.number(), dims[axis], is_batch || old_size.Is(1)});
      }
      dims[axis] = change->symbol;
    }
    type.set_dims(std::move(dims));
  }
  // An axis that was open already may be asked to have the same size as one that is freed.
  for (const auto& [type, axis] : open_axes) {
    Dims dims = type->dims();
    for (const SizeChange& change : changes) {
      if (change.new_size == dims[axis]) dims[axis] = change.symbol;
    }
    type->set_dims(std::move(dims));
  }
  ForgetInnerSizes(result.graph);
  if (!changes.empty()) {
    passes::RepairSizes(result, changes, before);
    // A symbol fits almost anywhere, so only a number shows what still depends on the old size.
    Model trial = result;
    SubstituteInInputs(trial.graph, changes, [](const SizeChange& change) {
      return change.new_size.is_number() ? change.new_size
                                         : Dim(std::max<int64_t>(change.old_size, 1)) * 7;
    });
    CheckNoNewFault(before, trial, "at another size");
    for (const SizeChange& change : changes) {
      if (change.counts_samples) passes::CheckSamplesStayApart(result, change.symbol);
    }
    SubstituteInInputs(result.graph, changes,
                       [](const SizeChange& change) { return change.new_size; });
  }
  CheckNoNewFault(before, result, "at these sizes");
  passes::RefreshOutputTypes(result);
  model = std::move(result);
}

// By input, the axis that a recurrent layer takes for its batch. In a state it is not the first.
StringMap<int> RecurrentBatchAxes(const Model& model) {
  const passes::MainTypes types(model);
  StringMap<int> axes;
  const std::vector<size_t> order = ir::TopologicalOrder(model.graph.nodes).order;
  for (auto index = order.rbegin(); index != order.rend(); ++index) {
    const Node& node = model.graph.nodes[*index];
    const bool is_recurrent =
        node.op_type == "LSTM" || node.op_type == "GRU" || node.op_type == "RNN";
    const auto is_traced = [&](const std::string& name) { return axes.contains(name); };
    const auto output = std::find_if(node.outputs.begin(), node.outputs.end(), is_traced);
    if (!is_recurrent && output == node.outputs.end()) continue;
    const passes::AxisFlow flow(node, types.scope());
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      for (int axis = 0; axis < flow.Input(input).type.rank(); ++axis) {
        const std::optional<int> reached = flow.OutputAxis(input, axis);
        if (reached && (is_recurrent || reached == axes.at(*output)))
          axes.emplace(node.inputs[input], axis);
      }
    }
  }
  return axes;
}

}  // namespace

void FixDims(Model& model, const std::map<std::string, int64_t>& dims) {
  std::vector<std::string> names;
  for (const ValueInfo& input : model.graph.inputs) {
    input.type.MapDims([&](const Dim& size) {
      if (size.is_number() || size.has_unknown()) return size;
      names.push_back(ToString(size));
      for (const Dim& part : Dim::Parse(ToString(size)).Symbols()) names.push_back(ToString(part));
      return size;
    });
  }
  const StringSet known(names.begin(), names.end());
  for (const auto& [name, size] : dims) {
    CheckSize(size, name);
    if (known.contains(name)) continue;
    const std::string hint = DidYouMean(name, names);
    Fail<InputError>("no input has a dimension named {}.{}", Quoted(name),
                     hint.empty() ? " `sard info` lists the inputs." : hint);
  }
  Model result = passes::CopyForEditing(model);
  const analysis::Environment environment = analysis::Describing(
      {.model = &model, .fixed_dims = {dims.begin(), dims.end()}, .lenient = true});
  analysis::Scope scope(environment);
  for (ValueInfo& input : result.graph.inputs) {
    input.type = input.type.MapDims([&](const Dim& size) {
      const Dim fixed = scope.Interpret(ValueType(kUndefined, {size})).dim(0);
      return fixed.has_unknown() ? size : fixed;
    });
  }
  // Elsewhere the same name may stand for another size, so there only inference gives numbers.
  scope.DeclareSources(model.graph);
  scope.VisitAll(model.graph.nodes);
  for (std::vector<ValueInfo>* values : {&result.graph.outputs, &result.graph.value_info}) {
    for (ValueInfo& value : *values) {
      const analysis::Fact* fact = scope.Find(value.name);
      if (!fact || !value.type.has_rank() || fact->type.rank() != value.type.rank()) continue;
      Dims sizes = value.type.dims();
      for (int axis = 0; axis < fact->type.rank(); ++axis) {
        const Dim& found = fact->type.dim(axis);
        const bool is_stale = !found.has_unknown() && !sizes[axis].is_number() &&
                              scope.Interpret(value.type).dim(axis) != sizes[axis];
        if (found.is_number() || is_stale) sizes[axis] = found;
      }
      value.type.set_dims(std::move(sizes));
    }
  }
  CheckNoNewFault(passes::MainTypes(model), result, "at these sizes");
  model = std::move(result);
}

void SetInputShapes(Model& model, const std::map<std::string, Dims>& shapes) {
  ChangeShapes(model, shapes, /*is_batch=*/false);
}

void SetBatchSize(Model& model, const Dim& size) {
  const StringSet defaults = passes::InitializerNames(model.graph);
  StringMap<int> axes = RecurrentBatchAxes(model);
  // The first input that is more than a list tells the batch's size.
  const ValueInfo* leader = nullptr;
  for (const ValueInfo& input : model.graph.inputs) {
    if (defaults.contains(input.name)) continue;
    if (std::min(input.type.rank(), 2) > (leader ? leader->type.rank() : 0)) leader = &input;
  }
  if (!leader) {
    Fail<InputError>("no input declares a first axis. Set the inputs' whole shapes instead.");
  }
  const Dim batch = leader->type.dim(axes[leader->name]);
  const auto is_fixed = [](const Dim& each) { return each.is_number() && each.number() >= 0; };
  const auto is_batch = [&](const Dim& each) {
    return !is_fixed(each) || each == batch || (!is_fixed(batch) && each.Is(1));
  };
  std::map<std::string, Dims> shapes;
  for (const ValueInfo& input : model.graph.inputs) {
    if (input.type.rank() == 0 || defaults.contains(input.name)) continue;
    int axis = axes[input.name];
    // The state of a cell that is spelled out is [layers, batch, features] too.
    if (input.type.rank() == 3 && !is_batch(input.type.dim(axis)) && input.type.dim(1) == batch)
      axis = 1;
    // A table or a list of weights, of another length, has no batch.
    if (is_batch(input.type.dim(axis))) (shapes[input.name] = input.type.dims())[axis] = size;
  }
  ChangeShapes(model, shapes, /*is_batch=*/true);
}

}  // namespace sard
