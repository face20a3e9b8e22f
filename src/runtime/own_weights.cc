#include "runtime/own_weights.h"

#include <map>
#include <tuple>
#include <utility>
#include <vector>

#include "base/format.h"
#include "base/late_bytes.h"
#include "ir/graph_walk.h"

namespace sard::runtime {
namespace {

// Shape inference reads constants of up to this size at any time.
constexpr size_t kLargestSmall = 8 << 10;

// Kernels get a graph's constants when they are made. They may read other tensors during a run.
using Visitor = FunctionRef<void(Bytes& data, bool is_constant)>;

void ForEachData(Graph& graph, Visitor visit);

void ForEachData(std::vector<Attribute>& attributes, bool is_constant, Visitor visit) {
  for (Attribute& attribute : attributes) {
    for (StoredTensor& tensor : attribute.tensors) visit(tensor.data, is_constant);
    for (SparseTensor& tensor : attribute.sparse_tensors) {
      visit(tensor.values.data, false);
      visit(tensor.indices.data, false);
    }
    for (Graph& subgraph : attribute.graphs) ForEachData(subgraph, visit);
  }
}

void ForEachData(std::vector<Node>& nodes, Visitor visit) {
  for (Node& node : nodes) {
    ForEachData(node.attributes, node.op_type == "Constant" && CanonicalDomain(node.domain).empty(),
                visit);
  }
}

void ForEachData(Graph& graph, Visitor visit) {
  for (StoredTensor& tensor : graph.initializers) visit(tensor.data, true);
  for (SparseTensor& tensor : graph.sparse_initializers) {
    visit(tensor.values.data, true);
    visit(tensor.indices.data, true);
  }
  ForEachData(graph.nodes, visit);
}

void ForEachData(Model& model, Visitor visit) {
  ForEachData(model.graph, visit);
  for (Function& function : model.functions) {
    ForEachData(function.attribute_defaults, true, visit);
    ForEachData(function.nodes, visit);
  }
}

// Tensors that share their bytes go on doing so.
class Replacer {
 public:
  void Replace(Bytes& data, bool keeps_late, bool shares) {
    auto& [original, replacement] = made_[{IdentityOf(data), data.size(), keeps_late}];
    if (replacement.empty()) {
      original = data;
      replacement = LateBytes::StandIn(data, shares);
      if (!keeps_late) replacement = replacement.Loaded();
    }
    data = replacement;
  }

 private:
  std::map<std::tuple<const void*, size_t, bool>, std::pair<Bytes, Bytes>> made_;
};

template <class Part>
std::vector<Bytes> UnmovedWeights(Part& part) {
  std::vector<Bytes> weights;
  ForEachData(part, [&](const Bytes& data, bool) {
    if (LateBytes::Of(data) && !LateBytes::Of(data)->has_moved()) weights.push_back(data);
  });
  return weights;
}

void FailAsDropped(size_t, size_t, char*) {
  Fail<UnsupportedError>(
      "a program keeps this weight only in the form that it runs. Read it from the model that the "
      "program was made from.");
}

}  // namespace

void AdoptWeights(Model& model) {
  // One tensor that is used in place would keep alive all others in the same buffer.
  std::map<const void*, const void*> sole_parts;  // Null for an owner of several.
  ForEachData(model, [&](const Bytes& data, bool) {
    const void*& part = sole_parts.emplace(data.owner().get(), IdentityOf(data)).first->second;
    if (part != IdentityOf(data)) part = nullptr;
  });
  Replacer replacer;
  ForEachData(model, [&](Bytes& data, bool is_constant) {
    if (data.empty()) return;
    const bool shares = data.owner() && sole_parts[data.owner().get()];
    const bool is_large = is_constant && data.size() > kLargestSmall;
    if (is_large || !shares || LateBytes::Of(data)) replacer.Replace(data, is_large, shares);
  });
}

void AdoptComputedWeights(Graph& graph) {
  Replacer replacer;
  ForEachData(graph, [&](Bytes& data, bool is_constant) {
    if (is_constant && data.size() > kLargestSmall && !LateBytes::Of(data)) {
      replacer.Replace(data, /*keeps_late=*/true, /*shares=*/true);
    }
  });
}

void SettleWeights(Model& model, bool for_another_plan, ThreadPool& pool) {
  const std::vector<Bytes> weights = UnmovedWeights(model);
  const auto keep = [&](const Bytes& weight) {
    if (LateBytes::Of(weight)->has_moved()) return;
    LateBytes::Of(weight)->MoveTo(
        [held = LoadOnThreads(weight, pool)](size_t offset, size_t size, char* target) {
          CopyBytes(held, offset, size, target);
        });
  };
  if (for_another_plan) {
    for (const Bytes& weight : weights) {
      if (!LateBytes::Of(weight)->Resident().empty()) keep(weight);
    }
    if (UnmovedWeights(model).empty()) return;
    Graph used = model.graph;
    ir::RemoveUnused(used);
    for (const Bytes& weight : UnmovedWeights(used)) keep(weight);
  }
  // Those that the plan holds as they are can still be read from there.
  for (const Bytes& weight : weights) LateBytes::Of(weight)->MoveTo(FailAsDropped);
}

void KeepOnlySmallWeights(Model& model) {
  AdoptWeights(model);
  for (const Bytes& weight : UnmovedWeights(model)) LateBytes::Of(weight)->MoveTo(FailAsDropped);
}

}  // namespace sard::runtime
