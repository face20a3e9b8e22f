#include "sard/value.h"

#include <algorithm>
#include <atomic>

#include "base/format.h"
#include "base/memory_account.h"
#include "base/working_memory.h"

namespace sard {

// Sequences that grew from one another share a store, and each sees its own number of slots.
// A slot is written once, by whoever takes it.
struct Value::ItemStore {
  static void Give(Value& value, std::vector<Value> items, size_t spare = 0) {
    value.num_items_ = items.size();
    value.items_are_owned_ = std::ranges::all_of(items, [](const Value& item) {
      const bool has_tensor = item.is_tensor() || item.kind_ == ValueKind::kMap;
      return item.items_are_owned_ && (!has_tensor || item.tensor_.owner());
    });
    items.resize(items.size() + spare);
    value.store_ = std::make_shared<ItemStore>();
    if (MemoryAccount* account = MemoryAccount::Current()) {
      const size_t bytes = items.capacity() * sizeof(Value);
      WorkingMemory::Remove(bytes);  // The list outlives the kernel that made it.
      value.store_->charge = {*account, static_cast<int64_t>(bytes)};
    }
    value.store_->slots = std::move(items);
    value.store_->taken = value.num_items_;
  }

  bool Take(size_t slot) {
    return slot < slots.size() && taken.compare_exchange_strong(slot, slot + 1);
  }

  std::vector<Value> slots;
  std::atomic<size_t> taken;
  MemoryAccount::Charge charge;
};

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
  ItemStore::Give(value, std::move(items));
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

std::span<const Value> Value::items() const {
  if (!store_) return {};
  return {store_->slots.data(), num_items_};
}

ElementType Value::element_type() const { return is_tensor() ? tensor_.type() : element_type_; }

Value Value::Appended(Tensor item) const {
  if (kind_ != ValueKind::kSequence) {
    Fail<ShapeError>("the value's kind is {}. Append to a sequence.", kind_);
  }
  Value longer = *this;
  if (num_items_ == 0) longer.element_type_ = item.type();
  while (!longer.store_ || !longer.store_->Take(longer.num_items_)) {
    std::vector<Value> copied;
    copied.reserve(2 * num_items_ + 1);
    copied.assign(items().begin(), items().end());
    ItemStore::Give(longer, std::move(copied), num_items_ + 1);
  }
  longer.items_are_owned_ &= item.owner() != nullptr;
  longer.store_->slots[longer.num_items_++] = std::move(item);
  return longer;
}

Value Value::Clone() const {
  Value copy = *this;
  copy.tensor_ = tensor_.Clone();
  if (store_) {
    std::vector<Value> clones;
    clones.reserve(num_items_);
    for (const Value& item : items()) clones.push_back(item.Clone());
    ItemStore::Give(copy, std::move(clones));
  }
  return copy;
}

Value Value::Owned() const {
  Value copy = *this;
  if (!tensor_.owner()) copy.tensor_ = tensor_.Clone();
  if (!items_are_owned_) {
    std::vector<Value> owned;
    owned.reserve(num_items_);
    for (const Value& item : items()) owned.push_back(item.Owned());
    ItemStore::Give(copy, std::move(owned));
  }
  return copy;
}

void Value::FailKind() const {
  Fail<ShapeError>("a tensor is needed here, but the value's kind is {}.", kind_);
}

}  // namespace sard
