#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "base/format.h"
#include "io/onnx_fields.h"
#include "io/text_lexer.h"
#include "io/typed_fields.h"
#include "sard/cancel.h"
#include "sard/text.h"

namespace sard {
namespace {

std::string InQuotes(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    // A bare carriage return before a line feed would be read as part of the line's end.
    if (c == '"' || c == '\\' || c == '\r') quoted += '\\';
    quoted += c;
  }
  return quoted + '"';
}

std::string Name(std::string_view name) {
  return io::IsIdentifier(name) ? std::string(name) : InQuotes(name);
}

// The shortest text that reads back to the same bits, and that cannot be taken for an integer.
template <class T>
std::string FloatText(T value) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  constexpr Bits kQuiet = Bits{1} << (std::numeric_limits<T>::digits - 2);
  std::string text = Format("{}", value);
  const Bits fraction = std::bit_cast<Bits>(value) & (2 * kQuiet - 1);
  if (std::isnan(value) && fraction != kQuiet) return Format("{}({:#x})", text, fraction);
  if (text.find_first_of(".en") == std::string::npos) text += ".0";
  return text;
}

std::string ElementTypeText(ElementType type) {
  if (type != kUndefined && !IsKnown(type)) {
    Fail<UnsupportedError>("the element {} has no name in this release. Use the binary format.",
                           type);
  }
  return ToString(type);
}

std::string DimsText(const ValueType& type) {
  if (!type.has_rank()) return "[]";
  std::vector<std::string> sizes;
  for (const Dim& dim : type.dims()) {
    sizes.push_back(dim.is_number() || dim.has_unknown() ? ToString(dim) : Name(ToString(dim)));
  }
  return sizes.empty() ? "" : "[" + Join(sizes) + "]";
}

std::string TypeText(const ValueType& type) {
  const std::string element = ElementTypeText(type.element_type());
  switch (type.kind()) {
    case ValueKind::kTensor: return element + DimsText(type);
    case ValueKind::kSparseTensor: return Format("sparse_tensor({}{})", element, DimsText(type));
    case ValueKind::kSequence: return Format("seq({})", TypeText(type.item()));
    case ValueKind::kOptional: return Format("optional({})", TypeText(type.item()));
    case ValueKind::kMap: return Format("map({}, {})", element, TypeText(type.item()));
    case ValueKind::kOpaque:
      return Format("opaque({}, {})", InQuotes(type.notes().opaque_domain),
                    InQuotes(type.notes().opaque_name));
    case ValueKind::kUnknown: break;
  }
  return "?";
}

std::string DomainText(std::string_view domain) {
  for (size_t start = 0; start <= domain.size();) {
    const std::string_view part = domain.substr(start, domain.find('.', start) - start);
    if (!io::IsIdentifier(part)) return InQuotes(domain);
    start += part.size() + 1;
  }
  return std::string(domain);
}

std::string MetadataText(const Metadata& entries) {
  std::vector<std::string> parts;
  for (const auto& [key, value] : entries) parts.push_back(InQuotes(key) + ": " + InQuotes(value));
  return "[" + Join(parts) + "]";
}

std::string OpsetsText(const std::vector<Opset>& opsets) {
  std::vector<std::string> parts;
  parts.reserve(opsets.size());
  for (const Opset& opset : opsets)
    parts.push_back(Format("{}: {}", InQuotes(opset.domain), opset.version));
  return "opset_import: [" + Join(parts) + "]";
}

void AddIfSet(std::vector<std::string>& header, std::string_view key, std::string_view value) {
  if (!value.empty()) header.push_back(Format("{}: {}", key, InQuotes(value)));
}

class TextPrinter {
 public:
  explicit TextPrinter(const TextOptions& options) : options_(options) {}

  std::string Take() { return std::move(out_); }

  void Print(const Model& model) {
    std::vector<std::string> header = {Format("ir_version: {}", model.ir_version),
                                       OpsetsText(model.opsets)};
    AddIfSet(header, "producer_name", model.producer_name);
    AddIfSet(header, "producer_version", model.producer_version);
    AddIfSet(header, "domain", model.domain);
    if (model.model_version != 0)
      header.push_back(Format("model_version: {}", model.model_version));
    AddIfSet(header, "doc_string", model.doc);
    if (!model.metadata.empty())
      header.push_back("metadata_props: " + MetadataText(model.metadata));
    PrintHeader(header);
    Print(model.graph);
    for (const Function& function : model.functions) {
      out_ += "\n\n";
      Print(function);
    }
    out_ += '\n';
    if (!model.training_info.empty()) out_ += "# The model's training info is left out.\n";
  }

