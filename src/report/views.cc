#include "report/views.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <span>
#include <unordered_map>

#include "report/repeats.h"
#include "sard/cancel.h"

namespace sard::report {
namespace {

// A browser lays out this many in about a second, and the time grows about as their square.
constexpr size_t kBoxesInASecond = 400;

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
      for (const int value : view_.boxes[box].members) {
        for (const int reader : entering_[value]) edges_.emplace(box, reader);
      }
    }
    view_.edges.assign(edges_.begin(), edges_.end());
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
      if (source != box) edges_.emplace(source, box);
    } else if (producer == kNone ? !outline_->values[value].weight : IsShown(*outline_, producer)) {
      entering_[value].insert(box);
    }
  }

  // Many values that touch the same boxes, such as a language model's caches, share one box.
  // Returns the first new box.
  int AddTerminals(Box::Kind kind, const Groups& groups) {
    constexpr size_t kMostApart = 3;
    std::vector<Box> terminals;
    Box all = {kind, {}};
    for (const auto& [boxes, values] : groups) {
      all.members.insert(all.members.end(), values.begin(), values.end());
      if (values.size() > kMostApart) {
        terminals.push_back({kind, values});
      } else {
        for (const int value : values) terminals.push_back({kind, {value}});
      }
    }
    if (terminals.size() > kBoxesInASecond / 2) terminals = {all};
    const int first = num_boxes();
    for (Box& box : terminals) Add(std::move(box), {});
    return first;
  }

  const Outline* outline_;
  View view_;
  std::vector<int> nodes_;
  std::unordered_map<int, int> box_of_;
  std::map<int, std::set<int>> entering_;  // The boxes that read each value from outside.
  std::set<std::pair<int, int>> edges_;
};

// A box, and the nodes in it. Those of one item end where those of the next begin.
struct Item {
  Box box;
  std::span<const int> nodes;
};

std::vector<Item> ItemsOf(std::span<const int> nodes) {
  std::vector<Item> items;
  for (const int& node : nodes) items.push_back({{Box::kNode, {node}}, {&node, 1}});
  return items;
}

// For each item, how many values cross from those before it to it or to those after.
std::vector<int> Crossings(const Outline& outline, const std::vector<Item>& items) {
  std::unordered_map<int, size_t> last_reader;
  for (size_t i = 0; i < items.size(); ++i) {
    for (const int node : items[i].nodes) {
      for (const int value : outline.nodes[node].reads) last_reader[value] = i;
    }
  }
  std::vector<int> changes(items.size() + 1);
  for (size_t i = 0; i < items.size(); ++i) {
    for (const int node : items[i].nodes) {
      for (const int value : outline.nodes[node].outputs) {
        ++changes[i + 1];
        --changes[std::max(last_reader[value], i) + 1];
      }
    }
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return changes;
}

class GraphFolder {
 public:
  GraphFolder(const Outline& outline, int graph, size_t most_boxes, std::vector<View>& views)
      : outline_(&outline), graph_(graph), most_boxes_(most_boxes), views_(&views) {}

  View Fold() {
    std::vector<int> shown = outline_->graphs[graph_].nodes;
    std::erase_if(shown, [&](int node) { return !IsShown(*outline_, node); });
    const std::span<const int> nodes = shown;
    std::vector<Item> items;
    int done = 0;
    const auto add_nodes_until = [&](int end) {
      for (Item& item : ItemsOf(nodes.subspan(done, end - done))) items.push_back(std::move(item));
    };
    for (const Repeat& repeat : FindRepeats(*outline_, shown)) {
      add_nodes_until(repeat.start);
      Box box{Box::kRepeat, {}};
      for (done = repeat.start; std::ssize(box.members) < repeat.count; done += repeat.size) {
        box.members.push_back(AddInnerView(ItemsOf(nodes.subspan(done, repeat.size))));
      }
      items.push_back({std::move(box), nodes.subspan(repeat.start, done - repeat.start)});
    }
    add_nodes_until(static_cast<int>(nodes.size()));
    return ViewOf(std::move(items), /*is_whole_graph=*/true);
  }

 private:
  View ViewOf(std::vector<Item> items, bool is_whole_graph) {
    while (items.size() > most_boxes_) items = InParts(items);
    ViewBuilder builder(*outline_, graph_);
    for (Item& item : items) builder.Add(std::move(item.box), item.nodes);
    return builder.Finish(is_whole_graph);
  }

  int AddInnerView(std::vector<Item> items) {
    View view = ViewOf(std::move(items), /*is_whole_graph=*/false);
    views_->push_back(std::move(view));
    return static_cast<int>(views_->size()) - 1;
  }

  // Each part ends where the fewest values cross, which is usually between two layers.
  std::vector<Item> InParts(const std::vector<Item>& items) {
    const auto shortest = static_cast<ptrdiff_t>(most_boxes_ / 4);
    const std::vector<int> crossings = Crossings(*outline_, items);
    std::vector<Item> parts;
    for (ptrdiff_t begin = 0, end = 0; begin < std::ssize(items); begin = end) {
      end = std::ssize(items);
      if (end - begin > 2 * shortest) {
        const auto earliest = crossings.begin() + begin + shortest;
        end =
            std::min_element(earliest, earliest + std::min(shortest, end - begin - 2 * shortest)) -
            crossings.begin();
      }
      const int view = AddInnerView({items.begin() + begin, items.begin() + end});
      parts.push_back(
          {{Box::kPart, {view}}, {items[begin].nodes.begin(), items[end - 1].nodes.end()}});
    }
    return parts;
  }

  const Outline* outline_;
  int graph_;
  size_t most_boxes_;
  std::vector<View>* views_;
};

}  // namespace

std::vector<View> MakeViews(const Outline& outline, double layout_seconds) {
  const auto most_boxes = static_cast<size_t>(
      kBoxesInASecond * std::sqrt(std::fmin(std::fmax(layout_seconds, 0.01), 1e6)));
  std::vector<View> views(outline.graphs.size());
  for (int graph = 0; graph < std::ssize(outline.graphs); ++graph) {
    View whole = GraphFolder(outline, graph, most_boxes, views).Fold();
    views[graph] = std::move(whole);
  }
  return views;
}

}  // namespace sard::report
