// Who makes and who reads each value of one graph, kept up to date through edits. It is the
// inside of a GraphEditor.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/string_map.h"
#include "sard/model.h"

namespace sard::ops {
class Operator;
}

namespace sard::passes {

struct IndexedValue;

struct IndexedNode : Node {
  // The node is `value->readers[slot]`.
  struct Use {
    IndexedValue* value;
    size_t slot;
  };

  explicit IndexedNode(Node node) : Node(std::move(node)) {}
  static IndexedNode& Of(const Node& node) {
    return static_cast<IndexedNode&>(const_cast<Node&>(node));
  }
  bool IsUsed() const;

  std::vector<Use> uses;
  std::vector<IndexedValue*> results;  // Null for an output that is left out.
  // Never below that of a node that this one reads from. Several nodes may share a position.
  int64_t position = 0;
  int64_t serial = 0;  // Counts the nodes in the order in which they were added.
  bool alive = true;

  std::shared_ptr<const ops::Operator> op;
  bool faulty = false;  // Its inference failed.
  bool stale = false;   // More is known of its inputs than when it was last inferred.
  bool queued = false;
};

struct IndexedValue {
  enum class Origin {
    kElsewhere,  // An outer graph defines it, or nothing does any more.
    kInput,      // A sparse initializer counts as an input too.
    kConstant,
    kNode,
  };

  bool IsUsed() const { return is_output || !readers.empty(); }
  // The node that reads it, if there is just one use and it is no output.
  const Node* OnlyReader() const {
    return readers.size() == 1 && !is_output ? readers[0] : nullptr;
  }
  int64_t position() const { return producer ? producer->position : -1; }

  const std::string* name = nullptr;
  Origin origin = Origin::kElsewhere;
  IndexedNode* producer = nullptr;
  bool is_output = false;  // Or kept, with its name, for another reason.
  std::vector<const Node*> readers;
  std::vector<size_t> use_indices;  // For each reader, the entry in its `uses`.
};

// Entries never move. An edit takes time in proportion to the uses that it changes.
class GraphIndex {
 public:
  // Takes the nodes out of the graph.
  explicit GraphIndex(Graph& graph);

  // An unknown name gives a value that nothing makes or reads.
  const IndexedValue& Find(std::string_view name) const;
  IndexedValue& Value(const std::string& name);
  std::deque<IndexedNode>& nodes() { return nodes_; }

  // The node goes at `position`, or right after the last node that it reads from if that is later.
  IndexedNode& Add(Node node, int64_t position);
  Node Remove(IndexedNode& node);
  // For a node whose inputs or subgraphs have changed.
  void UpdateUses(IndexedNode& node);
  // Those two list here the values that lost a reader, which may now be unused.
  std::vector<IndexedValue*>& released() { return released_; }

  void SetResult(IndexedNode& node, size_t index, IndexedValue& value);
  // Takes the value from its producer, in which a null result remains.
  void Detach(IndexedValue& value);
  void MoveReaders(IndexedValue& from, IndexedValue& to);
  // Moves the value's readers, and theirs in turn, if they are positioned before its producer.
  void RestoreOrder(const IndexedValue& value);

  // Empties the index.
  std::vector<Node> TakeNodes();

 private:
  void AddUses(IndexedNode& node);

  std::deque<IndexedNode> nodes_;
  StringMap<IndexedValue> values_;
  std::vector<IndexedValue*> released_;
};

}  // namespace sard::passes
