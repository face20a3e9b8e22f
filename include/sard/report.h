// Pictures of a model and of its runs.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "sard/infer.h"
#include "sard/session.h"

namespace sard {

struct ReportOptions {
  std::string title = {};  // If empty, the graph's name.
  // Sizes for named dimensions. The others stay symbols in shapes, and count as 1 in costs.
  std::map<std::string, int64_t> dims = {};
  // A run of this model, from Session::Profile, and lines that say how it was run.
  std::vector<StepProfile> profile = {};
  Metadata profile_conditions = {};
  // If above 0, the roofs of the profile's chart are measured now, with this many threads.
  int roof_threads = 0;
  // How long Graphviz's `dot`, which is sought on the PATH, may take to lay out the graph.
  double layout_seconds = 30;
  Registry registry = Registry::Global();
  Limits limits = {};
};

// A web page that needs no other file, with the graph, the checker's findings and the costs. The
// model may be faulty. If the graph cannot be laid out, the page has the rest, and says why.
SARD_API std::string ToHtml(const Model& model, const ReportOptions& options = {});
// Writes that page, whole or not at all. Returns why a picture is missing from it, or nothing.
SARD_API std::string SaveReport(const Model& model, const std::string& path,
                                const ReportOptions& options = {});

// The graph, its subgraphs and the functions in Graphviz's language, with the inferred shapes.
SARD_API std::string ToDot(const Model& model, const InferOptions& options = {});

// Writes one run in the Trace Event Format, which Perfetto and chrome://tracing open.
SARD_API void SaveTrace(const std::vector<StepProfile>& run, const std::string& path);

}  // namespace sard
