// Dropping what an edit has left without a reader. The graph's nodes are in order.
#pragma once

#include <string>
#include <vector>

#include "base/string_map.h"
#include "sard/model.h"

namespace sard::passes {

// Drops what no output needs. Of the inputs, only those that `may_go` names.
void Prune(Graph& graph, const StringSet& may_go);

// Made before an edit, it prunes after it. What was unread before is the user's, and stays.
class Sweeper {
 public:
  explicit Sweeper(const Graph& graph);

  void Sweep(Graph& graph, const StringSet& may_go = {}) const;

 private:
  std::vector<std::string> unread_;
};

}  // namespace sard::passes
