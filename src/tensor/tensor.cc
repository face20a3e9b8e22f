#include "sard/tensor.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "base/memory.h"
#include "tensor/convert.h"

namespace sard {

SARD_DEFINE_VALUE_TYPE(Tensor);

Tensor::Tensor(ElementType type, const Shape& shape) : Tensor(View(type, shape, nullptr)) {
  const std::shared_ptr<std::byte> memory = Allocate(byte_size());
  data_ = memory.get();
  if (type == kString) {
    auto* strings = reinterpret_cast<std::string*>(data_);
    std::uninitialized_default_construct_n(strings, size_);
    owner_.reset(strings, [memory, count = size_](std::string* at) { std::destroy_n(at, count); });
  } else {
    std::memset(data_, 0, byte_size());
    owner_ = memory;
  }
}

Tensor Tensor::View(ElementType type, const Shape& shape, void* data,
                    std::shared_ptr<const void> owner) {
  if (!IsKnown(type)) {
    Fail<InputError>("a tensor cannot hold {}. Use one of ONNX's element types, from 1 to {}.",
                     type, static_cast<int>(kLastElementType));
  }
  Tensor tensor;
  tensor.type_ = type;
  tensor.shape_ = shape;
  tensor.size_ = shape.NumElements();
  CheckedMul(tensor.size_, static_cast<int64_t>(ElementSize(type)));
  tensor.Rebind(data, std::move(owner));
  return tensor;
}

Tensor Tensor::Cast(ElementType type) const {
  Tensor result(type, shape_);
  ConvertElements(type_, data_, type, result.data_, size_);
  return result;
}

Tensor Tensor::Clone() const { return type_ == kUndefined ? Tensor() : Cast(type_); }

Tensor Tensor::Reshaped(const Shape& shape) const {
  if (shape.NumElements() != size_) {
    Fail<ShapeError>("the shape {} has {} elements, but the tensor of shape {} has {}.", shape,
                     shape.NumElements(), shape_, size_);
  }
  return View(type_, shape, data_, owner_);
}

void Tensor::Rebind(void* data, std::shared_ptr<const void> owner) {
  data_ = static_cast<std::byte*>(data);
  owner_ = std::move(owner);
}

void Tensor::FailType(ElementType wanted) const {
  Fail<InputError>("the tensor holds {}, not {}. Cast it first.", type_, wanted);
}

void Tensor::Read(int64_t first, int64_t count, ElementType as, void* values) const {
  if (first < 0 || first + count > size_) {
    Fail<RunError>("element {} is out of range for a tensor of shape {}.", first, shape_);
  }
  ConvertElements(type_, data_ + first * ElementSize(type_), as, values, count);
}

void Tensor::AssignAll(ElementType from, const void* values, int64_t count) {
  if (count != size_) {
    Fail<InputError>("a tensor of shape {} takes {} values, not {}.", shape_, size_, count);
  }
  ConvertElements(from, values, type_, data_, count);
}

bool Identical(const Tensor& a, const Tensor& b) {
  if (a.type() != b.type() || a.shape() != b.shape()) return false;
  if (a.type() == kString) {
    return std::equal(a.data<std::string>(), a.data<std::string>() + a.size(),
                      b.data<std::string>());
  }
  return a.size() == 0 || std::memcmp(a.bytes(), b.bytes(), a.byte_size()) == 0;
}

}  // namespace sard
