#include "sard/diff.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <unordered_map>

#include "analysis/compare.h"
#include "base/format.h"
#include "base/string_map.h"
#include "ir/graph_walk.h"
#include "sard/cancel.h"

namespace sard {
namespace {

using Kind = Difference::Kind;
using analysis::AttributeText;
using analysis::CompareTables;
using analysis::CompareTensors;
using analysis::SameTensor;
using analysis::Table;

std::string OperatorName(const Node& node) {
  const std::string_view domain = CanonicalDomain(node.domain);
  const std::string quoted =
      Quoted(Format("{}{}{}{}{}", domain, domain.empty() ? "" : ".", node.op_type,
                    node.overload.empty() ? "" : ":", node.overload));
  return quoted.substr(1, quoted.size() - 2);
}

// One of the two graphs. Constant nodes count as weights.
struct Side {
  Side(const Graph& graph, const Side* outer) : graph(graph), outer(outer) {
    for (const StoredTensor& tensor : graph.initializers) weights[tensor.name] = &tensor;
    for (const size_t index : ir::TopologicalOrder(graph.nodes).order) {
      const Node& node = graph.nodes[index];
      const Attribute* value = node.FindAttribute("value");
      if (OperatorName(node) == "Constant" && node.HasOutput(0) && value &&
          !value->tensors.empty()) {
        weights[node.outputs[0]] = value->tensors.data();
        continue;
      }
      nodes.push_back(&node);
      for (const std::string& output : node.outputs) producers[output] = &node;
    }
    producers.erase("");
  }

  const StoredTensor* Weight(const std::string& name) const {
    const auto found = weights.find(name);
    return found != weights.end() ? found->second : outer ? outer->Weight(name) : nullptr;
  }
  // The value's producer, unless it has a partner already.
  const Node* FreeProducer(const std::string& name) const {
    const auto found = producers.find(name);
    return found == producers.end() || partners.contains(found->second) ? nullptr : found->second;
  }

  const Graph& graph;
  const Side* outer;
  std::vector<const Node*> nodes;
  StringMap<const StoredTensor*> weights;
  StringMap<const Node*> producers;
  std::unordered_map<const Node*, const Node*> partners;
};

class GraphDiff {
 public:
  GraphDiff(const Graph& a, const Graph& b, std::string place, const GraphDiff* outer,
            std::vector<Difference>& found)
      : a_(a, outer ? &outer->a_ : nullptr),
        b_(b, outer ? &outer->b_ : nullptr),
        place_(std::move(place)),
        outer_(outer),
        found_(found) {}

  void Run() {
    const auto inputs = PairPorts(a_.graph.inputs, b_.graph.inputs, "input");
    const auto outputs = PairPorts(a_.graph.outputs, b_.graph.outputs, "output");
    for (const auto& [x, y] : inputs) partner_names_[x] = y;
    PairForwards();
    PairBackwards(outputs);
    for (const Node* node : a_.nodes) {
      const auto partner = a_.partners.find(node);
      if (partner == a_.partners.end()) {
        Report(Kind::kStructure, ir::DescribeNode(*node), OperatorName(*node), "");
      } else {
        CompareNodes(*node, *partner->second);
      }
    }
    for (const Node* node : b_.nodes) {
      if (b_.partners.contains(node)) continue;
      Report(Kind::kStructure, ir::DescribeNode(*node), "", OperatorName(*node));
    }
    for (const auto& [x, y] : outputs) CompareValues(x, y, "the source of output " + Quoted(x));
    CompareOtherWeights();
  }

 private:
  using NamePairs = std::vector<std::pair<std::string, std::string>>;

  void Report(Kind kind, const std::string& place, std::string first, std::string second) {
    found_.push_back({kind, place_ + place, std::move(first), std::move(second)});
  }

  // The second graph's name for a value of the first, or null.
  const std::string* PartnerName(const std::string& name) const {
    const auto found = partner_names_.find(name);
    if (found != partner_names_.end()) return &found->second;
    return outer_ ? outer_->PartnerName(name) : nullptr;
  }

