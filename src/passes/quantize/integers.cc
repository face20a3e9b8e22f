// Writing layers with integer weights, in the spellings that engines recognise and fuse.
#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/format.h"
#include "passes/quantize/passes.h"

namespace sard::passes {
namespace {

using Kind = WeightedLayer::Kind;
using Names = std::vector<std::string>;
using Floats = std::vector<float>;

struct ActivationGrid {
  float scale;
  uint8_t zero_point;
};

Interval RangeOf(const Histogram& histogram, const QuantizeOptions& options) {
  if (options.calibration == Calibration::kLeastError) return histogram.LeastError();
  return options.calibration == Calibration::kRange ? histogram.Range()
                                                    : histogram.Percentile(options.percentile);
}

ActivationGrid GridOf(Interval range) {
  // A value that was always 0 gets the range from 0 to 1, which lies within that of any clamp.
  const float width = range.high / 255 - range.low / 255;
  const float scale = width > 0 ? std::max(width, 1e-12F) : 1.F / 255;
  return {scale, static_cast<uint8_t>(std::min(std::round(-range.low / scale), 255.F))};
}

// The scale at which products with bytes add up to a quarter of int32's range at most. The rest is
// left to rounding and the bias. Only rows of over 16,000 weights can need it.
float LeastScaleOfSum(std::span<const float> weights) {
  double total = 0;
  for (const float weight : weights) total += std::abs(weight);
  return static_cast<float>(total * 255 * 0x1p-29);
}

// What a layer's weights are rounded with, and what comes of it.
class LayerRounding {
 public:
  // `inputs` is null if the layer was not calibrated.
  LayerRounding(const WeightedLayer& layer, const Moments* inputs, ThreadPool& pool)
      : layer_(layer), inputs_(inputs), pool_(pool), length_(layer.length()) {
    if (layer.bias) bias = layer.bias->ToTensor().ToVector<float>();
    for (int64_t i = 0; inputs && layer.bias && i < inputs->channels(); ++i) {
      means_.insert(means_.end(), layer.taps(), static_cast<float>(inputs->Mean(i)));
    }
  }

  // `sum_scale` is the scale of the input, if the bias will be added to the integer sums. The
  // input has been divided by `factors`, if there are any.
  void ToBytes(bool is_signed, float sum_scale, const Floats& factors) {
    const int64_t channels = layer_.channels();
    const ElementType type = is_signed ? kInt8 : kUInt8;
    const int zero = is_signed ? 0 : 128;
    const bool is_product = layer_.kind == Kind::kProduct;
    codes = Tensor(type, is_product ? Shape{length_, channels} : Shape(layer_.weights->dims));
    scales = Tensor(kFloat32, {channels});
    zero_points = Tensor::Of({channels}, std::vector<int32_t>(channels, zero), type);
    const int64_t stride = is_product ? channels : 1;
    layer_.ForEachChannel(pool_, [&](int64_t channel, std::span<float> row) {
      const double mean = MeanOutput(channel, row);
      for (size_t i = 0; i < factors.size(); ++i) row[i] *= factors[i];
      const float least = std::max(sum_scale > 0 ? LeastScale(channel, sum_scale) : 0,
                                   layer_.kind == Kind::kTable ? 0 : LeastScaleOfSum(row));
      const float scale = RoundToBytes(row, layer_.kind == Kind::kTable ? 0 : layer_.taps(), least);
      scales.data<float>()[channel] = scale;
      std::byte* code = codes.bytes() + channel * (is_product ? 1 : length_);
      for (int64_t i = 0; i < length_; ++i) {
        code[i * stride] = static_cast<std::byte>(static_cast<int>(row[i]) + zero);
      }
      for (size_t i = 0; i < factors.size(); ++i) row[i] /= factors[i];
      Correct(channel, mean - scale * MeanOutput(channel, row));
    });
  }

