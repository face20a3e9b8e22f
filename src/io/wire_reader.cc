#include "io/wire_reader.h"

#include <cstring>
#include <protozero/varint.hpp>

#include "base/format.h"
#include "io/input_limits.h"
#include "io/kept_fields.h"
#include "io/onnx_fields.h"
#include "io/typed_fields.h"

namespace sard::io {
namespace {

ElementType ReadElementType(const FieldReader& field, std::string& unknown_fields) {
  int64_t number = 0;
  field.Set(number, unknown_fields);
  return static_cast<ElementType>(number);
}

// Protobuf would merge the two. No writer relies on that for a tensor or a value's type.
void RefuseRepeat(const FieldReader& field, bool seen) {
  if (seen) Fail<FormatError>("field {} is given twice.", field.number());
}

// An entry that is anything but a key and a value is kept among the unknown fields too.
void ReadEntry(const FieldReader& entry, Metadata& entries, std::string& unknown_fields,
               int64_t* stamp = nullptr) {
  auto& [key, value] = entries.emplace_back();
  bool has_key = false, has_value = false, has_more = false;
  for (FieldReader field(entry.Content()); field.Next();) {
    if (field.number() == PairField::kFirst) {
      key = field.View();
      has_key = true;
    } else if (field.number() == PairField::kSecond) {
      value = field.View();
      has_value = true;
    } else if (stamp && field.number() == LocationField::kStamp &&
               field.type() == WireType::varint) {
      *stamp = field.Int();
    } else {
      has_more = true;
    }
  }
  if (has_more || !has_key || !has_value) unknown_fields += entry.whole_field();
}

struct ValueField {
  int single;
  int list;
  AttributeType single_type;
  AttributeType list_type;
};

constexpr ValueField kValueFields[] = {
    {AttributeField::kInt, AttributeField::kInts, AttributeType::kInt, AttributeType::kInts},
    {AttributeField::kFloat, AttributeField::kFloats, AttributeType::kFloat,
     AttributeType::kFloats},
    {AttributeField::kString, AttributeField::kStrings, AttributeType::kString,
     AttributeType::kStrings},
    {AttributeField::kTensor, AttributeField::kTensors, AttributeType::kTensor,
     AttributeType::kTensors},
    {AttributeField::kGraph, AttributeField::kGraphs, AttributeType::kGraph,
     AttributeType::kGraphs},
    {AttributeField::kType, AttributeField::kTypes, AttributeType::kType, AttributeType::kTypes},
    {AttributeField::kSparseTensor, AttributeField::kSparseTensors, AttributeType::kSparseTensor,
     AttributeType::kSparseTensors},
};

// Whether a field other than the name, kind, reference and doc holds a value of the attribute.
bool HoldsValue(const FieldReader& field, const Attribute& attribute) {
  for (const ValueField& kind : kValueFields) {
    const bool single = field.number() == kind.single;
    if (!single && field.number() != kind.list) continue;
    if (attribute.type == (single ? kind.single_type : kind.list_type)) return true;
    if (attribute.type == AttributeType::kUndefined) return true;
    if (!single && attribute.type != kind.single_type) return true;  // For the checker to report.
    // Some writers spell out every field, so a zero beside the real value means nothing.
    const size_t key_size = protozero::length_of_varint(field.number() << 3);
    if (field.whole_field().find_first_not_of('\0', key_size) == std::string_view::npos)
      return false;
    if (attribute.type == (single ? kind.list_type : kind.single_type)) {
      Fail<ModelError>(
          "attribute {} has the type {}, but holds a value of type {}. Correct its type.",
          Quoted(attribute.name), attribute.type, single ? kind.single_type : kind.list_type);
    }
    return true;
  }
  return false;
}

}  // namespace

void WireReader::Read(Message message, Model& model) {
  using F = ModelField;
  std::string& unknown = model.unknown_fields;
  bool has_graph = false;
  for (FieldReader field(message); field.Next();) {
    switch (field.number()) {
      case F::kIrVersion: field.Set(model.ir_version, unknown); break;
      case F::kProducerName: field.Set(model.producer_name, unknown); break;
      case F::kProducerVersion: field.Set(model.producer_version, unknown); break;
      case F::kDomain: field.Set(model.domain, unknown); break;
      case F::kModelVersion: field.Set(model.model_version, unknown); break;
      case F::kDoc: field.Set(model.doc, unknown); break;
      case F::kOpset: Append(field, model.opsets); break;
      case F::kMetadata: ReadEntry(field, model.metadata, model.unknown_fields); break;
      case F::kTrainingInfo: Append(field, model.training_info); break;
      case F::kFunction: Append(field, model.functions); break;
      case F::kGraph:
        Read(field.Content(), model.graph);
        has_graph = true;
        break;
      default: unknown += field.whole_field();
    }
  }
  if (!has_graph) Fail<FormatError>("it has no graph, so it is incomplete or something else.");
}

void WireReader::Read(Message message, Graph& graph) {
  using F = GraphField;
  CheckDepth(graph_depth_++, limits_);
  int64_t nodes = 0;
  for (FieldReader field(message); field.Next();) nodes += field.number() == F::kNode;
  CheckNodeCount(node_count_ += nodes, limits_);
  graph.nodes.reserve(nodes);
  for (FieldReader field(message); field.Next();) {
    switch (field.number()) {
      case F::kNode: Append(field, graph.nodes); break;
      case F::kName: field.Set(graph.name, graph.unknown_fields); break;
      case F::kInitializer: Append(field, graph.initializers); break;
      case F::kDoc: field.Set(graph.doc, graph.unknown_fields); break;
      case F::kInput: Append(field, graph.inputs); break;
      case F::kOutput: Append(field, graph.outputs); break;
      case F::kValueInfo: Append(field, graph.value_info); break;
      case F::kAnnotation: Append(field, graph.quantization_annotations); break;
      case F::kSparseInitializer: Append(field, graph.sparse_initializers); break;
      case F::kMetadata: ReadEntry(field, graph.metadata, graph.unknown_fields); break;
      default: graph.unknown_fields += field.whole_field();
    }
  }
  --graph_depth_;
}

void WireReader::Read(Message message, Node& node) {
  using F = NodeField;
  for (FieldReader field(message); field.Next();) {
    switch (field.number()) {
      case F::kInput: node.inputs.emplace_back(field.View()); break;
      case F::kOutput: node.outputs.emplace_back(field.View()); break;
      case F::kName: field.Set(node.name, node.unknown_fields); break;
      case F::kOpType: field.Set(node.op_type, node.unknown_fields); break;
      case F::kAttribute: Append(field, node.attributes); break;
      case F::kDoc: field.Set(node.doc, node.unknown_fields); break;
      case F::kDomain: field.Set(node.domain, node.unknown_fields); break;
      case F::kOverload: field.Set(node.overload, node.unknown_fields); break;
      case F::kMetadata: ReadEntry(field, node.metadata, node.unknown_fields); break;
      default: node.unknown_fields += field.whole_field();
    }
  }
}

void WireReader::Read(Message message, Attribute& attribute) {
  using F = AttributeField;
  std::string& unknown = attribute.unknown_fields;
  // The type says how to take the values, but it comes after them.
  int64_t type = 0;
  for (FieldReader field(message); field.Next();) {
    if (field.number() == F::kName) field.Set(attribute.name, unknown);
    if (field.number() == F::kKind) field.Set(type, unknown);
  }
  attribute.type = static_cast<AttributeType>(type);
  for (FieldReader field(message); field.Next();) {
    switch (field.number()) {
      case F::kName:
      case F::kKind: break;
      case F::kDoc: field.Set(attribute.doc, unknown); break;
      case F::kReference: field.Set(attribute.reference, unknown); break;
      default: ReadAttributeValue(field, attribute);
    }
  }
}

void WireReader::ReadAttributeValue(const FieldReader& field, Attribute& attribute) {
  using F = AttributeField;
  if (!HoldsValue(field, attribute)) {
    attribute.unknown_fields += field.whole_field();
    return;
  }
  switch (field.number()) {
    case F::kFloat: attribute.floats.assign(1, field.Float()); break;
    case F::kInt: attribute.ints.assign(1, field.Int()); break;
    case F::kInts: field.AppendInts(attribute.ints); break;
    case F::kString: attribute.strings.clear(); [[fallthrough]];
    case F::kStrings: attribute.strings.emplace_back(field.View()); break;
    case F::kTensor: RefuseRepeat(field, !attribute.tensors.empty()); [[fallthrough]];
    case F::kTensors: Append(field, attribute.tensors); break;
    case F::kGraph: RefuseRepeat(field, !attribute.graphs.empty()); [[fallthrough]];
    case F::kGraphs: Append(field, attribute.graphs); break;
    case F::kType: RefuseRepeat(field, !attribute.types.empty()); [[fallthrough]];
    case F::kTypes: Append(field, attribute.types); break;
    case F::kSparseTensor: RefuseRepeat(field, !attribute.sparse_tensors.empty()); [[fallthrough]];
    case F::kSparseTensors: Append(field, attribute.sparse_tensors); break;
    default: {
      const std::string_view floats = field.FixedWidthValues(sizeof(float)).view();
      for (size_t at = 0; at < floats.size(); at += sizeof(float)) {
        std::memcpy(&attribute.floats.emplace_back(), floats.data() + at, sizeof(float));
      }
    }
  }
}

void WireReader::Read(Message message, Function& function) {
  using F = FunctionField;
  std::string& unknown = function.unknown_fields;
  ++graph_depth_;  // The body is at the level of the main graph.
  for (FieldReader field(message); field.Next();) {
    switch (field.number()) {
      case F::kName: field.Set(function.name, unknown); break;
      case F::kInput: function.inputs.emplace_back(field.View()); break;
      case F::kOutput: function.outputs.emplace_back(field.View()); break;
      case F::kAttribute: function.attributes.emplace_back(field.View()); break;
      case F::kNode: Append(field, function.nodes); break;
      case F::kDoc: field.Set(function.doc, unknown); break;
      case F::kOpset: Append(field, function.opsets); break;
      case F::kDomain: field.Set(function.domain, unknown); break;
      case F::kAttributeDefault: Append(field, function.attribute_defaults); break;
      case F::kValueInfo: Append(field, function.value_info); break;
      case F::kOverload: field.Set(function.overload, unknown); break;
      case F::kMetadata: ReadEntry(field, function.metadata, function.unknown_fields); break;
      default: unknown += field.whole_field();
    }
  }
  --graph_depth_;
}

void WireReader::Read(Message message, ValueInfo& info) {
  using F = ValueInfoField;
  for (FieldReader field(message); field.Next();) {
    switch (field.number()) {
      case F::kName: field.Set(info.name, info.unknown_fields); break;
      case F::kDoc: field.Set(info.doc, info.unknown_fields); break;
      case F::kMetadata: ReadEntry(field, info.metadata, info.unknown_fields); break;
      case F::kType:
        if (field.Content().size() == 0) {
          info.unknown_fields += field.whole_field();
        } else {
          RefuseRepeat(field, info.type.is_known());
          Read(field.Content(), info.type);
        }
        break;
      default: info.unknown_fields += field.whole_field();
    }
  }
}

struct WireReader::TypeParts {
  ValueType Assemble() {
    switch (kind) {
      case TypeField::kTensor:
        return dims ? ValueType(element_type, std::move(*dims)) : ValueType(element_type);
      case TypeField::kSparseTensor: return ValueType::SparseTensor(element_type, std::move(dims));
      case TypeField::kSequence: return ValueType::Sequence(std::move(item));
      case TypeField::kMap: return ValueType::Map(element_type, std::move(item));
      case TypeField::kOptional: return ValueType::Optional(std::move(item));
      case TypeField::kOpaque: return ValueType::Opaque(notes.opaque_domain, notes.opaque_name);
      default: return {};
    }
  }

