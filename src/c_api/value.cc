// The C API's tensors, sequences, maps and optionals.
#include "c_api/boundary.h"
#include "c_api/report.h"
#include "sard/check.h"

using namespace sard;
using namespace sard::c;

namespace {

const Value& OfKind(const sard_value* handle, ValueKind kind, const char* name) {
  const Value& value = NonNull(handle, name)->value;
  if (value.kind() != kind) {
    Fail<InputError>("{} is {}. Pass a {}.", name, ValueType::Of(value), kind);
  }
  return value;
}

const Tensor& TensorOf(const sard_value* handle) {
  return OfKind(handle, ValueKind::kTensor, "tensor").tensor();
}

std::string& StringAt(const sard_value* handle, size_t index) {
  Tensor shared = TensorOf(handle);
  CheckIndex(index, shared.size(), "elements");
  return shared.data<std::string>()[index];
}

std::span<const Value> ItemsOf(const sard_value* handle) {
  if (NonNull(handle, "value")->value.is_tensor()) {
    Fail<InputError>("value is a tensor, which has no items. Use sard_tensor_data.");
  }
  return handle->value.items();
}

// Checks the type and the shape, and allocates nothing.
Tensor Layout(sard_element_type type, const int64_t* shape, size_t rank) {
  return Tensor::View(static_cast<ElementType>(type), ReadShape(shape, rank), nullptr);
}

void RefuseStrings(const Tensor& tensor) {
  if (tensor.type() == kString) {
    Fail<InputError>(
        "strings have no flat memory. Use sard_tensor_create, sard_tensor_set_string and "
        "sard_tensor_string.");
  }
}

std::vector<Value> ReadItems(sard_value* const* items, size_t count) {
  std::vector<Value> values;
  for (const sard_value* item : Array(items, count, "items")) {
    values.push_back(NonNull(item, "an item")->value);
  }
  return values;
}

sard_value* NewContainer(Value value) {
  const CheckReport report = Check(value);
  if (!report.ok()) {
    const Finding& first = report.findings[0];
    Throw(first.kind == ErrorKind::kLimit ? first.kind : ErrorKind::kInput, first.message);
  }
  return new sard_value{std::move(value)};
}

}  // namespace

sard_status sard_tensor_create(sard_element_type type, const int64_t* shape, size_t rank,
                               sard_value** tensor) {
  const auto body = [&] {
    const Tensor layout = Layout(type, shape, rank);
    *tensor = new sard_value{Tensor(layout.type(), layout.shape())};
  };
  return Guard(__func__, body, tensor);
}

sard_status sard_tensor_view(sard_element_type type, const int64_t* shape, size_t rank, void* data,
                             size_t byte_size, sard_value** tensor) {
  const auto body = [&] {
    Tensor view = Layout(type, shape, rank);
    RefuseStrings(view);
    if (byte_size != view.byte_size()) {
      Fail<InputError>("byte_size is {}, but {} takes {} bytes. Correct the one or the other.",
                       byte_size, ValueType::Of(view), view.byte_size());
    }
    const bool is_complex = view.type() == kComplex64 || view.type() == kComplex128;
    const size_t alignment = ElementSize(view.type()) / (is_complex ? 2 : 1);
    if (reinterpret_cast<uintptr_t>(data) % alignment != 0) {
      Fail<InputError>("data is not aligned for {}. Use an address that is a multiple of {}.",
                       view.type(), alignment);
    }
    if (byte_size == 0) {
      view = Tensor(view.type(), view.shape());
    } else {
      view.Rebind(NonNull(data, "data"));
    }
    *tensor = new sard_value{std::move(view)};
  };
  return Guard(__func__, body, tensor);
}

sard_status sard_tensor_shape(const sard_value* tensor, const int64_t** shape, size_t* rank) {
  const auto body = [&] {
    const Shape& sizes = TensorOf(tensor).shape();
    *shape = sizes.begin();
    *rank = sizes.rank();
  };
  return Guard(__func__, body, shape, rank);
}

sard_status sard_tensor_data(const sard_value* tensor, sard_element_type type, void** data,
                             size_t* num_elements) {
  const auto body = [&] {
    const Tensor& held = TensorOf(tensor);
    RefuseStrings(held);
    if (held.type() != static_cast<ElementType>(type)) {
      Fail<InputError>("the tensor holds {}, not {}. Ask for the type that it holds.", held.type(),
                       static_cast<ElementType>(type));
    }
    *data = const_cast<std::byte*>(held.bytes());
    *num_elements = held.size();
  };
  return Guard(__func__, body, data, num_elements);
}

sard_status sard_tensor_string(const sard_value* tensor, size_t index, const char** text,
                               size_t* size) {
  const auto body = [&] {
    const std::string& element = StringAt(tensor, index);
    *text = element.c_str();
    *size = element.size();
  };
  return Guard(__func__, body, text, size);
}

sard_status sard_tensor_set_string(sard_value* tensor, size_t index, const char* text,
                                   size_t size) {
  return Guard(__func__, [&] {
    StringAt(tensor, index).assign(std::string_view(Array(text, size, "text").data(), size));
  });
}

sard_status sard_sequence_create(sard_element_type type, sard_value* const* items, size_t num_items,
                                 sard_value** sequence) {
  const auto body = [&] {
    const auto element_type = static_cast<ElementType>(InRange(type, SARD_INT2, "type"));
    *sequence = NewContainer(Value::Sequence(ReadItems(items, num_items), element_type));
  };
  return Guard(__func__, body, sequence);
}

sard_status sard_map_create(const sard_value* keys, sard_value* const* items, size_t num_items,
                            sard_value** map) {
  const auto body = [&] {
    const Tensor& key_tensor = OfKind(keys, ValueKind::kTensor, "keys").tensor();
    *map = NewContainer(Value::Map(key_tensor, ReadItems(items, num_items)));
  };
  return Guard(__func__, body, map);
}

sard_status sard_map_keys(const sard_value* map, sard_value** keys) {
  return Guard(
      __func__, [&] { *keys = new sard_value{OfKind(map, ValueKind::kMap, "map").keys()}; }, keys);
}

sard_status sard_optional_create(sard_value* const* items, size_t num_items,
                                 sard_value** optional) {
  const auto body = [&] {
    const std::vector<Value> held = ReadItems(items, InRange(num_items, 1, "num_items"));
    *optional = NewContainer(held.empty() ? Value::EmptyOptional() : Value::Optional(held[0]));
  };
  return Guard(__func__, body, optional);
}

sard_status sard_value_num_items(const sard_value* value, size_t* num_items) {
  return Guard(__func__, [&] { *num_items = ItemsOf(value).size(); }, num_items);
}

sard_status sard_value_item(const sard_value* value, size_t index, sard_value** item) {
  const auto body = [&] {
    const std::span<const Value> items = ItemsOf(value);
    CheckIndex(index, items.size(), "items");
    *item = new sard_value{items[index]};
  };
  return Guard(__func__, body, item);
}

sard_status sard_value_type(const sard_value* value, sard_type** type) {
  return Guard(
      __func__, [&] { *type = new OwnedType(ValueType::Of(NonNull(value, "value")->value)); },
      type);
}

void sard_value_free(sard_value* value) { delete value; }
