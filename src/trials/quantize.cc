#include "sard/quantize.h"

#include <algorithm>
#include <bit>

#include "base/format.h"
#include "ir/graph_walk.h"
#include "passes/convert/ir_version.h"
#include "passes/optimize.h"
#include "passes/quantize/passes.h"
#include "sard/convert.h"
#include "sard/inline.h"
#include "sard/random_inputs.h"
#include "sard/session.h"
#include "trials/drift_meter.h"

namespace sard {
namespace {

using Feeds = std::map<std::string, Value>;

void CheckOptions(const QuantizeOptions& options) {
  if (options.mode == QuantizeMode::kStatic && !options.data) {
    Fail<InputError>(
        "the static mode takes its ranges from data, but there is none. Give some typical inputs, "
        "or use the dynamic mode.");
  }
  if (!(options.percentile > 50 && options.percentile <= 100)) {
    Fail<InputError>("the percentile is {}. Use one above 50 and up to 100, such as 99.99.",
                     options.percentile);
  }
  const int64_t block = options.block_size;
  if (block < 16 || block > 256 || !std::has_single_bit(static_cast<uint64_t>(block))) {
    Fail<InputError>("the block size is {}. Use 16, 32, 64, 128 or 256.", block);
  }
  if (options.measured_runs < 0 || options.threads < 0) {
    Fail<InputError>("there are {} measured runs and {} threads. Use 0 or more of each.",
                     options.measured_runs, options.threads);
  }
}

// Many exporters list every weight as an input. A lone number is more likely a real option.
void MakeWeightsConstant(Graph& graph) {
  StringSet weights;
  for (const StoredTensor& tensor : graph.initializers) {
    const bool is_float = tensor.type == kFloat32 || passes::Is16BitFloat(tensor.type);
    if (is_float && !tensor.dims.empty()) weights.insert(tensor.name);
  }
  std::erase_if(graph.inputs, [&](const ValueInfo& input) { return weights.contains(input.name); });
}

// More than a little would turn weights that are tied through a Transpose into two. But PyTorch
// reorders the gates of a recurrent layer with Slices, and each of those counts as growth.
int64_t GrowthToAllow(const Graph& graph) {
  int64_t largest = 0;
  StringSet weights;
  for (const StoredTensor& tensor : graph.initializers) {
    largest = std::max<int64_t>(largest, tensor.data.size());
    weights.insert(tensor.name);
  }
  const bool computes_gates = std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return passes::IsRecurrent(node) && node.HasInput(2) && !weights.contains(node.inputs[2]);
  });
  return std::max<int64_t>(4096, computes_gates ? largest : 0);
}

// The model as the passes need it.
Model Prepared(Model model, const QuantizeOptions& options) {
  // DynamicQuantizeLinear came with opset 11, scales by channel with 13, and blocks with 21.
  const int64_t opset = options.mode == QuantizeMode::kInt4     ? 21
                        : options.mode == QuantizeMode::kStatic ? 13
                                                                : 11;
  if (model.ir_version < 4) passes::FitIrVersion(model);
  MakeWeightsConstant(model.graph);
  Inline(model, {.registry = options.registry, .limits = options.limits});
  ir::SortNodes(model.graph.nodes);
  if (FindOpset(model.opsets).value_or(opset) < opset) {
    Convert(model, opset, {.registry = options.registry, .limits = options.limits});
  }
  Optimize(model, {.max_growth = GrowthToAllow(model.graph),
                   .limits = options.limits,
                   .registry = options.registry});
  const int64_t version = FindOpset(model.opsets).value_or(opset);
  ir::ForEachNode(model.graph.nodes, [&](const Node& node) {
    if (!CanonicalDomain(node.domain).empty()) return;
    const auto schema = options.registry.Find(node.op_type, "", version);
    for (const std::string& fault : schema ? schema->Verify(node) : std::vector<std::string>()) {
      Fail<ModelError>("{}: {}", ir::DescribeNode(node), fault);
    }
  });
  ir::RenameShadowingValues(model.graph);
  return model;
}

Session Compile(const Model& model, std::vector<std::string> outputs,
                const QuantizeOptions& options, Backend backend = Backend::kCpu) {
  return Session(Program(model, {.backend = backend,
                                 .threads = options.threads,
                                 .outputs = std::move(outputs),
                                 .limits = options.limits,
                                 .registry = options.registry}));
}

