// Changing the sizes of inputs, and repairing the Reshapes that have the old ones baked in.
#include <algorithm>

#include "analysis/constants.h"
#include "ir/graph_walk.h"
#include "ops/reshape.h"
#include "passes/edit/editing.h"
#include "sard/edit.h"

namespace sard {
namespace {

void ForEachDeclaration(Graph& graph, FunctionRef<void(ValueInfo&)> visit) {
  for (std::vector<ValueInfo>* values : {&graph.inputs, &graph.outputs, &graph.value_info}) {
    for (ValueInfo& value : *values) visit(value);
  }
  for (Node& node : graph.nodes) {
    ir::ForEachSubgraph(node, [&](Graph& subgraph) { ForEachDeclaration(subgraph, visit); });
  }
}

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

// A fixed size of an input that is to change. While Reshapes are repaired, `symbol` stands for it.
struct Change {
  Dim symbol;
  int64_t old_size;
  Dim new_size;
};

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

class ReshapeRepair {
 public:
  ReshapeRepair(Model& model, const std::vector<Change>& changes)
      : model_(model),
        changes_(changes),
        environment_(analysis::Describing({.model = &model, .lenient = true})),
        scope_(environment_) {
    names_.ReserveValues(model.graph);
  }

  // `before` has the types under the old sizes.
  void Run(const passes::MainTypes& before) {
    scope_.DeclareSources(model_.graph);
    for (Node& node : model_.graph.nodes) {
      const auto op = scope_.Visit(node);
      if (op && op->schema().name() == "Resize") CheckResize(node);
      if (!op || !op->As<ops::Reshape>()) continue;
      const auto target = RepairedTarget(node, before.Of(node.outputs[0]));
      if (!target) continue;
      SetTarget(node, *target);
      scope_.Visit(node);
    }
    DropOldTargets();
  }

