#include "passes/quantize/editor.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "base/machine.h"
#include "ir/graph_walk.h"
#include "passes/quantize/numerics.h"
#include "sard/cancel.h"

namespace sard::passes {
namespace {

// Narrower tables tend to hold coordinates or counts, and their rows' scales would eat the saving.
constexpr int64_t kNarrowestTable = 32;

double NumberOf(const Node& node, std::string_view name, double otherwise) {
  const Attribute* attribute = node.FindAttribute(name);
  if (!attribute) return otherwise;
  if (!attribute->ints.empty()) return static_cast<double>(attribute->ints[0]);
  return attribute->floats.empty() ? 0 : attribute->floats[0];
}

bool IsBias(const StoredTensor* bias, int64_t channels) {
  return bias && !bias->dims.empty() && bias->dims.back() == channels &&
         Shape(bias->dims).NumElements() == channels;
}

bool IsFinite(const StoredTensor& tensor) {
  return std::isfinite(LargestMagnitude(FloatsOf(tensor.ToTensor())));
}

}  // namespace

QuantizeJob::QuantizeJob(const Model& model, const QuantizeOptions& options)
    : options(options),
      excluded(options.exclude.begin(), options.exclude.end()),
      pool(options.threads > 0 ? options.threads : AvailableCores()) {
  names.ReserveValues(model.graph);
  std::vector<std::string> known;
  ir::ForEachNode(model.graph.nodes, [&](const Node& node) {
    ++num_nodes;
    known.insert(known.end(), {node.name, node.op_type});
    known.insert(known.end(), node.outputs.begin(), node.outputs.end());
  });
  const StringSet all(known.begin(), known.end());
  for (const std::string& name : options.exclude) {
    if (!name.empty() && all.contains(name)) continue;
    Fail<InputError>(
        "cannot exclude {}, as no node has that name, output or operator once the model is "
        "optimised.{} `sard optimize` writes that model.",
        Quoted(name), DidYouMean(name, known));
  }
}

bool QuantizeJob::Excludes(const Node& node) const {
  const auto listed = [&](const std::string& name) { return excluded.contains(name); };
  return listed(node.name) || listed(node.op_type) ||
         std::any_of(node.outputs.begin(), node.outputs.end(), listed);
}

void QuantizeJob::Report(std::string_view stage, double done, double total) const {
  CheckCancelled();
  if (options.progress) options.progress(stage, done, total);
}

void WeightedLayer::ForEachChannel(ThreadPool& pool,
                                   FunctionRef<void(int64_t, std::span<float>)> visit) const {
  constexpr int64_t kCostOfWeight = 32;
  const Tensor tensor = weights->ToTensor();
  const int64_t size = length();
  const int64_t stride = channels_first ? 1 : channels();
  pool.ForRanges(channels(), size * kCostOfWeight, [&](int64_t begin, int64_t end) {
    std::vector<float> row(size);
    float* const target = row.data();
    for (int64_t channel = begin; channel < end; ++channel) {
      const float* source = tensor.data<float>() + channel * (channels_first ? size : 1);
      for (int64_t i = 0; i < size; ++i) target[i] = source[i * stride];
      visit(channel, row);
    }
  });
  weights->data.ReleasePages();
}

std::span<const float> FloatsOf(const Tensor& tensor) {
  return {tensor.data<float>(), static_cast<size_t>(tensor.size())};
}

GraphEditor::GraphEditor(Graph& graph, QuantizeJob& job, GraphEditor* outer)
    : graph_(graph), job_(job), outer_(outer) {
  for (const StoredTensor& tensor : graph.initializers) {
    if (tensor.type == kFloat32 && !tensor.data.empty()) constants_[tensor.name] = &tensor;
  }
  for (const ValueInfo& input : graph.inputs) constants_.erase(input.name);
  for (const ValueInfo& output : graph.outputs) outputs_.insert(output.name);
  for (Node& node : graph.nodes) {
    ir::ForEachRead(node, [&](const std::string& value) {
      const auto [entry, is_first] = readers_.emplace(value, &node);
      if (!is_first) entry->second = nullptr;
    });
    // Weights that are tied to an embedding table are read in this way.
    const StoredTensor* matrix = IsStandard(node, "Transpose") ? Constant(node.inputs[0]) : nullptr;
    const Attribute* order = node.FindAttribute("perm");
    if (matrix && matrix->dims.size() == 2 &&
        (!order || order->ints == std::vector<int64_t>{1, 0})) {
      transposed_[node.outputs[0]] = matrix;
    }
  }
}

const StoredTensor* GraphEditor::Constant(std::string_view value) const {
  const auto found = constants_.find(value);
  if (found != constants_.end()) return found->second;
  return outer_ ? outer_->Constant(value) : nullptr;
}

Node* GraphEditor::OnlyReader(std::string_view value) const {
  const auto found = readers_.find(value);
  return found == readers_.end() || IsOutput(value) ? nullptr : found->second;
}

std::optional<WeightedLayer> GraphEditor::ProductOf(const Node& node) const {
  const auto transposed = transposed_.find(node.inputs[1]);
  const bool is_transposed = transposed != transposed_.end();
  WeightedLayer layer = {.kind = WeightedLayer::Kind::kProduct,
                         .weights = is_transposed ? transposed->second : Constant(node.inputs[1]),
                         .channels_first = is_transposed != (NumberOf(node, "transB", 0) != 0)};
  if (!layer.weights || layer.weights->dims.size() != 2 || NumberOf(node, "transA", 0) != 0 ||
      NumberOf(node, "alpha", 1) != 1 || (node.HasInput(2) && NumberOf(node, "beta", 1) != 1)) {
    return std::nullopt;
  }
  Node* adder = node.op_type == "MatMul" ? OnlyReader(node.outputs[0]) : nullptr;
  if (adder && IsStandard(*adder, "Add")) {
    const StoredTensor* bias = Constant(adder->inputs[adder->inputs[0] == node.outputs[0] ? 1 : 0]);
    if (IsBias(bias, layer.channels())) {
      layer.bias = bias;
      layer.bias_adder = adder;
    }
  }
  return layer;
}

std::optional<WeightedLayer> GraphEditor::LayerOf(const Node& node) const {
  std::optional<WeightedLayer> layer;
  if (IsStandard(node, "MatMul") || IsStandard(node, "Gemm")) {
    layer = ProductOf(node);
  } else if (IsStandard(node, "Conv")) {
    const StoredTensor* weights = Constant(node.inputs[1]);
    if (weights && weights->dims.size() > 2) layer = {WeightedLayer::Kind::kConv, weights};
  } else if (IsStandard(node, "Gather") && NumberOf(node, "axis", 0) == 0) {
    const StoredTensor* table = Constant(node.inputs[0]);
    if (table && table->dims.size() == 2 && table->dims[1] >= kNarrowestTable) {
      layer = {WeightedLayer::Kind::kTable, table};
    }
  }
  if (!layer || job_.Excludes(node) || !IsFinite(*layer->weights)) return std::nullopt;
  if (node.HasInput(2)) {
    layer->bias = Constant(node.inputs[2]);
    if (!IsBias(layer->bias, layer->channels()) || !IsFinite(*layer->bias)) return std::nullopt;
  }
  return layer;
}

void GraphEditor::Rewrite(FunctionRef<void(Node&)> visit, FunctionRef<void(GraphEditor&)> enter) {
  for (Node& node : graph_.nodes) {
    ir::ForEachSubgraph(node, [&](Graph& subgraph) {
      GraphEditor inner(subgraph, job_, this);
      enter(inner);
    });
    visit(node);
    job_.FinishNode();
  }
  graph_.nodes = std::move(nodes_);
  constants_.clear();
  graph_.initializers.insert(graph_.initializers.end(), new_constants_.begin(),
                             new_constants_.end());
}

std::string GraphEditor::Add(std::string op_type, std::vector<std::string> inputs,
                             const std::string& name, std::vector<Attribute> attributes) {
  Add(Node(std::move(op_type), std::move(inputs), {job_.names.Make(name)}, std::move(attributes)));
  return nodes_.back().outputs[0];
}

std::string GraphEditor::AddConstant(const Tensor& tensor, const std::string& name) {
  return new_constants_.emplace_back(tensor, job_.names.Make(name)).name;
}

GraphEditor& GraphEditor::OwnerOf(const StoredTensor& constant) {
  return constants_.contains(constant.name) ? *this : outer_->OwnerOf(constant);
}

void GraphEditor::Remember(const std::string& key, std::vector<std::string> names) {
  notes_[key] = std::move(names);
}

const std::vector<std::string>* GraphEditor::Recall(const std::string& key) const {
  const auto found = notes_.find(key);
  if (found != notes_.end()) return &found->second;
  return outer_ ? outer_->Recall(key) : nullptr;
}

}  // namespace sard::passes
