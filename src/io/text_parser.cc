#include "io/text_parser.h"

#include "io/input_limits.h"
#include "io/onnx_fields.h"
#include "io/text_lexer.h"
#include "io/typed_fields.h"
#include "sard/text.h"

namespace sard {
namespace io {
namespace {

constexpr std::pair<AttributeType, AttributeType> kListTypes[] = {
    {AttributeType::kFloat, AttributeType::kFloats},
    {AttributeType::kInt, AttributeType::kInts},
    {AttributeType::kString, AttributeType::kStrings},
    {AttributeType::kTensor, AttributeType::kTensors},
    {AttributeType::kGraph, AttributeType::kGraphs},
    {AttributeType::kType, AttributeType::kTypes},
    {AttributeType::kSparseTensor, AttributeType::kSparseTensors}};

AttributeType ListType(AttributeType type) {
  for (const auto& [item, list] : kListTypes) {
    if (item == type) return list;
  }
  return type;
}

AttributeType ItemType(AttributeType type) {
  for (const auto& [item, list] : kListTypes) {
    if (list == type) return item;
  }
  return type;
}

class TextParser {
 public:
  TextParser(std::string_view text, const Limits& limits, ExternalFiles& files)
      : in_(text), limits_(limits), files_(files) {}

  void ReadAll(FunctionRef<void()> read) {
    try {
      read();
      if (!in_.AtEnd()) in_.FailExpected("the end of the text");
    } catch (Error& error) {
      error.AddPlace(in_.Place());
      throw;
    }
  }

  void Read(Model& model) {
    ReadHeader(
        "ir_version, opset_import, producer_name, producer_version, domain, model_version, "
        "doc_string or metadata_props",
        {{"producer_name", &model.producer_name},
         {"producer_version", &model.producer_version},
         {"domain", &model.domain},
         {"doc_string", &model.doc}},
        model.opsets, &model);
    Read(model.graph);
    while (!in_.AtEnd()) Read(model.functions.emplace_back());
  }

  void Read(Graph& graph) {
    CheckDepth(graph_depth_++, limits_);
    graph.name = in_.Name("the name of a graph");
    if (in_.Accept('(')) {
      in_.ListUntil(
          ')', [&] { ReadInitializerIfAny(graph.inputs.emplace_back(ReadValueInfo()), graph); });
    }
    ExpectOutputs();
    in_.ListUntil(')', [&] { graph.outputs.push_back(ReadValueInfo()); });
    if (in_.Accept('<')) {
      in_.ListUntil('>', [&] {
        ValueInfo info = ReadValueInfo();
        if (!ReadInitializerIfAny(info, graph)) graph.value_info.push_back(std::move(info));
      });
    }
    ReadNodes(graph.nodes);
    --graph_depth_;
  }

  void Read(Function& function) {
    ++graph_depth_;  // The body is at the level of the main graph.
    ReadHeader("domain, overload, opset_import or doc_string",
               {{"domain", &function.domain},
                {"overload", &function.overload},
                {"doc_string", &function.doc}},
               function.opsets, nullptr);
    function.name = in_.Name("the name of a function");
    if (in_.Accept('<')) {
      in_.ListUntil('>', [&] {
        std::string name = in_.Name("the name of an attribute");
        if (in_.Peek() != ':' && in_.Peek() != '=')
          return function.attributes.push_back(std::move(name));
        function.attribute_defaults.emplace_back().name = std::move(name);
        ReadAttributeValue(function.attribute_defaults.back());
      });
    }
    const auto read_port = [&](std::vector<std::string>& names) {
      ValueInfo info = ReadValueInfo();
      names.push_back(info.name);
      if (info.type.is_known()) function.value_info.push_back(std::move(info));
    };
    in_.Expect('(');
    in_.ListUntil(')', [&] { read_port(function.inputs); });
    ExpectOutputs();
    in_.ListUntil(')', [&] { read_port(function.outputs); });
    if (in_.Accept('<'))
      in_.ListUntil('>', [&] { function.value_info.push_back(ReadValueInfo()); });
    ReadNodes(function.nodes);
    --graph_depth_;
  }