  void Print(const Graph& graph) {
    out_ += Name(graph.name) + ' ';
    PrintList('(', graph.inputs, ')');
    out_ += " => ";
    PrintList('(', graph.outputs, ')');
    PrintLocals(graph.initializers, graph.sparse_initializers, graph.value_info);
    PrintNodes(graph.nodes);
  }

  void Print(const Function& function) {
    std::vector<std::string> header = {"domain: " + InQuotes(function.domain),
                                       OpsetsText(function.opsets)};
    AddIfSet(header, "overload", function.overload);
    AddIfSet(header, "doc_string", function.doc);
    PrintHeader(header);
    out_ += Name(function.name) + ' ';
    if (!function.attributes.empty() || !function.attribute_defaults.empty()) {
      out_ += '<';
      PrintNames(function.attributes);
      if (!function.attributes.empty() && !function.attribute_defaults.empty()) out_ += ", ";
      PrintEach(function.attribute_defaults);
      out_ += "> ";
    }
    out_ += '(';
    PrintNames(function.inputs, true);
    out_ += ") => (";
    PrintNames(function.outputs, true);
    out_ += ')';
    PrintLocals({}, {}, function.value_info);
    PrintNodes(function.nodes);
  }

  void Print(const Node& node) {
    if (!node.name.empty()) out_ += '[' + Name(node.name) + "] ";
    PrintNames(node.outputs);
    out_ += " = ";
    if (!node.domain.empty()) out_ += DomainText(node.domain) + '.';
    out_ += Name(node.op_type);
    if (!node.overload.empty()) out_ += ':' + Name(node.overload);
    // Subgraphs take many lines, so they follow the inputs.
    const bool nested =
        std::any_of(node.attributes.begin(), node.attributes.end(),
                    [](const Attribute& attribute) { return !attribute.graphs.empty(); });
    const auto print_attributes = [&] {
      out_ += ' ';
      PrintList('<', node.attributes, '>');
    };
    if (!nested && !node.attributes.empty()) print_attributes();
    out_ += " (";
    PrintNames(node.inputs);
    out_ += ')';
    if (nested) print_attributes();
  }

  void Print(const Attribute& attribute) {
    using enum AttributeType;
    const AttributeType type = attribute.type;
    const bool plain = type == kInt || type == kFloat || type == kString || type == kTensor ||
                       (type == kInts && !attribute.ints.empty()) ||
                       (type == kFloats && !attribute.floats.empty());
    out_ += Name(attribute.name);
    if (type != kUndefined && (!plain || !attribute.reference.empty()))
      out_ += ": " + ToString(type);
    out_ += " = ";
    if (!attribute.reference.empty()) {
      out_ += '@' + Name(attribute.reference);
      return;
    }
    const auto print_one = [&](const auto& values) {
      if (values.empty()) return Print(typename std::decay_t<decltype(values)>::value_type());
      Print(values[0]);
    };
    switch (type) {
      case kInt: return print_one(attribute.ints);
      case kFloat: return print_one(attribute.floats);
      case kString: return print_one(attribute.strings);
      case kTensor: return print_one(attribute.tensors);
      case kSparseTensor: return print_one(attribute.sparse_tensors);
      case kGraph: return print_one(attribute.graphs);
      case kType: return print_one(attribute.types);
      case kInts: return PrintList('[', attribute.ints, ']');
      case kFloats: return PrintList('[', attribute.floats, ']');
      case kStrings: return PrintList('[', attribute.strings, ']');
      case kTensors: return PrintList('[', attribute.tensors, ']');
      case kSparseTensors: return PrintList('[', attribute.sparse_tensors, ']');
      case kGraphs: return PrintList('[', attribute.graphs, ']');
      case kTypes: return PrintList('[', attribute.types, ']');
      default:
        Fail<ModelError>("attribute {} has no known type. Export the model again.",
                         Quoted(attribute.name));
    }
  }

  void Print(const ValueType& type) { out_ += TypeText(type); }

  void Print(const StoredTensor& tensor, bool is_initializer = false) {
    const bool external =
        tensor.encoding == StoredTensor::Encoding::kExternal && !options_.inline_external_data;
    if (!external) tensor.Validate();
    PrintDeclaration(tensor.value_type(), tensor.name, is_initializer, external);
    if (external) {
      out_ += MetadataText(tensor.external_data);
    } else if (Shape(tensor.dims).NumElements() > options_.max_elements) {
      out_ += "{...}";
    } else {
      PrintElements(tensor);
    }
  }

 private:
  void Print(int64_t value) { out_ += std::to_string(value); }
  void Print(float value) { out_ += FloatText(value); }
  void Print(const std::string& value) { out_ += InQuotes(value); }

