// The newest versions of ONNX that sard knows. A later opset may give an operator another meaning.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "sard/model.h"

namespace sard::ir {

inline constexpr int64_t kNewestIrVersion = 14;
inline constexpr std::pair<std::string_view, int64_t> kNewestOpsets[] = {{"", 29},
                                                                         {"ai.onnx.ml", 5}};

// What to say of an opset that is newer than those, with the remedy. Empty for any other.
std::string DescribeIfNewer(const Opset& opset);
// The same for the first such opset of the model or its functions.
std::string DescribeIfNewer(const Model& model);

// Lowers the model's IR version and opsets, and those of its functions, to the newest known.
void AssumeNewestVersions(Model& model);

}  // namespace sard::ir
