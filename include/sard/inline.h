// Replacing calls of functions by their bodies.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sard/limits.h"
#include "sard/model.h"
#include "sard/registry.h"

namespace sard {

struct InlineOptions {
  // The local functions and operators to inline, each as "Name" or "domain.Name". If this is empty,
  // all local functions are inlined.
  std::vector<std::string> only = {};
  // Also expands every operator whose schema has a body, where enough is known of its inputs.
  bool operators = false;
  Registry registry = Registry::Global();
  Limits limits = {};
};

// Inlines in subgraphs and in the functions that stay too, and removes the inlined functions. A
// body of another opset is converted to the model's. If this throws, the model is as it was.
SARD_API void Inline(Model& model, const InlineOptions& options = {});

// Replaces one call of a local function, or one operator that has a body, and leaves the calls in
// that body. `node` is the name of the node or of one of its outputs, in the main graph or a
// subgraph. New names start with `prefix`. If this throws, the model is as it was.
SARD_API void ExpandCall(Model& model, std::string_view node, std::string_view prefix,
                         const Registry& registry = Registry::Global(), const Limits& limits = {});

}  // namespace sard
