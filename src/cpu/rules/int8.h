// What the rules for quantised graphs share.
#pragma once

#include "cpu/operators/int8.h"
#include "cpu/rules/rules.h"

namespace sard::cpu {

// These are in the order of their stages. Layout and epilogues join those for floats.
void AddInt8ProductRules(passes::Rules& rules, const passes::SimplifyOptions& options);
void AddDequantizedConstantRule(passes::Rules& rules, const passes::SimplifyOptions& options);
void AddInt8LayoutRules(passes::Rules& rules);
void AddInt8EpilogueRules(passes::Rules& rules);
void AddLookupRule(passes::Rules& rules, const passes::SimplifyOptions& options);
void AddInt8ChainRules(passes::Rules& rules);

inline bool HasOneElement(const GraphView& graph, std::string_view value) {
  return graph.Type(value).has_rank() && Product(graph.Type(value).dims()).Is(1);
}

// Whether the node quantises or dequantises, with one scale for the whole tensor.
bool ScalesWholeTensor(const GraphView& graph, const Node* node);
// For such a node between floats and bytes, whose scale is a positive constant.
std::optional<ByteScale> QuantizedBy(const GraphView& graph, const Node* node);
std::optional<ByteScale> DequantizedBy(const GraphView& graph, const Node* node);

// A constant's elements, one for each of `columns`, if it has that many or just one.
std::optional<std::vector<double>> ForEachColumn(const StoredTensor* constant, int64_t columns);

inline std::string EmitProduct(Patch& patch, Int8Product op, std::vector<std::string> inputs) {
  const char* op_type = op.conv ? "Int8Conv" : "Int8Gemm";
  return Emit(patch, op_type, std::move(op), std::move(inputs));
}

}  // namespace sard::cpu
