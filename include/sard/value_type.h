#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sard/dim.h"
#include "sard/value.h"

namespace sard {

// What is known of a value before a run. Any part may be unknown: the kind, the element type, the
// rank or a size. In a loaded model, each dim_param is one Symbol, spelled as in the file.
class SARD_API ValueType {
 public:
  // What a file can say about a type that does not bear on inference.
  struct Notes {
    std::string denotation;
    std::vector<std::string> dim_denotations;
    std::string opaque_domain;
    std::string opaque_name;
    std::string unknown_fields;
  };

  SARD_VALUE_TYPE(ValueType);
  // A tensor. Without dims, its rank is unknown.
  explicit ValueType(ElementType element_type);
  ValueType(ElementType element_type, Dims dims);
  static ValueType SparseTensor(ElementType element_type, std::optional<Dims> dims = std::nullopt);
  static ValueType Sequence(ValueType item);
  static ValueType Map(ElementType key, ValueType item);
  static ValueType Optional(ValueType item);
  static ValueType Opaque(std::string domain, std::string name);
  // The items of a sequence get the element type alone, as their shapes may differ.
  static ValueType Of(const Value& value);

  ValueKind kind() const { return kind_; }
  bool is_known() const { return kind_ != ValueKind::kUnknown; }
  bool is_tensor() const { return kind_ == ValueKind::kTensor; }
  ElementType element_type() const { return element_type_; }  // For a map, that of the keys.
  // The type inside a sequence, map or optional. Unknown for other kinds.
  const ValueType& item() const;

  bool has_rank() const { return has_rank_; }
  int rank() const { return static_cast<int>(dims_.size()); }
  const Dims& dims() const { return dims_; }
  // A negative axis counts from the end. Throws if there is no such axis.
  const Dim& dim(int axis) const;
  // The shape, if the rank and every size are known.
  std::optional<Shape> shape() const;

  // These make a type of unknown kind a tensor.
  void set_element_type(ElementType type);
  void set_dims(Dims dims);
  void clear_dims();

  const Notes& notes() const;
  void set_notes(Notes notes);

  // Applies `change` to every size, in nested types too.
  ValueType MapDims(const std::function<Dim(const Dim&)>& change) const;

  bool operator==(const ValueType& other) const;  // Ignores the notes.

 private:
  static ValueType Holding(ValueKind kind, ValueType item);

  ValueKind kind_ = ValueKind::kUnknown;
  ElementType element_type_ = kUndefined;
  bool has_rank_ = false;
  Dims dims_;
  std::shared_ptr<const ValueType> item_;
  std::shared_ptr<const Notes> notes_;
};

// For a value that has both types: all that either says, or nothing if they contradict each other.
SARD_API std::optional<ValueType> Merge(const ValueType& a, const ValueType& b);
// For a value that has one type or the other: what both say, or nothing if the kinds or element
// types differ.
SARD_API std::optional<ValueType> Union(const ValueType& a, const ValueType& b);

SARD_API std::string ToString(const ValueType& type);  // "float[batch, 10]", "seq(int64[...])"

}  // namespace sard
