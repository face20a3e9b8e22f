#include "io/wire_writer.h"

#include <algorithm>

#include "base/format.h"
#include "io/onnx_fields.h"
#include "io/typed_fields.h"

namespace sard::io {

void WireWriter::Write(const Model& model) {
  using F = ModelField;
  Raw(model.unknown_fields);
  IntIfSet(F::kIrVersion, model.ir_version);
  StringIfSet(F::kProducerName, model.producer_name);
  StringIfSet(F::kProducerVersion, model.producer_version);
  StringIfSet(F::kDomain, model.domain);
  IntIfSet(F::kModelVersion, model.model_version);
  StringIfSet(F::kDoc, model.doc);
  One(F::kGraph, model.graph);
  Each(F::kOpset, model.opsets);
  Each(F::kMetadata, model.metadata);
  Each(F::kTrainingInfo, model.training_info);
  Each(F::kFunction, model.functions);
}

void WireWriter::Write(const Graph& graph) {
  using F = GraphField;
  Raw(graph.unknown_fields);
  Each(F::kNode, graph.nodes);
  StringIfSet(F::kName, graph.name);
  Each(F::kInitializer, graph.initializers);
  StringIfSet(F::kDoc, graph.doc);
  Each(F::kInput, graph.inputs);
  Each(F::kOutput, graph.outputs);
  Each(F::kValueInfo, graph.value_info);
  Each(F::kAnnotation, graph.quantization_annotations);
  Each(F::kSparseInitializer, graph.sparse_initializers);
  Each(F::kMetadata, graph.metadata);
}

void WireWriter::Write(const Node& node) {
  using F = NodeField;
  Raw(node.unknown_fields);
  Strings(F::kInput, node.inputs);
  Strings(F::kOutput, node.outputs);
  StringIfSet(F::kName, node.name);
  StringIfSet(F::kOpType, node.op_type);
  Each(F::kAttribute, node.attributes);
  StringIfSet(F::kDoc, node.doc);
  StringIfSet(F::kDomain, node.domain);
  StringIfSet(F::kOverload, node.overload);
  Each(F::kMetadata, node.metadata);
}

void WireWriter::Write(const Attribute& attribute) {
  using F = AttributeField;
  using enum AttributeType;
  // A value of the wrong type goes in a list, as a zero by itself would be read as no value.
  const auto is_single = [&](const auto& values, AttributeType single_type) {
    return values.size() == 1 && (attribute.type == single_type || attribute.type == kUndefined);
  };
  Raw(attribute.unknown_fields);
  StringIfSet(F::kName, attribute.name);
  for (const float value : attribute.floats) {
    Float(is_single(attribute.floats, kFloat) ? F::kFloat : F::kFloats, value);
  }
  for (const int64_t value : attribute.ints) {
    Int(is_single(attribute.ints, kInt) ? F::kInt : F::kInts, value);
  }
  Strings(is_single(attribute.strings, kString) ? F::kString : F::kStrings, attribute.strings);
  Each(is_single(attribute.tensors, kTensor) ? F::kTensor : F::kTensors, attribute.tensors);
  Each(is_single(attribute.graphs, kGraph) ? F::kGraph : F::kGraphs, attribute.graphs);
  StringIfSet(F::kDoc, attribute.doc);
  Each(is_single(attribute.types, kType) ? F::kType : F::kTypes, attribute.types);
  IntIfSet(F::kKind, static_cast<int>(attribute.type));
  StringIfSet(F::kReference, attribute.reference);
  Each(is_single(attribute.sparse_tensors, kSparseTensor) ? F::kSparseTensor : F::kSparseTensors,
       attribute.sparse_tensors);
}

void WireWriter::Write(const Function& function) {
  using F = FunctionField;
  Raw(function.unknown_fields);
  StringIfSet(F::kName, function.name);
  Strings(F::kInput, function.inputs);
  Strings(F::kOutput, function.outputs);
  Strings(F::kAttribute, function.attributes);
  Each(F::kNode, function.nodes);
  StringIfSet(F::kDoc, function.doc);
  Each(F::kOpset, function.opsets);
  StringIfSet(F::kDomain, function.domain);
  Each(F::kAttributeDefault, function.attribute_defaults);
  Each(F::kValueInfo, function.value_info);
  StringIfSet(F::kOverload, function.overload);
  Each(F::kMetadata, function.metadata);
}

void WireWriter::Write(const ValueInfo& info) {
  using F = ValueInfoField;
  Raw(info.unknown_fields);
  StringIfSet(F::kName, info.name);
  WriteTypeIfSet(F::kType, info.type);
  StringIfSet(F::kDoc, info.doc);
  Each(F::kMetadata, info.metadata);
}

void WireWriter::WriteTypeIfSet(int number, const ValueType& type) {
  if (type.is_known() || !type.notes().denotation.empty() || !type.notes().unknown_fields.empty()) {
    One(number, type);
  }
}

void WireWriter::Write(const ValueType& type) {
  using F = TypeField;
  const ValueType::Notes& notes = type.notes();
  Raw(notes.unknown_fields);
  switch (type.kind()) {
    case ValueKind::kUnknown: break;
    case ValueKind::kTensor:
    case ValueKind::kSparseTensor:
      Message(type.is_tensor() ? F::kTensor : F::kSparseTensor, [&] { WriteTensorType(type); });
      break;
    case ValueKind::kSequence:
    case ValueKind::kOptional:
      Message(type.kind() == ValueKind::kSequence ? F::kSequence : F::kOptional,
              [&] { WriteTypeIfSet(PairField::kFirst, type.item()); });
      break;
    case ValueKind::kMap:
      Message(F::kMap, [&] {
        IntIfSet(PairField::kFirst, static_cast<int>(type.element_type()));
        WriteTypeIfSet(PairField::kSecond, type.item());
      });
      break;
    case ValueKind::kOpaque:
      Message(F::kOpaque, [&] {
        StringIfSet(PairField::kFirst, notes.opaque_domain);
        StringIfSet(PairField::kSecond, notes.opaque_name);
      });
      break;
  }
  StringIfSet(F::kDenotation, notes.denotation);
}

void WireWriter::WriteTensorType(const ValueType& type) {
  IntIfSet(PairField::kFirst, static_cast<int>(type.element_type()));
  if (!type.has_rank()) return;
  const std::vector<std::string>& denotations = type.notes().dim_denotations;
  // A list of nothing but empty ones comes from a file that spelled them out.
  const bool all_empty = std::all_of(denotations.begin(), denotations.end(),
                                     [](const std::string& text) { return text.empty(); });
  Message(PairField::kSecond, [&] {
    for (int axis = 0; axis < type.rank(); ++axis) {
      Message(PairField::kFirst, [&] {
        const Dim& dim = type.dims()[axis];
        if (dim.is_number()) {
          Int(DimField::kValue, dim.number());
        } else if (!dim.has_unknown()) {
          String(DimField::kParam, ToString(dim));
        }
        if (axis < denotations.size() && (all_empty || !denotations[axis].empty())) {
          String(DimField::kDenotation, denotations[axis]);
        }
      });
    }
  });
}

void WireWriter::Write(const StoredTensor& tensor) {
  using F = TensorField;
  const bool external = tensor.encoding == StoredTensor::Encoding::kExternal;
  Raw(tensor.unknown_fields);
  for (const int64_t size : tensor.dims) Int(F::kDims, size);
  IntIfSet(F::kType, static_cast<int>(tensor.type));
  StringIfSet(F::kName, tensor.name);
  if (layout_ && layout_->offsets.contains(&tensor)) {
    const Metadata place = {{"location", layout_->location},
                            {"offset", std::to_string(layout_->offsets.at(&tensor))},
                            {"length", std::to_string(tensor.data.size())}};
    Each(F::kExternalData, place);
    Int(F::kIsExternal, 1);
  } else if (external && !tensor.data_fault.empty() && tensor.data.empty()) {
    Each(F::kExternalData, tensor.external_data);
    Int(F::kIsExternal, 1);
  } else {
    if (!tensor.data_fault.empty()) tensor.Validate();
    WriteElements(tensor);
    if (!external) Each(F::kExternalData, tensor.external_data);
  }
  StringIfSet(F::kDoc, tensor.doc);
  Each(F::kMetadata, tensor.metadata);
}

void WireWriter::WriteElements(const StoredTensor& tensor) {
  const TypedField layout = TypedField::Of(tensor.type);
  const bool typed = tensor.encoding == StoredTensor::Encoding::kTypedFields;
  Strings(TensorField::kStrings, tensor.strings);
  if (tensor.data.empty() && (typed || tensor.type == kString)) return;
  if (!typed || layout.width == 0 || tensor.data.size() % layout.width != 0) {
    Data(TensorField::kRaw, tensor.data);
  } else if (layout.is_float()) {
    Data(layout.number, tensor.data);
  } else {
    Message(layout.number,
            [&] { layout.ForEachInt(tensor, [&](int64_t value) { Varint(value); }); });
  }
}

void WireWriter::Write(const SparseTensor& tensor) {
  using F = SparseTensorField;
  Raw(tensor.unknown_fields);
  if (tensor.values.type != kUndefined) One(F::kValues, tensor.values);
  if (tensor.indices.type != kUndefined) One(F::kIndices, tensor.indices);
  for (const int64_t size : tensor.dims) Int(F::kDims, size);
}

void WireWriter::Write(const TrainingInfo& info) {
  using F = TrainingField;
  Raw(info.unknown_fields);
  if (info.initialization) One(F::kInitialization, *info.initialization);
  if (info.algorithm) One(F::kAlgorithm, *info.algorithm);
  Each(F::kInitializationBinding, info.initialization_bindings);
  Each(F::kUpdateBinding, info.update_bindings);
}

void WireWriter::Write(const Opset& opset) {
  Raw(opset.unknown_fields);
  StringIfSet(PairField::kFirst, opset.domain);
  IntIfSet(PairField::kSecond, opset.version);
}

void WireWriter::Write(const QuantizationAnnotation& annotation) {
  Raw(annotation.unknown_fields);
  StringIfSet(PairField::kFirst, annotation.tensor_name);
  Each(PairField::kSecond, annotation.parameter_tensors);
}

void WireWriter::Write(const Metadata::value_type& entry) {
  String(PairField::kFirst, entry.first);
  String(PairField::kSecond, entry.second);
}

}  // namespace sard::io
