#include "sard/serialize.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "io/external_data.h"
#include "io/input_limits.h"
#include "io/onnx_fields.h"
#include "io/wire_reader.h"
#include "io/wire_writer.h"

namespace sard {
namespace {

using io::ContainerField;
using io::FieldReader;
using io::MapField;

// In the order of ContainerField's item fields.
constexpr ValueKind kItemKinds[] = {ValueKind::kTensor, ValueKind::kSparseTensor,
                                    ValueKind::kSequence, ValueKind::kMap, ValueKind::kOptional};

class ValueReader {
 public:
  explicit ValueReader(const LoadOptions& options) : options_(options) {}

  Value Read(io::Message message, ValueKind kind, int depth) {
    io::CheckDepth(depth, options_.limits);
    switch (kind) {
      case ValueKind::kTensor: {
        const auto stored = Deserialize<StoredTensor>(message.bytes(), options_);
        stored.Validate();
        Charge(stored.type, stored.dims);
        return stored.ToTensor().Clone();
      }
      case ValueKind::kSparseTensor: {
        const auto sparse = Deserialize<SparseTensor>(message.bytes(), options_);
        Charge(sparse.values.type, sparse.dims);
        return sparse.ToDense();
      }
      case ValueKind::kSequence: return Value::Sequence(ReadItems(message, depth));
      case ValueKind::kMap: return ReadMap(message, depth);
      case ValueKind::kOptional: {
        const std::vector<Value> items = ReadItems(message, depth);
        if (items.size() > 1)
          Fail<FormatError>("an optional holds {} values. Is it a sequence?", items.size());
        return items.empty() ? Value::EmptyOptional() : Value::Optional(items[0]);
      }
      default: Fail<InputError>("ONNX has no message for a value of the kind {}.", kind);
    }
  }

 private:
  void Charge(ElementType type, const Shape& shape) {
    used_ =
        CheckedAdd(used_, CheckedMul(shape.NumElements(), static_cast<int64_t>(ElementSize(type))));
    io::CheckMemory(used_, options_.limits);
  }

  std::vector<Value> ReadItems(io::Message message, int depth) {
    std::vector<Value> items;
    for (FieldReader field(message); field.Next();) {
      // Another kind of message has other wire types here, and is refused.
      if (field.number() == ContainerField::kName) field.View();
      const size_t kind = field.number() - ContainerField::kTensor;
      if (kind < std::size(kItemKinds))
        items.push_back(Read(field.Content(), kItemKinds[kind], depth + 1));
    }
    return items;
  }

  Value ReadMap(io::Message message, int depth) {
    ElementType key_type = kUndefined;
    std::vector<int64_t> numbers;
    std::vector<std::string> strings;
    std::vector<Value> items;
    for (FieldReader field(message); field.Next();) {
      if (field.number() == MapField::kKeyType) key_type = static_cast<ElementType>(field.Int());
      if (field.number() == MapField::kKeys) field.AppendInts(numbers);
      if (field.number() == MapField::kStringKeys) strings.emplace_back(field.View());
      if (field.number() == MapField::kValues) items = ReadItems(field.Content(), depth);
    }
    const auto count = static_cast<int64_t>(items.size());
    if (key_type == kString && numbers.empty() && strings.size() == items.size()) {
      return Value::Map(Tensor::Of({count}, strings), std::move(items));
    }
    if (IsInteger(key_type) && strings.empty() && numbers.size() == items.size()) {
      return Value::Map(Tensor::Of({count}, numbers, key_type), std::move(items));
    }
    Fail<FormatError>(
        "a map with keys of {} has {} integer keys, {} string keys and {} values. Give each value "
        "one key, of an integer or string type.",
        key_type, numbers.size(), strings.size(), count);
  }

  const LoadOptions& options_;
  int64_t used_ = 0;
};

void WriteValue(const Value& value, io::WireWriter& writer);

void WriteItems(const Value& container, io::WireWriter& writer) {
  const std::span<const Value> items = container.items();
  const auto field_of = [](ValueKind kind) {
    return ContainerField::kTensor +
           static_cast<int>(std::find(std::begin(kItemKinds), std::end(kItemKinds), kind) -
                            kItemKinds);
  };
  if (!items.empty() || container.element_type() != kUndefined) {
    const ValueKind kind = items.empty() ? ValueKind::kTensor : items[0].kind();
    writer.Int(ContainerField::kKind, field_of(kind) - ContainerField::kKind);
  }
  for (const Value& item : items)
    writer.Message(field_of(item.kind()), [&] { WriteValue(item, writer); });
}

void WriteValue(const Value& value, io::WireWriter& writer) {
  if (value.kind() == ValueKind::kSequence || value.kind() == ValueKind::kOptional) {
    return WriteItems(value, writer);
  }
  if (value.kind() != ValueKind::kMap) return writer.Write(StoredTensor(value.tensor()));
  const Tensor& keys = value.keys();
  writer.Int(MapField::kKeyType, static_cast<int>(keys.type()));
  if (keys.type() == kString) {
    writer.Strings(MapField::kStringKeys, keys.ToVector<std::string>());
  } else {
    for (const int64_t key : keys.ToVector<int64_t>()) writer.Int(MapField::kKeys, key);
  }
  writer.Message(MapField::kValues, [&] { WriteItems(value, writer); });
}

}  // namespace

template <class Part>
Part Deserialize(const Bytes& bytes, const LoadOptions& options) {
  io::ExternalFiles files = io::ExternalFiles::In(options.external_data_folder, options.copy);
  Part part;
  io::Window window(bytes);
  io::WireReader(options.limits, files).Read(window, part);
  return part;
}

template <class Part>
std::string Serialize(const Part& part) {
  io::WireWriter writer;
  return writer.Collect([&] { writer.Write(part); });
}

#define SARD_SERIALIZABLE(Part)                                \
  template Part Deserialize(const Bytes&, const LoadOptions&); \
  template std::string Serialize(const Part&)

SARD_SERIALIZABLE(Graph);
SARD_SERIALIZABLE(Node);
SARD_SERIALIZABLE(Attribute);
SARD_SERIALIZABLE(Function);
SARD_SERIALIZABLE(ValueInfo);
SARD_SERIALIZABLE(ValueType);
SARD_SERIALIZABLE(StoredTensor);
SARD_SERIALIZABLE(SparseTensor);

Value DeserializeValue(const Bytes& bytes, ValueKind kind, const LoadOptions& options) {
  io::Window window(bytes);
  return ValueReader(options).Read(window, kind, 0);
}

std::string SerializeValue(const Value& value) {
  io::WireWriter writer;
  return writer.Collect([&] { WriteValue(value, writer); });
}

}  // namespace sard
