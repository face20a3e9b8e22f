// The members of each struct that crosses to Java, in the order of its twin there: for a record,
// as declared, and for any other class, sorted by name.
#pragma once

#include <tuple>

#include "sard/check.h"
#include "sard/convert.h"
#include "sard/infer.h"
#include "sard/optimize.h"
#include "sard/session.h"

namespace sard::java {

// Classes.
inline auto Fields(Model& x) {
  return std::tie(x.doc, x.domain, x.functions, x.graph, x.ir_version, x.metadata, x.model_version,
                  x.opsets, x.producer_name, x.producer_version, x.training_info, x.unknown_fields);
}
inline auto Fields(Graph& x) {
  return std::tie(x.doc, x.initializers, x.inputs, x.metadata, x.name, x.nodes, x.outputs,
                  x.quantization_annotations, x.sparse_initializers, x.unknown_fields,
                  x.value_info);
}
inline auto Fields(Node& x) {
  return std::tie(x.attributes, x.doc, x.domain, x.inputs, x.metadata, x.name, x.op_type, x.outputs,
                  x.overload, x.unknown_fields);
}
inline auto Fields(Attribute& x) {
  return std::tie(x.doc, x.floats, x.graphs, x.ints, x.name, x.reference, x.sparse_tensors,
                  x.strings, x.tensors, x.type, x.types, x.unknown_fields);
}
inline auto Fields(Function& x) {
  return std::tie(x.attribute_defaults, x.attributes, x.doc, x.domain, x.inputs, x.metadata, x.name,
                  x.nodes, x.opsets, x.outputs, x.overload, x.unknown_fields, x.value_info);
}
inline auto Fields(ValueInfo& x) {
  return std::tie(x.doc, x.metadata, x.name, x.type, x.unknown_fields);
}
inline auto Fields(StoredTensor& x) {
  return std::tie(x.data, x.data_fault, x.dims, x.doc, x.encoding, x.external_data, x.metadata,
                  x.name, x.strings, x.type, x.unknown_fields);
}
inline auto Fields(SparseTensor& x) {
  return std::tie(x.dims, x.indices, x.unknown_fields, x.values);
}
inline auto Fields(ProgramOptions& x) {
  return std::tie(x.backend, x.dims, x.limits, x.outputs, x.precision, x.registry, x.seed,
                  x.threads);
}

// Records.
inline auto Fields(Opset& x) { return std::tie(x.domain, x.version, x.unknown_fields); }
inline auto Fields(QuantizationAnnotation& x) {
  return std::tie(x.tensor_name, x.parameter_tensors, x.unknown_fields);
}
inline auto Fields(TrainingInfo& x) {
  return std::tie(x.initialization, x.algorithm, x.initialization_bindings, x.update_bindings,
                  x.unknown_fields);
}
inline auto Fields(ValueType::Notes& x) {
  return std::tie(x.denotation, x.dim_denotations, x.opaque_domain, x.opaque_name,
                  x.unknown_fields);
}
inline auto Fields(Limits& x) {
  return std::tie(x.max_depth, x.max_rank, x.max_nodes, x.max_memory);
}
inline auto Fields(Finding& x) { return std::tie(x.severity, x.kind, x.path, x.message); }
inline auto Fields(CheckContext& x) { return std::tie(x.opsets, x.ir_version, x.outer_values); }
inline auto Fields(InferredValue& x) { return std::tie(x.type, x.values, x.constant); }
inline auto Fields(InferenceGap& x) { return std::tie(x.kind, x.message, x.is_unknown_operator); }
inline auto Fields(ModelSize& x) {
  return std::tie(x.nodes, x.weights, x.weight_bytes, x.operators);
}
inline auto Fields(OptimizeReport& x) { return std::tie(x.before, x.after, x.rewrites); }
inline auto Fields(OnnxRelease& x) {
  return std::tie(x.name, x.ir_version, x.opset, x.ml_opset, x.training_opset);
}
inline auto Fields(AttributeSpec& x) {
  return std::tie(x.name, x.type, x.required, x.default_value, x.doc);
}
inline auto Fields(TypeConstraint& x) { return std::tie(x.name, x.allowed); }

// A Toolkit, and then the other arguments of its methods.
inline auto Fields(CheckOptions& x) {
  return std::tie(x.registry, x.limits, x.shapes, x.requires_schemas);
}
inline auto Fields(InferOptions& x) { return std::tie(x.registry, x.limits, x.strict, x.dims); }

}  // namespace sard::java