// The cpu back end computes 16-bit nodes in float, and so would hide what they lose. It is much
// faster, and as true for all other models.
Backend JudgeOf(const Model& model) {
  StringSet narrow;  // Such values come only from these and from Casts.
  const auto scan = [&](const Graph& graph) {
    for (const StoredTensor& tensor : graph.initializers) {
      if (passes::Is16BitFloat(tensor.type)) narrow.insert(tensor.name);
    }
    for (const ValueInfo& input : graph.inputs) {
      if (passes::Is16BitFloat(input.type.element_type())) narrow.insert(input.name);
    }
  };
  scan(model.graph);
  bool has_narrow_node = false;
  ir::ForEachNode(model.graph.nodes, [&](const Node& node) {
    ir::ForEachSubgraph(node, scan);
    if (passes::IsStandard(node, "Cast")) {
      const auto type = static_cast<ElementType>(static_cast<int>(passes::NumberOf(node, "to", 0)));
      has_narrow_node |= passes::Is16BitFloat(type);
    } else {
      for (const std::string& input : node.inputs) has_narrow_node |= narrow.contains(input);
    }
  });
  return has_narrow_node ? Backend::kReference : Backend::kCpu;
}

// One item of the data, cut into runs. It is a stack if each array has one axis more than its
// input, or more rows than a run should take.
class Stack {
 public:
  Stack(Feeds feeds, const Graph& graph) : feeds_(std::move(feeds)) {
    for (const ValueInfo& input : graph.inputs) {
      if (feeds_.contains(input.name)) types_[input.name] = input.type;
    }
    std::optional<Cut> common;
    for (const auto& [name, value] : feeds_) {
      const Cut cut = value.is_tensor() ? CutOf(value.tensor(), types_[name]) : Cut();
      if (cut.step == 0 || (common && (common->rows != cut.rows || common->step != cut.step)))
        return;
      common = cut;
    }
    if (common && common->rows > 0) cut_ = *common;
  }

  int64_t size() const { return cut_.step == 0 ? 1 : (cut_.rows + cut_.step - 1) / cut_.step; }

  Feeds operator[](int64_t index) {
    Feeds run;
    for (const auto& [name, value] : feeds_) {
      const ValueType& type = types_[name];
      run[name] = value.is_tensor() ? Adapted(Slice(value.tensor(), type, index), type) : value;
    }
    return run;
  }

 private:
  struct Cut {
    int64_t rows = 0;
    int64_t step = 0;  // 0 if it cannot be cut.
  };

  static Cut CutOf(const Tensor& tensor, const ValueType& type) {
    if (!type.has_rank() || tensor.rank() == 0) return {};
    const int64_t rows = tensor.shape()[0];
    if (tensor.rank() == type.rank() + 1) return {rows, 1};
    if (tensor.rank() != type.rank() || type.rank() < 2) return {};
    const Dim& batch = type.dim(0);
    if (batch.is_number() && batch.number() > 0) {
      return {rows, rows % batch.number() == 0 ? batch.number() : 0};
    }
    const bool is_repeated = !batch.has_unknown() && !batch.is_number() &&
                             std::count(type.dims().begin(), type.dims().end(), batch) > 1;
    // Images go one at a time, and rows of features or tokens a few at a time.
    return {rows, is_repeated ? 0 : type.rank() > 3 ? 1 : 16};
  }

  Tensor Slice(Tensor tensor, const ValueType& type, int64_t index) const {
    if (cut_.step == 0) return tensor;
    Shape shape = tensor.shape();
    shape[0] = std::min(cut_.step, cut_.rows - index * cut_.step);
    if (shape.rank() > type.rank()) shape = shape.Slice(1, shape.rank());
    const size_t offset = tensor.byte_size() / cut_.rows * index * cut_.step;
    return Tensor::View(tensor.type(), shape, tensor.bytes() + offset);
  }

  // NumPy makes float64 and int64 unless it is told otherwise.
  static Tensor Adapted(const Tensor& tensor, const ValueType& type) {
    const ElementType from = tensor.type(), to = type.element_type();
    if (from == to || !IsKnown(to)) return tensor;
    if (IsFloat(from) && IsFloat(to)) return tensor.Cast(to);
    if (!IsInteger(from) || !IsInteger(to)) return tensor;
    const Tensor cast = tensor.Cast(to);
    return cast.ToVector<double>() == tensor.ToVector<double>() ? cast : tensor;
  }

  Feeds feeds_;
  StringMap<ValueType> types_;
  Cut cut_;
};

