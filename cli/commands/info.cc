#include <algorithm>
#include <tuple>

#include "cli/common_options.h"
#include "cli/inputs.h"
#include "cli/terminal.h"
#include "sard/cost.h"

namespace sard::cli {
namespace {

using Counts = std::vector<std::pair<std::string, int64_t>>;

void CountOperators(const std::vector<Node>& nodes, std::map<std::string, int64_t>& counts) {
  for (const Node& node : nodes) {
    ++counts[CanonicalDomain(node.domain).empty() ? node.op_type
                                                  : node.domain + '.' + node.op_type];
    for (const Attribute& attribute : node.attributes) {
      for (const Graph& graph : attribute.graphs) CountOperators(graph.nodes, counts);
    }
  }
}

// The most frequent first, with those in subgraphs and in the bodies of functions.
Counts CountOperators(const Model& model) {
  std::map<std::string, int64_t> by_name;
  CountOperators(model.graph.nodes, by_name);
  for (const Function& function : model.functions) CountOperators(function.nodes, by_name);
  Counts counts(by_name.begin(), by_name.end());
  std::sort(counts.begin(), counts.end(), [](const auto& a, const auto& b) {
    return std::tie(b.second, a.first) < std::tie(a.second, b.first);
  });
  return counts;
}

std::string DomainName(const Opset& opset) {
  return opset.domain.empty() ? "ai.onnx" : opset.domain;
}

// A long formula says less than one number does, so the open sizes are set to 1.
std::string FlopsText(const Dim& flops) {
  if (flops.has_unknown())
    return "unknown: they depend on the data, on a nameless size or on an unknown operator";
  std::vector<std::string> sizes;
  for (const Dim& symbol : flops.Symbols()) sizes.push_back(ToString(symbol) + "=1");
  const Dim at_one = flops.Substitute([](const Dim&) { return Dim(1); });
  if (!at_one.is_number() || at_one.number() < 0) return ToString(flops);
  const std::string count = CountText(static_cast<double>(at_one.number()));
  return sizes.empty() ? count : Format("{} at {} (--dim sets other sizes)", count, Join(sizes));
}

void PrintValues(std::string_view title, const std::vector<ValueInfo>& values) {
  Table table;
  for (const ValueInfo& value : values) table.Add({value.name, ToString(value.type)});
  PrintLine();
  PrintLine(title, Style::kBold);
  table.Print("  ");
}

void PrintInfo(const Model& model, const Cost& cost, const Counts& operators, int64_t num_nodes) {
  constexpr size_t kLongestMetadata = 100;
  std::vector<std::string> opsets;
  opsets.reserve(model.opsets.size());
  for (const Opset& opset : model.opsets)
    opsets.push_back(Format("{} {}", DomainName(opset), opset.version));
  Table facts;
  facts.Add({"graph", model.graph.name});
  if (!model.producer_name.empty())
    facts.Add({"producer", model.producer_name + ' ' + model.producer_version});
  facts.Add({"IR version", std::to_string(model.ir_version)});
  facts.Add({"opsets", Join(opsets)});
  facts.Add({"nodes", std::to_string(num_nodes)});
  if (!model.functions.empty()) facts.Add({"functions", std::to_string(model.functions.size())});
  facts.Add({"parameters", Format("{} ({})", CountText(static_cast<double>(cost.parameters)),
                                  BytesText(static_cast<double>(cost.parameter_bytes)))});
  facts.Add({"FLOPs", FlopsText(cost.flops)});
  for (const auto& [key, value] : model.metadata) {
    facts.Add({key, value.size() > kLongestMetadata
                        ? Format("({} of text, which --json shows)",
                                 BytesText(static_cast<double>(value.size())))
                        : value});
  }
  facts.Print();
  PrintValues("Inputs", RequiredInputs(model.graph));
  PrintValues("Outputs", model.graph.outputs);
  Table table({"Operators", ">"});
  for (const auto& [name, count] : operators) table.Add({"  " + name, std::to_string(count)});
  PrintLine();
  table.Print();
}

Json ValuesJson(const std::vector<ValueInfo>& values) {
  Json list = Json::Array();
  for (const ValueInfo& value : values) list.Add(ToJson(value));
  return list;
}

int Info(const Arguments& arguments) {
  const InferOptions options = {.dims = ReadDims(arguments), .limits = ReadLimits(arguments)};
  const Model model = WithOpsetWarning(ReadModel(arguments));
  const Cost cost = EstimateCost(model, options).total;
  const Counts operators = CountOperators(model);
  int64_t num_nodes = 0;
  for (const auto& [name, count] : operators) num_nodes += count;
  const std::vector<StoredTensor>& weights = model.graph.initializers;
  const auto unread = std::find_if(weights.begin(), weights.end(), [](const StoredTensor& tensor) {
    return !tensor.data_fault.empty();
  });
  if (unread != weights.end())
    PrintWarning(Format("tensor {}: {}", Quoted(unread->name), unread->data_fault));
  if (!arguments.Has("--json")) {
    PrintInfo(model, cost, operators, num_nodes);
    return kSuccess;
  }
  Json opsets = Json::Object();
  for (const Opset& opset : model.opsets) opsets.Set(DomainName(opset), opset.version);
  Json::Object({{"graph", model.graph.name},
                {"producer_name", model.producer_name},
                {"producer_version", model.producer_version},
                {"ir_version", model.ir_version},
                {"opsets", opsets},
                {"nodes", num_nodes},
                {"functions", model.functions.size()},
                {"parameters", cost.parameters},
                {"parameter_bytes", cost.parameter_bytes},
                {"flops", ToJson(cost.flops)},
                {"metadata", Json::Object({model.metadata.begin(), model.metadata.end()})},
                {"inputs", ValuesJson(RequiredInputs(model.graph))},
                {"outputs", ValuesJson(model.graph.outputs)},
                {"operators", Json::Object({operators.begin(), operators.end()})}})
      .Print();
  return kSuccess;
}

const Registration kInfo({
    .name = "info",
    .summary = "Shows a model's inputs, outputs, opsets, operators, parameters and FLOPs",
    .example = "sard info model.onnx --dim batch=4",
    .options = {ModelArgument(), DimFlag(), LimitFlags(), JsonFlag()},
    .run = Info,
});

}  // namespace
}  // namespace sard::cli
