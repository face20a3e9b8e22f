#include "sard/value.h"

#include <algorithm>

#include "base/format.h"

namespace sard {
namespace {

bool IsOwned(const Value& value) {
  if (value.is_tensor()) return value.tensor().owner() != nullptr;
  return (value.kind() != ValueKind::kMap || value.keys().owner()) &&
         std::all_of(value.items().begin(), value.items().end(), IsOwned);
}

}  // namespace

std::string ToString(ValueKind kind) {
  constexpr const char* kNames[] = {"unknown", "tensor",   "sparse tensor", "sequence",
                                    "map",     "optional", "opaque"};
  return kNames[static_cast<int>(kind)];
}

SARD_DEFINE_VALUE_TYPE(Value);

Value::Value(Tensor tensor) : kind_(ValueKind::kTensor), tensor_(std::move(tensor)) {}

Value Value::Sequence(std::vector<Value> items, ElementType element_type) {
  Value value;
  value.kind_ = ValueKind::kSequence;
  value.element_type_ = items.empty() ? element_type : items[0].element_type();
  value.items_ = std::make_shared<const std::vector<Value>>(std::move(items));
  return value;
}

Value Value::Map(Tensor keys, std::vector<Value> items) {
  if (keys.size() != static_cast<int64_t>(items.size())) {
    Fail<InputError>("a map has {} keys but {} values. Give one value for each key.", keys.size(),
                     items.size());
  }
  Value value = Sequence(std::move(items));
  value.kind_ = ValueKind::kMap;
  value.tensor_ = std::move(keys);
  return value;
}

Value Value::Optional(Value item) {
  Value value = Sequence({std::move(item)});
  value.kind_ = ValueKind::kOptional;
  return value;
}

Value Value::EmptyOptional() {
  Value value;
  value.kind_ = ValueKind::kOptional;
  return value;
}

const std::vector<Value>& Value::items() const {
  static const std::vector<Value> none;
  return items_ ? *items_ : none;
}

ElementType Value::element_type() const { return is_tensor() ? tensor_.type() : element_type_; }

Value Value::Clone() const {
  Value copy = *this;
  copy.tensor_ = tensor_.Clone();
  if (items_) {
    std::vector<Value> items;
    for (const Value& item : *items_) items.push_back(item.Clone());
    copy.items_ = std::make_shared<const std::vector<Value>>(std::move(items));
  }
  return copy;
}

Value Value::Owned() const {
  Value copy = *this;
  if (!tensor_.owner()) copy.tensor_ = tensor_.Clone();
  if (!std::all_of(items().begin(), items().end(), IsOwned)) {
    std::vector<Value> items;
    for (const Value& item : *items_) items.push_back(item.Owned());
    copy.items_ = std::make_shared<const std::vector<Value>>(std::move(items));
  }
  return copy;
}

void Value::FailKind() const {
  Fail<ShapeError>("a tensor is needed here, but the value's kind is {}.", kind_);
}

}  // namespace sard
