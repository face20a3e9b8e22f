// Changing a model's opset, and the map between ONNX's releases, IR versions and opsets.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sard/limits.h"
#include "sard/model.h"
#include "sard/registry.h"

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

struct OnnxRelease {
  std::string_view name;  // Such as "1.16.0".
  int64_t ir_version;
  int64_t opset;
  int64_t ml_opset;        // Of "ai.onnx.ml".
  int64_t training_opset;  // Of "ai.onnx.preview.training". 0 if there is none.
};

// The releases of ONNX that changed one of these numbers, oldest first.
SARD_API std::span<const OnnxRelease> OnnxReleases();
// The IR version of the first release that has all these opsets. Other domains are ignored.
// Nothing if no release has them.
SARD_API std::optional<int64_t> MinimumIrVersion(const std::vector<Opset>& opsets);

}  // namespace sard