  void Read(Node& node) {
    CheckNodeCount(++node_count_, limits_);
    if (in_.Accept('[')) {
      if (in_.NextIsName()) node.name = in_.Name();
      in_.Expect(']');
    }
    ReadNames(node.outputs);
    if (!in_.Accept('=')) in_.FailExpected(node.outputs.empty() ? "a node or '}'" : "',' or '='");
    node.op_type = in_.Name("an operator");
    while (in_.Accept('.')) {
      node.domain += (node.domain.empty() ? "" : ".") + node.op_type;
      node.op_type = in_.Name("an operator");
    }
    if (in_.Accept(':')) node.overload = in_.Name("an overload");
    const auto read_attribute = [&] { Read(node.attributes.emplace_back()); };
    if (in_.Accept('<')) in_.ListUntil('>', read_attribute);
    in_.Expect('(');
    ReadNames(node.inputs);
    if (!in_.Accept(')')) in_.FailExpected("the name of an input, ',' or ')'");
    if (node.attributes.empty() && in_.Accept('<')) in_.ListUntil('>', read_attribute);
  }

  void Read(Attribute& attribute) {
    attribute.name = in_.Name("the name of an attribute");
    ReadAttributeValue(attribute);
  }

  void Read(ValueType& type) { type = ReadType(0); }

  void Read(StoredTensor& tensor) {
    const ValueType type = ReadType(0);
    tensor = ReadTensor(type, ReadTensorName());
  }

 private:
  using StringKeys = std::initializer_list<std::pair<std::string_view, std::string*>>;

  // `model` is null for the header of a function.
  void ReadHeader(std::string_view all_keys, StringKeys strings, std::vector<Opset>& opsets,
                  Model* model) {
    if (!in_.Accept('<')) return;
    in_.ListUntil('>', [&] {
      const auto key_is = [&](std::string_view key) {
        if (in_.PeekWord() != key) return false;
        in_.Word();
        in_.Expect(':');
        return true;
      };
      for (const auto& [key, member] : strings) {
        if (!key_is(key)) continue;
        *member = in_.String();
        return;
      }
      if (key_is("opset_import")) {
        in_.Expect('[');
        in_.ListUntil(']', [&] {
          opsets.push_back({in_.String()});
          in_.Expect(':');
          opsets.back().version = in_.Int();
        });
      } else if (model && key_is("ir_version")) {
        model->ir_version = in_.Int();
      } else if (model && key_is("model_version")) {
        model->model_version = in_.Int();
      } else if (model && key_is("metadata_props")) {
        ReadMetadata(model->metadata);
      } else {
        in_.FailExpected(all_keys);
      }
    });
  }

  void ReadMetadata(Metadata& entries) {
    in_.Expect('[');
    in_.ListUntil(']', [&] {
      entries.emplace_back().first = in_.String();
      in_.Expect(':');
      entries.back().second = in_.String();
    });
  }

  void ExpectOutputs() {
    if (!in_.Accept('=') || !in_.Accept('>')) in_.FailExpected("'=>' and the outputs");
    in_.Expect('(');
  }

  void ReadNodes(std::vector<Node>& nodes) {
    in_.Expect('{');
    while (!in_.Accept('}')) Read(nodes.emplace_back());
  }

  // Nothing before a comma is an empty name. Nothing after the last comma is no name.
  void ReadNames(std::vector<std::string>& names) {
    while (in_.NextIsName() || in_.Peek() == ',') {
      names.push_back(in_.Peek() == ',' ? "" : in_.Name());
      if (!in_.Accept(',')) break;
    }
  }

  bool NextIsType() {
    const std::string_view word = in_.PeekWord();
    return IsTypeWord(word) || (word == "opaque" && in_.PeekAfterWord() == '(');
  }

  std::string ReadDottedName() {
    if (in_.Peek() == '"') return in_.String();
    std::string name(in_.Word());
    while (in_.Accept('.')) (name += '.') += in_.Word();
    return name;
  }

  ElementType ReadElementType() {
    const std::optional<ElementType> type = ParseElementType(in_.PeekWord());
    if (!type) in_.FailExpected("a type, such as float[2, n] or seq(int64[])");
    in_.Word();
    return *type;
  }

  // No brackets mean a scalar, and empty ones an unknown rank.
  std::optional<Dims> ReadDims() {
    Dims dims;
    if (!in_.Accept('[')) return dims;
    in_.ListUntil(']', [&] {
      if (in_.Accept('?')) {
        dims.push_back(Dim::Unknown());
      } else {
        dims.push_back(in_.NextIsName() ? Dim::Symbol(in_.Name()) : in_.Int());
      }
      CheckRank(dims.size(), limits_);
    });
    if (dims.empty()) return std::nullopt;
    return dims;
  }