// Shows the data to the plan. Returns the first runs, for measuring.
template <class Plan>
std::vector<Feeds> Calibrate(const Model& model, const passes::QuantizeJob& job, Plan& plan,
                             int64_t& runs) {
  const QuantizeOptions& options = job.options;
  const std::vector<std::string> values = plan.ObservedValues();
  std::optional<Session> session;
  if (!values.empty()) {
    // Running to the outputs proves that each value fits the weights of the layers that read it.
    std::vector<std::string> wanted = values;
    StringSet seen(values.begin(), values.end());
    for (const ValueInfo& output : model.graph.outputs) {
      if (seen.insert(output.name).second) wanted.push_back(output.name);
    }
    session = Compile(model, std::move(wanted), options);
  }
  std::vector<Feeds> kept;
  const auto wants_more = [&] { return std::ssize(kept) < options.measured_runs; };
  for (int64_t item = 0; session || wants_more(); ++item) {
    std::optional<Feeds> feeds = options.data();
    if (!feeds && item == 0) Fail<InputError>("the data is empty. Give at least one input.");
    if (!feeds) break;
    Stack stack(std::move(*feeds), model.graph);
    for (int64_t i = 0; i < stack.size() && (session || wants_more()); ++i) {
      const Feeds run = stack[i];
      if (wants_more()) {
        kept.emplace_back();
        for (const auto& [name, value] : run) kept.back()[name] = value.Clone();
      }
      if (!session) continue;
      try {
        const std::vector<Value> results = session->Run(run);
        for (size_t k = 0; k < values.size(); ++k) plan.Observe(values[k], results[k].tensor());
      } catch (Error& error) {
        error.AddPlace(Format("item {} of the data", item + 1));
        throw;
      }
      ++runs;
      const double share = static_cast<double>(i + 1) / static_cast<double>(stack.size());
      job.Report("calibrating", static_cast<double>(item) + share,
                 static_cast<double>(options.data_size));
    }
  }
  return kept;
}

void Measure(const Model& original, const Model& result, std::vector<Feeds> runs,
             const passes::QuantizeJob& job, QuantizeReport& report) {
  const QuantizeOptions& options = job.options;
  job.Report("measuring", 0, 1);
  std::optional<Session> before;
  try {
    before = Compile(original, {}, options, JudgeOf(original));
    if (!options.data) {
      runs = {RandomInputs(original,
                           {.dims = options.dims, .default_size = 2, .limits = options.limits})};
      before->Run(runs[0]);
    }
  } catch (const Error& error) {
    // Custom operators, or inputs that must fit together, do not stand in the way of quantising.
    if (options.data || !options.dims.empty() || error.kind() == ErrorKind::kCancelled) throw;
    report.unmeasured = error.what();
    return;
  }
  Session after = Compile(result, {}, options, JudgeOf(result));
  const std::vector<ValueInfo>& outputs = after.program().outputs();
  std::vector<DriftMeter> meters(outputs.size());
  for (const Feeds& feeds : runs) {
    const std::vector<Value> a = before->Run(feeds), b = after.Run(feeds);
    for (size_t i = 0; i < a.size(); ++i) {
      meters[i].Add(a[i], b[i]);
      if (!meters[i].broke()) continue;
      Fail<RunError>(
          "once quantised, output {} holds an infinity or a NaN on {}, where the original has "
          "none. Exclude the layers that lead to it{}.",
          Quoted(outputs[i].name),
          options.data ? Format("run {} of the data", report.measured_runs + 1) : "a random input",
          options.data ? "" : ", or give typical data");
    }
    job.Report("measuring", static_cast<double>(++report.measured_runs),
               static_cast<double>(runs.size()));
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    report.outputs.push_back(meters[i].Result(outputs[i].name));
  }
}

}  // namespace

QuantizeReport Quantize(Model& model, const QuantizeOptions& options) {
  CheckOptions(options);
  QuantizeReport report{.before = passes::SizeOf(model)};
  const Model original = Prepared(model, options);
  Model result = original;
  passes::QuantizeJob job(result, options);
  const bool is_half = options.mode == QuantizeMode::kFloat16;
  std::vector<Feeds> runs;
  if (is_half) {
    passes::HalfPlan plan;
    if (options.data) {
      Model probed = original;
      plan = passes::PlanHalves(probed.graph, job);
      runs = Calibrate(probed, job, plan, report.calibration_runs);
    }
    passes::ConvertToFloat16(result.graph, plan, job);
  } else {
    passes::WidenLayers(result.graph, job);
    passes::SplitGemms(result.graph, job);
    passes::IntegerPlan plan;
    if (options.data) {
      plan = passes::PlanIntegers(result.graph, job);
      runs = Calibrate(result, job, plan, report.calibration_runs);
    }
    passes::ConvertToIntegers(result.graph, plan, job);
  }
  if (job.quantized.empty()) {
    Fail<UnsupportedError>(
        "there is nothing to quantise: no {} weights and is not excluded. If the model is "
        "quantised already, start from its original.",
        is_half ? "node has constant float32"
        : options.mode == QuantizeMode::kInt4
            ? "MatMul, Gemm, recurrent layer or embedding table has constant float"
            : "Conv, MatMul, Gemm, recurrent layer or embedding table has constant float");
  }
  ir::RemoveUnused(result.graph);
  const int64_t ir_version = result.ir_version;
  passes::FitIrVersion(result);
  result.ir_version = std::max(result.ir_version, ir_version);
  report.after = passes::SizeOf(result);
  report.quantized = job.quantized;
  if (options.measured_runs > 0) Measure(original, result, std::move(runs), job, report);
  model = std::move(result);
  return report;
}

}  // namespace sard