  int kind = 0;
  ElementType element_type = kUndefined;
  std::optional<Dims> dims;
  ValueType item;
  ValueType::Notes notes;
};

void WireReader::Read(Message message, ValueType& type) {
  using F = TypeField;
  CheckDepth(type_depth_++, limits_);
  TypeParts parts;
  ValueType::Notes& notes = parts.notes;
  for (FieldReader field(message); field.Next();) {
    switch (field.number()) {
      case F::kTensor:
      case F::kSparseTensor:
      case F::kSequence:
      case F::kMap:
      case F::kOptional:
      case F::kOpaque: ReadTypeKind(field, parts); break;
      case F::kDenotation: field.Set(notes.denotation, notes.unknown_fields); break;
      default: notes.unknown_fields += field.whole_field();
    }
  }
  type = parts.Assemble();
  if (!notes.denotation.empty() || !notes.dim_denotations.empty() ||
      !notes.unknown_fields.empty()) {
    type.set_notes(std::move(notes));
  }
  --type_depth_;
}

void WireReader::ReadTypeKind(const FieldReader& kind, TypeParts& parts) {
  parts.kind = kind.number();
  const bool tensor = parts.kind == TypeField::kTensor || parts.kind == TypeField::kSparseTensor;
  const bool map = parts.kind == TypeField::kMap;
  std::string unknown;
  for (FieldReader field(kind.Content()); field.Next();) {
    const bool first = field.number() == PairField::kFirst;
    const bool second = field.number() == PairField::kSecond;
    if (parts.kind == TypeField::kOpaque && (first || second)) {
      field.Set(first ? parts.notes.opaque_domain : parts.notes.opaque_name, unknown);
    } else if (first && (tensor || map)) {
      parts.element_type = ReadElementType(field, unknown);
    } else if (second && tensor) {
      const std::string of_shape = ReadShape(field.Content(), parts);
      if (!of_shape.empty()) AppendField(PairField::kSecond, of_shape, unknown);
    } else if ((map ? second : first) && field.Content().size() > 0) {
      Read(field.Content(), parts.item);
    } else {
      unknown += field.whole_field();
    }
  }
  if (!unknown.empty()) AppendField(parts.kind, unknown, parts.notes.unknown_fields);
}

std::string WireReader::ReadShape(Message message, TypeParts& parts) const {
  Dims& dims = parts.dims ? *parts.dims : parts.dims.emplace();
  std::string of_shape, of_dims;
  bool dims_have_any = false;
  for (FieldReader axis(message); axis.Next();) {
    if (axis.number() != PairField::kFirst) {
      of_shape += axis.whole_field();
      continue;
    }
    std::optional<Dim> dim;
    std::string unknown;
    for (FieldReader field(axis.Content()); field.Next();) {
      switch (field.number()) {
        case DimField::kValue: dim = field.Int(); break;
        case DimField::kParam: dim = Dim::Symbol(std::string(field.View())); break;
        case DimField::kDenotation:
          parts.notes.dim_denotations.resize(dims.size() + 1);
          field.Set(parts.notes.dim_denotations.back(), unknown);
          break;
        default: unknown += field.whole_field();
      }
    }
    dims.push_back(dim ? std::move(*dim) : Dim::Unknown());
    AppendField(PairField::kFirst, unknown, of_dims);
    dims_have_any |= !unknown.empty();
  }
  CheckRank(dims.size(), limits_);
  if (!parts.notes.dim_denotations.empty()) parts.notes.dim_denotations.resize(dims.size());
  return dims_have_any ? of_shape + of_dims : of_shape;
}

void WireReader::Read(Message message, StoredTensor& tensor) {
  using F = TensorField;
  std::string& unknown = tensor.unknown_fields;
  bool is_external = false;
  bool has_raw_data = false;
  int data_field = 0;
  int64_t stamp = 0;
  const auto note_data = [&](int number) {
    if (data_field != 0 && data_field != number) {
      tensor.data_fault = Format("it has elements in both {} and {}. Keep one of the two.",
                                 TypedField::Name(data_field), TypedField::Name(number));
    }
    data_field = number;
  };
  for (FieldReader field(message); field.Next();) {
    switch (field.number()) {
      case F::kDims: field.AppendInts(tensor.dims); break;
      case F::kType: tensor.type = ReadElementType(field, unknown); break;
      case F::kName: field.Set(tensor.name, unknown); break;
      case F::kDoc: field.Set(tensor.doc, unknown); break;
      case F::kExternalData: ReadEntry(field, tensor.external_data, unknown, &stamp); break;
      case F::kIsExternal:
        is_external = field.Int() == 1;
        if (!is_external) unknown += field.whole_field();
        break;
      case F::kMetadata: ReadEntry(field, tensor.metadata, tensor.unknown_fields); break;
      case F::kRaw:
        has_raw_data = true;
        tensor.data = field.Content().bytes();
        if (!tensor.data.empty()) note_data(F::kRaw);
        break;
      case F::kFloats:
      case F::kInt32s:
      case F::kStrings:
      case F::kInt64s:
      case F::kDoubles:
      case F::kUInt64s: note_data(field.number()); break;
      default: unknown += field.whole_field();
    }
  }
  CheckRank(tensor.dims.size(), limits_);
  if (is_external) {
    tensor.encoding = StoredTensor::Encoding::kExternal;
    if (data_field != 0) {
      tensor.data_fault =
          Format("it is marked as external, but it has {} too. Keep one of the two.",
                 TypedField::Name(data_field));
    }
    files_.Attach(tensor, stamp);
  } else if (data_field != 0 && data_field != F::kRaw) {
    tensor.encoding = StoredTensor::Encoding::kTypedFields;
    DecodeTypedField(message, data_field, tensor);
  } else if (!has_raw_data) {
    tensor.encoding = StoredTensor::Encoding::kTypedFields;
  }
  if (files_.copies()) tensor.data = tensor.data.Loaded();
}

void WireReader::Read(Message message, SparseTensor& tensor) {
  using F = SparseTensorField;
  for (FieldReader field(message); field.Next();) {
    if (field.number() == F::kValues || field.number() == F::kIndices) {
      StoredTensor& part = field.number() == F::kValues ? tensor.values : tensor.indices;
      RefuseRepeat(field, part.type != kUndefined);
      Read(field.Content(), part);
    } else if (field.number() == F::kDims) {
      field.AppendInts(tensor.dims);
    } else {
      tensor.unknown_fields += field.whole_field();
    }
  }
  CheckRank(tensor.dims.size(), limits_);
}

void WireReader::Read(Message message, TrainingInfo& info) {
  using F = TrainingField;
  for (FieldReader field(message); field.Next();) {
    switch (field.number()) {
      case F::kInitialization: Read(field.Content(), info.initialization.emplace()); break;
      case F::kAlgorithm: Read(field.Content(), info.algorithm.emplace()); break;
      case F::kInitializationBinding:
        ReadEntry(field, info.initialization_bindings, info.unknown_fields);
        break;
      case F::kUpdateBinding: ReadEntry(field, info.update_bindings, info.unknown_fields); break;
      default: info.unknown_fields += field.whole_field();
    }
  }
}

void WireReader::Read(Message message, Opset& opset) {
  for (FieldReader field(message); field.Next();) {
    switch (field.number()) {
      case PairField::kFirst: field.Set(opset.domain, opset.unknown_fields); break;
      case PairField::kSecond: field.Set(opset.version, opset.unknown_fields); break;
      default: opset.unknown_fields += field.whole_field();
    }
  }
}

void WireReader::Read(Message message, QuantizationAnnotation& annotation) {
  for (FieldReader field(message); field.Next();) {
    switch (field.number()) {
      case PairField::kFirst: field.Set(annotation.tensor_name, annotation.unknown_fields); break;
      case PairField::kSecond:
        ReadEntry(field, annotation.parameter_tensors, annotation.unknown_fields);
        break;
      default: annotation.unknown_fields += field.whole_field();
    }
  }
}

}  // namespace sard::io
