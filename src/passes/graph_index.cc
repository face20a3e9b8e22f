#include "passes/graph_index.h"

#include <algorithm>
#include <utility>

#include "base/format.h"
#include "ir/graph_walk.h"
#include "ir/names.h"

namespace sard::passes {
namespace {

void Connect(IndexedNode& node, size_t use_index, IndexedValue& value) {
  node.uses[use_index] = {&value, value.readers.size()};
  value.readers.push_back(&node);
  value.use_indices.push_back(use_index);
}

void DropUses(IndexedNode& node, std::vector<IndexedValue*>& released) {
  for (const auto [value, slot] : node.uses) {
    IndexedNode::Of(*value->readers.back()).uses[value->use_indices.back()].slot = slot;
    value->readers[slot] = value->readers.back();
    value->use_indices[slot] = value->use_indices.back();
    value->readers.pop_back();
    value->use_indices.pop_back();
    released.push_back(value);
  }
  node.uses.clear();
}

}  // namespace

bool IndexedNode::IsUsed() const {
  return std::any_of(results.begin(), results.end(),
                     [](const IndexedValue* value) { return value && value->IsUsed(); });
}

GraphIndex::GraphIndex(Graph& graph) {
  using Origin = IndexedValue::Origin;
  values_.reserve(graph.nodes.size() + graph.initializers.size());
  for (const StoredTensor& tensor : graph.initializers)
    Value(tensor.name).origin = Origin::kConstant;
  for (const ValueInfo& input : graph.inputs) Value(input.name).origin = Origin::kInput;
  for (const SparseTensor& tensor : graph.sparse_initializers) {
    Value(tensor.values.name).origin = Origin::kInput;
  }
  for (const ValueInfo& output : graph.outputs) Value(output.name).is_output = true;
  for (const QuantizationAnnotation& annotation : graph.quantization_annotations) {
    for (const auto& [role, name] : annotation.parameter_tensors) Value(name).is_output = true;
  }
  for (Node& node : std::exchange(graph.nodes, {})) Add(std::move(node), std::ssize(nodes_));
}

const IndexedValue& GraphIndex::Find(std::string_view name) const {
  static const IndexedValue kAbsent;
  const auto found = values_.find(name);
  return found == values_.end() ? kAbsent : found->second;
}

IndexedValue& GraphIndex::Value(const std::string& name) {
  auto& [key, value] = *values_.try_emplace(name).first;
  value.name = &key;
  return value;
}

void GraphIndex::AddUses(IndexedNode& node) {
  node.uses.reserve(node.inputs.size());
  ir::ForEachRead(node, [&](const std::string& name) {
    node.uses.emplace_back();
    Connect(node, node.uses.size() - 1, Value(name));
  });
}

IndexedNode& GraphIndex::Add(Node node, int64_t position) {
  IndexedNode& added = nodes_.emplace_back(std::move(node));
  added.serial = static_cast<int64_t>(nodes_.size());
  AddUses(added);
  added.position = position;
  for (const IndexedNode::Use& use : added.uses) {
    added.position = std::max(added.position, use.value->position());
  }
  added.results.resize(added.outputs.size());
  for (size_t i = 0; i < added.outputs.size(); ++i) {
    if (added.HasOutput(i)) SetResult(added, i, Value(added.outputs[i]));
  }
  return added;
}

Node GraphIndex::Remove(IndexedNode& node) {
  DropUses(node, released_);
  for (IndexedValue* result : std::exchange(node.results, {})) {
    if (!result) continue;
    result->producer = nullptr;
    result->origin = IndexedValue::Origin::kElsewhere;
  }
  node.alive = false;
  node.op = nullptr;
  return std::move(static_cast<Node&>(node));
}

void GraphIndex::UpdateUses(IndexedNode& node) {
  DropUses(node, released_);
  AddUses(node);
}

void GraphIndex::SetResult(IndexedNode& node, size_t index, IndexedValue& value) {
  if (value.origin != IndexedValue::Origin::kElsewhere) {
    Fail<ModelError>("{}: the value {} is defined twice. Give each value a name of its own.",
                     ir::DescribeNode(node), Quoted(*value.name));
  }
  node.outputs[index] = *value.name;
  node.results[index] = &value;
  value.origin = IndexedValue::Origin::kNode;
  value.producer = &node;
}

void GraphIndex::Detach(IndexedValue& value) {
  if (value.producer) {
    std::vector<IndexedValue*>& results = value.producer->results;
    *std::find(results.begin(), results.end(), &value) = nullptr;
  }
  value.producer = nullptr;
  value.origin = IndexedValue::Origin::kElsewhere;
}

void GraphIndex::MoveReaders(IndexedValue& from, IndexedValue& to) {
  for (size_t i = 0; i < from.readers.size(); ++i) {
    IndexedNode& reader = IndexedNode::Of(*from.readers[i]);
    const size_t use = from.use_indices[i];
    if (ir::HasSubgraphs(reader)) {
      ir::RenameReads(reader, {{*from.name, *to.name}});
    } else {
      // Inputs that are left out have no use, so a use's input is at its index or later.
      *std::find(reader.inputs.begin() + use, reader.inputs.end(), *from.name) = *to.name;
    }
    Connect(reader, use, to);
  }
  from.readers.clear();
  from.use_indices.clear();
}

void GraphIndex::RestoreOrder(const IndexedValue& value) {
  const int64_t position = value.position();
  std::vector<const IndexedValue*> pending = {&value};
  while (!pending.empty()) {
    const IndexedValue* next = pending.back();
    pending.pop_back();
    for (const Node* node : next->readers) {
      IndexedNode& reader = IndexedNode::Of(*node);
      if (reader.position >= position) continue;
      reader.position = position;
      for (const IndexedValue* result : reader.results) {
        if (result) pending.push_back(result);
      }
    }
  }
}

std::vector<Node> GraphIndex::TakeNodes() {
  std::vector<IndexedNode*> order;
  for (IndexedNode& node : nodes_) {
    if (node.alive) order.push_back(&node);
  }
  std::sort(order.begin(), order.end(), [](const IndexedNode* a, const IndexedNode* b) {
    return std::pair(a->position, a->serial) < std::pair(b->position, b->serial);
  });
  const auto tie = [](const IndexedNode* a, const IndexedNode* b) {
    return a->position == b->position;
  };
  const bool has_ties = std::adjacent_find(order.begin(), order.end(), tie) != order.end();
  std::vector<Node> nodes;
  nodes.reserve(order.size());
  for (Node* node : order) nodes.push_back(std::move(*node));
  nodes_.clear();
  values_.clear();
  released_.clear();
  if (has_ties) ir::SortNodes(nodes);
  return nodes;
}

}  // namespace sard::passes
