#include "value.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "boundary.h"
#include "sard/limits.h"

namespace sard::ort {
namespace {

OrtValue Holding(StoredTensor tensor, const OrtMemoryInfo& memory = CpuMemory()) {
  return {.kind = ValueKind::kTensor,
          .stored = std::make_shared<StoredTensor>(std::move(tensor)),
          .memory = memory};
}

StoredTensor WithoutData(ElementType type, std::span<const int64_t> shape) {
  StoredTensor tensor;
  tensor.type = type;
  tensor.dims.assign(shape.begin(), shape.end());
  return tensor;
}

int64_t CountElements(std::span<const int64_t> sizes) {
  constexpr int64_t kMostElements = int64_t{1} << 55;  // So that a count of bits cannot overflow.
  const Shape shape(sizes);
  if (std::ranges::any_of(sizes, [](int64_t size) { return size < 0; })) {
    Fail(Code::kInvalidArgument, "the shape is {}. Give each axis its real size, of 0 or more.",
         ToString(shape));
  }
  const int64_t count = shape.NumElements();
  if (count > kMostElements) {
    Fail(Code::kInvalidArgument, "the shape {} fits in no memory. Use a smaller one.",
         ToString(shape));
  }
  return count;
}

// Without the shape, in which the items of a sequence may differ.
ValueType TypeAsItem(const OrtValue& item) {
  return item.is_tensor() ? ValueType(item.tensor().type) : item.type();
}

void CopyElement(const Tensor& from, int64_t source, Tensor& to, int64_t target) {
  if (to.type() == kString) {
    to.data<std::string>()[target] = from.data<std::string>()[source];
  } else {
    const size_t size = ElementSize(to.type());
    std::memcpy(to.bytes() + target * size, from.bytes() + source * size, size);
  }
}

// The position of each key's first use, in the order of the keys.
template <class Key>
std::vector<int64_t> SortedPositions(const Tensor& keys) {
  std::map<Key, int64_t> firsts;
  int64_t next = 0;
  for (Key& key : keys.ToVector<Key>()) firsts.emplace(std::move(key), next++);
  std::vector<int64_t> positions;
  for (const auto& [key, position] : firsts) positions.push_back(position);
  return positions;
}

OrtValue Gathered(const Tensor& from, const std::vector<int64_t>& positions) {
  Tensor gathered(from.type(), {std::ssize(positions)});
  for (int64_t i = 0; i < gathered.size(); ++i) CopyElement(from, positions[i], gathered, i);
  return Holding(gathered);
}

Value LendMap(const OrtValue& map) {
  Tensor values = map.items[1].tensor().ToTensor();
  std::vector<Value> items;
  for (int64_t i = 0; i < values.size(); ++i) {
    std::byte* element = values.bytes() + i * ElementSize(values.type());
    items.emplace_back(Tensor::View(values.type(), {}, element, values.owner()));
  }
  return Value::Map(map.items[0].tensor().ToTensor(), std::move(items));
}

OrtValue TakeMap(const Value& map, const ValueType& type) {
  const std::span items = map.items();
  Tensor values(items.empty() ? type.item().element_type() : map.element_type(),
                {std::ssize(items)});
  for (int64_t i = 0; i < values.size(); ++i) {
    if (!items[i].is_tensor() || items[i].tensor().size() != 1 ||
        items[i].tensor().type() != values.type()) {
      Fail(Code::kNotImplemented,
           "a map holds {}, but those of ONNX Runtime's API hold single elements of one type. Use "
           "sard's own API for this model.",
           ToString(ValueType::Of(items[i])));
    }
    CopyElement(items[i].tensor(), 0, values, i);
  }
  return NewMap(map.keys(), values);
}

}  // namespace

StoredTensor& OrtValue::tensor() const {
  if (is_tensor()) return *stored;
  if (kind == ValueKind::kUnknown) {
    Fail(Code::kInvalidArgument, "the value is an empty optional. Ask HasValue first.");
  }
  Fail(Code::kInvalidArgument, "the value is {}, not a tensor. GetValue gives its parts.",
       ToString(type()));
}

std::vector<std::string>& OrtValue::strings() const {
  if (tensor().type == kString) return stored->strings;
  Fail(Code::kInvalidArgument, "the tensor holds {}, not strings. Use GetTensorMutableData.",
       ToString(stored->type));
}

void* OrtValue::data() const {
  if (tensor().type == kString) return stored->strings.data();
  return const_cast<char*>(stored->data.data());
}

ValueType OrtValue::type() const {
  switch (kind) {
    case ValueKind::kTensor: return stored->value_type();
    case ValueKind::kSequence: return ValueType::Sequence(item_type);
    case ValueKind::kMap: return ValueType::Map(items[0].tensor().type, TypeAsItem(items[1]));
    default: return {};
  }
}

size_t ByteSize(ElementType type, std::span<const int64_t> shape) {
  if (type == kString) {
    Fail(Code::kInvalidArgument,
         "strings have no layout in bytes. Use CreateTensorAsOrtValue, and the functions with "
         "StringTensor in their names.");
  }
  return (CountElements(shape) * BitWidth(type) + 7) / 8;
}

OrtValue NewTensor(OrtAllocator& allocator, ElementType type, std::span<const int64_t> shape) {
  if (type != kString) {
    const size_t size = ByteSize(type, shape);
    const std::shared_ptr<const std::byte[]> memory = Allocate<std::byte>(allocator, size);
    return TensorOver(Bytes(memory.get(), size, memory), type, shape, MemoryOf(allocator));
  }
  // Unlike numbers, strings touch all their memory at once.
  static const int64_t most_strings = AvailableMemory() / sizeof(std::string);
  const int64_t count = CountElements(shape);
  if (count > most_strings) {
    Fail(Code::kFail, "{} strings do not fit in memory. Use a smaller shape.", count);
  }
  StoredTensor tensor = WithoutData(type, shape);
  tensor.strings.resize(count);
  return Holding(std::move(tensor), MemoryOf(allocator));
}

OrtValue TensorOver(Bytes data, ElementType type, std::span<const int64_t> shape,
                    const OrtMemoryInfo& memory) {
  StoredTensor tensor = WithoutData(type, shape);
  tensor.data = std::move(data);
  return Holding(std::move(tensor), memory);
}

OrtValue NewSequence(std::vector<OrtValue> items) {
  if (items.empty()) {
    Fail(Code::kInvalidArgument, "a sequence of no items would have no type. Give at least one.");
  }
  ValueType type = TypeAsItem(items[0]);
  for (size_t i = 0; i < items.size(); ++i) {
    if ((items[i].is_tensor() || items[i].kind == ValueKind::kMap) &&
        TypeAsItem(items[i]) == type) {
      continue;
    }
    Fail(Code::kInvalidArgument,
         "item {} is {}, and the first is {}. Give tensors or maps, all of one type.", i,
         ToString(TypeAsItem(items[i])), ToString(type));
  }
  return {.kind = ValueKind::kSequence, .items = std::move(items), .item_type = std::move(type)};
}

// ONNX Runtime sorts the keys, and callers count on that when they read the values by position.
OrtValue NewMap(const Tensor& keys, const Tensor& values) {
  if ((keys.type() != kString && keys.type() != kInt64) || keys.size() != values.size()) {
    Fail(Code::kInvalidArgument,
         "the keys are {} and the values {}. Give keys of int64 or strings, and a value for each.",
         ToString(ValueType::Of(keys)), ToString(ValueType::Of(values)));
  }
  const std::vector<int64_t> order =
      keys.type() == kString ? SortedPositions<std::string>(keys) : SortedPositions<int64_t>(keys);
  return {.kind = ValueKind::kMap, .items = {Gathered(keys, order), Gathered(values, order)}};
}

bool AreAlike(const OrtValue& a, const OrtValue& b) {
  return a.is_tensor() && b.is_tensor() && a.stored->type == b.stored->type &&
         a.stored->dims == b.stored->dims;
}

void CopyElements(const OrtValue& from, const OrtValue& to) {
  if (to.tensor().type == kString) {
    std::ranges::copy(from.strings(), to.strings().begin());
  } else if (!to.tensor().data.empty()) {
    std::memmove(to.data(), from.data(), to.tensor().data.size());
  }
}

OrtValue Clone(const OrtValue& value) {
  if (value.is_tensor()) {
    OrtValue copy = NewTensor(DefaultAllocator(), value.tensor().type, value.tensor().dims);
    CopyElements(value, copy);
    return copy;
  }
  OrtValue copy = value;
  for (OrtValue& item : copy.items) item = Clone(item);
  return copy;
}

Value LendToEngine(const OrtValue& value) {
  switch (value.kind) {
    case ValueKind::kTensor: {
      Tensor tensor = value.tensor().ToTensor();
      if (tensor.bytes() == value.data()) tensor.Rebind(tensor.bytes());
      return tensor;
    }
    case ValueKind::kSequence: {
      std::vector<Value> items;
      for (const OrtValue& item : value.items) items.push_back(LendToEngine(item));
      return Value::Sequence(std::move(items), value.item_type.element_type());
    }
    case ValueKind::kMap: return LendMap(value);
    default: return Value::EmptyOptional();
  }
}

OrtValue TakeFromEngine(const Value& value, const ValueType& type) {
  switch (value.kind()) {
    case ValueKind::kTensor: return Holding(value.tensor());
    case ValueKind::kSequence: {
      OrtValue sequence = {.kind = ValueKind::kSequence};
      for (const Value& item : value.items()) {
        sequence.items.push_back(TakeFromEngine(item, type.item()));
      }
      if (!sequence.items.empty()) {
        sequence.item_type = TypeAsItem(sequence.items[0]);
      } else {
        sequence.item_type = type.item().is_known() ? type.item() : ValueType(value.element_type());
      }
      return sequence;
    }
    case ValueKind::kMap: return TakeMap(value, type);
    default:
      return value.items().empty() ? OrtValue() : TakeFromEngine(value.items()[0], type.item());
  }
}

}  // namespace sard::ort
