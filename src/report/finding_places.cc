#include "report/finding_places.h"

#include <algorithm>
#include <deque>

#include "base/format.h"
#include "base/string_map.h"
#include "ir/graph_walk.h"

namespace sard::report {
namespace {

using Path = std::vector<std::string>;

// Inference adds the operator's version to a node's description, and the structural check does not.
std::string WithoutOpset(const std::string& place) {
  const size_t at = place.rfind("opset ");
  if (at == std::string::npos || at < 2) return place;
  if (place.find_first_not_of("0123456789", at + 6) != place.size() - 1) return place;
  return place.substr(0, at - 2) + (place[at - 1] == '(' ? "" : ")");
}

// What a finding has in common with its twin in a model without names: they come later in a
// message.
std::string Gist(const Finding& finding) {
  return Format("{} {}", finding.path.size(), finding.message.substr(0, finding.message.find(',')));
}

// A path cannot tell apart two nodes of one name. Without names, it calls nodes by their outputs.
StringMap<std::deque<Path>> PathsWithoutNames(Model model, const CheckOptions& options) {
  const auto clear_name = [](Node& node) { node.name.clear(); };
  ir::ForEachNode(model.graph.nodes, clear_name);
  for (Function& function : model.functions) ir::ForEachNode(function.nodes, clear_name);
  StringMap<std::deque<Path>> paths;
  for (const Finding& finding : Check(model, options).findings) {
    paths[Gist(finding)].push_back(finding.path);
  }
  return paths;
}

class PathFollower {
 public:
  explicit PathFollower(const Outline& outline) : outline_(&outline) {
    for (int id = 0; id < std::ssize(outline.graphs); ++id) {
      const Outline::Graph& graph = outline.graphs[id];
      if (graph.function) Add(Spot{}, graph.place, {.graph = id});
      if (graph.owner == kNone) continue;
      Add({outline.nodes[graph.owner].graph, graph.owner}, graph.place, {.graph = id});
    }
    for (int id = 0; id < std::ssize(outline.nodes); ++id) AddNode(id);
    for (int id = 0; id < std::ssize(outline.values); ++id) AddValue(id);
  }

  bool has_namesakes() const { return has_namesakes_; }

  // Of nodes that are described alike, it takes the one that is `from_last` from the end, as the
  // checker blames each but the first for what they share.
  FindingPlace Follow(const Path& path, const std::string& message, size_t from_last) const {
    std::vector<Spot> spots = {Spot{}};
    for (const std::string& place : path) {
      std::vector<Spot> next;
      for (const Spot& spot : spots) {
        const auto found = within_.find(Key(spot, WithoutOpset(place)));
        if (found == within_.end()) continue;
        const std::vector<Spot>& choices = found->second;
        if (choices[0].is_graph()) {
          next.insert(next.end(), choices.begin(), choices.end());
        } else {
          next.push_back(choices[choices.size() - std::min(from_last, choices.size())]);
        }
      }
      if (next.empty()) break;
      spots = std::move(next);
    }
    FindingPlace result = {.graph = spots[0].graph, .value = spots[0].value};
    for (const Spot& spot : spots) {
      if (spot.node != kNone) result.nodes.push_back(spot.node);
    }
    if (spots[0].is_graph()) Narrow(message, result);
    return result;
  }

 private:
  struct Spot {
    int graph = 0;
    int node = kNone;
    int value = kNone;

    bool is_graph() const { return node == kNone && value == kNone; }
  };

  static std::string Key(const Spot& outer, std::string_view place) {
    return Format("{} {} {} {}", outer.graph, outer.node, outer.value, place);
  }

  size_t Add(const Spot& outer, std::string_view place, const Spot& inner) {
    std::vector<Spot>& spots = within_[Key(outer, place)];
    spots.push_back(inner);
    return spots.size();
  }

  void AddNode(int id) {
    const Node& node = *outline_->nodes[id].source;
    const Spot spot = {outline_->nodes[id].graph, id};
    Add({spot.graph}, ir::DescribeNode(Node(node.op_type, {}, node.outputs)), spot);
    if (!node.name.empty()) has_namesakes_ |= Add({spot.graph}, ir::DescribeNode(node), spot) > 1;
  }

  void AddValue(int id) {
    const Outline::Value& value = outline_->values[id];
    const Spot spot = {value.graph, value.producer, value.producer == kNone ? id : kNone};
    const auto add = [&](std::string_view role) {
      Add({value.graph}, Format("{} {}", role, Quoted(value.name)), spot);
    };
    add("value_info");
    if (value.is_output) add("output");
    if (value.producer != kNone) return;
    for (const char* role : {"input", "initializer", "sparse initializer"}) add(role);
  }

  // A finding about a whole graph may name a part of it in its message.
  void Narrow(const std::string& message, FindingPlace& place) const {
    const auto mentions = [&](const std::string& text) {
      return message.find(text) != std::string::npos;
    };
    const Outline::Graph& graph = outline_->graphs[place.graph];
    if (!graph.cycle.empty() &&
        mentions(ir::DescribeNode(*outline_->nodes[graph.cycle[0]].source))) {
      place.nodes = graph.cycle;
      return;
    }
    for (const int id : graph.outputs) {
      const Outline::Value& value = outline_->values[id];
      if (value.producer != kNone || !mentions("output " + Quoted(value.name))) continue;
      place.value = id;
      return;
    }
    for (int id = 1; place.graph == 0 && id < std::ssize(outline_->graphs); ++id) {
      const Outline::Graph& other = outline_->graphs[id];
      if (other.function && !other.is_copy && mentions(other.place)) place.graph = id;
    }
  }

  const Outline* outline_;
  StringMap<std::vector<Spot>> within_;
  bool has_namesakes_ = false;
};

}  // namespace

std::vector<FindingPlace> Locate(const std::vector<Finding>& findings, const Outline& outline,
                                 const Model& model, const CheckOptions& options) {
  if (findings.empty()) return {};
  const PathFollower follower(outline);
  StringMap<std::deque<Path>> clearer;
  if (follower.has_namesakes()) clearer = PathsWithoutNames(model, options);
  StringMap<size_t> alike;
  for (const Finding& finding : findings) ++alike[ToString(finding)];
  std::vector<FindingPlace> places;
  for (const Finding& finding : findings) {
    std::deque<Path>& paths = clearer[Gist(finding)];
    places.push_back(follower.Follow(paths.empty() ? finding.path : paths.front(), finding.message,
                                     alike[ToString(finding)]--));
    if (!paths.empty()) paths.pop_front();
  }
  return places;
}

}  // namespace sard::report
