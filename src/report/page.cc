// The page of a report: the files in page/, and the JSON that their scripts read.
#include <cmath>
#include <set>

#include "base/format.h"
#include "io/output_file.h"
#include "report/escape.h"
#include "report/graphviz.h"
#include "report/profile.h"
#include "sard/cancel.h"
#include "sard/cost.h"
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

class PageWriter {
 public:
  PageWriter(const Model& model, const ReportOptions& options)
      : model_(&model),
        options_(&options),
        inference_{.dims = options.dims, .registry = options.registry, .limits = options.limits},
        outline_(model, inference_),
        views_(MakeViews(outline_)),
        layouts_(LayOut(views_, options.layout_seconds)) {}

  const std::string& layout_fault() const { return layouts_.fault; }

  std::string Write() {
    Add("title", JsonString(options_->title.empty() ? model_->graph.name : options_->title));
    Add("facts", JsonList(Facts()));
    AddValues();
    AddNodes();
    AddCosts();
    AddGraphs();
    AddViews();
    AddFindings();
    Add("profile", ProfileJson(outline_, *options_));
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
      std::string size;
      if (const StoredTensor* weight = value.weight) {
        double count = 1;
        for (const int64_t dim : weight->dims) count *= static_cast<double>(dim);
        const bool has_width = IsKnown(weight->type) && weight->type != kString;
        size = Format(R"(,"parameters":{},"bytes":{})", JsonNumber(count),
                      JsonNumber(has_width ? std::ceil(count * BitWidth(weight->type) / 8) : NAN));
      }
      items.push_back(Format(R"({{"name":{},"type":{}{}}})", JsonString(value.name),
                             JsonString(value.type), size));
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
          R"({{"op":{},"domain":{},"name":{},"reads":{},"outputs":{},"bodies":{},"attributes":{}}})",
          JsonString(source.op_type), JsonString(CanonicalDomain(source.domain)),
          JsonString(source.name), JsonList(node.reads), JsonList(node.outputs),
          JsonList(node.bodies), JsonList(attributes)));
    }
    Add("nodes", JsonList(items));
  }

  // The total, and then one for each node of the main graph.
  void AddCosts() {
    std::set<std::string> assumed;
    const auto number = [&](const Dim& count) -> std::string {
      if (count.has_unknown()) return "null";
      const Dim value = count.Substitute([&](const Dim& symbol) {
        assumed.insert(JsonString(ToString(symbol)));
        return Dim(1);
      });
      return value.is_number() && value.number() >= 0 ? std::to_string(value.number()) : "null";
    };
    std::vector<std::string> items;
    const auto add = [&](const Cost& cost) {
      items.push_back(
          Format(R"({{"parameters":{},"parameterBytes":{},"flops":{},"read":{},"written":{}}})",
                 cost.parameters, cost.parameter_bytes, number(cost.flops), number(cost.bytes_read),
                 number(cost.bytes_written)));
    };
    try {
      const ModelCost cost = EstimateCost(*model_, inference_);
      add(cost.total);
      for (const NodeCost& node : cost.nodes) add(node);
    } catch (const Error&) {
      items.clear();  // The checker says why.
    }
    Add("costs", JsonList(items));
    Add("sizesTakenAsOne", JsonList(std::vector<std::string>(assumed.begin(), assumed.end())));
  }

  void AddGraphs() {
    std::vector<std::string> items;
    for (const Outline::Graph& graph : outline_.graphs) {
      items.push_back(
          Format(R"({{"title":{},"owner":{},"isFunction":{},"inputs":{},"outputs":{}}})",
                 JsonString(graph.title), graph.owner, graph.is_function, JsonList(graph.inputs),
                 JsonList(graph.outputs)));
    }
    Add("graphs", JsonList(items));
  }

  void AddViews() {
    constexpr std::string_view kKinds[] = {"node", "repeat", "inputs", "outputs"};
    std::vector<std::string> items, layouts;
    for (size_t i = 0; i < views_.size(); ++i) {
      std::vector<std::string> boxes;
      for (const Box& box : views_[i].boxes) {
        boxes.push_back(Format("[\"{}\",{}]", kKinds[box.kind], JsonList(box.members)));
      }
      items.push_back(
          Format(R"({{"layout":{},"boxes":{}}})", layouts_.of_view[i], JsonList(boxes)));
    }
    for (std::string plain : layouts_.plain) {
      for (char& letter : plain) letter = letter == '\n' ? ';' : letter;
      layouts.push_back(JsonString(plain));
    }
    Add("views", JsonList(items));
    Add("layouts", JsonList(layouts));
    Add("layoutFault", JsonString(layouts_.fault));
  }

  void AddFindings() {
    const std::vector<Finding> findings =
        Check(*model_, {.registry = options_->registry, .limits = options_->limits}).findings;
    const std::vector<int> nodes = outline_.Locate(findings);
    std::vector<std::string> items;
    for (size_t i = 0; i < findings.size(); ++i) {
      items.push_back(Format(R"({{"severity":"{}","place":{},"message":{},"node":{}}})",
                             findings[i].severity, JsonString(Join(findings[i].path, ": ")),
                             JsonString(findings[i].message), nodes[i]));
    }
    Add("findings", JsonList(items));
  }

  const Model* model_;
  const ReportOptions* options_;
  InferOptions inference_;
  Outline outline_;
  std::vector<View> views_;
  Layouts layouts_;
  std::vector<std::string> members_;
};

}  // namespace
}  // namespace report

std::string ToHtml(const Model& model, const ReportOptions& options) {
  return report::PageWriter(model, options).Write();
}

std::string SaveReport(const Model& model, const std::string& path, const ReportOptions& options) {
  report::PageWriter writer(model, options);
  const std::string page = writer.Write();
  io::OutputFile file(path);  // Only now, so that Ctrl-C during the layout leaves nothing behind.
  file.Write(page);
  file.Commit();
  return writer.layout_fault();
}

}  // namespace sard
