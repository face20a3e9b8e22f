// A model with every name resolved to an index, which is what a picture needs. It may be faulty.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "sard/cost.h"
#include "sard/infer.h"

namespace sard::report {

inline constexpr int kNone = -1;

struct Outline {
  struct Value {
    std::string name;
    std::string type;
    int graph;
    int producer = kNone;
    std::vector<int> readers = {};
    const StoredTensor* weight = nullptr;  // Set for an initializer, and a Constant's tensor.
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
    // With its subgraphs and its function, and without parameters.
    Cost cost = {
        .flops = Dim::Unknown(), .bytes_read = Dim::Unknown(), .bytes_written = Dim::Unknown()};
  };

  struct Graph {
    std::string title;
    std::string place;  // As in the path of a finding.
    int owner = kNone;  // The node that holds it or calls it.
    const Function* function = nullptr;
    bool is_copy = false;  // Whether it is, or is inside, a function's later call.
    bool is_inferred = false;
    int first_node = 0;           // From there on, the outline has its nodes in the model's order.
    std::vector<int> nodes = {};  // Each after those that it reads from.
    std::vector<int> cycle = {};
    std::vector<int> inputs = {};
    std::vector<int> outputs = {};
  };

  // Each call of a function gets a graph of its own, with its own shapes. Once those get too many,
  // later calls share the first call's. The model must outlive the outline.
  Outline(const Model& model, const InferOptions& options,
          const std::map<std::string, Shape>& input_shapes = {});

  std::vector<Value> values;
  std::vector<Node> nodes;    // Those of the main graph come first.
  std::vector<Graph> graphs;  // The main graph comes first.
  std::deque<sard::Graph> function_bodies;
};

}  // namespace sard::report
