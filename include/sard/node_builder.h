#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sard/model.h"

namespace sard {

// Collects new nodes, and names their outputs. Function bodies and rewrites are written with it.
// The names are local: whoever splices the nodes into a graph makes them unique there.
class SARD_API NodeBuilder {
 public:
  // Every name that the builder makes starts with `prefix`.
  explicit NodeBuilder(std::string prefix = "t") : prefix_(std::move(prefix)) {}

  // Adds a node of the default domain with one output, and returns that output's name.
  std::string Add(std::string op_type, std::vector<std::string> inputs,
                  std::vector<Attribute> attributes = {});
  // Adds any node. It gets `num_outputs` new outputs in place of its own.
  std::vector<std::string> AddNode(Node node, int num_outputs = 1);

  // These add a Constant node.
  std::string Constant(StoredTensor value);
  std::string Ints(const std::vector<int64_t>& values);
  std::string Scalar(double value, ElementType type);

  std::string NewName();
  std::vector<Node>& nodes() { return nodes_; }
  const std::vector<Node>& nodes() const { return nodes_; }

 private:
  std::string prefix_;
  std::vector<Node> nodes_;
  int64_t names_made_ = 0;
};

}  // namespace sard
