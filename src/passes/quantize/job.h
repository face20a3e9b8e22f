#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "base/thread_pool.h"
#include "ir/names.h"
#include "sard/quantize_options.h"

namespace sard::passes {

// One model's quantisation.
struct QuantizeJob {
  QuantizeJob(const Model& model, const QuantizeOptions& options);

  bool Excludes(const Node& node) const;
  void Report(std::string_view stage, double done, double total) const;
  // For the pass that writes the result.
  void CountNodes(const Graph& graph);
  void FinishNode() { Report("quantizing", ++nodes_done, num_nodes); }

  const QuantizeOptions& options;
  StringSet excluded;
  ir::UniqueNames names;
  ThreadPool pool;
  std::map<std::string, int64_t> quantized;
  double num_nodes = 0;
  double nodes_done = 0;
};

}  // namespace sard::passes