  void ToNibbles(int64_t block_size) {
    const int64_t channels = layer_.channels();
    const Floats importance = Importance();
    codes = Tensor(kInt4, {length_, channels});
    scales = Tensor(kFloat32, {DivideUp(length_, block_size), channels});
    zero_points = Tensor(kInt4, scales.shape());
    std::byte* const code = codes.bytes();
    layer_.ForEachChannel(pool_, [&](int64_t channel, std::span<float> row) {
      const double mean = MeanOutput(channel, row);
      for (int64_t first = 0; first < length_; first += block_size) {
        const std::span<float> block = row.subspan(first, std::min(block_size, length_ - first));
        const BlockGrid grid = RoundToNibbles(block, &importance[first]);
        const int64_t at = first / block_size * channels + channel;
        scales.data<float>()[at] = grid.scale;
        zero_points.bytes()[at] = static_cast<std::byte>(grid.zero_point & 15);
        for (int64_t i = first; float& weight : block) {
          code[i++ * channels + channel] = static_cast<std::byte>(static_cast<int>(weight) & 15);
          weight = (weight - static_cast<float>(grid.zero_point)) * grid.scale;
        }
      }
      Correct(channel, mean - MeanOutput(channel, row));
    });
  }

  // The scale at which the channel's bias takes half of int32's range, and leaves half to the sum.
  float LeastScale(int64_t channel, float sum_scale) const {
    return std::abs(bias[channel]) / (sum_scale * 0x1p30F);
  }

  Tensor codes;
  Tensor scales;
  Tensor zero_points;
  Floats bias;  // Moved so that, over the data, each channel's mean stays what it was.

 private:
  double MeanOutput(int64_t channel, std::span<const float> row) const {
    if (means_.empty()) return 0;
    const int64_t groups = std::ssize(means_) / length_;
    const float* mean = &means_[channel * groups / layer_.channels() * length_];
    double sum = 0;
    for (const float weight : row) sum += double{weight} * *mean++;
    return sum;
  }

  void Correct(int64_t channel, double shift) {
    if (!means_.empty()) bias[channel] += static_cast<float>(shift);
  }

  // An error in a weight counts by the power of its input, less the mean that a bias takes up. A
  // floor keeps the weights of inputs that were quiet in the data.
  Floats Importance() const {
    Floats importance(length_, 0.05F);
    std::vector<double> powers;
    double total = 0;
    for (int64_t i = 0; inputs_ && i < length_; ++i) {
      const double mean = means_.empty() ? 0 : inputs_->Mean(i);
      total += powers.emplace_back(std::max(inputs_->MeanSquare(i) - mean * mean, 0.0));
    }
    for (int64_t i = 0; total > 0 && i < length_; ++i) {
      importance[i] += static_cast<float>(powers[i] / total * static_cast<double>(length_));
    }
    return importance;
  }

  const WeightedLayer& layer_;
  const Moments* inputs_;
  ThreadPool& pool_;
  int64_t length_;
  Floats means_;  // For each weight of a channel, in each group.
};

class IntegerWriter {
 public:
  IntegerWriter(LayerEditor& editor, const IntegerPlan& plan, QuantizeJob& job)
      : editor_(editor), plan_(plan), job_(job), options_(job.options) {}

  void Run() {
    editor_.RebuildAll(
        [&](Node& node) {
          Write(node);
          job_.FinishNode();
        },
        [&](LayerEditor& inner) { IntegerWriter(inner, {}, job_).Run(); });
  }

 private:
  struct Grid {
    float scale;
    Names parameters;  // The scale and the zero point.
  };
  // What a layer reads in place of its input.
  struct Operand {
    std::string name;
    Floats factors = {};
  };
  // The names of a layer's weights, and its bias.
  struct Weights {
    std::string codes, scales, zero_points;
    Floats scale_values;
    Floats bias;
  };

  void Write(Node& node) {
    const std::string result = node.HasOutput(0) ? node.outputs[0] : "";
    if (plan_.clamps.contains(result)) return AddPair(node.inputs[0], result, result);
    QuantizeRecurrentWeights(editor_, job_, node);
    const std::optional<WeightedLayer> layer = editor_.LayerOf(node);
    const bool is_int4 = options_.mode == QuantizeMode::kInt4;
    if (layer && !(is_int4 && layer->kind == Kind::kConv)) {
      ++job_.quantized[node.op_type];
      if (layer->kind == Kind::kTable) return WriteTable(node, *layer);
      if (is_int4) return WriteInt4(node, *layer);
      // Calibration cannot see into a subgraph, so its layers find their ranges as they run.
      if (!plan_.integer_nodes.contains(result)) return WriteDynamic(node, *layer);
      UseStaticWeights(node, *layer);
    }
    if (plan_.integer_nodes.contains(result)) {
      for (std::string& input : std::span(node.inputs).first(layer ? 1 : node.inputs.size())) {
        input = InEightBits(input);
      }
    }
    if (!plan_.integer_results.contains(result)) return editor_.Add(std::move(node));
    const std::string exact = node.outputs[0] = editor_.NewName(result + "_exact");
    editor_.Add(std::move(node));
    AddPair(exact, result, result);
  }