  // In a main graph they go by name. Elsewhere, and if both names are unmatched, by position.
  NamePairs PairPorts(const std::vector<ValueInfo>& a, const std::vector<ValueInfo>& b,
                      std::string_view what) {
    const bool by_name = place_.empty();
    StringMap<size_t> in_a, in_b;
    for (size_t i = 0; by_name && i < a.size(); ++i) in_a[a[i].name] = i;
    for (size_t i = 0; by_name && i < b.size(); ++i) in_b[b[i].name] = i;
    NamePairs pairs;
    std::vector<bool> paired(b.size());
    size_t last = 0;
    for (size_t i = 0; i < a.size(); ++i) {
      const std::string place = Format("{} {}", what, Quoted(a[i].name));
      const bool named = in_b.contains(a[i].name);
      const size_t j = named ? in_b[a[i].name] : i;
      if (!named && (j >= b.size() || in_a.contains(b[j].name))) {
        Report(Kind::kInterface, place, ToString(a[i].type), "");
        continue;
      }
      paired[j] = true;
      pairs.emplace_back(a[i].name, b[j].name);
      if (by_name && !named) {
        Report(Kind::kInterface, Format("the name of {} {}", what, i), Quoted(a[i].name),
               Quoted(b[j].name));
      }
      if (j < std::exchange(last, j)) {
        Report(Kind::kInterface, "the position of " + place, Format("{}", i), Format("{}", j));
      }
      if (ToString(a[i].type) != ToString(b[j].type)) {
        Report(Kind::kInterface, place, ToString(a[i].type), ToString(b[j].type));
      }
    }
    for (size_t j = 0; j < b.size(); ++j) {
      if (paired[j]) continue;
      Report(Kind::kInterface, Format("{} {}", what, Quoted(b[j].name)), "", ToString(b[j].type));
    }
    return pairs;
  }

  void Pair(const Node& a, const Node& b) {
    a_.partners[&a] = &b;
    b_.partners[&b] = &a;
    for (size_t i = 0; i < std::min(a.outputs.size(), b.outputs.size()); ++i) {
      if (a.HasOutput(i) && b.HasOutput(i)) partner_names_[a.outputs[i]] = b.outputs[i];
    }
  }

  // The operator, and the computed values that it reads, by their names in the second graph.
  std::string Signature(const Node& node, const Side& side) const {
    CheckCancelled();
    std::string signature = OperatorName(node);
    for (const std::string& input : node.inputs) {
      if (input.empty() || side.Weight(input)) continue;
      const std::string* name = &side == &a_ ? PartnerName(input) : &input;
      signature += '\0' + (name ? *name : "");
    }
    return signature;
  }

  bool HaveSameSettings(const Node& a, const Node& b) const {
    const auto same_weight = [&](const std::string& x, const std::string& y) {
      const StoredTensor *first = a_.Weight(x), *second = b_.Weight(y);
      return first && second ? SameTensor(*first, *second) : first == second;
    };
    return AttributeTable(a.attributes) == AttributeTable(b.attributes) &&
           std::equal(a.inputs.begin(), a.inputs.end(), b.inputs.begin(), b.inputs.end(),
                      same_weight);
  }

  // Exporters number their names, so a node's place counts for more than its name.
  void PairForwards() {
    constexpr size_t kMaxCandidates = 16;
    StringMap<std::deque<const Node*>> by_signature;
    for (const Node* node : b_.nodes) by_signature[Signature(*node, b_)].push_back(node);
    for (const Node* node : a_.nodes) {
      const std::string signature = Signature(*node, a_);
      const Node* namesake = node->HasOutput(0) ? b_.FreeProducer(node->outputs[0]) : nullptr;
      std::vector<const Node*> candidates;
      if (namesake && Signature(*namesake, b_) == signature) candidates.push_back(namesake);
      std::deque<const Node*>& alike = by_signature[signature];
      while (!alike.empty() && b_.partners.contains(alike.front())) alike.pop_front();
      for (size_t i = 0; i < std::min(alike.size(), kMaxCandidates); ++i) {
        if (!b_.partners.contains(alike[i])) candidates.push_back(alike[i]);
      }
      if (candidates.empty() && namesake) candidates.push_back(namesake);
      if (candidates.empty()) continue;
      const auto same = std::find_if(candidates.begin(), candidates.end(), [&](const Node* other) {
        return candidates.size() == 1 || HaveSameSettings(*node, *other);
      });
      Pair(*node, same == candidates.end() ? *candidates[0] : **same);
    }
  }

  // This finds the nodes behind an insertion, if their names differ too.
  void PairBackwards(NamePairs pending) {
    const auto add_inputs = [&](const Node& a, const Node& b) {
      for (size_t i = 0; i < std::min(a.inputs.size(), b.inputs.size()); ++i) {
        pending.emplace_back(a.inputs[i], b.inputs[i]);
      }
    };
    for (const Node* node : a_.nodes) {
      if (a_.partners.contains(node)) add_inputs(*node, *a_.partners[node]);
    }
    while (!pending.empty()) {
      const Node* a = a_.FreeProducer(pending.back().first);
      const Node* b = b_.FreeProducer(pending.back().second);
      pending.pop_back();
      if (!a || !b || OperatorName(*a) != OperatorName(*b)) continue;
      Pair(*a, *b);
      add_inputs(*a, *b);
    }
  }