 private:
  Dim AtOldSizes(const Dim& size) const {
    return size.Substitute([&](const Dim& symbol) -> std::optional<Dim> {
      for (const Change& change : changes_) {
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

  // With a baked batch size, it would blend the samples into one.
  void CheckResize(const Node& node) const {
    if (!node.HasInput(3) || !FactOf(node.inputs[3]).constant || node.FindAttribute("axes")) return;
    const ValueType& input = FactOf(node.inputs[0]).type;
    if (input.rank() > 0 && Varies(input.dim(0))) {
      Fail<UnsupportedError>(
          "{}: its constant sizes have the old size of axis 0 baked in, and only Reshapes are "
          "repaired. Export the model again with that axis dynamic.",
          ir::DescribeNode(node));
    }
  }

  // Whether an axis that the Reshape used to leave alone now keeps its old size.
  bool HasBakedSize(const Dims& input, const Dims& output) const {
    for (size_t axis = 0; axis < std::min(input.size(), output.size()); ++axis) {
      if (AtOldSizes(input[axis]) != AtOldSizes(output[axis])) break;
      if (input[axis] != output[axis] && Varies(input[axis])) return true;
    }
    return !input.empty() && Varies(input[0]) && !Varies(output[0]);
  }

  std::optional<std::vector<int64_t>> RepairedTarget(const Node& node, const ValueType& was) const {
    const ValueType& input = FactOf(node.inputs[0]).type;
    const bool is_constant = !node.HasInput(1) || FactOf(node.inputs[1]).constant;
    if (!is_constant || !input.has_rank() || !was.has_rank()) return std::nullopt;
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
      const std::optional<int> j = AxisAfterReshape(old_input, axis, was.dims());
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
    old_targets_.insert(node.inputs[1]);
    node.inputs[1] = names_.Make(node.outputs[0] + "_shape");
    StoredTensor tensor(Tensor::Of({std::ssize(target)}, target), node.inputs[1]);
    scope_.Declare(tensor.name, analysis::ConstantFact(tensor));
    if (model_.ir_version < 4) model_.graph.inputs.emplace_back(tensor.name, tensor.value_type());
    model_.graph.initializers.push_back(std::move(tensor));
  }

  void DropOldTargets() {
    Graph& graph = model_.graph;
    const auto keep = [&](const std::string& name) { old_targets_.erase(name); };
    for (const Node& node : graph.nodes) ir::ForEachRead(node, keep);
    for (const ValueInfo& output : graph.outputs) keep(output.name);
    const auto is_old = [&](const auto& value) { return old_targets_.contains(value.name); };
    std::erase_if(graph.initializers, is_old);
    std::erase_if(graph.inputs, is_old);
    std::erase_if(graph.nodes, [&](const Node& node) {
      return node.outputs.size() == 1 && old_targets_.contains(node.outputs[0]);
    });
  }

  Model& model_;
  const std::vector<Change>& changes_;
  analysis::Environment environment_;
  analysis::Scope scope_;
  passes::UniqueNames names_;
  StringSet old_targets_;
  analysis::Fact unknown_;
};

void SubstituteInInputs(Graph& graph, const std::vector<Change>& changes,
                        FunctionRef<Dim(const Change&)> size_of) {
  for (ValueInfo& input : graph.inputs) {
    input.type = input.type.MapDims([&](const Dim& size) {
      const auto found = std::find_if(changes.begin(), changes.end(),
                                      [&](const Change& change) { return change.symbol == size; });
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
  for (const auto& [name, size] : dims) {
    CheckSize(size, name);
    if (std::find(names.begin(), names.end(), name) != names.end()) continue;
    const std::string hint = DidYouMean(name, names);
    Fail<InputError>("no input has a dimension named {}.{}", Quoted(name),
                     hint.empty() ? " `sard info` lists the inputs." : hint);
  }
  Model result = passes::CopyForEditing(model);
  const analysis::Environment environment{
      .model = &model, .trusts_names = true, .fixed_dims = {dims.begin(), dims.end()}};
  const analysis::Scope reader(environment);
  ForEachDeclaration(result.graph, [&](ValueInfo& value) {
    value.type = value.type.MapDims([&](const Dim& size) {
      const Dim fixed = reader.Interpret(ValueType(kUndefined, {size})).dim(0);
      return fixed.has_unknown() ? size : fixed;
    });
  });
  CheckNoNewFault(passes::MainTypes(model), result, "at these sizes");
  const passes::MainTypes types(result);
  std::vector<ValueInfo> outputs = result.graph.outputs;
  for (ValueInfo& output : outputs) {
    const ValueType& inferred = types.Of(output.name);
    if (!output.type.has_rank() || inferred.rank() != output.type.rank()) continue;
    Dims sizes = output.type.dims();
    for (int axis = 0; axis < inferred.rank(); ++axis) {
      if (inferred.dim(axis).is_number()) sizes[axis] = inferred.dim(axis);
    }
    output.type.set_dims(std::move(sizes));
  }
  result.graph.outputs = std::move(outputs);
  model = std::move(result);
}

void SetInputShapes(Model& model, const std::map<std::string, Dims>& shapes) {
  Model result = passes::CopyForEditing(model);
  const passes::MainTypes before(model);
  std::vector<Change> changes;
  for (const auto& [name, wanted] : shapes) {
    ValueType& type = passes::FindByName(result.graph.inputs, name, "input").type;
    if (!type.is_tensor() || (type.has_rank() && type.rank() != std::ssize(wanted))) {
      Fail<InputError>("input {} is {}, so it cannot have the shape {}. Give a size for each axis.",
                       Quoted(name), type, wanted);
    }
    Dims dims = wanted;
    for (int axis = 0; axis < std::ssize(dims); ++axis) {
      CheckSize(dims[axis], name);
      const Dim old_size = type.has_rank() ? type.dim(axis) : -1;
      if (!old_size.is_number() || old_size.number() < 0 || old_size == dims[axis]) continue;
      auto change = std::find_if(changes.begin(), changes.end(), [&](const Change& other) {
        return old_size.Is(other.old_size) && other.new_size == dims[axis];
      });
      if (change == changes.end()) {
        const Dim symbol = Dim::Symbol(Format("changed_size_{}", changes.size()));
        change = changes.insert(change, {symbol, old_size.number(), dims[axis]});
      }
      dims[axis] = change->symbol;
    }
    type.set_dims(std::move(dims));
  }
  ForgetInnerSizes(result.graph);
  if (!changes.empty()) {
    ReshapeRepair(result, changes).Run(before);
    // A symbol fits almost anywhere, so only a number shows what still depends on the old size.
    Model trial = result;
    SubstituteInInputs(trial.graph, changes, [](const Change& change) {
      return change.new_size.is_number() ? change.new_size
                                         : Dim(std::max<int64_t>(change.old_size, 1)) * 7;
    });
    CheckNoNewFault(before, trial, "at another size");
    SubstituteInInputs(result.graph, changes, [](const Change& change) { return change.new_size; });
  }
  CheckNoNewFault(before, result, "at these sizes");
  passes::RefreshOutputTypes(result);
  model = std::move(result);
}

void SetBatchSize(Model& model, const Dim& size) {
  const StringSet defaults = passes::InitializerNames(model.graph);
  std::map<std::string, Dims> shapes;
  for (const ValueInfo& input : model.graph.inputs) {
    if (input.type.rank() == 0 || defaults.contains(input.name)) continue;
    (shapes[input.name] = input.type.dims())[0] = size;
  }
  if (shapes.empty()) {
    Fail<InputError>("no input declares a first axis. Set the inputs' whole shapes instead.");
  }
  SetInputShapes(model, shapes);
}

}  // namespace sard