  const Grid& GridFor(const std::string& value) {
    const std::string& source = grids_.contains(value) ? value : plan_.range_sources.at(value);
    if (!grids_.contains(source)) AddGrid(source, RangeOf(plan_.histograms.at(source), options_));
    return grids_[source];
  }

  void AddGrid(const std::string& value, Interval range) {
    const ActivationGrid grid = GridOf(range);
    grids_[value] = {
        grid.scale,
        {editor_.AddConstant(Tensor::Of<float>({}, {grid.scale}), value + "_scale"),
         editor_.AddConstant(Tensor::Of<uint8_t>({}, {grid.zero_point}), value + "_zero_point")}};
  }

  // Smooths the input of a product, unless its weights are shared, or the range that was asked for
  // cannot be told from those of the channels.
  Operand OperandOf(const Node& node, const WeightedLayer& layer) {
    const std::string& input = node.inputs[0];
    const bool is_static = options_.mode == QuantizeMode::kStatic;
    if (layer.kind != Kind::kProduct || !plan_.product_inputs.contains(input) ||
        plan_.integer_results.contains(input) || editor_.IsShared(node.inputs[1]) ||
        (is_static && options_.calibration == Calibration::kPercentile)) {
      return {input};
    }
    if (smoothed_.contains(input)) return smoothed_[input];
    const Moments& moments = plan_.product_inputs.at(input);
    // From a few rows, a channel may only seem small. The narrower range would then clip it.
    constexpr double kFewestRows = 512;
    if (is_static && moments.count() < kFewestRows) return {input};
    Operand& operand = smoothed_[input] = {input, SmoothingFactors(moments)};
    if (operand.factors.empty()) return operand;
    Floats inverses;
    Interval range;
    for (int64_t i = 0; i < moments.channels(); ++i) {
      const float inverse = inverses.emplace_back(1 / operand.factors[i]);
      range = {std::min(range.low, moments.Range(i).low * inverse),
               std::max(range.high, moments.Range(i).high * inverse)};
    }
    const std::string constant =
        editor_.AddConstant(Tensor::Of({moments.channels()}, inverses), input + "_smoothing");
    operand.name = editor_.Add("Mul", {input, constant}, input + "_smoothed");
    if (is_static) AddGrid(operand.name, range);
    return operand;
  }

  // Takes `input` through 8 bits, on the grid of `value`.
  void AddPair(const std::string& input, const std::string& value, const std::string& output) {
    const Names& grid = GridFor(value).parameters;
    const std::string codes =
        editor_.Add("QuantizeLinear", {input, grid[0], grid[1]}, value + "_quantized");
    editor_.Add(Node("DequantizeLinear", {codes, grid[0], grid[1]}, {output}));
  }

  // What an integer node reads for a value. Other readers keep the exact one, if there is one.
  std::string InEightBits(const std::string& value) {
    const bool has_range = plan_.range_sources.contains(value) || grids_.contains(value);
    if (!has_range || plan_.integer_results.contains(value)) return value;
    std::string& rounded = rounded_[value];
    if (rounded.empty()) AddPair(value, value, rounded = editor_.NewName(value + "_dequantized"));
    return rounded;
  }