  static Table AttributeTable(const std::vector<Attribute>& attributes) {
    Table table;
    for (const Attribute& attribute : attributes) {
      table[Quoted(attribute.name)] = AttributeText(attribute);
    }
    return table;
  }

  void CompareNodes(const Node& a, const Node& b) {
    CheckCancelled();
    const std::string place = ir::DescribeNode(a);
    if (OperatorName(a) != OperatorName(b)) {
      return Report(Kind::kStructure, place, OperatorName(a), OperatorName(b));
    }
    for (size_t i = 0; i < std::max(a.inputs.size(), b.inputs.size()); ++i) {
      CompareValues(a.HasInput(i) ? a.inputs[i] : "", b.HasInput(i) ? b.inputs[i] : "",
                    Format("{}, input {}", place, i));
    }
    for (size_t i = 0; i < std::max(a.outputs.size(), b.outputs.size()); ++i) {
      if (a.HasOutput(i) == b.HasOutput(i)) continue;
      Report(Kind::kStructure, Format("{}, output {}", place, i),
             a.HasOutput(i) ? Quoted(a.outputs[i]) : "",
             b.HasOutput(i) ? Quoted(b.outputs[i]) : "");
    }
    const std::string stem = place_ + place + ", attribute ";
    CompareTables(AttributeTable(a.attributes), AttributeTable(b.attributes), Kind::kAttribute,
                  stem, found_);
    for (const Attribute& x : a.attributes) {
      const Attribute* y = b.FindAttribute(x.name);
      if (y && AttributeText(x) == AttributeText(*y)) CompareContents(x, *y, stem + Quoted(x.name));
    }
  }

  // For attributes that have the same text.
  void CompareContents(const Attribute& a, const Attribute& b, const std::string& place) {
    if (a.strings != b.strings && a.strings.size() == b.strings.size()) {
      found_.push_back({Kind::kAttribute, place, "a long text", "another"});
    }
    for (size_t i = 0; i < std::min(a.tensors.size(), b.tensors.size()); ++i) {
      CompareTensors(a.tensors[i], b.tensors[i], Kind::kAttribute, place, found_);
    }
    for (size_t i = 0; i < std::min(a.sparse_tensors.size(), b.sparse_tensors.size()); ++i) {
      CompareSparse(a.sparse_tensors[i], b.sparse_tensors[i], Kind::kAttribute, place);
    }
    for (size_t i = 0; i < std::min(a.graphs.size(), b.graphs.size()); ++i) {
      GraphDiff(a.graphs[i], b.graphs[i], place + ": ", this, found_).Run();
    }
  }

  void CompareSparse(const SparseTensor& a, const SparseTensor& b, Kind kind,
                     const std::string& place) {
    CompareTensors(a.values, b.values, kind, place + ", values", found_);
    if (SameTensor(a.indices, b.indices)) return;
    CompareTensors(a.indices, b.indices, kind, place + ", indices", found_);
  }

  void CompareValues(const std::string& a, const std::string& b, const std::string& place) {
    const StoredTensor *x = a_.Weight(a), *y = b_.Weight(b);
    if (x && y) return CompareWeights(a, *x, *y);
    const std::string* partner = PartnerName(a);
    // Where a namesake has no partner, that is reported already.
    if (partner ? *partner == b : a == b && !x && !y) return;
    const auto text = [](const std::string& name, bool is_weight) {
      return name.empty() ? "" : (is_weight ? "weight " : "") + Quoted(name);
    };
    Report(Kind::kStructure, place, text(a, x), text(b, y));
  }

  void CompareWeights(const std::string& name, const StoredTensor& a, const StoredTensor& b) {
    if (!compared_.emplace(&a, &b).second) return;
    seen_.insert({&a, &b});
    CompareTensors(a, b, Kind::kWeight, place_ + "weight " + Quoted(name), found_);
  }