  ValueType ReadType(int depth) {
    CheckDepth(depth, limits_);
    if (in_.Accept('?') || (depth > 0 && in_.Peek() == ')')) return {};
    const std::string_view word = in_.PeekWord();
    if (!NextIsType() || ParseElementType(word)) {
      const ElementType element_type = ReadElementType();
      std::optional<Dims> dims = ReadDims();
      return dims ? ValueType(element_type, std::move(*dims)) : ValueType(element_type);
    }
    in_.Word();
    in_.Expect('(');
    ValueType type;
    if (word == "seq") {
      type = ValueType::Sequence(ReadType(depth + 1));
    } else if (word == "optional") {
      type = ValueType::Optional(ReadType(depth + 1));
    } else if (word == "opaque") {
      std::string domain, name = in_.Peek() == ')' ? "" : ReadDottedName();
      if (in_.Accept(',')) domain = std::exchange(name, in_.Peek() == ')' ? "" : ReadDottedName());
      type = ValueType::Opaque(std::move(domain), std::move(name));
    } else {
      const ElementType element_type = ReadElementType();
      if (word == "map") in_.Expect(',');
      type = word == "map" ? ValueType::Map(element_type, ReadType(depth + 1))
                           : ValueType::SparseTensor(element_type, ReadDims());
    }
    in_.Expect(')');
    return type;
  }

  // A word is the name itself if the entry ends after it.
  ValueInfo ReadValueInfo() {
    ValueInfo info;
    if (!in_.PeekWord().empty() &&
        std::string_view(",)>=").find(in_.PeekAfterWord()) == std::string_view::npos) {
      info.type = ReadType(0);
    }
    info.name = in_.Name("the name of a value");
    return info;
  }

  bool ReadInitializerIfAny(const ValueInfo& info, Graph& graph) {
    if (!in_.Accept('=')) return false;
    if (info.type.kind() == ValueKind::kSparseTensor) {
      graph.sparse_initializers.push_back(ReadSparseTensor(info.type, info.name));
    } else {
      graph.initializers.push_back(ReadTensor(info.type, info.name));
    }
    return true;
  }

  std::string ReadTensorName() {
    std::string name = in_.NextIsName() ? in_.Name() : "";
    in_.Accept('=');
    return name;
  }

  static std::vector<int64_t> FixedDims(const ValueType& type, ValueKind kind) {
    const std::optional<Shape> shape = type.has_rank() ? ToShape(type.dims()) : std::nullopt;
    if (type.kind() != kind || !IsKnown(type.element_type()) || !shape) {
      Fail<FormatError>(
          "a constant cannot have the type {}. Use one with fixed sizes, such as float[2, 3].",
          Quoted(ToString(type)));
    }
    return shape->ToVector();
  }

  StoredTensor ReadTensor(const ValueType& type, std::string name) {
    StoredTensor tensor;
    tensor.name = std::move(name);
    tensor.type = type.element_type();
    tensor.dims = FixedDims(type, ValueKind::kTensor);
    tensor.encoding = StoredTensor::Encoding::kTypedFields;
    if (in_.Peek() == '[') {
      tensor.encoding = StoredTensor::Encoding::kExternal;
      ReadMetadata(tensor.external_data);
      files_.Attach(tensor);
      return tensor;
    }
    const bool braced = in_.Accept('{');
    if (in_.NextIsEllipsis()) {
      Fail<FormatError>(
          "the elements of this tensor were left out. Print the model again, in full.");
    }
    if (!braced) in_.FailExpected("'{' and the tensor's elements");
    const TypedField layout = TypedField::Of(tensor.type);
    std::string data;
    in_.ListUntil('}', [&] {
      if (tensor.type == kString) return tensor.strings.push_back(in_.String());
      ReadElement(tensor.type, layout, data);
    });
    layout.Store(std::move(data), tensor);
    return tensor;
  }

  void ReadElement(ElementType type, const TypedField& layout, std::string& data) {
    const auto append = [&](auto value) {
      data.append(reinterpret_cast<const char*>(&value), layout.width);
    };
    if (layout.number == TensorField::kFloats) return append(in_.Float());
    if (layout.number == TensorField::kDoubles) return append(in_.Double());
    if (type == kUInt64) return append(in_.Unsigned());
    if (IsFloat(type) && in_.NextIsFloat())
      in_.FailExpected(Format("the bits of a {} as an integer", type));
    const int64_t value = in_.Int();
    if (!layout.Fits(value))
      Fail<FormatError>("{} does not fit {}. Use a wider type.", value, type);
    append(type == kBool ? int64_t{value != 0} : value);
  }

