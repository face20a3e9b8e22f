#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "sard/element_type.h"
#include "sard/shape.h"

namespace sard {

// A dense, row-major array. Copies share the elements; use Clone for separate ones.
class SARD_API Tensor {
 public:
  SARD_VALUE_TYPE(Tensor);
  // Allocates zeros, or empty strings.
  Tensor(ElementType type, const Shape& shape);
  // Uses `data` in place. With no owner, the caller keeps it alive.
  static Tensor View(ElementType type, const Shape& shape, void* data,
                     std::shared_ptr<const void> owner = nullptr);
  // Copies `values`, converting them to `type`.
  template <class T>
  static Tensor Of(const Shape& shape, const std::vector<T>& values,
                   ElementType type = ElementTypeOf<T>()) {
    Tensor tensor(type, shape);
    tensor.Assign(values);
    return tensor;
  }

  ElementType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return shape_.rank(); }
  int64_t size() const { return size_; }
  size_t byte_size() const { return static_cast<size_t>(size_) * ElementSize(type_); }
  const std::shared_ptr<const void>& owner() const { return owner_; }

  std::byte* bytes() { return data_; }
  const std::byte* bytes() const { return data_; }
  // The elements in place. Throws unless T is the element type.
  template <class T>
  T* data() {
    if (type_ != ElementTypeOf<T>()) FailType(ElementTypeOf<T>());
    return reinterpret_cast<T*>(data_);
  }
  template <class T>
  const T* data() const {
    return const_cast<Tensor*>(this)->data<T>();
  }

  // These convert as the Cast operator does. Strings convert only to strings.
  template <class T>
  std::vector<T> ToVector() const {
    std::vector<T> values(static_cast<size_t>(size_));
    Read(0, size_, ElementTypeOf<T>(), values.data());
    return values;
  }
  template <class T>
  T At(int64_t index) const {
    T value{};
    Read(index, 1, ElementTypeOf<T>(), &value);
    return value;
  }
  template <class T>
  void Assign(const std::vector<T>& values) {
    AssignAll(ElementTypeOf<T>(), values.data(), static_cast<int64_t>(values.size()));
  }
  Tensor Cast(ElementType type) const;

  Tensor Clone() const;
  // The same elements under another shape.
  Tensor Reshaped(const Shape& shape) const;
  // Points at other memory of the same size.
  void Rebind(void* data, std::shared_ptr<const void> owner = nullptr);

 private:
  [[noreturn]] void FailType(ElementType wanted) const;
  void Read(int64_t first, int64_t count, ElementType as, void* values) const;
  void AssignAll(ElementType from, const void* values, int64_t count);

  ElementType type_ = kUndefined;
  Shape shape_;
  int64_t size_ = 0;
  std::byte* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

// Whether type, shape and every bit are the same.
SARD_API bool Identical(const Tensor& a, const Tensor& b);

}  // namespace sard
