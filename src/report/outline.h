// A model with every name resolved to an index, which is what a picture needs. It may be faulty.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "sard/check.h"
#include "sard/infer.h"

namespace sard::report {

inline constexpr int kNone = -1;

struct Outline {
  struct Value {
    std::string name;
    std::string type;
    int producer = kNone;
    std::vector<int> readers = {};
    const StoredTensor* weight = nullptr;  // Set for an initializer.
    // An initializer, or the output of a node that only names one. Pictures leave these out.
    bool is_constant = false;
    bool is_output = false;
  };

  struct Node {
    const sard::Node* source;
    int graph;
    std::vector<int> reads = {};  // The present inputs, and then what its subgraphs capture.
    std::vector<int> outputs = {};
    std::vector<int> bodies = {};  // Its subgraphs, and the function that it calls.
    bool is_drawn = true;
    // Whether its outputs follow from the inputs' sizes alone, and none leaves the graph.
    bool computes_sizes = false;
  };

  struct Graph {
    std::string title;
    std::string place;  // As in the path of a finding.
    int owner = kNone;  // The node that holds it, or that first calls it.
    bool is_function = false;
    std::vector<int> nodes = {};  // Each after those that it reads from.
    std::vector<int> inputs = {};
    std::vector<int> outputs = {};
  };

  // A function gets the shapes of its first call. The model must outlive the outline.
  Outline(const Model& model, const InferOptions& options);

  // The node that each finding is about, or kNone if it is about none or names several.
  std::vector<int> Locate(const std::vector<Finding>& findings) const;

  std::vector<Value> values;
  std::vector<Node> nodes;    // Those of the main graph come first, in the model's order.
  std::vector<Graph> graphs;  // The main graph comes first.
  std::deque<sard::Graph> function_bodies;
};

}  // namespace sard::report
