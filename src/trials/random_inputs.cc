#include "sard/random_inputs.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "analysis/input_sizes.h"
#include "base/arithmetic.h"
#include "base/split_mix.h"
#include "base/string_map.h"
#include "ir/graph_walk.h"
#include "sard/cancel.h"
#include "sym/polynomial.h"
#include "tensor/convert.h"

namespace sard {
namespace {

// SplitMix64. The standard library's distributions differ between its makers.
class Generator {
 public:
  // Each input has its own stream, so that its values do not depend on the other inputs.
  Generator(uint64_t seed, std::string_view name) : state_(seed) {
    for (const unsigned char c : name) state_ = Next() + c;
  }

  int64_t Below(int64_t bound) { return static_cast<int64_t>(Next() % bound); }
  double Signed() { return std::ldexp(static_cast<double>(Next() >> 11), -52) - 1; }

 private:
  uint64_t Next() { return NextRandomBits(state_); }

  uint64_t state_;
};

bool IsOneOf(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::find(choices.begin(), choices.end(), text) != choices.end();
}

// For each input that serves as indices, the size of the smallest axis that it indexes.
StringMap<int64_t> FindIndexBounds(const Graph& graph) {
  StringMap<Dims> shapes;
  StringMap<std::string> origins;
  for (const ValueInfo& input : graph.inputs) {
    shapes[input.name] = input.type.dims();
    origins[input.name] = input.name;
  }
  for (const StoredTensor& tensor : graph.initializers)
    shapes[tensor.name] = tensor.value_type().dims();

  StringMap<int64_t> bounds;
  ir::ForEachNode(graph.nodes, [&](const Node& node) {
    if (!node.HasInput(0) || !node.HasOutput(0)) return;
    if (IsOneOf(node.op_type, {"Cast", "Identity", "DequantizeLinear"}) &&
        shapes.contains(node.inputs[0])) {
      shapes[node.outputs[0]] = shapes[node.inputs[0]];
    }
    if (IsOneOf(node.op_type, {"Cast", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze",
                               "Transpose", "Slice", "Expand", "Tile"}) &&
        origins.contains(node.inputs[0])) {
      origins[node.outputs[0]] = origins[node.inputs[0]];
    }
    const bool indexes = node.op_type.starts_with("Gather") ||
                         node.op_type.starts_with("Scatter") || node.op_type.ends_with("Loss");
    if (!indexes || !node.HasInput(1) || !origins.contains(node.inputs[1])) return;
    int64_t size = 1;  // Where the size is not known, only 0 is safe.
    const Dims& dims = shapes[node.inputs[0]];
    const Attribute* attribute = node.FindAttribute("axis");
    int64_t axis = attribute && !attribute->ints.empty() ? attribute->ints[0]
                                                         : int64_t{node.op_type.ends_with("Loss")};
    if (axis < 0) axis += std::ssize(dims);
    if (!node.op_type.ends_with("ND") && axis >= 0 && axis < std::ssize(dims) &&
        dims[axis].is_number()) {
      size = std::max<int64_t>(dims[axis].number(), 1);
    }
    int64_t& bound = bounds.emplace(origins[node.inputs[1]], size).first->second;
    bound = std::min(bound, size);
  });
  return bounds;
}

class InputMaker {
 public:
  InputMaker(const Model& model, const RandomInputOptions& options)
      : options_(options), sizes_(options.dims), index_bounds_(FindIndexBounds(model.graph)) {
    for (const ValueInfo& input : model.graph.inputs) {
      const auto given = options.given.find(input.name);
      if (given == options.given.end() || !given->second.is_tensor()) continue;
      const Shape& shape = given->second.tensor().shape();
      for (int axis = 0; axis < shape.rank() && shape.rank() == input.type.rank(); ++axis) {
        if (input.type.dim(axis).is_symbol())
          sizes_.emplace(ToString(input.type.dim(axis)), shape[axis]);
      }
    }
    SolveSizes(model);
    SizeDecoderMask(inputs_);
  }

