#include "io/typed_fields.h"

#include <cstring>

#include "base/format.h"
#include "io/field_reader.h"
#include "io/onnx_fields.h"

namespace sard::io {

TypedField TypedField::Of(ElementType type) {
  switch (type) {
    case kFloat32:
    case kComplex64: return {TensorField::kFloats, 4};
    case kFloat64:
    case kComplex128: return {TensorField::kDoubles, 8};
    case kString: return {TensorField::kStrings};
    case kInt64: return {TensorField::kInt64s, 8, true};
    case kUInt32:
    case kUInt64: return {TensorField::kUInt64s, ElementSize(type)};
    case kInt8:
    case kInt16:
    case kInt32: return {TensorField::kInt32s, ElementSize(type), true};
    case kFloat6E2M3:
    case kFloat6E3M2: return {.number = TensorField::kInt32s, .width = 1, .is_six_bits = true};
    // Small floats go as their bits, and 4-bit and 2-bit elements as packed bytes.
    default: return {IsKnown(type) ? TensorField::kInt32s : 0, ElementSize(type)};
  }
}

std::string_view TypedField::Name(int number) {
  switch (number) {
    case TensorField::kFloats: return "float_data";
    case TensorField::kDoubles: return "double_data";
    case TensorField::kStrings: return "string_data";
    case TensorField::kInt32s: return "int32_data";
    case TensorField::kInt64s: return "int64_data";
    case TensorField::kUInt64s: return "uint64_data";
    default: return "raw_data";
  }
}

bool TypedField::is_float() const {
  return number == TensorField::kFloats || number == TensorField::kDoubles;
}

bool TypedField::Fits(int64_t value) const {
  if (is_six_bits) return value >= 0 && value < 64;
  return width == 8 ||
         (value >= -(int64_t{1} << (8 * width - 1)) && value < int64_t{1} << (8 * width));
}

void TypedField::ForEachInt(const StoredTensor& tensor, FunctionRef<void(int64_t)> visit) const {
  const Tensor unpacked = is_six_bits ? tensor.ToTensor() : Tensor();
  const std::string_view data =
      is_six_bits
          ? std::string_view(reinterpret_cast<const char*>(unpacked.bytes()), unpacked.size())
          : tensor.data.view();
  const size_t spare_bits = 64 - 8 * width;
  for (size_t at = 0; at + width <= data.size(); at += width) {
    int64_t value = 0;
    std::memcpy(&value, data.data() + at, width);
    visit(is_signed ? value << spare_bits >> spare_bits : value);
  }
}

void TypedField::Store(std::string numbers, StoredTensor& tensor) const {
  if (!is_six_bits) {
    tensor.data = Bytes(std::move(numbers));
    return;
  }
  const int64_t count = std::ssize(numbers);
  tensor.data = StoredTensor(Tensor::View(tensor.type, {count}, numbers.data())).data;
  // Three elements take as many bytes as four, so the size of the data would hide this.
  double needed = 1;
  for (const int64_t size : tensor.dims) needed *= static_cast<double>(size);
  if (needed != static_cast<double>(count) && tensor.data_fault.empty()) {
    tensor.data_fault = Format("{}{} has {} elements. Correct its dims or its data.", tensor.type,
                               tensor.dims, count);
  }
}

void DecodeTypedField(Message message, int number, StoredTensor& tensor) {
  const TypedField layout = TypedField::Of(tensor.type);
  if (layout.number != number) {
    tensor.data_fault =
        Format("its elements are in {}, but those of {} belong in {}. Export it again.",
               TypedField::Name(number), tensor.type, TypedField::Name(layout.number));
    return;
  }
  std::string decoded;
  Bytes last_floats;  // Nearly always the only run, which then needs no copy.
  for (FieldReader field(message); field.Next();) {
    if (field.number() != number) continue;
    if (tensor.type == kString) {
      tensor.strings.emplace_back(field.View());
    } else if (layout.is_float()) {
      decoded += last_floats.view();
      last_floats = field.FixedWidthValues(layout.width).bytes();
    } else {
      field.ForEachInt([&](int64_t value) {
        if (tensor.type == kBool) value = value != 0;
        if (!layout.Fits(value) && tensor.data_fault.empty()) {
          tensor.data_fault = Format("its {} holds {}, which does not fit {}. Export it again.",
                                     TypedField::Name(number), value, tensor.type);
        }
        decoded.append(reinterpret_cast<const char*>(&value), layout.width);
      });
    }
  }
  if (decoded.empty()) {
    tensor.data = last_floats;
  } else {
    layout.Store(std::move(decoded += last_floats.view()), tensor);
  }
}

}  // namespace sard::io
