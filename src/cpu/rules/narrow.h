// Weights that stay narrower than float, and graphs of float16 or bfloat16.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cpu/rules/rules.h"

namespace sard::cpu {

// Constants that make up a float matrix. The scales and zero points may be left out.
struct CodedWeights {
  Coding coding;
  std::string codes, scales, zero_points;
  bool transposed = false;  // Whether the matrix is the transpose of what they hold.
};

// Looks behind Transpose for a DequantizeLinear of constants, or a Cast of a large 16-bit one.
std::optional<CodedWeights> FindCodedWeights(const GraphView& graph, std::string value);
// Adds x * weights, if the packed form can hold their blocks.
std::optional<std::string> EmitCodedProduct(Patch& patch, const std::string& x,
                                            const CodedWeights& weights, bool transposes);

// For MatMulNBits, and for gathering from a table that is quantised or cast.
void AddCodedWeightRules(passes::Rules& rules);
// Those of all product rules that keep 16-bit weights so. They must run before Casts are folded.
void AddHalfWeightRules(passes::Rules& rules);
// For the precision bf16.
void AddRoundingRule(passes::Rules& rules);

// Stages that leave the arithmetic of a model in float. None if it has no 16-bit floats.
std::vector<passes::Rules> WideningStages(const Model& model,
                                          const passes::SimplifyOptions& options);

// Whether it is a Cast that rounds only because its reader needs the type.
inline bool IsOwnCast(const Node& node) {
  return node.op_type == "Cast" && node.domain == ops::kNewestDomain;
}

}  // namespace sard::cpu