  // With the sizes that the options and the operators decide.
  const std::vector<ValueInfo>& inputs() const { return inputs_; }

  Value Make(const std::string& name, const ValueType& type, Generator& generator) {
    switch (type.kind()) {
      case ValueKind::kTensor:
      case ValueKind::kSparseTensor: return MakeTensor(name, type, generator);
      case ValueKind::kOptional: return Value::Optional(Make(name, type.item(), generator));
      case ValueKind::kSequence: return Value::Sequence({Make(name, type.item(), generator)});
      case ValueKind::kMap:
        return Value::Map(MakeTensor(name, ValueType(type.element_type(), {1}), generator),
                          {Make(name, type.item(), generator)});
      default: FailType(type);
    }
  }

 private:
  [[noreturn]] static void FailType(const ValueType& type) {
    Fail<InputError>("its type {} says too little to make up a value. Give it one yourself.", type);
  }

  void SolveSizes(const Model& model) {
    const analysis::Environment environment = analysis::Describing(
        {.model = &model, .limits = options_.limits, .fixed_dims = {sizes_.begin(), sizes_.end()}});
    const analysis::Scope reader(environment);
    analysis::InputTypes types;
    for (const ValueInfo& input : model.graph.inputs) {
      const auto given = options_.given.find(input.name);
      const bool is_given = given != options_.given.end() && given->second.is_tensor();
      const ValueType type = is_given ? ValueType::Of(given->second) : reader.Interpret(input.type);
      // A size that is not 0 cancels from an equation.
      types[input.name] =
          type.MapDims([](const Dim& size) { return size.Substitute(sym::AtLeastOne); });
    }
    analysis::SolveEqualSizes(environment, model.graph, types);
    for (const ValueInfo& input : model.graph.inputs)
      inputs_.emplace_back(input.name, types.at(input.name));
  }

  // A language model's mask spans the cached tokens and the new ones. Exporters give that sum a
  // name of its own, and these are the input names that they use.
  void SizeDecoderMask(const std::vector<ValueInfo>& inputs) {
    const auto find = [&](std::string_view prefix, int rank) {
      return std::find_if(inputs.begin(), inputs.end(), [&](const ValueInfo& input) {
        return input.name.starts_with(prefix) && input.type.rank() == rank;
      });
    };
    const auto tokens = find("input_ids", 2);
    const auto cache = find("past", 4);
    const auto mask = find("attention_mask", 2);
    if (tokens == inputs.end() || cache == inputs.end() || mask == inputs.end()) return;
    const Dim& total = mask->type.dim(1);
    const Dim& fresh = tokens->type.dim(1);
    const Dim& past = cache->type.dim(2);
    if (total.is_symbol() && total != fresh && total != past) {
      sizes_.emplace(ToString(total), CheckedAdd(SizeOf(past), SizeOf(fresh)));
    }
  }

  int64_t SizeOf(const Dim& dim) const {
    const Dim size = dim.Substitute([&](const Dim& symbol) -> std::optional<Dim> {
      const auto named = sizes_.find(ToString(symbol));
      return named == sizes_.end() || symbol.has_unknown() ? options_.default_size : named->second;
    });
    return size.is_number() && size.number() >= 0 ? size.number() : options_.default_size;
  }

  Tensor Allocate(const ValueType& type) {
    if (!type.has_rank() || !IsKnown(type.element_type())) FailType(type);
    Shape shape;
    for (const Dim& dim : type.dims()) shape.push_back(SizeOf(dim));
    used_ = CheckedAdd(used_, CheckedMul(shape.NumElements(),
                                         static_cast<int64_t>(ElementSize(type.element_type()))));
    if (used_ > options_.limits.max_memory) {
      Fail<LimitError>(
          "with the shape {}, the inputs take {} bytes of memory, but the limit is {}. Use smaller "
          "sizes.",
          shape, used_, options_.limits.max_memory);
    }
    return {type.element_type(), shape};
  }

