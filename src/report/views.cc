#include "report/views.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <unordered_map>

#include "base/format.h"
#include "report/repeats.h"
#include "sard/cancel.h"

namespace sard::report {
namespace {

// In a large graph, the arithmetic on sizes would bury the model, and the shapes show its results.
bool IsShown(const Outline& outline, int id) {
  constexpr size_t kLargeGraph = 100;
  const Outline::Node& node = outline.nodes[id];
  const bool is_clutter = node.computes_sizes && node.bodies.empty() &&
                          outline.graphs[node.graph].nodes.size() > kLargeGraph;
  return node.is_drawn && !is_clutter;
}

class ViewBuilder {
 public:
  ViewBuilder(const Outline& outline, int graph) : outline_(&outline), view_{graph} {}

  void Add(Box box, std::span<const int> nodes) {
    CheckCancelled();
    for (const int node : nodes) {
      box_of_[node] = num_boxes();
      nodes_.push_back(node);
    }
    view_.boxes.push_back(std::move(box));
  }

  // Adds the edges, and boxes for the values that come in and go out.
  View Finish(bool is_whole_graph) {
    const Outline::Graph& graph = outline_->graphs[view_.graph];
    Groups outputs;
    if (is_whole_graph) {
      for (const int value : graph.inputs) entering_[value];
      for (const int value : graph.outputs) outputs[{Source(value)}].push_back(value);
    }
    for (const int node : nodes_) {
      for (const int value : outline_->nodes[node].reads) Connect(value, box_of_[node]);
      for (const int value : outline_->nodes[node].outputs) {
        if (!is_whole_graph && Leaves(value)) outputs[{Source(value)}].push_back(value);
      }
    }
    for (int box = AddTerminals(Box::kOutputs, outputs); box < num_boxes(); ++box) {
      for (const int value : view_.boxes[box].members) Connect(value, box);
    }
    Groups inputs;
    for (const auto& [value, readers] : entering_) inputs[readers].push_back(value);
    for (int box = AddTerminals(Box::kInputs, inputs); box < num_boxes(); ++box) {
      for (const int reader : entering_[view_.boxes[box].members[0]]) edges_[box].insert(reader);
    }
    WriteDot();
    return std::move(view_);
  }

 private:
  using Groups = std::map<std::set<int>, std::vector<int>>;  // Values, by the boxes they touch.

  int num_boxes() const { return static_cast<int>(view_.boxes.size()); }

  int Source(int value) const {
    const auto found = box_of_.find(outline_->values[value].producer);
    return found == box_of_.end() ? kNone : found->second;
  }

  bool Leaves(int id) const {
    const Outline::Value& value = outline_->values[id];
    // A reader inside a subgraph counts through the node that holds it.
    return value.is_output || std::any_of(value.readers.begin(), value.readers.end(), [&](int at) {
             return outline_->nodes[at].graph == view_.graph && !box_of_.contains(at) &&
                    IsShown(*outline_, at);
           });
  }

  void Connect(int value, int box) {
    const int source = Source(value);
    const int producer = outline_->values[value].producer;
    if (source != kNone) {
      if (source != box) edges_[source].insert(box);
    } else if (producer == kNone ? !outline_->values[value].weight : IsShown(*outline_, producer)) {
      entering_[value].insert(box);
    }
  }

  // Many values that touch the same boxes, such as a language model's caches, share one box.
  // Returns the first new box.
  int AddTerminals(Box::Kind kind, const Groups& groups) {
    constexpr size_t kMostApart = 3;
    const int first = num_boxes();
    for (const auto& [boxes, values] : groups) {
      if (values.size() > kMostApart) {
        Add({kind, values}, {});
      } else {
        for (const int value : values) Add({kind, {value}}, {});
      }
    }
    return first;
  }

  // In pixels, for the fonts of report.css. The page shortens what does not fit.
  size_t Width(const Box& box) const {
    constexpr size_t kLetter = 7, kPadding = 20, kRoomForTime = 10;
    if (box.kind == Box::kRepeat) return 260;
    size_t letters = 0;
    if (box.kind == Box::kNode) {
      const Outline::Node& node = outline_->nodes[box.members[0]];
      letters = node.source->op_type.size() + kRoomForTime;
      if (!node.outputs.empty()) {
        letters = std::max(letters, outline_->values[node.outputs[0]].type.size());
      }
    } else {
      const Outline::Value& value = outline_->values[box.members[0]];
      letters = std::max(value.type.size(), std::min<size_t>(value.name.size(), 24)) + 2;
    }
    return std::clamp<size_t>(letters, 12, 56) * kLetter + kPadding;
  }

  void WriteDot() {
    std::string& dot = view_.dot;
    dot = "digraph{ranksep=0.3;nodesep=0.25;nslimit=8;edge[dir=none];";
    dot += "node[shape=box,fixedsize=true,label=\"\"];\n";
    for (int i = 0; i < num_boxes(); ++i) {
      const Box& box = view_.boxes[i];
      dot += Format("{}[width={:.3f},height={:.3f}];\n", i, Width(box) / 72.0,
                    (box.kind == Box::kRepeat ? 62 : 42) / 72.0);
    }
    for (const auto& [from, targets] : edges_) {
      for (const int to : targets) dot += Format("{}->{};\n", from, to);
    }
    dot += "}\n";
  }

  const Outline* outline_;
  View view_;
  std::vector<int> nodes_;
  std::unordered_map<int, int> box_of_;
  std::map<int, std::set<int>> entering_;  // The boxes that read each value from outside.
  std::map<int, std::set<int>> edges_;
};

}  // namespace

std::vector<View> MakeViews(const Outline& outline) {
  std::vector<View> views(outline.graphs.size());
  for (int graph = 0; graph < std::ssize(outline.graphs); ++graph) {
    std::vector<int> nodes = outline.graphs[graph].nodes;
    std::erase_if(nodes, [&](int node) { return !IsShown(outline, node); });
    const auto add_nodes = [&](ViewBuilder& builder, int begin, int end) {
      for (int i = begin; i < end; ++i) builder.Add({Box::kNode, {nodes[i]}}, {&nodes[i], 1});
    };
    ViewBuilder whole(outline, graph);
    int done = 0;
    for (const Repeat& repeat : FindRepeats(outline, nodes)) {
      add_nodes(whole, done, repeat.start);
      Box box{Box::kRepeat, {}};
      for (done = repeat.start; std::ssize(box.members) < repeat.count; done += repeat.size) {
        ViewBuilder copy(outline, graph);
        add_nodes(copy, done, done + repeat.size);
        box.members.push_back(static_cast<int>(views.size()));
        views.push_back(copy.Finish(/*is_whole_graph=*/false));
      }
      whole.Add(std::move(box), std::span(nodes).subspan(repeat.start, done - repeat.start));
    }
    add_nodes(whole, done, static_cast<int>(nodes.size()));
    views[graph] = whole.Finish(/*is_whole_graph=*/true);
  }
  return views;
}

}  // namespace sard::report
