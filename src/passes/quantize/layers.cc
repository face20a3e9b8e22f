#include "passes/quantize/layers.h"

#include <algorithm>
#include <cmath>

#include "ir/graph_walk.h"
#include "passes/quantize/numerics.h"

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

LayerEditor::LayerEditor(Graph& graph, QuantizeJob& job, LayerEditor* outer)
    : GraphEditor(graph, job.names), job_(job), outer_(outer) {
  StartIndex();
  const bool takes_16_bits = job.options.mode != QuantizeMode::kFloat16;
  for (const StoredTensor& tensor : graph.initializers) {
    const bool can_shrink = tensor.type == kFloat32 || (takes_16_bits && Is16BitFloat(tensor.type));
    const IndexedValue& value = Find(tensor.name);
    if (can_shrink && !tensor.data.empty() && value.origin == IndexedValue::Origin::kConstant) {
      constants_[tensor.name] = {&tensor, tensor.type, /*is_shared=*/!value.OnlyReader()};
    }
  }
  for (const Node& node : index().nodes()) FollowConstant(node);
}

void LayerEditor::FollowConstant(const Node& node) {
  const bool is_cast = IsStandard(node, "Cast");
  const Known* source =
      is_cast || IsStandard(node, "Transpose") ? FindConstant(node.inputs[0]) : nullptr;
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
  known.is_shared |= !Find(node.outputs[0]).OnlyReader();
  constants_[node.outputs[0]] = known;
}

const LayerEditor::Known* LayerEditor::FindConstant(std::string_view value) const {
  const auto found = constants_.find(value);
  if (found != constants_.end()) return &found->second;
  return outer_ ? outer_->FindConstant(value) : nullptr;
}

const StoredTensor* LayerEditor::Constant(std::string_view value) const {
  const Known* known = FindConstant(value);
  return known && !known->is_transposed ? known->tensor : nullptr;
}

std::optional<WeightedLayer> LayerEditor::WeightsOf(const Node& node) const {
  using Kind = WeightedLayer::Kind;
  const bool is_product = IsStandard(node, "MatMul") || IsStandard(node, "Gemm");
  const bool is_table = IsStandard(node, "Gather") && NumberOf(node, "axis", 0) == 0;
  if ((!is_product && !is_table && !IsStandard(node, "Conv")) || job_.Excludes(node)) return {};
  const Known* known = FindConstant(node.inputs[is_table ? 0 : 1]);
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

std::optional<WeightedLayer> LayerEditor::LayerOf(const Node& node) const {
  std::optional<WeightedLayer> layer = WeightsOf(node);
  if (!layer || NumberOf(node, "transA", 0) != 0 || NumberOf(node, "alpha", 1) != 1) return {};
  if (node.HasInput(2)) {
    layer->bias = Constant(node.inputs[2]);
    const bool is_plain = IsBias(layer->bias, layer->channels()) && IsOrdinary(*layer->bias) &&
                          NumberOf(node, "beta", 1) == 1;
    return is_plain ? layer : std::nullopt;
  }
  const bool is_product = layer->kind == WeightedLayer::Kind::kProduct;
  const Node* adder = is_product ? Find(node.outputs[0]).OnlyReader() : nullptr;
  if (adder && IsStandard(*adder, "Add") && !job_.Excludes(*adder)) {
    const StoredTensor* bias = Constant(adder->inputs[adder->inputs[0] == node.outputs[0] ? 1 : 0]);
    if (IsBias(bias, layer->channels())) {
      layer->bias = bias;
      layer->bias_adder = adder;
    }
  }
  return layer;
}

void LayerEditor::RebuildAll(FunctionRef<void(Node&)> visit,
                             FunctionRef<void(LayerEditor&)> enter) {
  Rebuild([&](Node& node) {
    ir::ForEachSubgraph(node, [&](Graph& subgraph) {
      LayerEditor inner(subgraph, job_, this);
      enter(inner);
    });
    visit(node);
  });
}

std::string LayerEditor::AddCast(const std::string& input, ElementType type,
                                 const std::string& name) {
  std::string result = NewName(name);
  Add(CastNode(input, result, type));
  return result;
}

LayerEditor& LayerEditor::OwnerOf(const StoredTensor& constant) {
  return constants_.contains(constant.name) ? *this : outer_->OwnerOf(constant);
}

void LayerEditor::Remember(const std::string& key, std::vector<std::string> names) {
  notes_[key] = std::move(names);
}

const std::vector<std::string>* LayerEditor::Recall(const std::string& key) const {
  const auto found = notes_.find(key);
  if (found != notes_.end()) return &found->second;
  return outer_ ? outer_->Recall(key) : nullptr;
}

}  // namespace sard::passes