  Tensor MakeTensor(const std::string& name, const ValueType& value_type, Generator& generator) {
    Tensor tensor = Allocate(value_type);
    const ElementType type = tensor.type();
    std::string lower = name;
    for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    const auto mentions = [&](std::string_view word) {
      return lower.find(word) != std::string::npos;
    };
    const auto bound = index_bounds_.find(name);
    const bool is_index = bound != index_bounds_.end() && !IsFloat(type);
    const bool is_position = IsInteger(type) && mentions("position") && tensor.rank() > 0;
    const bool is_ones = !is_index && (mentions("mask") || (IsInteger(type) && mentions("len")));

    if (type == kString) {
      for (std::string& text : std::span(tensor.data<std::string>(), tensor.size()))
        text = std::to_string(generator.Below(1000));
    } else if (type == kComplex64 || type == kComplex128) {
      Tensor parts = Tensor::View(type == kComplex64 ? kFloat32 : kFloat64, {2 * tensor.size()},
                                  tensor.bytes());
      Fill(parts, [&](int64_t) { return generator.Signed(); });
    } else if (is_ones) {
      Fill(tensor, [](int64_t) { return 1.0; });
    } else if (IsFloat(type)) {
      Fill(tensor, [&](int64_t) { return type == kFloat8E8M0 ? 1 : generator.Signed(); });
    } else {
      // Wide integers are counts or divisors more often than data, so they are small and not 0.
      const bool narrow = BitWidth(type) <= 8;
      int64_t count = narrow ? int64_t{1} << BitWidth(type) : 4;
      if (type == kBool) count = 2;
      if (is_index)
        count = std::min(bound->second,
                         type == kBool ? 2 : int64_t{1} << std::min(BitWidth(type) - 1, 31));
      Fill(tensor, [&](int64_t index) {
        if (is_position)
          return static_cast<double>(index % tensor.shape().back() %
                                     (is_index ? count : INT64_MAX));
        return static_cast<double>(generator.Below(count) + (is_index || narrow ? 0 : 1));
      });
    }
    return tensor;
  }

  static void Fill(Tensor& tensor, FunctionRef<double(int64_t index)> element) {
    constexpr int64_t kBatch = 1024;
    double values[kBatch];
    for (int64_t first = 0; first < tensor.size(); first += kBatch) {
      CheckCancelled();
      const int64_t count = std::min(kBatch, tensor.size() - first);
      for (int64_t i = 0; i < count; ++i) values[i] = element(first + i);
      ConvertElements(kFloat64, values, tensor.type(),
                      tensor.bytes() + first * ElementSize(tensor.type()), count);
    }
  }

  const RandomInputOptions& options_;
  std::map<std::string, int64_t> sizes_;
  StringMap<int64_t> index_bounds_;
  std::vector<ValueInfo> inputs_;
  int64_t used_ = 0;
};

}  // namespace

std::map<std::string, Value> RandomInputs(const Model& model, const RandomInputOptions& options) {
  StringSet initialized;
  for (const StoredTensor& tensor : model.graph.initializers) initialized.insert(tensor.name);
  for (const SparseTensor& tensor : model.graph.sparse_initializers)
    initialized.insert(tensor.values.name);
  InputMaker maker(model, options);
  std::map<std::string, Value> inputs = options.given;
  for (const ValueInfo& input : maker.inputs()) {
    if (initialized.contains(input.name) || inputs.contains(input.name)) continue;
    try {
      Generator generator(options.seed, input.name);
      inputs[input.name] = maker.Make(input.name, input.type, generator);
    } catch (Error& error) {
      error.AddPlace("input " + Quoted(input.name));
      throw;
    }
  }
  return inputs;
}

}  // namespace sard