  SparseTensor ReadSparseTensor(const ValueType& type, std::string name) {
    SparseTensor sparse;
    sparse.dims = FixedDims(type, ValueKind::kSparseTensor);
    in_.Expect('{');
    Read(sparse.values);
    if (in_.Accept(',')) Read(sparse.indices);
    in_.Expect('}');
    if (sparse.values.type != type.element_type()) {
      Fail<FormatError>("a sparse tensor of {} has values of {}. Use one type.",
                        type.element_type(), sparse.values.type);
    }
    sparse.values.name = std::move(name);
    return sparse;
  }

  void ReadAttributeValue(Attribute& attribute) {
    using enum AttributeType;
    AttributeType& type = attribute.type;
    if (in_.Accept(':')) {
      const std::optional<AttributeType> named = ParseAttributeType(in_.PeekWord());
      if (!named) in_.FailExpected("the type of an attribute, such as int or floats");
      in_.Word();
      type = *named;
    }
    in_.Expect('=');
    if (in_.Accept('@')) {
      attribute.reference = in_.Name("the name of one of the function's attributes");
    } else if (type != ItemType(type) || (type == kUndefined && in_.Peek() == '[')) {
      in_.Expect('[');
      if (type == kUndefined && in_.Peek() == ']') {
        Fail<FormatError>("an empty list needs a type. Write it as in `axes: ints = []`.");
      }
      in_.ListUntil(']', [&] { type = ListType(ReadItem(attribute, ItemType(type))); });
    } else {
      type = ReadItem(attribute, type);
    }
  }

  AttributeType GuessItemType() {
    using enum AttributeType;
    if (in_.Peek() == '"') return kString;
    if (NextIsType()) return kUndefined;  // A type, or a tensor: what follows tells.
    if (in_.NextIsFloat()) return kFloat;
    return in_.PeekWord().empty() ? kInt : kGraph;
  }

  AttributeType ReadItem(Attribute& attribute, AttributeType type) {
    using enum AttributeType;
    if (type == kUndefined) type = GuessItemType();
    switch (type) {
      case kInt: attribute.ints.push_back(in_.Int()); return type;
      case kFloat: attribute.floats.push_back(in_.Float()); return type;
      case kString: attribute.strings.push_back(in_.String()); return type;
      case kGraph: Read(attribute.graphs.emplace_back()); return type;
      default: break;
    }
    const ValueType value_type = ReadType(0);
    const bool has_elements =
        in_.Peek() == '{' || in_.Peek() == '=' || in_.NextIsEllipsis() || in_.NextIsName();
    if (type == kType || (type == kUndefined && !has_elements)) {
      attribute.types.push_back(value_type);
      return kType;
    }
    if (type == kSparseTensor ||
        (type == kUndefined && value_type.kind() == ValueKind::kSparseTensor)) {
      attribute.sparse_tensors.push_back(ReadSparseTensor(value_type, ReadTensorName()));
      return kSparseTensor;
    }
    attribute.tensors.push_back(ReadTensor(value_type, ReadTensorName()));
    return kTensor;
  }

  TextLexer in_;
  const Limits& limits_;
  ExternalFiles& files_;
  int graph_depth_ = 0;
  int64_t node_count_ = 0;
};

template <class Part>
Part Parse(std::string_view text, const Limits& limits, ExternalFiles& files) {
  Part part;
  TextParser parser(text, limits, files);
  parser.ReadAll([&] { parser.Read(part); });
  return part;
}

}  // namespace

Model ParseModelText(std::string_view text, const Limits& limits, ExternalFiles& files) {
  return Parse<Model>(text, limits, files);
}

}  // namespace io

template <class Part>
Part ParseText(std::string_view text, const LoadOptions& options) {
  io::ExternalFiles files = io::ExternalFiles::In(options.external_data_folder, options.copy);
  return io::Parse<Part>(text, options.limits, files);
}

template Model ParseText(std::string_view, const LoadOptions&);
template Graph ParseText(std::string_view, const LoadOptions&);
template Node ParseText(std::string_view, const LoadOptions&);
template Attribute ParseText(std::string_view, const LoadOptions&);
template Function ParseText(std::string_view, const LoadOptions&);
template ValueType ParseText(std::string_view, const LoadOptions&);
template StoredTensor ParseText(std::string_view, const LoadOptions&);

}  // namespace sard
