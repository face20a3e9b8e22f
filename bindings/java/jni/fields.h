// The structs that cross to Java, each with the class that is its twin there. Layout.java asks for
// the names of the fields that are listed here, so neither side's order matters. A member that is
// not listed does not cross.
#pragma once

#include <tuple>
#include <type_traits>

#include "jvm.h"
#include "sard/check.h"
#include "sard/convert.h"
#include "sard/infer.h"
#include "sard/optimize.h"
#include "sard/session.h"

namespace sard::java {

template <class T>
struct Field {
  Field(const char* name, T& value) : name(name), value(value) {}

  const char* name;  // As in Java, but in snake_case.
  T& value;
};

using FieldNames = std::vector<std::string> (*)();
bool DeclareTwin(const char* java_class, FieldNames names);

template <class T>
inline const bool kHasTwin = false;

// Defines `Fields(Type&)`. The Java class goes by its simple name.
#define SARD_TWIN(Type, java_class, ...)                                                 \
  inline auto Fields(std::type_identity_t<Type>& x) { return std::tuple{__VA_ARGS__}; }  \
  template <>                                                                            \
  inline const bool kHasTwin<Type> = DeclareTwin(java_class, [] {                        \
    Type x{};                                                                            \
    return std::apply([](auto... all) { return std::vector<std::string>{all.name...}; }, \
                      Fields(x));                                                        \
  })
#define SARD_FIELD(member) Field(#member, x.member)

SARD_TWIN(Model, "Model", SARD_FIELD(ir_version), SARD_FIELD(opsets), SARD_FIELD(graph),
          SARD_FIELD(functions), SARD_FIELD(training_info), SARD_FIELD(producer_name),
          SARD_FIELD(producer_version), SARD_FIELD(domain), SARD_FIELD(model_version),
          SARD_FIELD(doc), SARD_FIELD(metadata), SARD_FIELD(unknown_fields));
SARD_TWIN(Graph, "Graph", SARD_FIELD(name), SARD_FIELD(inputs), SARD_FIELD(outputs),
          SARD_FIELD(nodes), SARD_FIELD(initializers), SARD_FIELD(sparse_initializers),
          SARD_FIELD(value_info), SARD_FIELD(quantization_annotations), SARD_FIELD(doc),
          SARD_FIELD(metadata), SARD_FIELD(unknown_fields));
SARD_TWIN(Node, "Node", SARD_FIELD(op_type), SARD_FIELD(domain), SARD_FIELD(overload),
          SARD_FIELD(name), SARD_FIELD(inputs), SARD_FIELD(outputs), SARD_FIELD(attributes),
          SARD_FIELD(doc), SARD_FIELD(metadata), SARD_FIELD(unknown_fields));
SARD_TWIN(Attribute, "Attribute", SARD_FIELD(name), SARD_FIELD(type), SARD_FIELD(ints),
          SARD_FIELD(floats), SARD_FIELD(strings), SARD_FIELD(tensors), SARD_FIELD(sparse_tensors),
          SARD_FIELD(graphs), SARD_FIELD(types), SARD_FIELD(reference), SARD_FIELD(doc),
          SARD_FIELD(unknown_fields));
SARD_TWIN(Function, "Function", SARD_FIELD(name), SARD_FIELD(domain), SARD_FIELD(overload),
          SARD_FIELD(inputs), SARD_FIELD(outputs), SARD_FIELD(attributes),
          SARD_FIELD(attribute_defaults), SARD_FIELD(nodes), SARD_FIELD(opsets),
          SARD_FIELD(value_info), SARD_FIELD(doc), SARD_FIELD(metadata),
          SARD_FIELD(unknown_fields));
SARD_TWIN(ValueInfo, "ValueInfo", SARD_FIELD(name), SARD_FIELD(type), SARD_FIELD(doc),
          SARD_FIELD(metadata), SARD_FIELD(unknown_fields));
SARD_TWIN(StoredTensor, "StoredTensor", SARD_FIELD(name), SARD_FIELD(type), SARD_FIELD(dims),
          SARD_FIELD(data), SARD_FIELD(strings), SARD_FIELD(encoding), SARD_FIELD(external_data),
          SARD_FIELD(data_fault), SARD_FIELD(doc), SARD_FIELD(metadata),
          SARD_FIELD(unknown_fields));
SARD_TWIN(SparseTensor, "SparseTensor", SARD_FIELD(values), SARD_FIELD(indices), SARD_FIELD(dims),
          SARD_FIELD(unknown_fields));
SARD_TWIN(Opset, "Opset", SARD_FIELD(domain), SARD_FIELD(version), SARD_FIELD(unknown_fields));
SARD_TWIN(QuantizationAnnotation, "QuantizationAnnotation", SARD_FIELD(tensor_name),
          SARD_FIELD(parameter_tensors), SARD_FIELD(unknown_fields));
SARD_TWIN(TrainingInfo, "TrainingInfo", SARD_FIELD(initialization), SARD_FIELD(algorithm),
          SARD_FIELD(initialization_bindings), SARD_FIELD(update_bindings),
          SARD_FIELD(unknown_fields));
SARD_TWIN(ValueType::Notes, "Notes", SARD_FIELD(denotation), SARD_FIELD(dim_denotations),
          SARD_FIELD(opaque_domain), SARD_FIELD(opaque_name), SARD_FIELD(unknown_fields));

SARD_TWIN(Limits, "Limits", SARD_FIELD(max_depth), SARD_FIELD(max_rank), SARD_FIELD(max_nodes),
          SARD_FIELD(max_memory));
SARD_TWIN(ProgramOptions, "Options", SARD_FIELD(backend), SARD_FIELD(precision),
          SARD_FIELD(threads), SARD_FIELD(outputs), SARD_FIELD(dims), SARD_FIELD(state),
          SARD_FIELD(seed), SARD_FIELD(limits), SARD_FIELD(registry));
SARD_TWIN(StepProfile, "Step", SARD_FIELD(name), SARD_FIELD(op_type), SARD_FIELD(kernel),
          SARD_FIELD(tuned), SARD_FIELD(nodes), SARD_FIELD(output_type), SARD_FIELD(start_seconds),
          SARD_FIELD(seconds), SARD_FIELD(flops), SARD_FIELD(bytes), SARD_FIELD(parent),
          SARD_FIELD(subgraph), SARD_FIELD(calls));
SARD_TWIN(Finding, "Finding", SARD_FIELD(severity), SARD_FIELD(kind), SARD_FIELD(path),
          SARD_FIELD(message));
SARD_TWIN(CheckContext, "Context", SARD_FIELD(opsets), SARD_FIELD(ir_version),
          SARD_FIELD(outer_values));
SARD_TWIN(InferOptions, "Inference", SARD_FIELD(strict), SARD_FIELD(dims));
SARD_TWIN(InferredValue, "Facts", SARD_FIELD(type), SARD_FIELD(values), SARD_FIELD(constant));
SARD_TWIN(InferenceGap, "Gap", SARD_FIELD(kind), SARD_FIELD(message),
          Field("unknown_operator", x.is_unknown_operator));
SARD_TWIN(ModelSize, "Size", SARD_FIELD(nodes), SARD_FIELD(weights), SARD_FIELD(weight_bytes),
          SARD_FIELD(operators));
SARD_TWIN(OnnxRelease, "Release", SARD_FIELD(name), SARD_FIELD(ir_version), SARD_FIELD(opset),
          SARD_FIELD(ml_opset), SARD_FIELD(training_opset));
SARD_TWIN(AttributeSpec, "AttributeSpec", SARD_FIELD(name), SARD_FIELD(type), SARD_FIELD(required),
          SARD_FIELD(default_value), SARD_FIELD(doc));
SARD_TWIN(TypeConstraint, "Constraint", SARD_FIELD(name), Field("types", x.allowed));

// The rest have another form in C++, or none. These are their forms in Java.

enum class Arity { kOne, kOneOrNone, kMany, kManyMixed };
enum class Gradient { kUnknown, kYes, kNo };

// They go to the Java heap, where the collector sees their size.
struct CopiedBytes {
  Bytes bytes;
};

struct JavaDim {
  std::optional<std::shared_ptr<Dim>> expression;
  int64_t number;
  std::optional<std::string> symbol;
};
SARD_TWIN(JavaDim, "Dim", SARD_FIELD(expression), SARD_FIELD(number), SARD_FIELD(symbol));

struct JavaType {
  ValueKind kind;
  ElementType element_type;
  std::optional<Dims> dims;
  std::optional<ValueType> item;
  ValueType::Notes notes;
};
SARD_TWIN(JavaType, "ValueType", SARD_FIELD(kind), SARD_FIELD(element_type), SARD_FIELD(dims),
          SARD_FIELD(item), SARD_FIELD(notes));

struct JavaTensor {
  ElementType type;
  std::vector<int64_t> shape;
  CopiedBytes data;
  std::vector<std::string> strings;
};
SARD_TWIN(JavaTensor, "Tensor", SARD_FIELD(type), SARD_FIELD(shape), SARD_FIELD(data),
          SARD_FIELD(strings));

struct JavaSequence {
  std::vector<Value> items;
  ElementType element_type;
};
SARD_TWIN(JavaSequence, "Sequence", SARD_FIELD(items), SARD_FIELD(element_type));

struct JavaMapping {
  Tensor keys;
  std::vector<Value> items;
};
SARD_TWIN(JavaMapping, "Mapping", SARD_FIELD(keys), SARD_FIELD(items));

struct JavaPort {
  std::string name;
  std::string type;
  Arity arity;
  int min_arity;
  Gradient gradient;
  std::string doc;
};
SARD_TWIN(JavaPort, "Port", SARD_FIELD(name), SARD_FIELD(type), SARD_FIELD(arity),
          SARD_FIELD(min_arity), SARD_FIELD(gradient), SARD_FIELD(doc));

struct JavaToolkit {
  Registry registry = Registry::Global();
  Limits limits;
};
SARD_TWIN(JavaToolkit, "Toolkit", SARD_FIELD(registry), SARD_FIELD(limits));

struct JavaOptimized {
  Model model;
  OptimizeReport report;
};
SARD_TWIN(JavaOptimized, "Optimized", SARD_FIELD(model), Field("before", x.report.before),
          Field("after", x.report.after), Field("rewrites", x.report.rewrites));

struct JavaSchema {
  std::string name;
  std::string domain;
  int since_version;
  std::string doc;
  std::string location;
  bool deprecated;
  bool experimental;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<AttributeSpec> attributes;
  bool allows_unchecked_attributes;
  std::vector<TypeConstraint> constraints;
  int min_inputs;
  int max_inputs;
  int min_outputs;
  int max_outputs;
};
SARD_TWIN(JavaSchema, "Schema", SARD_FIELD(name), SARD_FIELD(domain), SARD_FIELD(since_version),
          SARD_FIELD(doc), SARD_FIELD(location), SARD_FIELD(deprecated), SARD_FIELD(experimental),
          SARD_FIELD(inputs), SARD_FIELD(outputs), SARD_FIELD(attributes),
          SARD_FIELD(allows_unchecked_attributes), SARD_FIELD(constraints), SARD_FIELD(min_inputs),
          SARD_FIELD(max_inputs), SARD_FIELD(min_outputs), SARD_FIELD(max_outputs));

struct JavaOperator {
  std::string name;
  std::string domain;
  int since_version;
  std::string doc;
  std::string location;
  bool deprecated;
  bool experimental;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<AttributeSpec> attributes;
  bool unchecked_attributes;
  std::vector<TypeConstraint> constraints;
  std::optional<Ref> count_rule;
  std::optional<Ref> shape_rule;
  std::optional<Ref> propagation_rule;
  std::vector<std::pair<int, Function>> fixed_bodies;
  std::vector<std::pair<int, Ref>> built_bodies;
};
SARD_TWIN(JavaOperator, "Operator", SARD_FIELD(name), SARD_FIELD(domain), SARD_FIELD(since_version),
          SARD_FIELD(doc), SARD_FIELD(location), SARD_FIELD(deprecated), SARD_FIELD(experimental),
          SARD_FIELD(inputs), SARD_FIELD(outputs), SARD_FIELD(attributes),
          SARD_FIELD(unchecked_attributes), SARD_FIELD(constraints), SARD_FIELD(count_rule),
          SARD_FIELD(shape_rule), SARD_FIELD(propagation_rule), SARD_FIELD(fixed_bodies),
          SARD_FIELD(built_bodies));

}  // namespace sard::java