  // `sum_scale` is as for ToBytes. A weight that several nodes share is rounded for the first.
  Weights Round(const Node& node, const WeightedLayer& layer, float sum_scale = 0) {
    const StringMap<Moments>& moments =
        layer.kind == Kind::kConv ? plan_.conv_inputs : plan_.product_inputs;
    const auto inputs = moments.find(node.inputs[0]);
    const bool calibrated =
        layer.kind != Kind::kTable && inputs != moments.end() && inputs->second.channels() > 0;
    LayerRounding rounding(layer, calibrated ? &inputs->second : nullptr, job_.pool);
    const std::string& name = layer.weights->name;
    const bool is_static = plan_.integer_nodes.contains(node.outputs[0]);
    const bool is_int4 = options_.mode == QuantizeMode::kInt4 && layer.kind == Kind::kProduct;
    // ONNX Runtime refuses 4-bit weights that come from an outer graph.
    LayerEditor& owner = is_int4 ? editor_ : editor_.OwnerOf(*layer.weights);
    const std::string key = Format("{} {} {} {} {}", static_cast<int>(layer.kind),
                                   layer.channels_first, is_static, owner.depth(), name);
    if (const Names* made = editor_.Recall(key)) {
      const Floats scales = is_static ? static_scales_.at(key) : Floats();
      bool fits = true;
      for (int64_t i = 0; sum_scale > 0 && i < layer.channels(); ++i) {
        fits = fits && scales[i] >= rounding.LeastScale(i, sum_scale);
      }
      if (fits) return {(*made)[0], (*made)[1], (*made)[2], scales, rounding.bias};
    }
    if (is_int4) {
      rounding.ToNibbles(options_.block_size);
    } else {
      rounding.ToBytes(options_.signed_weights, sum_scale, OperandOf(node, layer).factors);
      if (!is_static) ShapeForBroadcast(layer, rounding);
    }
    const Names made = {owner.AddConstant(rounding.codes, name + "_quantized"),
                        owner.AddConstant(rounding.scales, name + "_scale"),
                        owner.AddConstant(rounding.zero_points, name + "_zero_point")};
    owner.Remember(key, made);
    if (is_static) static_scales_[key] = rounding.scales.ToVector<float>();
    return {made[0], made[1], made[2], is_static ? static_scales_[key] : Floats(), rounding.bias};
  }

  // The shape that broadcasts along the channels of the layer's output.
  static Shape ChannelShape(const WeightedLayer& layer) {
    const int rank = static_cast<int>(layer.weights->dims.size());
    Shape shape = Shape::Filled(layer.kind == Kind::kTable ? 2 : rank - 1, 1);
    shape[0] = layer.channels();
    return shape;
  }

  // Where a Mul applies the scales, the integer operator takes one zero point for all channels.
  static void ShapeForBroadcast(const WeightedLayer& layer, LayerRounding& rounding) {
    rounding.scales = rounding.scales.Reshaped(ChannelShape(layer));
    if (layer.kind == Kind::kProduct) return;
    const Tensor zeros = rounding.zero_points;
    rounding.zero_points = Tensor::Of<int32_t>({}, {zeros.At<int32_t>(0)}, zeros.type());
  }

  // Gives the Add after a MatMul the corrected bias.
  void UpdateAdder(const WeightedLayer& layer, const Floats& bias) {
    if (!layer.bias_adder || bias == layer.bias->ToTensor().ToVector<float>()) return;
    editor_.SetInput(
        *layer.bias_adder, editor_.Constant(layer.bias_adder->inputs[0]) ? 0 : 1,
        editor_.AddConstant(Tensor::Of(layer.bias->dims, bias), layer.bias->name + "_corrected"));
  }

  // Adds `last`, which computes the layer without its bias, to make the node's output.
  void Finish(Node last, const Node& node, const WeightedLayer& layer, const Floats& bias) {
    UpdateAdder(layer, bias);
    last.outputs = node.outputs;
    if (!node.HasInput(2)) return editor_.Add(std::move(last));
    const std::string product = last.outputs[0] = editor_.NewName(node.outputs[0] + "_unbiased");
    editor_.Add(std::move(last));
    const std::string shift =
        editor_.AddConstant(Tensor::Of(ChannelShape(layer), bias), layer.bias->name + "_channels");
    editor_.Add(Node("Add", {product, shift}, node.outputs));
  }

  // Only the rows that are looked up are dequantised, each with its own scale.
  void WriteTable(Node& node, const WeightedLayer& layer) {
    const Weights table = Round(node, layer);
    const std::string result = node.outputs[0];
    const std::string scales =
        editor_.Add("Gather", {table.scales, node.inputs[1]}, result + "_scale");
    node.inputs[0] = table.codes;
    const std::string codes = node.outputs[0] = editor_.NewName(result + "_quantized");
    editor_.Add(std::move(node));
    const std::string one = editor_.AddConstant(Tensor::Of<float>({}, {1}), "unit_scale");
    const std::string steps =
        editor_.Add("DequantizeLinear", {codes, one, table.zero_points}, result + "_steps");
    editor_.Add(Node("Mul", {steps, scales}, {result}));
  }

