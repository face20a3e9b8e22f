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

Tensor AsFloats(const StoredTensor& constant) {
  return constant.type == kFloat32 ? constant.ToTensor() : constant.ToTensor().Cast(kFloat32);
}

bool IsBias(const StoredTensor* bias, int64_t channels) {
  return bias && !bias->dims.empty() && bias->dims.back() == channels &&
         Shape(bias->dims).NumElements() == channels;
}

}  // namespace

QuantizeJob::QuantizeJob(const Model& model, const QuantizeOptions& options)
    : options(options),
      excluded(options.exclude.begin(), options.exclude.end()),
      pool(options.threads > 0 ? options.threads : AvailableCores()) {
  names.ReserveValues(model.graph);
  std::vector<std::string> known;
  ir::ForEachNode(model.graph.nodes, [&](const Node& node) {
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

void QuantizeJob::CountNodes(const Graph& graph) {
  ir::ForEachNode(graph.nodes, [&](const Node&) { ++num_nodes; });
}

void QuantizeJob::Report(std::string_view stage, double done, double total) const {
  CheckCancelled();
  if (options.progress) options.progress(stage, done, total);
}

void WeightedLayer::ForEachChannel(ThreadPool& pool,
                                   FunctionRef<void(int64_t, std::span<float>)> visit) const {
  constexpr int64_t kCostOfWeight = 32;
  const Tensor tensor = AsFloats(*weights);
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
}

float NumberOf(const Node& node, std::string_view attribute, float otherwise) {
  const Attribute* found = node.FindAttribute(attribute);
  if (!found) return otherwise;
  if (!found->ints.empty()) return static_cast<float>(found->ints[0]);
  return found->floats.empty() ? 0 : found->floats[0];
}

Node CastNode(const std::string& input, const std::string& output, ElementType type) {
  return {"Cast", {input}, {output}, {Attribute("to", static_cast<int>(type))}};
}

std::span<const float> FloatsOf(const Tensor& tensor) {
  return {tensor.data<float>(), static_cast<size_t>(tensor.size())};
}

bool IsOrdinary(const StoredTensor& constant) {
  return LargestMagnitude(FloatsOf(AsFloats(constant))) < 1e30F;
}

bool HasCountsBeyond(const StoredTensor& constant, float limit) {
  const Tensor tensor = AsFloats(constant);
  const std::span<const float> values = FloatsOf(tensor);
  return std::all_of(values.begin(), values.end(), [](float x) { return x == std::trunc(x); }) &&
         LargestMagnitude(values) > limit;
}

GraphEditor::GraphEditor(Graph& graph, QuantizeJob& job, GraphEditor* outer)
    : graph_(graph), job_(job), outer_(outer) {
  const bool takes_16_bits = job.options.mode != QuantizeMode::kFloat16;
  for (const StoredTensor& tensor : graph.initializers) {
    const bool can_shrink = tensor.type == kFloat32 || (takes_16_bits && Is16BitFloat(tensor.type));
    if (can_shrink && !tensor.data.empty()) constants_[tensor.name] = {&tensor, tensor.type};
  }
  for (const ValueInfo& input : graph.inputs) constants_.erase(input.name);
  for (const ValueInfo& output : graph.outputs) outputs_.insert(output.name);
  for (Node& node : graph.nodes) {
    ir::ForEachRead(node, [&](const std::string& value) {
      const auto [entry, is_first] = readers_.emplace(value, &node);
      if (!is_first) entry->second = nullptr;
    });
    FollowConstant(node);
  }
}

void GraphEditor::FollowConstant(const Node& node) {
  const bool is_cast = IsStandard(node, "Cast");
  const Known* source = is_cast || IsStandard(node, "Transpose") ? Find(node.inputs[0]) : nullptr;
  if (!source) return;
  Known known = *source;
  if (is_cast) {
    if (NumberOf(node, "to", 0) != static_cast<int>(kFloat32)) return;
    known.type = kFloat32;
  } else {
    // Weights that are tied to an embedding table are read in this way.
    const Attribute* order = node.FindAttribute("perm");
    if (known.tensor->dims.size() != 2 || (order && order->ints != std::vector<int64_t>{1, 0})) {
      return;
    }
    known.is_transposed = !known.is_transposed;
  }
  constants_[node.outputs[0]] = known;
}

const GraphEditor::Known* GraphEditor::Find(std::string_view value) const {
  const auto found = constants_.find(value);
  if (found != constants_.end()) return &found->second;
  return outer_ ? outer_->Find(value) : nullptr;
}

const StoredTensor* GraphEditor::Constant(std::string_view value) const {
  const Known* known = Find(value);
  return known && !known->is_transposed ? known->tensor : nullptr;
}

Node* GraphEditor::OnlyReader(std::string_view value) const {
  const auto found = readers_.find(value);
  return found == readers_.end() || IsOutput(value) ? nullptr : found->second;
}

std::optional<WeightedLayer> GraphEditor::WeightsOf(const Node& node) const {
  using Kind = WeightedLayer::Kind;
  const bool is_product = IsStandard(node, "MatMul") || IsStandard(node, "Gemm");
  const bool is_table = IsStandard(node, "Gather") && NumberOf(node, "axis", 0) == 0;
  if ((!is_product && !is_table && !IsStandard(node, "Conv")) || job_.Excludes(node)) return {};
  const Known* known = Find(node.inputs[is_table ? 0 : 1]);
  if (!known || (known->is_transposed && !is_product)) return {};
  const StoredTensor& weights = *known->tensor;
  const size_t rank = weights.dims.size();
  if ((is_product || is_table ? rank != 2 : rank <= 2) || !IsOrdinary(weights)) return {};
  if (is_product) {
    const bool channels_first = known->is_transposed != (NumberOf(node, "transB", 0) != 0);
    return WeightedLayer{Kind::kProduct, &weights, known->type, channels_first};
  }
  if (is_table && (weights.dims[1] < kNarrowestTable || HasCountsBeyond(weights, 1))) return {};
  return WeightedLayer{is_table ? Kind::kTable : Kind::kConv, &weights, known->type};
}

std::optional<WeightedLayer> GraphEditor::LayerOf(const Node& node) const {
  std::optional<WeightedLayer> layer = WeightsOf(node);
  if (!layer || NumberOf(node, "transA", 0) != 0 || NumberOf(node, "alpha", 1) != 1) return {};
  if (node.HasInput(2)) {
    layer->bias = Constant(node.inputs[2]);
    const bool is_plain = IsBias(layer->bias, layer->channels()) && IsOrdinary(*layer->bias) &&
                          NumberOf(node, "beta", 1) == 1;
    return is_plain ? layer : std::nullopt;
  }
  const bool is_product = layer->kind == WeightedLayer::Kind::kProduct;
  Node* adder = is_product ? OnlyReader(node.outputs[0]) : nullptr;
  if (adder && IsStandard(*adder, "Add") && !job_.Excludes(*adder)) {
    const StoredTensor* bias = Constant(adder->inputs[adder->inputs[0] == node.outputs[0] ? 1 : 0]);
    if (IsBias(bias, layer->channels())) {
      layer->bias = bias;
      layer->bias_adder = adder;
    }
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

std::string GraphEditor::AddCast(const std::string& input, ElementType type,
                                 const std::string& name) {
  Add(CastNode(input, job_.names.Make(name), type));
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
