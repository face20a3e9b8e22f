#include "io/wire_writer.h"

#include <map>

#include "base/format.h"
#include "io/kept_fields.h"
#include "io/onnx_fields.h"
#include "io/typed_fields.h"

namespace sard::io {

void WireWriter::Write(const Model& model) {
  using F = ModelField;
  Raw(Without(model.unknown_fields, {F::kMetadata}));
  IntIfSet(F::kIrVersion, model.ir_version);
  StringIfSet(F::kProducerName, model.producer_name);
  StringIfSet(F::kProducerVersion, model.producer_version);
  StringIfSet(F::kDomain, model.domain);
  IntIfSet(F::kModelVersion, model.model_version);
  StringIfSet(F::kDoc, model.doc);
  One(F::kGraph, model.graph);
  Each(F::kOpset, model.opsets);
  WriteEntries(F::kMetadata, model.metadata, model.unknown_fields);
  Each(F::kTrainingInfo, model.training_info);
  Each(F::kFunction, model.functions);
}

void WireWriter::Write(const Graph& graph) {
  using F = GraphField;
  Raw(Without(graph.unknown_fields, {F::kMetadata}));
  Each(F::kNode, graph.nodes);
  StringIfSet(F::kName, graph.name);
  Each(F::kInitializer, graph.initializers);
  StringIfSet(F::kDoc, graph.doc);
  Each(F::kInput, graph.inputs);
  Each(F::kOutput, graph.outputs);
  Each(F::kValueInfo, graph.value_info);
  Each(F::kAnnotation, graph.quantization_annotations);
  Each(F::kSparseInitializer, graph.sparse_initializers);
  WriteEntries(F::kMetadata, graph.metadata, graph.unknown_fields);
}

void WireWriter::Write(const Node& node) {
  using F = NodeField;
  Raw(Without(node.unknown_fields, {F::kMetadata}));
  Strings(F::kInput, node.inputs);
  Strings(F::kOutput, node.outputs);
  StringIfSet(F::kName, node.name);
  StringIfSet(F::kOpType, node.op_type);
  Each(F::kAttribute, node.attributes);
  StringIfSet(F::kDoc, node.doc);
  StringIfSet(F::kDomain, node.domain);
  StringIfSet(F::kOverload, node.overload);
  WriteEntries(F::kMetadata, node.metadata, node.unknown_fields);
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
  Raw(Without(function.unknown_fields, {F::kMetadata}));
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
  WriteEntries(F::kMetadata, function.metadata, function.unknown_fields);
}

void WireWriter::Write(const ValueInfo& info) {
  using F = ValueInfoField;
  Raw(Without(info.unknown_fields, {F::kMetadata}));
  StringIfSet(F::kName, info.name);
  WriteTypeIfSet(F::kType, info.type);
  StringIfSet(F::kDoc, info.doc);
  WriteEntries(F::kMetadata, info.metadata, info.unknown_fields);
}

void WireWriter::WriteTypeIfSet(int number, const ValueType& type) {
  if (type.is_known() || !type.notes().denotation.empty() || !type.notes().unknown_fields.empty()) {
    One(number, type);
  }
}

void WireWriter::Write(const ValueType& type) {
  using F = TypeField;
  const ValueType::Notes& notes = type.notes();
  Raw(Without(notes.unknown_fields,
              {F::kTensor, F::kSparseTensor, F::kSequence, F::kOptional, F::kMap, F::kOpaque}));
  const auto kept = [&](int kind) { return Join(ContentsOf(notes.unknown_fields, kind), ""); };
  switch (type.kind()) {
    case ValueKind::kUnknown: break;
    case ValueKind::kTensor:
    case ValueKind::kSparseTensor: {
      const int kind = type.is_tensor() ? F::kTensor : F::kSparseTensor;
      Message(kind, [&] { WriteTensorType(type, kept(kind)); });
      break;
    }
    case ValueKind::kSequence:
    case ValueKind::kOptional: {
      const int kind = type.kind() == ValueKind::kSequence ? F::kSequence : F::kOptional;
      Message(kind, [&] {
        Raw(kept(kind));
        WriteTypeIfSet(PairField::kFirst, type.item());
      });
      break;
    }
    case ValueKind::kMap:
      Message(F::kMap, [&] {
        Raw(kept(F::kMap));
        IntIfSet(PairField::kFirst, static_cast<int>(type.element_type()));
        WriteTypeIfSet(PairField::kSecond, type.item());
      });
      break;
    case ValueKind::kOpaque:
      Message(F::kOpaque, [&] {
        Raw(kept(F::kOpaque));
        StringIfSet(PairField::kFirst, notes.opaque_domain);
        StringIfSet(PairField::kSecond, notes.opaque_name);
      });
      break;
  }
  StringIfSet(F::kDenotation, notes.denotation);
}

void WireWriter::WriteTensorType(const ValueType& type, std::string_view kept) {
  Raw(Without(kept, {PairField::kSecond}));
  IntIfSet(PairField::kFirst, static_cast<int>(type.element_type()));
  if (!type.has_rank()) return;
  const std::vector<std::string>& denotations = type.notes().dim_denotations;
  const std::string of_shape = Join(ContentsOf(kept, PairField::kSecond), "");
  const std::vector<std::string> of_dims = ContentsOf(of_shape, PairField::kFirst);
  Message(PairField::kSecond, [&] {
    Raw(Without(of_shape, {PairField::kFirst}));
    for (int axis = 0; axis < type.rank(); ++axis) {
      Message(PairField::kFirst, [&] {
        if (std::ssize(of_dims) == type.rank()) Raw(of_dims[axis]);
        const Dim& dim = type.dims()[axis];
        if (dim.is_number()) {
          Int(DimField::kValue, dim.number());
        } else if (!dim.has_unknown()) {
          String(DimField::kParam, ToString(dim));
        }
        if (axis < denotations.size()) StringIfSet(DimField::kDenotation, denotations[axis]);
      });
    }
  });
}

void WireWriter::WritePlace(const StoredTensor& tensor) {
  Metadata place = {{"location", layout_->location},
                    {"offset", std::to_string(layout_->offsets.at(&tensor))},
                    {"length", std::to_string(tensor.data.size())}};
  for (const auto& [key, value] : tensor.external_data) {
    const bool is_of_old_file = key == "location" || key == "offset" || key == "length" ||
                                key == "checksum" || key == "basepath";
    if (!is_of_old_file) place.emplace_back(key, value);
  }
  WriteEntries(TensorField::kExternalData, place, tensor.unknown_fields, layout_->stamp);
}

void WireWriter::Write(const StoredTensor& tensor) {
  using F = TensorField;
  const bool external = tensor.encoding == StoredTensor::Encoding::kExternal;
  Raw(Without(tensor.unknown_fields, {F::kExternalData, F::kMetadata}));
  for (const int64_t size : tensor.dims) Int(F::kDims, size);
  IntIfSet(F::kType, static_cast<int>(tensor.type));
  StringIfSet(F::kName, tensor.name);
  if (layout_ && layout_->offsets.contains(&tensor)) {
    WritePlace(tensor);
    Int(F::kIsExternal, 1);
  } else if (external && !tensor.data_fault.empty() && tensor.data.empty()) {
    WriteEntries(F::kExternalData, tensor.external_data, tensor.unknown_fields);
    Int(F::kIsExternal, 1);
  } else {
    if (!tensor.data_fault.empty()) tensor.Validate();
    WriteElements(tensor);
    if (!external) WriteEntries(F::kExternalData, tensor.external_data, tensor.unknown_fields);
  }
  StringIfSet(F::kDoc, tensor.doc);
  WriteEntries(F::kMetadata, tensor.metadata, tensor.unknown_fields);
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
  Raw(Without(info.unknown_fields, {F::kInitializationBinding, F::kUpdateBinding}));
  if (info.initialization) One(F::kInitialization, *info.initialization);
  if (info.algorithm) One(F::kAlgorithm, *info.algorithm);
  WriteEntries(F::kInitializationBinding, info.initialization_bindings, info.unknown_fields);
  WriteEntries(F::kUpdateBinding, info.update_bindings, info.unknown_fields);
}

void WireWriter::Write(const Opset& opset) {
  Raw(opset.unknown_fields);
  StringIfSet(PairField::kFirst, opset.domain);
  IntIfSet(PairField::kSecond, opset.version);
}

void WireWriter::Write(const QuantizationAnnotation& annotation) {
  Raw(Without(annotation.unknown_fields, {PairField::kSecond}));
  StringIfSet(PairField::kFirst, annotation.tensor_name);
  WriteEntries(PairField::kSecond, annotation.parameter_tensors, annotation.unknown_fields);
}

void WireWriter::WriteEntries(int number, const Metadata& entries, std::string_view kept,
                              int64_t stamp) {
  std::multimap<std::string, std::string> originals;  // By key.
  for (std::string& original : ContentsOf(kept, number)) {
    const std::vector<std::string> keys = ContentsOf(original, PairField::kFirst);
    originals.emplace(keys.empty() ? "" : keys.back(), std::move(original));
  }
  for (const auto& entry : entries) {
    const auto found = originals.lower_bound(entry.first);
    const bool is_plain = found == originals.end() || found->first != entry.first;
    const std::string original = is_plain ? "" : std::move(originals.extract(found).mapped());
    const auto write = [&](int part, const std::string& text) {
      if (is_plain || !text.empty() || !ContentsOf(original, part).empty()) String(part, text);
    };
    Message(number, [&] {
      write(PairField::kFirst, entry.first);
      write(PairField::kSecond, entry.second);
      Raw(Without(original, {PairField::kFirst, PairField::kSecond}));
      // A stamp that was kept goes before this one, which therefore counts.
      if (entry.first == "location") IntIfSet(LocationField::kStamp, stamp);
    });
  }
}

}  // namespace sard::io
