#include "sard/stored_tensor.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "tensor/convert.h"
#include "tensor/index.h"

namespace sard {
namespace {

bool IsPacked(ElementType type) { return type != kString && BitWidth(type) < 8; }

int64_t StoredBytes(ElementType type, int64_t count) {
  return IsPacked(type) ? count / 8 * BitWidth(type) + DivideUp(count % 8 * BitWidth(type), 8)
                        : CheckedMul(count, BitWidth(type) / 8);
}

// ONNX puts the first element in a byte's lowest bits. One of 6 bits may run on into the next byte.
Bytes Pack(const Tensor& tensor) {
  const int bits = BitWidth(tensor.type());
  std::string packed(StoredBytes(tensor.type(), tensor.size()), '\0');
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const int element = static_cast<int>(tensor.bytes()[i]) & ((1 << bits) - 1);
    const int64_t at = i * bits / 8, shift = i * bits % 8;
    packed[at] |= static_cast<char>(element << shift);
    if (shift + bits > 8) packed[at + 1] |= static_cast<char>(element >> (8 - shift));
  }
  return Bytes(std::move(packed));
}

void Unpack(const Bytes& packed, Tensor& tensor) {
  const int bits = BitWidth(tensor.type());
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const int64_t at = i * bits / 8, shift = i * bits % 8;
    auto word = static_cast<unsigned>(static_cast<uint8_t>(packed.data()[at]));
    if (shift + bits > 8) word |= static_cast<uint8_t>(packed.data()[at + 1]) << 8;
    tensor.bytes()[i] = static_cast<std::byte>(word >> shift & ((1 << bits) - 1));
  }
}

void CheckData(const StoredTensor& tensor) {
  if (!IsKnown(tensor.type)) {
    Fail<ModelError>("its element type is {}, but ONNX's are numbered 1 to {}. Export it again.",
                     static_cast<int>(tensor.type), static_cast<int>(kLastElementType));
  }
  const int64_t count = Shape(tensor.dims).NumElements();
  if (!tensor.data_fault.empty()) Throw(ErrorKind::kFile, tensor.data_fault);
  const bool text = tensor.type == kString;
  const int64_t needed = text ? count : StoredBytes(tensor.type, count);
  const auto given = static_cast<int64_t>(text ? tensor.strings.size() : tensor.data.size());
  if (given != needed) {
    Fail<ModelError>("{}{} needs {} {}, but it has {}. Correct its dims or its data.", tensor.type,
                     tensor.dims, needed, text ? "strings" : "bytes of data", given);
  }
}

}  // namespace

SARD_DEFINE_VALUE_TYPE(StoredTensor);

StoredTensor::StoredTensor(const Tensor& tensor, std::string name)
    : name(std::move(name)), type(tensor.type()), dims(tensor.shape().ToVector()) {
  if (type == kString) {
    strings = tensor.ToVector<std::string>();
    encoding = Encoding::kTypedFields;
  } else if (IsKnown(type) && IsPacked(type)) {
    data = Pack(tensor);
  } else {
    const Tensor owned = tensor.owner() ? tensor : tensor.Clone();
    data = Bytes(owned.bytes(), owned.byte_size(), owned.owner());
  }
}

void StoredTensor::Validate() const {
  try {
    CheckData(*this);
  } catch (Error& error) {
    error.AddPlace(name.empty() ? "a tensor" : "tensor " + Quoted(name));
    throw;
  }
}

Tensor StoredTensor::ToTensor() const {
  Validate();
  if (type == kString) return Tensor::Of(dims, strings);
  const Bytes bytes = data.Loaded();
  const size_t alignment = std::min<size_t>(ElementSize(type), 8);
  // Any byte but 0 is true in a file, and C++ allows only 1.
  const bool has_odd_bools =
      type == kBool && bytes.view().find_first_not_of("\0\1", 0, 2) != std::string_view::npos;
  if (!IsPacked(type) && !has_odd_bools && !data.empty() &&
      reinterpret_cast<uintptr_t>(bytes.data()) % alignment == 0) {
    return Tensor::View(type, dims, const_cast<char*>(bytes.data()), bytes.owner());
  }
  Tensor tensor(type, dims);
  if (IsPacked(type)) {
    Unpack(bytes, tensor);
  } else if (has_odd_bools) {
    ConvertElements(kUInt8, bytes.data(), kBool, tensor.bytes(), tensor.size());
  } else {
    ConvertElements(type, bytes.data(), type, tensor.bytes(), tensor.size());
  }
  return tensor;
}

ValueType StoredTensor::value_type() const { return {type, Dims(dims.begin(), dims.end())}; }

Tensor SparseTensor::ToDense() const {
  const Tensor elements = values.ToTensor();
  const Shape shape(dims);
  const int64_t count = elements.size();
  const std::string place = "sparse tensor " + Quoted(values.name);
  Tensor dense(elements.type(), shape);
  if (count == 0 && indices.type == kUndefined) return dense;
  const bool flat = indices.dims == std::vector{count};
  if (elements.rank() != 1 || indices.type != kInt64 ||
      (!flat && indices.dims != std::vector<int64_t>{count, shape.rank()})) {
    Fail<ModelError>(
        "{}: its values have shape {} and its indices are {}. For n values, use the shape [n], and "
        "indices of int64[n] or int64[n, {}].",
        place, elements.shape(), indices.value_type(), shape.rank());
  }
  const std::vector<int64_t> numbers = indices.ToTensor().ToVector<int64_t>();
  const Shape bounds = flat ? Shape{dense.size()} : shape;
  const Shape strides = bounds.Strides();
  for (int64_t i = 0; i < count; ++i) {
    const Shape index = Shape(std::span{numbers}.subspan(i * bounds.rank(), bounds.rank()));
    for (int axis = 0; axis < bounds.rank(); ++axis) {
      if (index[axis] < 0 || index[axis] >= bounds[axis]) {
        Fail<ModelError>("{}: the index {} is out of range for the shape {}.", place, index, shape);
      }
    }
    CopyElements(elements, i, dense, Offset(index, strides));
  }
  return dense;
}

}  // namespace sard
