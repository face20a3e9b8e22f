// The map between ONNX's releases, IR versions and opsets.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "sard/model.h"

namespace sard {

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