  void Print(const ValueInfo& info) {
    if (info.type.is_known()) out_ += TypeText(info.type) + ' ';
    out_ +=
        !info.type.is_known() && io::IsTypeWord(info.name) ? InQuotes(info.name) : Name(info.name);
  }

  void Print(const SparseTensor& sparse, bool is_initializer = false) {
    PrintDeclaration(
        ValueType::SparseTensor(sparse.values.type, Dims(sparse.dims.begin(), sparse.dims.end())),
        sparse.values.name, is_initializer, false);
    sparse.values.Validate();
    StoredTensor values = sparse.values;
    values.name.clear();
    out_ += '{';
    Print(values);
    if (sparse.indices.type != kUndefined) {
      out_ += ", ";
      Print(sparse.indices);
    }
    out_ += '}';
  }

  void PrintDeclaration(const ValueType& type, const std::string& name, bool is_initializer,
                        bool external) {
    const bool named = is_initializer || !name.empty();
    out_ += TypeText(type) + ' ';
    if (named) out_ += Name(name) + ' ';
    if (named || external) out_ += "= ";
  }

  void PrintElements(const StoredTensor& tensor) {
    if (tensor.type == kString) return PrintList('{', tensor.strings, '}');
    const io::TypedField layout = io::TypedField::Of(tensor.type);
    const char* separator = "";
    const auto add = [&](const std::string& text) {
      CheckCancelled();
      (out_ += std::exchange(separator, ", ")) += text;
    };
    const auto add_floats = [&](auto value) {
      const Bytes data = tensor.data.Loaded();
      for (size_t at = 0; at < data.size(); at += sizeof value) {
        std::memcpy(&value, data.data() + at, sizeof value);
        add(FloatText(value));
      }
    };
    out_ += '{';
    if (layout.number == io::TensorField::kFloats) {
      add_floats(0.0F);
    } else if (layout.number == io::TensorField::kDoubles) {
      add_floats(0.0);
    } else {
      layout.ForEachInt(tensor, [&](int64_t value) {
        add(layout.is_signed ? std::to_string(value)
                             : std::to_string(static_cast<uint64_t>(value)));
      });
    }
    out_ += '}';
  }

  void PrintHeader(const std::vector<std::string>& entries) {
    out_ += "<\n  " + Join(entries, ",\n  ") + "\n>\n";
  }

  void PrintLocals(const std::vector<StoredTensor>& dense, const std::vector<SparseTensor>& sparse,
                   const std::vector<ValueInfo>& infos) {
    if (dense.empty() && sparse.empty() && infos.empty()) return;
    const char* separator = " <";
    const auto start_entry = [&] {
      out_ += std::exchange(separator, ",");
      NewLine();
    };
    ++depth_;
    for (const StoredTensor& tensor : dense) {
      start_entry();
      Print(tensor, true);
    }
    for (const SparseTensor& tensor : sparse) {
      start_entry();
      Print(tensor, true);
    }
    for (const ValueInfo& info : infos) {
      start_entry();
      Print(info);
    }
    --depth_;
    NewLine();
    out_ += '>';
  }

  void PrintNodes(const std::vector<Node>& nodes) {
    out_ += " {";
    ++depth_;
    for (const Node& node : nodes) {
      NewLine();
      Print(node);
    }
    --depth_;
    NewLine();
    out_ += '}';
  }

  void PrintNames(const std::vector<std::string>& names, bool type_may_precede = false) {
    for (const std::string& name : names) {
      if (&name != names.data()) out_ += ", ";
      out_ += type_may_precede && io::IsTypeWord(name) ? InQuotes(name) : Name(name);
    }
  }

  template <class T>
  void PrintEach(const std::vector<T>& items) {
    for (const T& item : items) {
      CheckCancelled();
      if (&item != items.data()) out_ += ", ";
      Print(item);
    }
  }

  template <class T>
  void PrintList(char open, const std::vector<T>& items, char close) {
    out_ += open;
    PrintEach(items);
    out_ += close;
  }

  void NewLine() {
    CheckCancelled();
    (out_ += '\n').append(2 * depth_, ' ');
  }

  TextOptions options_;
  std::string out_;
  size_t depth_ = 0;
};

}  // namespace

template <class Part>
std::string ToText(const Part& part, const TextOptions& options) {
  TextPrinter printer(options);
  printer.Print(part);
  return printer.Take();
}

template std::string ToText(const Model&, const TextOptions&);
template std::string ToText(const Graph&, const TextOptions&);
template std::string ToText(const Node&, const TextOptions&);
template std::string ToText(const Attribute&, const TextOptions&);
template std::string ToText(const Function&, const TextOptions&);
template std::string ToText(const ValueType&, const TextOptions&);
template std::string ToText(const StoredTensor&, const TextOptions&);

}  // namespace sard