  // Those that no pair of nodes reads go by name.
  void CompareOtherWeights() {
    Table only_a, only_b;
    for (const StoredTensor& tensor : a_.graph.initializers) {
      if (seen_.contains(&tensor)) continue;
      if (const StoredTensor* other = b_.Weight(tensor.name)) {
        CompareWeights(tensor.name, tensor, *other);
      } else {
        only_a[Quoted(tensor.name)] = ToString(tensor.value_type());
      }
    }
    for (const StoredTensor& tensor : b_.graph.initializers) {
      if (!seen_.contains(&tensor)) only_b[Quoted(tensor.name)] = ToString(tensor.value_type());
    }
    StringMap<const SparseTensor*> sparse;
    for (const SparseTensor& tensor : b_.graph.sparse_initializers) {
      sparse[tensor.values.name] = &tensor;
      only_b[Quoted(tensor.values.name)] = "sparse" + ToString(tensor.dims);
    }
    for (const SparseTensor& tensor : a_.graph.sparse_initializers) {
      const std::string name = Quoted(tensor.values.name);
      only_a[name] = "sparse" + ToString(tensor.dims);
      if (!sparse.contains(tensor.values.name)) continue;
      CompareSparse(tensor, *sparse[tensor.values.name], Kind::kWeight, place_ + "weight " + name);
    }
    CompareTables(only_a, only_b, Kind::kWeight, place_ + "weight ", found_);
  }

  Side a_, b_;
  const std::string place_;  // Empty for the main graphs.
  const GraphDiff* outer_;
  std::vector<Difference>& found_;
  StringMap<std::string> partner_names_;
  // Subgraphs read outer weights, so they share the outermost graph's record of those compared.
  struct Record {
    std::set<std::pair<const StoredTensor*, const StoredTensor*>> pairs;
    std::set<const StoredTensor*> tensors;
  } own_record_;
  decltype(Record::pairs)& compared_ = outer_ ? outer_->compared_ : own_record_.pairs;
  decltype(Record::tensors)& seen_ = outer_ ? outer_->seen_ : own_record_.tensors;
};

std::string FunctionName(const Function& function) {
  Node call(function.name, {}, {}, {}, function.domain);
  call.overload = function.overload;
  return "function " + OperatorName(call);
}

// Its attributes' defaults come as those of one more node.
Graph BodyOf(const Function& function) {
  Graph graph;
  graph.inputs.assign(function.inputs.begin(), function.inputs.end());
  graph.outputs.assign(function.outputs.begin(), function.outputs.end());
  graph.nodes = function.nodes;
  graph.nodes.emplace_back(Node("Function", {}, {}, function.attribute_defaults)).name = "defaults";
  return graph;
}

Table HeaderOf(const Model& model) {
  Table table = {
      {"IR version", Format("{}", model.ir_version)},
      {"producer", Quoted(model.producer_name) + " " + Quoted(model.producer_version)},
      {"domain", Quoted(model.domain)},
      {"model version", Format("{}", model.model_version)},
      {"entries of training info", Format("{}", model.training_info.size())},
  };
  for (const Opset& opset : model.opsets) {
    const std::string_view domain = CanonicalDomain(opset.domain);
    table[domain.empty() ? "opset" : "opset of " + Quoted(domain)] =
        Format("{}", *FindOpset(model.opsets, domain));
  }
  for (const auto& [key, value] : model.metadata) {
    // Quoted cuts the middle of a long text, which is where two may differ.
    const bool is_cut = Quoted(value).find("...") != std::string::npos;
    table["metadata " + Quoted(key)] =
        Quoted(value) + (is_cut ? Format(" (hash {:x})", StringHash()(value)) : "");
  }
  return table;
}

}  // namespace

std::string ToString(Difference::Kind kind) {
  constexpr const char* kNames[] = {"header", "interface", "structure", "attribute", "weight"};
  return kNames[static_cast<int>(kind)];
}

std::vector<Difference> Diff(const Model& first, const Model& second) {
  std::vector<Difference> found;
  CompareTables(HeaderOf(first), HeaderOf(second), Kind::kHeader, "", found);
  GraphDiff(first.graph, second.graph, "", nullptr, found).Run();
  std::map<std::string, std::pair<const Function*, const Function*>> functions;
  for (const Function& f : first.functions) functions[FunctionName(f)].first = &f;
  for (const Function& f : second.functions) functions[FunctionName(f)].second = &f;
  for (const auto& [name, pair] : functions) {
    const auto [a, b] = pair;
    if (a && b) {
      GraphDiff(BodyOf(*a), BodyOf(*b), name + ": ", nullptr, found).Run();
    } else {
      found.push_back({Kind::kStructure, name, a ? "defined" : "", b ? "defined" : ""});
    }
  }
  return found;
}

}  // namespace sard
