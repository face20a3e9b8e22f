// Changing a model's opset.
#pragma once

#include <cstdint>
#include <string>

#include "sard/limits.h"
#include "sard/model.h"
#include "sard/registry.h"
#include "sard/releases.h"

namespace sard {

struct ConvertOptions {
  std::string domain = {};  // The domain whose opset changes: "" or "ai.onnx.ml".
  Registry registry = Registry::Global();
  Limits limits = {};
  // Also rewrites ONNX Runtime's own operators in standard ones, and refuses those that have no
  // rewrite.
  bool standard = false;
};

// Rewrites the model, with its subgraphs and functions, to mean the same in `opset`, and gives it
// the lowest IR version that fits. If some nodes cannot be expressed there, this throws an
// UnsupportedError that lists them and the nearest opset that would work. The model is then as it
// was.
SARD_API void Convert(Model& model, int64_t opset, const ConvertOptions& options = {});

}  // namespace sard
