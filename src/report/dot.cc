#include "base/format.h"
#include "report/escape.h"
#include "report/outline.h"
#include "sard/cancel.h"
#include "sard/report.h"

namespace sard {
namespace {

using report::DotLabel;
using report::Outline;

class DotWriter {
 public:
  explicit DotWriter(const Outline& outline) : outline_(&outline) {}

  std::string Write() {
    text_ = Format("digraph \"{}\" {{\n", DotLabel(outline_->graphs[0].title));
    text_ += "  node [shape=box, style=rounded, fontname=Helvetica, fontsize=11];\n";
    text_ += "  edge [fontname=Helvetica, fontsize=9];\n";
    WriteGraph(0, "  ");
    for (int i = 0; i < std::ssize(outline_->graphs); ++i) {
      if (outline_->graphs[i].function && !outline_->graphs[i].is_copy) WriteCluster(i, "  ");
    }
    // An edge inside a cluster would pull both of its ends in.
    return text_ + edges_ + "}\n";
  }

 private:
  void WriteCluster(int index, const std::string& indent) {
    const Outline::Graph& graph = outline_->graphs[index];
    text_ += Format("{0}subgraph cluster_{1} {{\n{0}  label=\"{2}{3}\";\n", indent, index,
                    graph.function ? "function " : "", DotLabel(graph.title));
    WriteGraph(index, indent + "  ");
    text_ += indent + "}\n";
  }

  void WriteGraph(int index, const std::string& indent) {
    const Outline::Graph& graph = outline_->graphs[index];
    for (const int value : graph.inputs) WriteTerminal(Format("v{}", value), value, indent);
    for (const int id : graph.nodes) {
      if (outline_->nodes[id].is_drawn) WriteNode(id, indent);
    }
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      const std::string name = Format("o{}_{}", index, i);
      WriteTerminal(name, graph.outputs[i], indent);
      WriteEdge(graph.outputs[i], name);
      if (graph.function || graph.owner == report::kNone) continue;
      edges_ += Format("  {} -> n{} [style=dashed];\n", name, graph.owner);
    }
  }

  void WriteNode(int id, const std::string& indent) {
    CheckCancelled();
    const Outline::Node& node = outline_->nodes[id];
    std::string label = DotLabel(node.source->op_type);
    if (!node.source->name.empty()) label += "\\n" + DotLabel(node.source->name);
    for (const int read : node.reads) {
      const Outline::Value& value = outline_->values[read];
      if (value.is_constant) {
        label += "\\n" + DotLabel(value.type);
      } else {
        WriteEdge(read, Format("n{}", id));
      }
    }
    text_ += Format("{}n{} [label=\"{}\"];\n", indent, id, label);
    for (const int body : node.bodies) {
      if (!outline_->graphs[body].function) WriteCluster(body, indent);
    }
  }

  void WriteTerminal(const std::string& name, int value, const std::string& indent) {
    text_ += Format("{}{} [shape=ellipse, label=\"{}\"];\n", indent, name,
                    DotLabel(outline_->values[value].name));
    is_declared_[value] |= name[0] == 'v';
  }

  void WriteEdge(int id, const std::string& target) {
    const Outline::Value& value = outline_->values[id];
    const bool is_made = value.producer != report::kNone && !value.is_constant;
    const std::string source = is_made ? Format("n{}", value.producer) : Format("v{}", id);
    if (!is_made && !is_declared_[id]) WriteTerminal(source, id, "  ");
    edges_ += Format("  {} -> {} [label=\" {}\"];\n", source, target, DotLabel(value.type));
  }

  const Outline* outline_;
  std::vector<int> is_declared_ = std::vector<int>(outline_->values.size());
  std::string text_;
  std::string edges_;
};

}  // namespace

std::string ToDot(const Model& model, const InferOptions& options) {
  const Outline outline(model, options);
  return DotWriter(outline).Write();
}

}  // namespace sard
