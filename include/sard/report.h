// Pictures of a model and of its runs.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sard/infer.h"
#include "sard/session.h"

namespace sard {

// The limits on a step's speed, for each second: bytes to and from memory, and arithmetic.
struct Roofs {
  double bytes = 0;
  double flops = 0;
  double int8_flops = 0;  // 0 if the run has no int8 step.
};

// Times sard's own MatMul, and an Add that moves as much as `run` does, up to 200 MB. Both have the
// threads, the precision and the limits of `options`.
SARD_API Roofs MeasureRoofs(const std::vector<StepProfile>& run, const ProgramOptions& options);
// The least time that the roofs allow the steps, over the time that they took. A step that passes a
// roof counts as 1, so that it hides no slow one. NaN if the steps compute and move nothing.
SARD_API double RoofShare(std::span<const StepProfile> steps, const Roofs& roofs);

struct ReportOptions {
  std::string title = {};  // If empty, the graph's name.
  // These fix sizes that the model leaves open: by the name of a dimension, and by input. The
  // others stay symbols in shapes, and count as 1 in costs.
  std::map<std::string, int64_t> dims = {};
  std::map<std::string, Shape> input_shapes = {};
  // A run of this model at those sizes, from Session::Profile, and lines that say how it was run.
  std::vector<StepProfile> profile = {};
  Metadata profile_conditions = {};
  // What a reader must know of the times, or why there are none.
  std::string profile_note = {};
  std::optional<Roofs> roofs = {};
  // About how long a browser may take to lay out one picture. A larger graph is shown in parts.
  double layout_seconds = 1;
  Registry registry = Registry::Global();
  Limits limits = {};
};

// A web page that needs no other file, with the graph, the checker's findings and the costs. The
// model may be faulty.
SARD_API std::string ToHtml(const Model& model, const ReportOptions& options = {});
// Writes that page, whole or not at all.
SARD_API void SaveReport(const Model& model, const std::string& path,
                         const ReportOptions& options = {});

// The graph, its subgraphs and the functions in Graphviz's language, with the inferred shapes.
SARD_API std::string ToDot(const Model& model, const InferOptions& options = {});

// Writes one run in the Trace Event Format, which Perfetto and chrome://tracing open.
SARD_API void SaveTrace(const std::vector<StepProfile>& run, const std::string& path);

}  // namespace sard