  void WriteInt4(const Node& node, const WeightedLayer& layer) {
    const Weights weights = Round(node, layer);
    const std::string matrix =
        editor_.Add("DequantizeLinear", {weights.codes, weights.scales, weights.zero_points},
                    layer.weights->name + "_dequantized",
                    {Attribute("axis", 0), Attribute("block_size", options_.block_size)});
    Node product("MatMul", {node.inputs[0], matrix}, {});
    product.name = node.name;
    Finish(std::move(product), node, layer, weights.bias);
  }

  void WriteDynamic(const Node& node, const WeightedLayer& layer) {
    const Weights weights = Round(node, layer);
    const std::string input = OperandOf(node, layer).name;
    const std::string& result = node.outputs[0];
    Names& quantized = dynamic_[input];
    if (quantized.empty()) {
      for (const char* part : {"_quantized", "_scale", "_zero_point"}) {
        quantized.push_back(editor_.NewName(input + part));
      }
      editor_.Add(Node("DynamicQuantizeLinear", {input}, quantized));
    }
    const bool is_conv = layer.kind == Kind::kConv;
    const std::string sums = editor_.NewName(result + "_sums");
    Node product(is_conv ? "ConvInteger" : "MatMulInteger",
                 {quantized[0], weights.codes, quantized[2], weights.zero_points}, {sums});
    product.name = node.name;
    if (is_conv) product.attributes = node.attributes;
    editor_.Add(std::move(product));
    const std::string floats = editor_.AddCast(sums, kFloat32, result + "_steps");
    const std::string scales =
        editor_.Add("Mul", {quantized[1], weights.scales}, result + "_scale");
    Finish(Node("Mul", {floats, scales}, {}), node, layer, weights.bias);
  }

  void UseStaticWeights(Node& node, const WeightedLayer& layer) {
    const std::string input = OperandOf(node, layer).name;
    const float input_scale = GridFor(input).scale;
    const Weights weights = Round(node, layer, node.HasInput(2) ? input_scale : 0);
    node.inputs[0] = input;
    node.inputs[1] =
        editor_.Add("DequantizeLinear", {weights.codes, weights.scales, weights.zero_points},
                    layer.weights->name + "_dequantized",
                    {Attribute("axis", layer.kind == Kind::kConv ? 0 : 1)});
    node.RemoveAttribute("transB");
    if (!node.HasInput(2)) return UpdateAdder(layer, weights.bias);
    const Shape shape = {layer.channels()};
    Tensor codes(kInt32, shape), scales(kFloat32, shape);
    for (int64_t i = 0; i < shape[0]; ++i) {
      const float scale = scales.data<float>()[i] = input_scale * weights.scale_values[i];
      codes.data<int32_t>()[i] = static_cast<int32_t>(
          std::clamp<double>(std::round(double{weights.bias[i]} / scale), INT32_MIN, INT32_MAX));
    }
    const std::string& name = layer.bias->name;
    node.inputs[2] = editor_.Add("DequantizeLinear",
                                 {editor_.AddConstant(codes, name + "_quantized"),
                                  editor_.AddConstant(scales, name + "_scale"),
                                  editor_.AddConstant(Tensor(kInt32, shape), name + "_zero_point")},
                                 name + "_dequantized", {Attribute("axis", 0)});
  }

  LayerEditor& editor_;
  const IntegerPlan& plan_;
  QuantizeJob& job_;
  const QuantizeOptions& options_;
  StringMap<Grid> grids_;
  StringMap<Operand> smoothed_;
  StringMap<std::string> rounded_;
  StringMap<Names> dynamic_;  // The outputs of each value's DynamicQuantizeLinear.
  StringMap<Floats> static_scales_;
};

}  // namespace

void ConvertToIntegers(Graph& graph, const IntegerPlan& plan, QuantizeJob& job) {
  job.CountNodes(graph);
  LayerEditor editor(graph, job);
  IntegerWriter(editor, plan, job).Run();
}

}  // namespace sard::passes
