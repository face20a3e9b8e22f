// The page of a report: the files in page/, and the JSON that their scripts read.
#include <set>

#include "analysis/node_cost.h"
#include "base/format.h"
#include "io/output_file.h"
#include "report/escape.h"
#include "report/finding_places.h"
#include "report/profile.h"
#include "report/views.h"
#include "sard/cancel.h"
#include "sard/text.h"

namespace sard {
namespace report {
namespace {

constexpr std::string_view kPage =
#include "report_page.inc"
    ;

std::string Shortened(std::string_view text) {
  constexpr size_t kLongest = 400;
  if (text.size() <= kLongest) return std::string(text);
  size_t end = kLongest;
  while (end > kLongest - 3 && (text[end] & 0xc0) == 0x80) --end;  // Not inside a character.
  return std::string(text.substr(0, end)) + "...";
}

std::string AttributeText(Attribute attribute) {
  attribute.name = "a";
  try {
    const std::string text = ToText(attribute, {.max_elements = 16});
    const size_t start = text.find("= ") + 2;
    return Shortened(text.substr(start, text.find_last_not_of('\n') + 1 - start));
  } catch (const Error&) {
    return "?";  // The checker says what is wrong with it.
  }
}

std::string SizeMembers(const StoredTensor& weight) {
  try {
    Cost cost;
    analysis::AddParameters(weight, cost);
    return Format(R"(,"parameters":{},"bytes":{})", cost.parameters, cost.parameter_bytes);
  } catch (const Error&) {
    return R"(,"parameters":null,"bytes":null)";  // As for an attribute.
  }
}

class PageWriter {
 public:
  PageWriter(const Model& model, const ReportOptions& options)
      : model_(&model),
        options_(&options),
        outline_(model,
                 {.dims = options.dims, .registry = options.registry, .limits = options.limits},
                 options.input_shapes) {}

  std::string Write() {
    Add("title", JsonString(options_->title.empty() ? model_->graph.name : options_->title));
    Add("facts", JsonList(Facts()));
    AddValues();
    AddNodes();
    AddGraphs();
    AddViews();
    AddFindings();
    Add("profile", ProfileJson(outline_, *model_, *options_));
    Add("profileNote", JsonString(options_->profile_note));
    constexpr std::string_view kSlot = "{\"data\": null}";
    std::string page(kPage);
    return page.replace(page.find(kSlot), kSlot.size(), '{' + Join(members_, ",\n") + '}');
  }

 private:
  void Add(std::string_view key, const std::string& json) {
    CheckCancelled();
    members_.push_back(Format("\"{}\":{}", key, json));
  }

  Metadata Facts() const {
    std::vector<std::string> opsets;
    for (const Opset& opset : model_->opsets) {
      opsets.push_back(
          Format("{} {}", opset.domain.empty() ? "ai.onnx" : opset.domain, opset.version));
    }
    Metadata facts = {{"Graph", model_->graph.name},
                      {"Producer", model_->producer_name + ' ' + model_->producer_version},
                      {"IR version", std::to_string(model_->ir_version)},
                      {"Opsets", Join(opsets)}};
    for (const auto& [key, value] : model_->metadata) facts.emplace_back(key, Shortened(value));
    return facts;
  }

  void AddValues() {
    std::vector<std::string> items;
    for (const Outline::Value& value : outline_.values) {
      CheckCancelled();
      const bool is_weight = value.weight && !outline_.graphs[value.graph].is_copy;
      items.push_back(Format(R"({{"name":{},"type":{},"graph":{}{}}})", JsonString(value.name),
                             JsonString(value.type), value.graph,
                             is_weight ? SizeMembers(*value.weight) : ""));
    }
    Add("values", JsonList(items));
  }

  void AddNodes() {
    std::vector<std::string> items;
    for (const Outline::Node& node : outline_.nodes) {
      CheckCancelled();
      const Node& source = *node.source;
      Metadata attributes;
      for (const Attribute& attribute : source.attributes) {
        if (!attribute.graphs.empty()) continue;
        attributes.emplace_back(attribute.name, AttributeText(attribute));
      }
      items.push_back(Format(
          R"({{"op":{},"domain":{},"name":{},"graph":{},"reads":{},"outputs":{},"bodies":{},)"
          R"("attributes":{},"flops":{},"read":{},"written":{}}})",
          JsonString(source.op_type), JsonString(CanonicalDomain(source.domain)),
          JsonString(source.name), node.graph, JsonList(node.reads), JsonList(node.outputs),
          JsonList(node.bodies), JsonList(attributes), Count(node.cost.flops),
          Count(node.cost.bytes_read), Count(node.cost.bytes_written)));
    }
    Add("nodes", JsonList(items));
    Add("sizesTakenAsOne", JsonList(std::vector(taken_as_one_.begin(), taken_as_one_.end())));
  }

  std::string Count(const Dim& count) {
    if (count.has_unknown()) return "null";
    const Dim value = count.Substitute([&](const Dim& symbol) {
      taken_as_one_.insert(JsonString(ToString(symbol)));
      return Dim(1);
    });
    return value.is_number() && value.number() >= 0 ? std::to_string(value.number()) : "null";
  }

  void AddGraphs() {
    std::vector<std::string> items;
    for (const Outline::Graph& graph : outline_.graphs) {
      items.push_back(Format(
          R"({{"title":{},"owner":{},"isFunction":{},"isCopy":{},"inputs":{},"outputs":{}}})",
          JsonString(graph.title), graph.owner, graph.function != nullptr, graph.is_copy,
          JsonList(graph.inputs), JsonList(graph.outputs)));
    }
    Add("graphs", JsonList(items));
  }

  void AddViews() {
    constexpr std::string_view kKinds[] = {"node", "repeat", "part", "inputs", "outputs"};
    std::vector<std::string> items;
    for (const View& view : MakeViews(outline_, options_->layout_seconds)) {
      std::vector<std::string> boxes, edges;
      for (const Box& box : view.boxes) {
        boxes.push_back(Format("[\"{}\",{}]", kKinds[box.kind], JsonList(box.members)));
      }
      for (const auto& [from, to] : view.edges) edges.push_back(Format("[{},{}]", from, to));
      items.push_back(Format(R"({{"graph":{},"boxes":{},"edges":{}}})", view.graph, JsonList(boxes),
                             JsonList(edges)));
    }
    Add("views", JsonList(items));
  }

  void AddFindings() {
    const CheckOptions options = {.registry = options_->registry, .limits = options_->limits};
    const std::vector<Finding> findings = Check(*model_, options).findings;
    const std::vector<FindingPlace> places = Locate(findings, outline_, *model_, options);
    std::vector<std::string> items;
    for (size_t i = 0; i < findings.size(); ++i) {
      items.push_back(
          Format(R"({{"severity":"{}","place":{},"message":{},"graph":{},"nodes":{},"value":{}}})",
                 findings[i].severity, JsonString(Join(findings[i].path, ": ")),
                 JsonString(findings[i].message), places[i].graph, JsonList(places[i].nodes),
                 places[i].value));
    }
    Add("findings", JsonList(items));
  }

  const Model* model_;
  const ReportOptions* options_;
  Outline outline_;
  std::set<std::string> taken_as_one_;
  std::vector<std::string> members_;
};

}  // namespace
}  // namespace report

std::string ToHtml(const Model& model, const ReportOptions& options) {
  return report::PageWriter(model, options).Write();
}

void SaveReport(const Model& model, const std::string& path, const ReportOptions& options) {
  const std::string page = ToHtml(model, options);
  io::OutputFile file(path);
  file.Write(page);
  file.Commit();
}

}  // namespace sard
